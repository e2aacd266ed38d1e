//! When calls arrive. Times are in seconds.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, ensure};
use fastrand::Rng;

use crate::chance::gap;

/// The longest file that is replayed, as each second of a run takes memory.
const LONGEST_TRACE: f64 = 86_400.0;
const HEADER: &str = "seconds,context_tokens,generated_tokens";

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Arrival {
    pub at: f64,
    /// How long a healthy answer takes, if that is not left to the dependency.
    pub work: Option<f64>,
    /// It is a bad client's. It fails, after this share of the time that an answer takes.
    pub fails_after: Option<f64>,
}

impl Arrival {
    fn new(at: f64, work: Option<f64>) -> Self {
        Self { at, work, fails_after: None }
    }
}

/// A client all of whose calls fail, as when it asks for missing items.
#[derive(Clone, Debug)]
pub struct BadClient {
    pub during: Range<f64>,
    /// Its calls, as a multiple of everyone else's.
    pub volume: f64,
    pub arrivals: Arrivals,
    /// How long an error takes, as a share of an answer's time.
    pub time: f64,
}

impl BadClient {
    /// Adds its calls to the others, which come at this rate.
    pub fn join(&self, others: &mut Vec<Arrival>, rate: f64, end: f64, random: &mut Rng) {
        let own = self.arrivals.draw(rate * self.volume, end, random).into_iter();
        let own = own.filter(|it| self.during.contains(&it.at));
        others.extend(own.map(|it| Arrival { fails_after: Some(self.time), ..it }));
        others.sort_by(|a, b| a.at.total_cmp(&b.at));
    }
}

#[derive(Clone, Debug)]
pub enum Arrivals {
    Poisson,
    /// Each ten seconds' calls all come within one second.
    Bursts,
    /// For the last third of each period, a job adds slow calls at three times the rate. If it
    /// `is_alone`, the other calls stop meanwhile.
    Job {
        period: f64,
        work: f64,
        is_alone: bool,
    },
    /// Each worker makes a call, rests, and makes the next.
    Pool {
        workers: u32,
        rest: f64,
    },
    Replay(Arc<[Arrival]>),
}

impl Arrivals {
    /// In order. For a pool, these are when its workers start.
    pub fn draw(&self, rate: f64, end: f64, random: &mut Rng) -> Vec<Arrival> {
        let mut poisson = |rate: f64, work: Option<f64>| {
            let times = std::iter::successors(Some(0.0), |at| Some(at + gap(rate, random)));
            times.take_while(|at| *at < end).map(|at| Arrival::new(at, work)).collect::<Vec<_>>()
        };
        match *self {
            Self::Poisson => poisson(rate, None),
            Self::Bursts => {
                let squeeze = |it: Arrival| Arrival { at: it.at - it.at % 10.0 * 0.9, ..it };
                poisson(rate, None).into_iter().map(squeeze).collect()
            }
            Self::Job { period, work, is_alone } => {
                let is_on = |it: &Arrival| it.at % period >= period * 2.0 / 3.0;
                let mut all = poisson(rate, None);
                all.retain(|it| !is_alone || !is_on(it));
                all.extend(poisson(3.0 * rate, Some(work)).into_iter().filter(is_on));
                all.sort_by(|a, b| a.at.total_cmp(&b.at));
                all
            }
            Self::Pool { workers, .. } => vec![Arrival::new(0.0, None); workers as usize],
            Self::Replay(ref all) => all.iter().copied().take_while(|it| it.at < end).collect(),
        }
    }
}

/// Reads a file of requests to a language model.
pub fn read(file: &Path) -> anyhow::Result<Arc<[Arrival]>> {
    let text = std::fs::read_to_string(file).map_err(anyhow::Error::from);
    text.and_then(|text| parse(&text)).with_context(|| format!("cannot replay {}", file.display()))
}

/// An answer takes 0.3 s, plus 0.2 ms for each token of context and 30 ms for each one generated.
fn parse(text: &str) -> anyhow::Result<Arc<[Arrival]>> {
    let mut lines = (1..).zip(text.trim_start_matches('\u{feff}').lines());
    ensure!(lines.next().is_some_and(|it| it.1.trim() == HEADER), "line 1 must be `{HEADER}`");
    let mut all = Vec::new();
    for (number, line) in lines.filter(|(_, line)| !line.trim().is_empty()) {
        let field = |it: &str| it.trim().parse::<f64>().ok().filter(|it| (0.0..1e9).contains(it));
        let fields = line.split(',').map(field).collect::<Option<Vec<f64>>>().unwrap_or_default();
        let [at, context, generated] = fields[..] else {
            anyhow::bail!("line {number} must be three numbers from 0 to a billion");
        };
        ensure!(at <= LONGEST_TRACE, "line {number} is past the limit of {LONGEST_TRACE} seconds");
        all.push(Arrival::new(at, Some(0.3 + 0.0002 * context + 0.03 * generated)));
    }
    all.sort_by(|a, b| a.at.total_cmp(&b.at));
    ensure!(all.last().is_some_and(|it| it.at >= 1_800.0), "it must span at least 1,800 seconds");
    Ok(all.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_read_as_saved_or_refused_with_its_line() {
        let saved = format!("\u{feff}{HEADER}\r\n1800, 0, 10\r\n\r\n2.5,1000,0\r\n");
        let expected = [(2.5, 0.5), (1800.0, 0.6)].map(|(at, it)| Arrival::new(at, Some(it)));
        assert_eq!(*parse(&saved).unwrap(), expected);
        for (rows, cause) in [("1,2", "line 2"), ("1,2,3\nNaN,1,1", "line 3"), ("", "1,800")] {
            let error = parse(&format!("{HEADER}\n{rows}")).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }
}
