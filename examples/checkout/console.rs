//! `--serve`: metrics, the status page, and buttons that break and mend the payment service.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::Context;
use axum::Router;
use axum::extract::State;
use axum::response::{Html, Redirect};
use axum::routing::{get, post};
use metrics_exporter_prometheus::PrometheusHandle;

use crate::payments::Payments;

pub async fn start(
    port: u16,
    payments: Arc<Payments>,
    exporter: PrometheusHandle,
) -> anyhow::Result<()> {
    let token = format!("{:016x}", RandomState::new().hash_one("token"));
    let shown = token.clone();
    let set_broken = |broken: bool| {
        post(move |State(payments): State<Arc<Payments>>| async move {
            payments.broken.store(broken, Relaxed);
            Redirect::to("/")
        })
    };
    let app = Router::new()
        .route("/", get(move |state| home(state, shown)))
        .route("/break", set_broken(true))
        .route("/mend", set_broken(false))
        .route("/metrics", get(move || async move { exporter.render() }))
        .nest_service("/circuit", circuit_runtime::admin::router_with_controls(&token)?)
        .with_state(payments);
    let address = (circuit_examples::serve(app, port).await).with_context(|| {
        format!("cannot listen on port {port}: give another, as in `--serve 0`")
    })?;
    println!("Break and mend  http://{address}/");
    println!("Status page     http://{address}/circuit");
    println!("Metrics         http://{address}/metrics");
    println!("Control token   {token}");
    println!("Stop with Ctrl-C.\n");
    Ok(())
}

async fn home(State(payments): State<Arc<Payments>>, token: String) -> Html<String> {
    let (health, action, button) = match payments.broken.load(Relaxed) {
        true => ("broken", "/mend", "Mend it"),
        false => ("healthy", "/break", "Break it"),
    };
    Html(format!(
        "<!doctype html><title>checkout</title><body style='font: 18px system-ui; margin: 3em'>\
         <form method=post action={action}>The payment service is <b>{health}</b>. \
         <button style='font: inherit'>{button}</button></form>\
         <p>Watch the <a href=/circuit target=_blank>status page</a>, \
         the <a href=/metrics target=_blank>metrics</a> or your terminal. \
         The token for the controls is <code>{token}</code>."
    ))
}
