//! A gRPC server behind the layer, which calls another through the layer. All is in memory, on the paused clock.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use axum::http::{Request, Response};
use circuit_runtime::{Breaker, BreakerLayer, Config, State};
use circuit_tests::*;
use tokio::time::{sleep, timeout};
use tonic::body::Body;
use tonic::{Code, Status};
use tower::util::BoxCloneSyncService;
use tower::{Layer, ServiceExt, service_fn};

type Server = BoxCloneSyncService<Request<()>, Code, Infallible>;

fn allowed(request: &Request<()>) -> Duration {
    let text = request.headers().get("grpc-timeout").expect("no deadline was passed on");
    let (number, unit) = text.to_str().unwrap().split_at(text.len() - 1);
    Duration::from_nanos(number.parse().unwrap()) * if unit == "n" { 1 } else { 1_000 }
}

fn code<B>(response: &Response<B>) -> Code {
    Status::from_header_map(response.headers()).unwrap().code()
}

/// The breakers of the front server and of its client, and that server. The back one answers after `millis`.
fn chain(millis: Arc<AtomicU64>) -> ([Breaker; 2], Server) {
    let breakers = ["front", "back"].map(|name| Breaker::new(name, Config::default()));
    let back = service_fn(move |request: Request<()>| {
        let work = timeout(allowed(&request), sleep(ms(millis.load(Relaxed))));
        async move {
            let code = work.await.map_or(Code::DeadlineExceeded, |()| Code::Ok);
            Ok::<_, Infallible>(Status::new(code, "").into_http::<Body>())
        }
    });
    let client = BreakerLayer::grpc(breakers[1].clone()).layer(back);
    let handler = service_fn(move |_: Request<()>| {
        let answer = client.clone().oneshot(Request::new(()));
        async move {
            let code = answer.await.map_or_else(|it| Status::from_error(it).code(), |it| code(&it));
            Ok::<_, Infallible>(Status::new(code, "").into_http::<Body>())
        }
    });
    let front = BreakerLayer::grpc(breakers[0].clone()).serving().layer(handler);
    (breakers, Server::new(front.map_response(|it| code(&it))))
}

/// Makes a call every 10 ms, each allowing the next of `allowances`. Gives the share of those allowing a second or
/// more that were served.
async fn patient_share(front: &Server, allowances: &[u64], calls: usize) -> f64 {
    let mut patient = Vec::new();
    for &millis in allowances.iter().cycle().take(calls) {
        let request = Request::builder().header("grpc-timeout", format!("{millis}m")).body(());
        let call = tokio::spawn(front.clone().oneshot(request.unwrap()));
        patient.extend((millis >= 1_000).then_some(call));
        sleep(ms(10)).await;
    }
    let answers = futures_util::future::join_all(patient).await;
    let served = answers.iter().filter(|it| matches!(it, Ok(Ok(Code::Ok)))).count();
    served as f64 / answers.len() as f64
}

#[tokio::test(start_paused = true)]
async fn callers_who_allow_too_little_time_cost_the_patient_ones_nothing() {
    for hasty in [1, 3, 9, 49] {
        let millis = Arc::new(AtomicU64::new(20));
        let (_, front) = chain(Arc::clone(&millis));
        let allowances = [vec![100; hasty], vec![1_000]].concat();
        assert_eq!(patient_share(&front, &allowances, 200).await, 1.0);
        millis.store(150, Relaxed);
        assert_eq!(patient_share(&front, &allowances, 1_000).await, 1.0, "beside {hasty}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_hang_is_still_found_when_every_call_ends_at_its_callers_deadline() {
    let millis = Arc::new(AtomicU64::new(20));
    let (breakers, front) = chain(Arc::clone(&millis));
    patient_share(&front, &[100, 1_000], 200).await;
    millis.store(60_000, Relaxed);
    patient_share(&front, &[100, 1_000], 300).await;
    assert!(breakers.iter().any(|it| it.state() != State::Closed));
    millis.store(20, Relaxed);
    patient_share(&front, &[100, 1_000], 1_000).await;
    assert_eq!(patient_share(&front, &[100, 1_000], 100).await, 1.0);
}

#[tokio::test(start_paused = true)]
async fn a_request_whose_time_is_up_is_refused_and_counts_for_nothing() {
    let (breakers, front) = chain(Arc::default());
    let request = Request::builder().header("grpc-timeout", "0n").body(()).unwrap();
    assert_eq!(front.oneshot(request).await, Ok(Code::DeadlineExceeded));
    assert_eq!(breakers.map(|it| counts(&it)), [(0, 0, 0); 2]);
}
