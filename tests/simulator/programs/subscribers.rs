//! Subscribers to an event stream, who connect again when it ends. A proxy's reloads cut all streams at once.

use std::ops::Range;
use std::rc::Rc;

use fastrand::Rng;
use futures_util::StreamExt;
use futures_util::future::{LocalBoxFuture, join_all};
use futures_util::stream::{self, BoxStream};

use super::stage::{Options, Setting, Stage, rest};
use super::{Caller, Program, Tally};
use crate::chance::{between, spread};
use crate::protection::{Answer, Error};

/// How long subscribers may take to come back, once the breaker has to try again.
const TO_COME_BACK: f64 = 15.0;

#[derive(Clone, Debug)]
pub struct Subscribers {
    pub subscribers: u32,
    /// The time from one event to the next.
    pub beat: f64,
    /// How long a subscriber waits before it connects again.
    pub pause: f64,
    /// The time from one reload to the next.
    pub reloads: f64,
    /// The server ends each stream properly after about this long.
    pub lifetime: f64,
    /// It begins with a reload.
    pub outage: Range<f64>,
    pub end: f64,
}

pub fn draw(random: &mut Rng) -> Program {
    let reloads = spread(random, 10.0..3_600.0);
    let begins = reloads * f64::from(random.u8(..3));
    let outage = begins..begins + [0.0, 1.0][random.usize(..2)] * spread(random, 1.0..120.0);
    let subscribers = Subscribers {
        subscribers: spread(random, 1.0..150.0) as u32,
        beat: spread(random, 0.02..2.0) * reloads,
        pause: spread(random, 0.1..5.0),
        reloads,
        lifetime: if random.u8(..3) == 0 { spread(random, 60.0..1_800.0) } else { f64::INFINITY },
        end: outage.end + 100.0 + 8.0 * reloads,
        outage,
    };
    let setting = Setting::draw(0.0, random);
    let options = if random.bool() { Options::Stated } else { Options::NameAlone };
    Program { setting: setting.with(options), caller: Box::new(subscribers) }
}

impl Subscribers {
    /// The events of a stream that opens `now`.
    fn events(&self, now: f64, random: &mut Rng) -> BoxStream<'static, Answer> {
        let cut = self.reloads - now % self.reloads;
        let (life, beat) = (cut.min(self.lifetime * between(random, 0.5..1.0)), self.beat);
        let beats = stream::iter(0..(life / beat) as u32).then(move |_| async move {
            rest(beat).await;
            Ok(())
        });
        let last = async move {
            rest(life % beat).await;
            if life < cut { Ok(()) } else { Err(Error::Failed) }
        };
        beats.chain(stream::once(last)).boxed()
    }

    /// Returns for how long it was connected, outside the time that is `excused`.
    async fn listen(&self, stage: &Stage, excused: &Range<f64>, mut random: Rng) -> f64 {
        let mut connected = 0.0;
        while stage.now() < self.end {
            if let Ok(mut events) = stage.subscribe(self.events(stage.now(), &mut random)).await {
                let from = stage.now().min(self.end);
                while let Some(Ok(())) = events.next().await {}
                let to = stage.now().min(self.end);
                connected += to - from - (to.min(excused.end) - from.max(excused.start)).max(0.0);
            }
            rest(self.pause * between(&mut random, 0.9..1.1)).await;
        }
        connected
    }
}

impl Caller for Subscribers {
    fn run(&self, stage: Rc<Stage>) -> LocalBoxFuture<'_, Tally> {
        Box::pin(async move {
            let Range { start, end } = self.outage;
            stage.plan_an_outage(1, start, end);
            let recovery = stage.setting.time_to_recover(end - start, 0.0);
            let excused = start..end + if recovery > 0.0 { recovery + TO_COME_BACK } else { 0.0 };
            let mut random = Rng::with_seed(stage.seed);
            let all = (0..self.subscribers).map(|_| self.listen(&stage, &excused, random.fork()));
            Tally { served: join_all(all).await.into_iter().sum(), ..Tally::default() }
        })
    }
}
