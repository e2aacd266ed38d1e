//! `hedge_after` beside tower's `Hedge`, over loopback: `cargo bench -p circuit-benches --bench hedge`.

use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use circuit_benches::{print_head, print_row};
use circuit_runtime::{Breaker, BreakerLayer, Config, HedgeAfter};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{interval, sleep};
use tower::hedge::Hedge;
use tower::{BoxError, Layer, Service, ServiceExt, service_fn};

const MEDIAN: Duration = Duration::from_millis(20);
/// Between the calls of each contender.
const GAP: Duration = Duration::from_millis(4);
const WARM_UP_CALLS: u32 = 1_000;
const CALLS: u32 = 5_000;
/// tower takes its percentile from the period before the present one.
const PERIOD: Duration = Duration::from_secs(2);
const RESPONSE: &[u8] = b"HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nok";

/// The percentage of requests that are slow once the warm-up is over, and how many times slower.
type Weather = (u8, u32);

#[derive(Clone)]
struct Always;

impl tower::hedge::Policy<Weather> for Always {
    fn clone_request(&self, request: &Weather) -> Option<Weather> {
        Some(*request)
    }

    fn can_retry(&self, _: &Weather) -> bool {
        true
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), BoxError> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let address = listener.local_addr()?;
    tokio::spawn(async move {
        while let Ok((connection, _)) = listener.accept().await {
            tokio::spawn(serve(connection));
        }
    });
    let client = reqwest::Client::builder().no_proxy().build()?;
    print_head(&[
        "Weather",
        "Client",
        "Median, ms",
        "99th percentile, ms",
        "Ratio to tower",
        "More calls",
    ]);
    for (title, weather) in
        [("3% are 30 times slower", (3, 30)), ("all turn 10 times slower", (100, 10))]
    {
        let sent: [Arc<AtomicU32>; 3] = Default::default();
        let [plain, theirs, ours] = sent.clone().map(|sent| {
            let client = client.clone();
            service_fn(move |(percent, factor): Weather| {
                let spread = (fastrand::f64() + fastrand::f64() - 1.0).exp();
                let time =
                    MEDIAN.mul_f64(spread) * if fastrand::u8(..100) < percent { factor } else { 1 };
                let request = client.get(format!("http://{address}/{}", time.as_micros()));
                let sent = Arc::clone(&sent);
                async move {
                    sent.fetch_add((percent > 0).into(), Relaxed);
                    request.send().await?.bytes().await
                }
            })
        });
        let layer = BreakerLayer::new(Breaker::new("hedge", Config::default()));
        let ours = layer.box_errors().hedge_after(HedgeAfter::Auto).layer(ours);
        let theirs = Hedge::new(theirs, Always, 20, 0.95, PERIOD);
        // They run side by side, so that a noisy moment falls on all of them alike.
        let times =
            tokio::try_join!(run(plain, weather), run(theirs, weather), run(ours, weather))?;
        let times = [times.0, times.1, times.2];
        for ((client, [median, tail]), sent) in
            ["no hedge", "tower 0.5", "circuit"].iter().zip(times).zip(sent)
        {
            let more = f64::from(sent.load(Relaxed) - CALLS) * 100.0 / f64::from(CALLS);
            let figures =
                format!("{median:.0} | {tail:.0} | **{:.2}** | {more:.1}%", tail / times[1][1]);
            print_row([title.to_owned(), (*client).to_owned(), figures]);
        }
    }
    Ok(())
}

/// The median and the 99th percentile, in milliseconds.
async fn run<S>(mut service: S, weather: Weather) -> Result<[f64; 2], BoxError>
where
    S: Service<Weather, Future: Send + 'static, Response: Send, Error: Into<BoxError>>,
{
    let (mut ticks, mut calls, mut times) = (interval(GAP), Vec::new(), Vec::new());
    for nth in 0..WARM_UP_CALLS + CALLS {
        ticks.tick().await;
        let request = if nth < WARM_UP_CALLS { (0, 1) } else { weather };
        let (began, call) =
            (Instant::now(), service.ready().await.map_err(Into::into)?.call(request));
        calls.push(tokio::spawn(
            async move { call.await.map(|_| began.elapsed()).map_err(Into::into) },
        ));
    }
    for call in calls.into_iter().skip(WARM_UP_CALLS as usize) {
        times.push(call.await??);
    }
    times.sort();
    Ok([50, 99].map(|percent| times[times.len() * percent / 100].as_secs_f64() * 1_000.0))
}

/// Answers each request after the microseconds in its path.
async fn serve(connection: TcpStream) -> std::io::Result<()> {
    let mut lines = BufReader::new(connection).lines();
    while let Some(line) = lines.next_line().await? {
        let path = line.strip_prefix("GET /").and_then(|rest| rest.split(' ').next()?.parse().ok());
        if let Some(micros) = path {
            sleep(Duration::from_micros(micros)).await;
            lines.get_mut().write_all(RESPONSE).await?;
        }
    }
    Ok(())
}
