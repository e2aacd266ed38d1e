//! One request, and what the dependency does with each attempt at it.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use axum::http::{HeaderMap, StatusCode, header::RETRY_AFTER};
use circuit_runtime::{CircuitError, CircuitErrorKind, http::StatusError};
use fastrand::Rng;
use futures_util::stream::{self, BoxStream, StreamExt};
use tokio::time::{Instant, sleep, sleep_until};

use super::draw::{Draw, Trouble};

/// How long an error takes.
const AT_ONCE: Duration = Duration::from_millis(2);
const ITEMS: u32 = 3;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("a bad status")]
    Status(#[from] StatusError),
    #[error("out of time")]
    TimedOut,
    #[error("refused")]
    Refused,
}

impl From<CircuitError> for Error {
    fn from(error: CircuitError) -> Self {
        if error.kind() == CircuitErrorKind::TimedOut { Self::TimedOut } else { Self::Refused }
    }
}

/// An answer that is not streamed has no items left when it is returned.
pub type Opened = Result<BoxStream<'static, Result<(), Error>>, Error>;

pub struct Request {
    pub draw: Rc<Draw>,
    /// When the run began.
    pub epoch: Instant,
    pub key: u32,
    /// A request brings its own luck, so that it fares alike in plain code and under the attribute.
    luck: u64,
    pub attempts: Cell<u32>,
    /// How many attempts are out, since when any has been, and for how long any was before that.
    out: Cell<(u32, Instant, Duration)>,
}

impl Request {
    pub fn new(draw: &Rc<Draw>, epoch: Instant, luck: u64) -> Self {
        let key = Rng::with_seed(luck).u32(..draw.options.keys);
        let out = Cell::new((0, epoch, Duration::ZERO));
        Self { draw: Rc::clone(draw), epoch, key, luck, attempts: Cell::new(0), out }
    }

    /// The two requests that an attempt at a nested one makes.
    pub fn parts(&self) -> [Self; 2] {
        let luck = self.luck ^ u64::from(self.attempts.replace(self.attempts.get() + 1));
        let part = |nth| Self::new(&self.draw, self.epoch, luck.rotate_left(nth));
        [21, 42].map(|nth| Self { key: self.key, ..part(nth) })
    }

    pub fn is_low(&self) -> bool {
        Rng::with_seed(!self.luck).fork().f64() < self.draw.options.low_share
    }

    /// The time for which some attempt was with the dependency.
    pub fn time_out_there(&self) -> Duration {
        self.out.get().2
    }

    pub async fn send(&self) -> Opened {
        let (draw, _out) = (&self.draw, Out::new(self));
        self.attempts.update(|it| it + 1);
        let random = &mut Rng::with_seed(self.luck ^ u64::from(self.attempts.get())).fork();
        let is_troubled = draw.troubled.contains(&self.epoch.elapsed().as_secs_f64());
        match if is_troubled { draw.trouble } else { Trouble::None } {
            Trouble::Fails => return fail(500, None).await,
            Trouble::Throttles(wait) => return fail(429, Some(wait)).await,
            Trouble::Unavailable(wait) => return fail(503, Some(wait)).await,
            Trouble::Hangs => {
                sleep_until(self.epoch + Duration::from_secs_f64(draw.troubled.end)).await;
                return fail(502, None).await;
            }
            _ if random.f64() < draw.errors => return fail(500, None).await,
            Trouble::None | Trouble::ForcedOpen => {}
        }
        let items = if draw.options.is_streamed { ITEMS } else { 0 };
        let step = Duration::from_secs_f64(draw.latency.draw(random)) / (items + 1);
        sleep(step).await;
        let item = move |_| async move {
            sleep(step).await;
            Ok(())
        };
        Ok(stream::iter(0..items).then(item).boxed())
    }
}

async fn fail(status: u16, wait: Option<f64>) -> Opened {
    sleep(AT_ONCE).await;
    let headers: HeaderMap = wait.map(|it| (RETRY_AFTER, (it as u64).into())).into_iter().collect();
    StatusError::check(StatusCode::from_u16(status).expect("a status"), &headers)?;
    unreachable!("the status is an error")
}

/// Times an attempt, however it ends.
struct Out<'a>(&'a Request);

impl<'a> Out<'a> {
    fn new(request: &'a Request) -> Self {
        request.out.update(|(out, since, before)| {
            (out + 1, if out == 0 { Instant::now() } else { since }, before)
        });
        Self(request)
    }
}

impl Drop for Out<'_> {
    fn drop(&mut self) {
        self.0
            .out
            .update(|(out, since, before)| (out - 1, Instant::now(), before + since.elapsed()));
    }
}
