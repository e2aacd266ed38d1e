//! The reqwest middleware beside reqwest-retry, over loopback:
//! `cargo bench -p circuit-benches --bench middleware`.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use circuit_benches::{Contender, print_head, print_row, race};
use circuit_runtime::{Breaker, BreakerMiddleware, Config};
use reqwest::{Client, Url};
use reqwest_middleware::{ClientBuilder, ClientWithMiddleware};
use reqwest_retry::RetryTransientMiddleware;
use reqwest_retry::policies::ExponentialBackoff;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Runtime;

const TIMEOUT: Duration = Duration::from_secs(2);
const RETRIES: u32 = 2;
const RESPONSE: &[u8] = b"HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nok";

fn main() -> Result<(), Box<dyn std::error::Error>> {
    // The client and the server share a thread, so that no wake-up of another is in the figure.
    let runtime = Arc::new(tokio::runtime::Builder::new_current_thread().enable_all().build()?);
    let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0"))?;
    let url: Url = format!("http://{}/", listener.local_addr()?).parse()?;
    runtime.spawn(async move {
        while let Ok((connection, _)) = listener.accept().await {
            tokio::spawn(serve(connection));
        }
    });

    let untimed = ClientBuilder::new(Client::builder().no_proxy().build()?);
    let timed = Client::builder().no_proxy().timeout(TIMEOUT).build()?;
    let backoff = ExponentialBackoff::builder().build_with_max_retries(RETRIES);
    let retry = RetryTransientMiddleware::new_with_policy(backoff);
    let breaker = BreakerMiddleware::new(Breaker::new("loopback", Config::default()));
    let clients = [
        ("no middleware, reqwest's timeout", ClientBuilder::new(timed.clone())),
        ("reqwest-retry, reqwest's timeout", ClientBuilder::new(timed).with(retry)),
        ("circuit", untimed.with(breaker.timeout(TIMEOUT).retries(RETRIES))),
    ];
    let titles = clients.each_ref().map(|(title, _)| *title);
    let field = clients.map(|(_, client)| contender(&runtime, client.build(), url.clone()));
    let times = race(&field.each_ref(), 1, || ());

    print_head(&["Client", "µs for each request", "Ratio to reqwest-retry"]);
    for (title, time) in titles.into_iter().zip(&times) {
        let ratio = format!("**{:.2}**", time / times[1]);
        print_row([title.to_owned(), format!("{:.1}", time / 1_000.0), ratio]);
    }
    Ok(())
}

fn contender(runtime: &Arc<Runtime>, client: ClientWithMiddleware, url: Url) -> Contender {
    let runtime = Arc::clone(runtime);
    Box::new(move |_, calls| {
        runtime.block_on(async {
            for _ in 0..calls {
                let response = client.get(url.clone()).send().await.expect("a response");
                assert_eq!(response.bytes().await.expect("a body"), "ok");
            }
        });
    })
}

/// Answers at the blank line that ends each request's head.
async fn serve(connection: TcpStream) -> io::Result<()> {
    let mut lines = BufReader::new(connection).lines();
    while let Some(line) = lines.next_line().await? {
        if line.is_empty() {
            lines.get_mut().write_all(RESPONSE).await?;
        }
    }
    Ok(())
}
