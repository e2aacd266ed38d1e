//! The admin router, nested as an application would nest it.

use axum::Router;
use axum::body::{Body, to_bytes};
use axum::http::Request;
use circuit_runtime::testing::isolate;
use circuit_runtime::{Breaker, Config, State, admin, register};
use circuit_tests::*;
use serde_json::{Value, json};
use tower::ServiceExt;

const TOKEN: &str = "correct-horse";

fn shop() -> Breaker {
    register("shop", Config::builder().open_for(secs(30)).build().unwrap()).unwrap()
}

/// Sends `"METHOD /path"`, and returns the status and the JSON.
async fn send(router: &Router, request: &str, authorization: Option<&str>) -> (u16, Value) {
    let (method, path) = request.split_once(' ').unwrap();
    let mut request = Request::builder().method(method).uri(format!("/ops/circuit{path}"));
    if let Some(value) = authorization {
        request = request.header("authorization", value);
    }
    let app = Router::new().nest("/ops/circuit", router.clone());
    let (head, body) =
        app.oneshot(request.body(Body::empty()).unwrap()).await.unwrap().into_parts();
    let body = to_bytes(body, usize::MAX).await.unwrap();
    (head.status.as_u16(), serde_json::from_slice(&body).unwrap_or_default())
}

async fn get(router: &Router, path: &str) -> Value {
    let (status, body) = send(router, &format!("GET {path}"), None).await;
    assert_eq!(status, 200, "{path}: {body}");
    body
}

#[tokio::test(start_paused = true)]
async fn an_open_breaker_is_reported_in_full_and_with_status_200() {
    let (_guard, breaker, router) = (isolate(), shop(), admin::router());
    trip(&breaker);
    fail(&breaker.for_key("a"), 1);
    trip(&breaker.for_key("b"));
    tokio::time::advance(secs(10)).await;

    let all = get(&router, "/breakers").await;
    let listed =
        all["breakers"].as_array().unwrap().iter().find(|it| it["name"] == "shop").unwrap();
    assert_eq!((&listed["state"], &all["controls"]), (&json!("open"), &json!(false)));
    assert_eq!(listed["keys_by_state"], json!({ "closed": 1, "open": 1 }));

    let one = get(&router, "/breaker?name=shop").await;
    assert_eq!(one["reason"], "20 of the last 20 calls failed");
    assert_eq!([&one["in_state_seconds"], &one["next_trial_seconds"]], [10.0, 20.0]);
    assert_eq!([&one["overdue_after_seconds"], &one["ramp_refusals"]], [60.0, 0.0]);
    assert!(one["since"].as_str().unwrap().ends_with('Z'));
    assert!(one["locations"][0].as_str().unwrap().starts_with(file!()));
    let wait = json!({ "name": "open_for", "value": "30s", "origin": one["locations"][0], "function": null });
    assert!(one["options"].as_array().unwrap().contains(&wait));
    assert_eq!([&one["keys"][0]["key"], &one["keys"][1]["key"]], ["b", "a"]);
    assert_eq!(get(&router, "/breaker?name=shop&key=a").await["failure_rate"], 100.0);
    assert_eq!(send(&router, "GET ", None).await.0, 200);
}

#[tokio::test]
async fn any_name_or_key_works_in_a_url_and_reading_makes_none() {
    let (_guard, router) = (isolate(), admin::router());
    let encode = |text: &str| text.bytes().map(|byte| format!("%{byte:02X}")).collect::<String>();
    for odd in ["..", "a/b?c=d&e#f +%", "<script>\"\n", "決済"] {
        let breaker = register(odd, Config::default()).unwrap();
        drop((breaker.for_key(odd), breaker.for_key("")));
        let found = get(&router, &format!("/breaker?name={0}&key={0}", encode(odd))).await;
        assert_eq!([&found["name"], &found["key"]], [odd; 2]);
        assert_eq!(get(&router, &format!("/breaker?name={}&key=", encode(odd))).await["key"], "");
    }
    assert_eq!(send(&router, "GET /breaker?name=absent", None).await.0, 404);
    assert_eq!(send(&router, "GET /breaker?name=..&key=absent", None).await.0, 404);
    assert_eq!(named("..").keys().len(), 2);
}

#[tokio::test]
async fn the_lists_of_transitions_and_keys_are_bounded() {
    let (_guard, breaker, router) = (isolate(), shop(), admin::router());
    (0..1_500).for_each(|key| breaker.for_key(key).force_open());
    breaker.for_key("last").bypass();
    for _ in 0..2 {
        let recent = get(&router, "/transitions").await["transitions"].take();
        assert_eq!(recent.as_array().unwrap().len(), 200);
        assert_eq!(
            [&recent[0]["key"], &recent[0]["to"], &recent[199]["key"]],
            ["last", "bypassed", "1301"]
        );
    }
    assert_eq!(get(&router, "/breaker?name=shop").await["keys"].as_array().unwrap().len(), 200);
}

#[tokio::test]
async fn without_a_token_there_are_no_controls() {
    let (_guard, breaker) = (isolate(), shop());
    for authorization in [None, Some("Bearer ")] {
        let request = "POST /controls/force_open?name=shop";
        assert_eq!(send(&admin::router(), request, authorization).await.0, 404);
    }
    assert_eq!(breaker.state(), State::Closed);
    for token in ["", " \n", "two words", "naïve"] {
        assert!(admin::router_with_controls::<()>(token).is_err());
    }
}

#[tokio::test]
async fn a_bad_request_for_a_control_changes_nothing() {
    let (_guard, breaker, router) =
        (isolate(), shop(), admin::router_with_controls(TOKEN).unwrap());
    let right = &format!("Bearer {TOKEN}");
    for (request, authorization, status) in [
        ("POST /controls/force_open?name=shop", None, 401),
        ("POST /controls/force_open?name=shop", Some("Bearer correct-hors"), 401),
        ("POST /controls/force_open?name=shop", Some("Bearer correct-horsE"), 401),
        ("POST /controls/force_open?name=shop", Some("Basic correct-horse"), 401),
        ("GET /controls/force_open?name=shop", Some(right), 405),
        ("POST /controls/explode?name=shop", Some(right), 404),
        ("POST /controls/force_open?name=shop&key=absent", Some(right), 404),
        ("POST /controls/force_open?name=shop&kye=a", Some(right), 400),
    ] {
        assert_eq!(send(&router, request, authorization).await.0, status, "{request}");
        assert_eq!(breaker.state(), State::Closed);
    }
}

#[tokio::test]
async fn the_controls_work_with_the_token_and_are_logged_without_it() {
    let (_guard, breaker, (log, _capturing)) = (isolate(), shop(), Log::capture(|| ()));
    let router = admin::router_with_controls(&format!("{TOKEN}\n")).unwrap();
    let authorization = format!("bearer {TOKEN}");
    drop(breaker.for_key("a"));
    for (request, state) in [
        ("force_open?name=shop", "forced_open"),
        ("bypass?name=shop", "bypassed"),
        ("observe_only?name=shop", "observe_only"),
        ("reset?name=shop&key=a", "closed"),
    ] {
        let (status, body) =
            send(&router, &format!("POST /controls/{request}"), Some(&authorization)).await;
        assert_eq!((status, &body["state"]), (200, &json!(state)));
    }
    assert_eq!(breaker.state(), State::ObserveOnly);
    let lines = log.lines();
    assert_eq!(lines[0], r#"WARN circuit breaker control used name="shop" action="force_open""#);
    assert_eq!(lines.iter().filter(|line| line.contains("control used")).count(), 4);
    assert!(!lines.concat().contains(TOKEN));
}
