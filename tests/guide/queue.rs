//! The guide's queue program, from its `main`, with odd entries and a mailer that says no.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::body::Bytes;
use axum::http::{StatusCode, Uri};
use circuit_examples::redis::Redis;
use tokio::process::Child;

use crate::as_printed::program;
use crate::until;

/// The program, an empty Redis and a mailer.
struct Office {
    store: Redis,
    url: String,
    /// The letters that the mailer has taken.
    delivered: Arc<Mutex<Vec<Bytes>>>,
}

impl Office {
    /// `answer` gives the status for a letter. A redirect leads to an address that takes every letter.
    async fn new(answer: impl Fn(&[u8]) -> u16 + Clone + Send + Sync + 'static) -> Self {
        let delivered = Arc::new(Mutex::new(Vec::new()));
        let kept = Arc::clone(&delivered);
        let post = move |uri: Uri, letter: Bytes| {
            let status = if uri.path() == "/moved" { 200 } else { answer(&letter) };
            kept.lock().unwrap().extend((status == 200).then_some(letter));
            std::future::ready((StatusCode::from_u16(status).unwrap(), [("location", "/moved")]))
        };
        let address = circuit_examples::serve(axum::Router::new().fallback(post), 0).await.unwrap();
        Self { store: Redis::start().unwrap(), url: format!("http://{address}"), delivered }
    }

    fn start(&self) -> Child {
        let addresses =
            [("redis://localhost", &*self.store.url()), ("http://localhost:8080", &*self.url)];
        program("consume_a_queue", &addresses).spawn().unwrap()
    }

    fn ask(&self, command: &str) -> String {
        self.store.command(command).unwrap()
    }

    /// Waits until so many letters are delivered and so many entries dead, and none is left unacknowledged.
    async fn settles_at(&self, delivered: usize, dead: usize) -> Vec<Bytes> {
        let count = || self.ask("XLEN dead").trim()[1..].parse::<usize>().unwrap();
        until(async || self.delivered.lock().unwrap().len() + count() >= delivered + dead).await;
        until(async || self.ask("XPENDING letters mailers").contains(":0")).await;
        let mut letters = self.delivered.lock().unwrap().clone();
        assert_eq!((letters.len(), count()), (delivered, dead));
        letters.sort();
        letters
    }
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn no_odd_entry_is_sent_as_something_else_or_lost() {
    let office = Office::new(|letter| if letter == b"bad" { 422 } else { 200 }).await;
    // An earlier run took a letter, which was then trimmed.
    office.ask("XGROUP CREATE letters mailers 0 MKSTREAM\r\nXADD letters 1-1 letter trimmed");
    office.ask("XREADGROUP GROUP mailers 0 STREAMS letters >\r\nXTRIM letters MAXLEN 0");
    for fields in [r#"letter "\xff\xfe""#, r#"letter good "\xff" x"#, "postcard hi", "letter bad"] {
        office.ask(&format!("XADD letters * {fields}"));
    }
    let _running = office.start();
    assert_eq!(office.settles_at(2, 3).await, [&b"good"[..], b"\xff\xfe"]);
    let dead = office.ask("XRANGE dead - +");
    assert!(
        ["\n1-1\r", "postcard", "\nhi\r", "\nbad\r"].iter().all(|it| dead.contains(it)),
        "{dead}"
    );
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn three_seconds_of_401s_or_of_307s_neither_lose_nor_repeat_a_letter() {
    for status in [401, 307] {
        // The trouble begins with the hundredth letter.
        let began = Arc::new(std::sync::OnceLock::new());
        let office = Office::new(move |letter| {
            if letter == b"100" {
                began.get_or_init(Instant::now);
            }
            let is_in_trouble = began.get().is_some_and(|it| it.elapsed() < Duration::from_secs(3));
            if is_in_trouble { status } else { 200 }
        })
        .await;
        let letters: Vec<String> =
            (0..500).map(|it| format!("XADD letters * letter {it}")).collect();
        office.ask(&letters.join("\r\n"));
        let _running = office.start();
        let mut delivered = office.settles_at(500, 0).await;
        delivered.dedup();
        assert_eq!(delivered.len(), 500, "{status}");
    }
}
