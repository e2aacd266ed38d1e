//! The tower layer.

use std::future::{pending, ready};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll};

use axum::body::Body;
use axum::http::{Request, Response, StatusCode};
use circuit_runtime::{BreakerLayer, CallError, CircuitErrorKind, Config, State};
use circuit_tests::*;
use hyper_util::client::legacy::{Client, Error};
use hyper_util::rt::TokioExecutor;
use tokio::net::{TcpListener, TcpSocket};
use tokio::time::advance;
use tower::limit::ConcurrencyLimit;
use tower::load::{CompleteOnResponse, PendingRequests};
use tower::{Layer, Service, ServiceExt, service_fn};

fn is_outage<B>(result: &Result<Response<B>, Error>) -> bool {
    result.as_ref().map_or(true, |response| response.status().is_server_error())
}

fn request(address: std::net::SocketAddr) -> Request<Body> {
    Request::get(format!("http://{address}/")).body(Body::empty()).unwrap()
}

#[tokio::test]
async fn a_hyper_client_gets_its_503s_until_the_breaker_opens() {
    let (listener, hits) =
        (TcpListener::bind("127.0.0.1:0").await.unwrap(), Arc::new(AtomicU32::new(0)));
    let (address, counter) = (listener.local_addr().unwrap(), Arc::clone(&hits));
    let server = axum::Router::new().fallback(move || {
        counter.fetch_add(1, Relaxed);
        ready(StatusCode::SERVICE_UNAVAILABLE)
    });
    tokio::spawn(axum::serve(listener, server).into_future());

    let layer = BreakerLayer::new(build(Config::builder().min_calls(3))).failure_if(is_outage);
    let client = layer.layer(Client::builder(TokioExecutor::new()).build_http());
    for _ in 0..3 {
        let response = tokio::spawn(client.clone().oneshot(request(address))).await.unwrap();
        assert_eq!(response.unwrap().status(), StatusCode::SERVICE_UNAVAILABLE);
    }
    let Err(CallError::Circuit(refusal)) = client.oneshot(request(address)).await else {
        panic!("not refused");
    };
    assert!(refusal.retry_after().is_some());
    assert_eq!(hits.load(Relaxed), 3);
}

#[tokio::test]
async fn the_hyper_clients_own_error_stays_usable() {
    // Bound but not listening, so the port is ours and refuses connections.
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let breaker = build(Config::builder());
    let client = BreakerLayer::new(breaker.clone())
        .layer(Client::builder(TokioExecutor::new()).build_http());
    let error = client.oneshot(request(socket.local_addr().unwrap())).await.unwrap_err();
    assert!(matches!(&error, CallError::Failed(error) if error.is_connect()));
    assert!(tower::BoxError::from(error).source().is_some());
    assert_eq!(counts(&breaker), (1, 1, 0));
}

#[tokio::test(start_paused = true)]
async fn readiness_is_the_inner_services_unless_the_breaker_is_open() {
    let breaker = build(Config::builder().half_open_calls(1));
    // It panics if it is called without being ready.
    let limited = ConcurrencyLimit::new(service_fn(|()| pending::<Answer>()), 1);
    let mut service = BreakerLayer::new(breaker.clone()).layer(limited);
    let hung = service.ready().await.unwrap().call(());
    drop(start(service.ready()));

    trip(&breaker);
    service.ready().await.unwrap();
    let refused = service.call(()).await.map_err(CallError::into_error);
    assert_eq!(kind(&refused), Some(CircuitErrorKind::Open));
    service.ready().await.unwrap();
    advance(secs(60)).await;
    drop(start(service.call(())));

    drop(hung);
    service.ready().await.unwrap();
    assert!(breaker.try_acquire().is_ok(), "being ready took the trial slot");
}

#[tokio::test(start_paused = true)]
async fn dropped_responses_follow_the_rules_for_dropped_calls() {
    let breaker = build(Config::builder().open_for(secs(60)));
    let service = BreakerLayer::new(breaker.clone()).layer(service_fn(|()| pending::<Answer>()));
    half_open(&breaker).await;
    drop(start(service.clone().oneshot(())));
    assert_eq!(breaker.state(), State::HalfOpen);
    assert!(tokio::time::timeout(secs(1), service.oneshot(())).await.is_err());
    assert_eq!(breaker.state(), State::Open);
}

#[tokio::test]
async fn a_service_that_was_ready_during_an_outage_works_after_it() {
    let breaker = build(Config::builder());
    let mut service =
        BreakerLayer::new(breaker.clone()).layer(service_fn(|()| ready(Answer::Ok(()))));
    breaker.force_open();
    service.ready().await.unwrap();
    breaker.reset();
    assert_eq!(service.oneshot(()).await, Ok(()));
}

#[tokio::test]
async fn a_nested_response_that_is_polled_and_moved_out_keeps_the_slot() {
    let breaker = build(Config::builder().max_concurrent(1));
    let service = BreakerLayer::new(breaker.clone()).layer(service_fn(|()| pending::<Answer>()));
    let escaped = breaker.call_blocking(|| Answer::Ok(start(service.oneshot(())))).unwrap();
    assert_eq!(breaker.try_acquire().unwrap_err().kind(), CircuitErrorKind::Full);
    drop(escaped);
    succeed(&breaker, 1);
}

#[tokio::test(start_paused = true)]
async fn a_response_that_is_never_polled_takes_nothing_and_sends_nothing() {
    let breaker = build(Config::builder().half_open_calls(1).max_concurrent(1));
    let inner = service_fn(|()| -> std::future::Ready<Answer> { panic!("it was sent") });
    half_open(&breaker).await;
    let unpolled = BreakerLayer::new(breaker.clone()).layer(inner).call(());
    advance(secs(5)).await;
    succeed(&breaker, 1);
    drop(unpolled);
    assert_eq!((breaker.state(), counts(&breaker)), (State::Closed, (0, 0, 0)));
}

#[tokio::test]
async fn a_refused_call_gives_back_what_the_inner_service_reserved_for_it() {
    let breaker = build(Config::builder());
    let limited = ConcurrencyLimit::new(service_fn(|()| ready(Answer::Ok(()))), 2);
    let mut clones = [(); 3].map(|()| BreakerLayer::new(breaker.clone()).layer(limited.clone()));
    for service in &mut clones[..2] {
        service.ready().await.unwrap();
        breaker.force_open();
        assert!(service.call(()).await.is_err());
        breaker.reset();
    }
    assert!(poll_once(std::pin::pin!(clones[2].ready())).is_ready());
}

#[test]
fn a_response_that_panics_is_a_failure_even_if_it_is_kept() {
    let breaker = build(Config::builder().max_concurrent(1));
    let inner =
        service_fn(|()| std::future::poll_fn(|_| -> std::task::Poll<Answer> { panic_quietly() }));
    let mut response = Box::pin(BreakerLayer::new(breaker.clone()).layer(inner).call(()));
    assert!(catch_unwind(AssertUnwindSafe(|| poll_once(response.as_mut()))).is_err());
    succeed(&breaker, 1);
    assert_eq!(counts(&breaker), (2, 1, 0));
}

#[tokio::test(start_paused = true)]
async fn the_layer_ignores_times_out_and_retries() {
    let (breaker, attempts) = (build(Config::builder()), AtomicU32::new(0));
    let inner = service_fn(async |(millis, answer): (u64, Answer)| {
        attempts.fetch_add(1, Relaxed);
        tokio::time::sleep(ms(millis)).await;
        answer
    });
    let layer = BreakerLayer::new(breaker.clone()).ignore(|it: &Fault| *it == Fault::Declined);
    let service =
        layer.timeout(secs(1)).deadline(secs(2)).retries(2).layer(ConcurrencyLimit::new(inner, 1));
    let call = async |request| {
        let answer = service.clone().oneshot(request).await.map_err(CallError::into_error);
        (kind(&answer), attempts.swap(0, Relaxed))
    };
    assert_eq!(call((1, Err(Fault::Declined))).await, (None, 1));
    assert_eq!(call((1, Err(Fault::Down))).await, (None, 3));
    assert_eq!(call((5_000, Ok(()))).await, (Some(CircuitErrorKind::TimedOut), 1));
    assert_eq!(call((800, Err(Fault::Down))).await, (Some(CircuitErrorKind::DeadlineExceeded), 3));
    assert_eq!(counts(&breaker), (3, 3, 0));
}

#[derive(Clone)]
struct Unready(Poll<Answer>);

impl Service<()> for Unready {
    type Response = ();
    type Error = Fault;
    type Future = std::future::Ready<Answer>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Answer> {
        self.0.clone()
    }

    fn call(&mut self, (): ()) -> Self::Future {
        panic!("called without being ready")
    }
}

#[tokio::test(start_paused = true)]
async fn failures_to_be_ready_count_and_the_opening_wakes_a_caller_who_waits() {
    let (breaker, layer) = {
        let it = build(Config::builder());
        (it.clone(), BreakerLayer::new(it))
    };
    let mut stuck = layer.layer(Unready(Poll::Pending));
    let waiting = tokio::spawn(stuck.clone().oneshot(()));
    tokio::task::yield_now().await;
    for _ in 0..20 {
        assert!(layer.layer(Unready(Poll::Ready(Err(Fault::Down)))).ready().await.is_err());
    }
    assert_eq!(
        kind(&waiting.await.unwrap().map_err(CallError::into_error)),
        Some(CircuitErrorKind::Open)
    );

    stuck.ready().await.unwrap();
    breaker.reset();
    assert!(poll_once(std::pin::pin!(stuck.ready())).is_ready(), "it took its readiness back");
    drop(start(stuck.call(())));
}

#[tokio::test]
async fn a_refusal_is_among_the_sources_and_boxed_errors_compose() {
    let breaker = build(Config::builder());
    let inner = || tower::timeout::Timeout::new(service_fn(|()| ready(Answer::Ok(()))), secs(1));
    let boxed = BreakerLayer::new(breaker.clone()).box_errors().layer(inner());
    let buffered = tower::buffer::Buffer::new(boxed, 1);
    buffered.clone().oneshot(()).await.unwrap();
    breaker.force_open();
    assert!(buffered.oneshot(()).await.unwrap_err().is::<circuit_runtime::CircuitError>());
    let error = breaker.call(ready(Answer::Ok(()))).await.unwrap_err();
    assert!(circuit_runtime::CircuitError::find(&error).is_some());
    assert!(std::error::Error::source(&error).is_none(), "a feature has given it a source");
}

#[tokio::test(start_paused = true)]
async fn a_balancer_steers_around_an_open_endpoint_until_it_may_be_tried() {
    let breakers = [build(Config::builder()), build(Config::builder())];
    let endpoints = breakers.clone().map(|breaker| {
        let guarded = BreakerLayer::new(breaker).box_errors().unready_while_open();
        PendingRequests::new(
            guarded.layer(service_fn(|()| ready(Answer::Ok(())))),
            CompleteOnResponse::default(),
        )
    });
    let mut balancer =
        tower::balance::p2c::Balance::new(tower::discover::ServiceList::new(endpoints));
    trip(&breakers[0]);
    for state in [State::Open, State::Closed] {
        for _ in 0..200 {
            balancer.ready().await.unwrap().call(()).await.unwrap();
        }
        assert_eq!(breakers[0].state(), state);
        tokio::time::sleep(secs(2)).await;
    }
}

#[tokio::test(start_paused = true)]
async fn waiting_to_be_ready_refuses_nothing() {
    let breaker = build(literal());
    for _ in 0..2 {
        half_open(&breaker).await;
        circuit_tests::succeed(&breaker, 1);
    }
    let _all_the_credit = circuit_tests::hold(&breaker, 2, 1).await;
    let layer = BreakerLayer::new(breaker.clone()).unready_while_open();
    let mut service = layer.layer(service_fn(|()| pending::<Answer>()));
    assert!(
        tokio::time::timeout(circuit_tests::ms(900), ServiceExt::<()>::ready(&mut service))
            .await
            .is_err()
    );
    assert_eq!(breaker.snapshot().ramp_refusals, 0);
}
