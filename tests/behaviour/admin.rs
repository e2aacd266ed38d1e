//! The admin router, nested as an application would nest it, under a path with a parameter.

use axum::Router;
use axum::body::{Body, to_bytes};
use axum::http::Request;
use circuit_runtime::testing::isolate;
use circuit_runtime::{Breaker, Config, State, admin, circuit_breaker, configure, register};
use circuit_tests::*;
use serde_json::{Value, json};
use tower::ServiceExt;

const TOKEN: &str = "correct-horse";
const RIGHT: Option<&str> = Some("Bearer correct-horse");

fn shop() -> Breaker {
    register("shop", Config::builder().open_for(secs(30)).build().unwrap()).unwrap()
}

/// Sends `"METHOD /path"`, and returns the status and the JSON.
async fn send(router: &Router, request: &str, authorization: Option<&str>) -> (u16, Value) {
    let (method, path) = request.split_once(' ').unwrap();
    let mut request = Request::builder().method(method).uri(format!("/prod/circuit{path}"));
    if let Some(value) = authorization {
        request = request.header("authorization", value);
    }
    let app = Router::new().nest("/{env}/circuit", router.clone());
    let (head, body) =
        app.oneshot(request.body(Body::empty()).unwrap()).await.unwrap().into_parts();
    let body = to_bytes(body, usize::MAX).await.unwrap();
    (head.status.as_u16(), serde_json::from_slice(&body).unwrap_or_default())
}

pub(crate) async fn get(router: &Router, path: &str) -> Value {
    let (status, body) = send(router, &format!("GET {path}"), None).await;
    assert_eq!(status, 200, "{path}: {body}");
    body
}

#[tokio::test(start_paused = true)]
async fn an_open_breaker_is_reported_in_full_and_with_status_200() {
    let (_guard, breaker, router) = (isolate(), shop(), admin::router_with_public_details());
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
    let wait = json!({ "name": "open_for", "value": "30s", "origin": one["locations"][0] });
    assert!(one["options"].as_array().unwrap().contains(&wait));
    assert_eq!([&one["keys"][0]["key"], &one["keys"][1]["key"]], ["b", "a"]);
    assert_eq!(get(&router, "/breaker?name=shop&key=a").await["failure_rate"], 100.0);
    assert_eq!(send(&router, "GET ", None).await.0, 200);
}

#[tokio::test]
async fn any_name_or_key_works_in_a_url_and_reading_makes_none() {
    let (_guard, router) = (isolate(), admin::router_with_public_details());
    let encode = |text: &str| text.bytes().map(|byte| format!("%{byte:02X}")).collect::<String>();
    for odd in ["..", "a/b=c&d?e#f +%", "<script>\"\n", "決済"] {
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
    let (_guard, breaker, router) = (isolate(), shop(), admin::router_with_public_details());
    (0..1_500).for_each(|key| breaker.for_key(key).force_open());
    breaker.for_key("last").bypass();
    for _ in 0..2 {
        let answer = get(&router, "/transitions").await;
        let recent = &answer["transitions"];
        assert_eq!(
            (recent.as_array().unwrap().len(), &answer["is_complete"]),
            (200, &json!(false))
        );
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
        ("POST /controls/force_open?name=absent", Some(right), 404),
        ("POST /controls/force_open?name=shop&scope=fleet", Some(right), 400),
        ("POST /controls/force_open?name=shop&scope=world", Some(right), 400),
        ("POST /controls/force_open?name=shop&expires=5m", Some(right), 400),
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
    let used =
        r#"WARN circuit breaker control used name="shop" action="force_open" scope="replica""#;
    assert!(lines.iter().any(|line| line == used), "{lines:?}");
    assert_eq!(lines.iter().filter(|line| line.contains("control used")).count(), 4);
    assert!(!lines.concat().contains(TOKEN));
}

#[tokio::test]
async fn a_key_can_be_controlled_before_it_is_seen_up_to_a_limit() {
    let (_guard, breaker, router) =
        (isolate(), shop(), admin::router_with_controls(TOKEN).unwrap());
    let (status, body) = send(&router, "POST /controls/force_open?name=shop&key=new", RIGHT).await;
    assert_eq!((status, &body["state"], &body["applied"]), (200, &json!("forced_open"), &json!(1)));
    assert!(breaker.for_key("new").try_acquire().is_err());

    (1..10_000).for_each(|key| breaker.for_key(key).force_open());
    let request = "POST /controls/force_open?name=shop&key=extra";
    assert_eq!(send(&router, request, RIGHT).await.0, 409);
    assert_eq!(breaker.for_key("extra").state(), State::Closed);
}

#[tokio::test]
async fn without_the_token_a_read_gives_states_and_counts_only() {
    let (_guard, breaker, (log, _capturing)) = (isolate(), shop(), Log::capture(|| ()));
    let (plain, guarded) = (admin::router(), admin::router_with_controls(TOKEN).unwrap());
    let own = json!({ "keys": { "secret-tenant": { "failure_rate": 10 } } });
    configure(settings(json!({ "breakers": { "shop": own } }))).unwrap();
    configure(settings(json!({ "breakers": { "secret-typo": { "window": 5 } } }))).unwrap_err();
    trip(&breaker.for_key("secret-tenant"));

    let reads = ["GET /breakers", "GET /breaker?name=shop", "GET /transitions"];
    for (router, authorization, refusal) in
        [(&plain, RIGHT, 403), (&guarded, None, 401), (&guarded, Some("Bearer wrong"), 401)]
    {
        for read in reads {
            let (status, body) = send(router, read, authorization).await;
            let body = body.to_string();
            assert!(status == 200 && body.contains("shop"), "{read}: {body}");
            assert!(!body.contains("secret") && !body.contains(".rs"), "{read}: {body}");
        }
        assert_eq!(send(router, "GET /keys?search=secret", authorization).await.0, refusal);
        for key in ["secret-tenant", "absent"] {
            let read = format!("GET /breaker?name=shop&key={key}");
            assert_eq!(send(router, &read, authorization).await.0, refusal);
        }
    }
    assert_eq!(get(&plain, "/breaker?name=shop").await["keys_by_state"], json!({ "open": 1 }));
    for read in reads {
        assert!(
            send(&guarded, read, RIGHT).await.1.to_string().contains("secret-tenant"),
            "{read}"
        );
    }
    assert_eq!(log.lines().iter().filter(|line| line.contains("wrong token")).count(), 1);
}

#[tokio::test]
async fn the_overview_says_what_became_of_the_settings() {
    let (_guard, _breaker, router) = (isolate(), shop(), admin::router_with_public_details());
    configure(settings(json!({ "breakers": { "shop": { "failure_rate": 25 } } }))).unwrap();
    configure(settings(json!({ "breakers": { "shpo": { "failure_rate": 30 } } }))).unwrap_err();
    let overview = get(&router, "/breakers").await;
    let settings = &overview["settings"];
    assert_eq!([&settings["applied"], &settings["refused"]], [1, 1]);
    assert_eq!(
        settings["last_applied"]["changes"],
        json!([r#""shop" failure_rate: learned -> 25"#])
    );
    assert!(settings["last_refused"]["problems"][0].as_str().unwrap().contains("shpo"));
    assert_eq!(overview.get("fleet"), Some(&Value::Null));
}

#[tokio::test(start_paused = true)]
async fn a_read_of_10_000_expired_keys_causes_no_transition() {
    let (_guard, breaker, router) = (isolate(), shop(), admin::router_with_public_details());
    (0..10_000).for_each(|key| _ = trip(&breaker.for_key(key)));
    tokio::time::advance(secs(100)).await;
    let transitions = circuit_runtime::subscribe();

    get(&router, "/breakers").await;
    let one = get(&router, "/breaker?name=shop").await;
    assert_eq!(one["keys_by_state"], json!({ "half_open": 10_000 }));
    assert_eq!(one["all_keys"]["longest_outage_seconds"], 100.0);
    assert_eq!(get(&router, "/breaker?name=shop&key=7").await["state"], "half_open");
    assert_eq!(transitions.len(), 0);
}

#[tokio::test(start_paused = true)]
async fn an_outage_keeps_its_length_and_its_beginning_while_nobody_reads() {
    let (_guard, breaker, router) = (isolate(), shop(), admin::router());
    trip(&breaker);
    for _ in 0..600 {
        tokio::time::sleep(secs(60)).await;
        trip(&breaker);
    }
    let outage = get(&router, "/breaker?name=shop").await["outage"].take();
    assert_eq!([&outage["seconds"], &outage["failed"]], [36_000.0, 20.0]);
    let recent = get(&router, "/transitions").await["transitions"].take();
    let [latest, first] = &recent.as_array().unwrap()[..] else { panic!("{recent}") };
    assert_eq!(latest["failed_trials"], 600);
    assert_eq!([&first["reason"], &outage["reason"]], ["20 of the last 20 calls failed"; 2]);
}

#[tokio::test(start_paused = true)]
async fn the_trend_has_the_last_five_minutes_of_a_name_and_its_keys() {
    let (_guard, breaker, router) = (isolate(), shop(), admin::router());
    tokio::time::sleep(secs(1)).await;
    succeed(&breaker, 1_000);
    tokio::time::sleep(secs(400)).await;
    succeed(&breaker, 7);
    tokio::time::sleep(secs(60)).await;
    trip(&breaker.for_key("a"));

    let trend = get(&router, "/breaker?name=shop").await["trend"].take();
    let steps = trend.as_array().unwrap();
    let sum = |part: &str| steps.iter().map(|step| step[part].as_f64().unwrap()).sum::<f64>();
    assert_eq!(["calls", "failed", "refused"].map(sum), [27.0, 20.0, 1.0]);
    assert!((295.0..=300.0).contains(&sum("seconds")));
    assert_eq!(steps.last().unwrap()["failed"], 20);
}

/// The key, the length, the refusals and the end of each outage.
async fn outages(router: &Router, query: &str) -> Vec<Value> {
    let answer = get(router, &format!("/breaker?name=shop{query}")).await;
    let brief = |it: &Value| json!([it["key"], it["seconds"], it["refused"], it["ending"]]);
    answer["outages"].as_array().unwrap().iter().map(brief).collect()
}

#[tokio::test(start_paused = true)]
async fn each_outage_has_its_own_length_and_refusals() {
    let (_guard, breaker, router) = (isolate(), shop(), admin::router_with_public_details());
    let refuse = |it: &Breaker, calls| (0..calls).for_each(|_| drop(it.try_acquire().unwrap_err()));
    let (a, b) = (breaker.for_key("a"), breaker.for_key("b"));
    // Each `trip` ends with one refusal.
    for (it, calls) in [(&breaker, 2), (&a, 10)] {
        trip(it);
        refuse(it, calls);
    }
    tokio::time::advance(secs(30)).await;
    trip(&breaker);
    succeed(&a, 1);
    a.reset();
    tokio::time::advance(secs(5)).await;
    breaker.force_open();
    refuse(&b, 100);
    tokio::time::advance(secs(5)).await;
    let all = outages(&router, "").await;
    assert_eq!(all[1..], [json!([null, 40.0, 104, null])]);
    assert_eq!(all[0].as_array().unwrap()[..3], [json!("a"), json!(30.0), json!(11)]);
    assert_eq!(outages(&router, "&key=a").await, all[..1]);

    breaker.reset();
    tokio::time::advance(secs(5)).await;
    assert_eq!(outages(&router, "").await[1], json!([null, 40.0, 104, "reset manually"]));
    let first = get(&router, "/breaker?name=shop").await["outages"][1].take();
    assert_eq!(first["reason"], "20 of the last 20 calls failed; it was then forced open");
}

#[tokio::test(start_paused = true)]
async fn outages_are_bounded_and_those_of_keys_do_not_push_out_the_breakers() {
    let (_guard, router) = (isolate(), admin::router_with_public_details());
    let breaker = register("shop", Config::builder().max_keys(3).build().unwrap()).unwrap();
    for _ in 0..40 {
        breaker.force_open();
        breaker.reset();
    }
    (0..100).for_each(|key| _ = trip(&breaker.for_key(key)));
    let all = outages(&router, "").await;
    assert_eq!((all.len(), all.iter().filter(|it| it[0].is_null()).count()), (64, 32));
    assert_eq!(all[0], json!(["99", 0.0, 1, null]));
    assert_eq!(all[31], json!(["68", 0.0, 1, "the key was forgotten"]));
}

#[tokio::test]
async fn a_search_finds_any_key_and_puts_the_exact_one_first() {
    let (_guard, breaker, router) = (isolate(), shop(), admin::router_with_public_details());
    (0..1_000).for_each(|key| drop(breaker.for_key(format_args!("Tenant-{key}"))));
    trip(&breaker.for_key("Tenant-950"));
    let found = get(&router, "/keys?search=tenant-9").await["here"].take();
    assert_eq!([&found["keys"][0]["key"], &found["keys"][1]["key"]], ["Tenant-9", "Tenant-950"]);
    assert_eq!(found["count"], 111);
    assert_eq!(get(&router, "/keys?search=tenant&name=till").await["here"]["count"], 0);
}

#[tokio::test(start_paused = true)]
async fn a_fault_needs_the_token_a_share_and_an_end() {
    let (_guard, breaker, router) =
        (isolate(), shop(), admin::router_with_controls(TOKEN).unwrap());
    for (request, authorization, status) in [
        ("inject?name=shop&percent=30&expires=10m", None, 401),
        ("inject?name=shop&percent=30", RIGHT, 400),
        ("inject?name=shop&expires=10m", RIGHT, 400),
        ("inject?name=shop&percent=0.3&expires=10m", RIGHT, 400),
        ("inject?name=shop&percent=NaN&expires=10m", RIGHT, 400),
        ("inject?name=shop&percent=30&expires=2d", RIGHT, 400),
        ("inject?name=shop&percent=30&expires=10m&delay=5", RIGHT, 400),
        ("bypass?name=shop&percent=30", RIGHT, 400),
    ] {
        let answer = send(&router, &format!("POST /controls/{request}"), authorization).await;
        assert_eq!((answer.0, &answer.1["unchanged"]), (status, &json!(true)), "{request}");
        assert_eq!((breaker.injected(), breaker.state()), (None, State::Closed));
    }
    for target in ["name=shop", "name=shop&key=secret&delay=2s"] {
        let request = format!("POST /controls/inject?{target}&percent=30&expires=10m");
        assert_eq!(send(&router, &request, RIGHT).await.0, 200);
    }
    assert_eq!(
        send(&router, "POST /controls/stop_injecting?name=shop&key=other", RIGHT).await.0,
        409
    );
    let faults = get(&router, "/breaker?name=shop").await["faults"].take();
    assert_eq!(
        [&faults[0]["fault"], &faults[1]["fault"]],
        ["fail 30% of attempts", "delay 30% of attempts by 2s"]
    );
    assert!(!faults.to_string().contains("secret"));
    tokio::time::advance(secs(600)).await;
    assert_eq!(get(&router, "/breaker?name=shop").await["faults"], json!([]));
}

#[tokio::test(start_paused = true)]
async fn a_stop_says_whether_there_was_a_fault_and_times_are_read_as_the_page_writes_them() {
    let (_guard, breaker, router) =
        (isolate(), shop(), admin::router_with_controls(TOKEN).unwrap());
    send(&router, "POST /controls/inject?name=shop&percent=30&expires=2+min+30+s", RIGHT).await;
    assert_eq!(breaker.injected().unwrap().1, secs(150));
    for had_fault in [true, false] {
        let (status, answer) =
            send(&router, "POST /controls/stop_injecting?name=shop", RIGHT).await;
        assert_eq!((status, &answer["had_fault"]), (200, &json!(had_fault)));
    }
}

struct Till<T>(T);

trait Refund {
    fn refund(&self) -> Answer;
}

impl<T> Till<T> {
    #[circuit_breaker(name = "till", timeout = "1s", retries = 2, fallback = |_| Ok(()))]
    async fn quote(&self) -> Answer {
        Ok(())
    }
}

impl Refund for Till<fn() -> std::string::String> {
    #[circuit_breaker(name = "till")]
    fn refund(&self) -> Answer {
        Ok(())
    }
}

#[circuit_breaker(name = "till")]
fn cash_up() -> Answer {
    Ok(())
}

#[tokio::test]
async fn each_function_has_its_name_its_own_options_and_its_fallback() {
    let (_guard, router) = (isolate(), admin::router_with_public_details());
    configure(settings(json!({ "breakers": { "till": { "timeout": "3s" } } }))).unwrap();
    let till = get(&router, "/breaker?name=till").await;
    let each = |list: &Value, part: &str| -> Value {
        list.as_array().unwrap().iter().map(|it| it[part].clone()).collect()
    };
    let functions = &till["functions"];
    assert_eq!(each(functions, "name"), json!(["Till::quote", "Till::refund", "admin::cash_up"]));
    assert_eq!(each(functions, "fallback"), json!([true, false, false]));
    assert_eq!(each(&functions[0]["options"], "value"), json!(["3s", "2", "100ms", "10s"]));
    assert_eq!(functions[1]["options"], json!([]));
    assert!(!each(&till["options"], "name").to_string().contains("timeout"));

    let till: Till<fn() -> String> = Till(String::new);
    assert_eq!([till.quote().await, till.refund(), cash_up()], [Ok(()), Ok(()), Ok(())]);
}

#[tokio::test]
async fn each_method_of_a_block_is_listed_with_its_own_options() {
    struct Desk(std::time::Duration);

    #[circuit_breaker(name = "desk", timeout = self.0)]
    impl Desk {
        pub async fn ask(&self) -> Answer {
            Ok(())
        }

        #[circuit_breaker(timeout = "2s")]
        pub async fn book(&self) -> Answer {
            self.ask().await
        }
    }

    let (_guard, router) = (isolate(), admin::router_with_public_details());
    let desk = get(&router, "/breaker?name=desk").await;
    let functions = desk["functions"].as_array().unwrap().iter();
    let listed: Value =
        functions.map(|it| json!([it["name"], it["options"][0]["value"]])).collect();
    assert_eq!(listed, json!([["Desk::ask", "per call"], ["Desk::book", "2s"]]));
    assert_eq!(Desk(secs(1)).book().await, Ok(()));
}

#[tokio::test(start_paused = true)]
async fn a_partial_failure_is_shown_to_all_and_its_error_only_with_the_token() {
    #[circuit_breaker(name = "items")]
    fn item(nth: u32) -> Answer {
        if nth.is_multiple_of(4) { Ok(()) } else { Err(Fault::Declined) }
    }

    let (_guard, router) = (isolate(), admin::router_with_controls(TOKEN).unwrap());
    for nth in 0..1_000 {
        let _ = (item(nth), tokio::time::advance(ms(10)).await);
    }
    let bearer = format!("Bearer {TOKEN}");
    for (authorization, error) in [(None, Value::Null), (Some(&*bearer), "declined".into())] {
        let (_, items) = send(&router, "GET /breaker?name=items", authorization).await;
        let seconds = items["failing_seconds"].as_f64().map(f64::round);
        assert_eq!(
            (&items["state"], seconds, &items["last_error"]),
            (&"closed".into(), Some(10.0), &error)
        );
        assert_eq!([&items["troubles"][0]["error"], &items["history"][0]["error"]], [&error; 2]);
    }
}
