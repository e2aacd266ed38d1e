//! Options, callers and troubles in random combination, each beside the plain code that it replaces.
//!
//! Every draw is held to three properties:
//!
//! 1. Soon after any trouble ends, the dependency serves as much as it does for plain code.
//! 2. With no trouble, nothing is lost or delayed.
//! 3. No call waits longer than its options say, apart from one hold once the trouble has begun.

mod callers;
mod draw;
mod guarded;
mod plain;
mod request;

use std::ops::Range;

use crate::parallel;
use callers::Ended;
use draw::{Draw, Trouble};

/// In seconds. Timers fire a millisecond at a time.
const ROUNDING: f64 = 0.02;
/// In seconds. A call that sits out a pause also waits for the trial that follows it.
const FOR_THE_TRIAL: f64 = 2.0;
/// In seconds. The longest that a call is held so that a loop keeps its pace.
const HOLD: f64 = 1.0;

/// Each draw that breaks a property, in words.
fn broken(seeds: Range<u64>) -> Vec<String> {
    let check = |&seed: &u64| {
        let draw = Draw::new(seed);
        let [plain, ours] = [false, true].map(|is_guarded| callers::run(&draw, is_guarded));
        let faults = [
            recovers(&draw, &ours, &plain),
            costs_nothing(&draw, &ours, &plain),
            ours.iter().try_for_each(|it| keeps_to_its_options(&draw, it)),
        ];
        let faults: Vec<String> = faults.into_iter().filter_map(Result::err).collect();
        (!faults.is_empty()).then(|| format!("{draw}\n    {}", faults.join("\n    ")))
    };
    parallel::map(&seeds.collect::<Vec<u64>>(), check).into_iter().flatten().collect()
}

pub fn print(seeds: Range<u64>) -> anyhow::Result<()> {
    let (draws, broken) = (seeds.end - seeds.start, broken(seeds));
    broken.iter().for_each(|it| println!("{it}"));
    println!("{} of {draws} draws hold all three properties", draws - broken.len() as u64);
    anyhow::ensure!(broken.is_empty(), "some draws break a property");
    Ok(())
}

fn served(requests: &[Ended], during: Range<f64>) -> impl Iterator<Item = &Ended> {
    requests.iter().filter(move |it| it.is_served && during.contains(&it.ended))
}

/// After a trouble the two runs make different requests, so their counts differ by chance. What plain
/// code serves beyond the demand is a backlog that it has yet to clear, and is no target.
fn recovers(draw: &Draw, ours: &[Ended], plain: &[Ended]) -> Result<(), String> {
    let [ours, mut plain] = [ours, plain].map(|it| served(it, draw.judged.clone()).count() as f64);
    if draw.callers.are_handlers() {
        plain = plain.min(draw.rate * (draw.judged.end - draw.judged.start)).floor();
    }
    match ours >= 0.95 * draw.options.share_owed() * plain - 2.0 * plain.sqrt() {
        true => Ok(()),
        false => Err(format!("after the trouble it served {ours}, and plain code {plain}")),
    }
}

fn costs_nothing(draw: &Draw, ours: &[Ended], plain: &[Ended]) -> Result<(), String> {
    let [(count, time), (plain_count, plain_time)] = [ours, plain].map(|requests| {
        let served = || served(requests, 0.0..f64::MAX);
        // Low-priority requests are there to be delayed, while their limit grows.
        let timed = served().filter(|it| !it.is_low || draw.options.low_share == 1.0);
        let times: Vec<f64> = timed.map(|it| it.ended - it.began).collect();
        (served().count() as f64, times.iter().sum::<f64>() / times.len().max(1) as f64)
    });
    let options = &draw.options;
    // Under a limit, chance decides which requests get through, and a hedge takes its share.
    let is_limited = options.max_concurrent.or(options.max_concurrent_total).or(options.rate_limit);
    let (share, delay) = match is_limited {
        Some(_) if options.hedge_after.is_some() => (0.85, options.patience()),
        Some(_) => (0.95, options.patience()),
        None => (0.99, 0.0),
    };
    if draw.trouble != Trouble::None {
        Ok(())
    } else if count < share * options.share_owed() * plain_count - 3.0 {
        Err(format!("with no trouble it served {count}, and plain code {plain_count}"))
    } else if draw.callers.poll_their_calls() && time > 1.05 * plain_time + delay + ROUNDING {
        Err(format!(
            "with no trouble a request took {time:.3} s, and {plain_time:.3} s in plain code"
        ))
    } else {
        Ok(())
    }
}

fn keeps_to_its_options(draw: &Draw, request: &Ended) -> Result<(), String> {
    let (options, asked) = (&draw.options, draw.trouble.asked());
    if !draw.callers.poll_their_calls() {
        return Ok(());
    }
    let took = request.returned - request.began;
    if options.deadline.is_some_and(|it| took > it + ROUNDING) {
        return Err(format!("a call took {took:.2} s, past its deadline: {request:.2?}"));
    }
    let pauses = |retries| (0..retries).map(|it| plain::backoff(it).max(asked)).sum::<f64>();
    let sits_out_pauses = matches!(draw.trouble, Trouble::Throttles(_)) && !options.has_fallback;
    let for_the_breaker = match options.wait_while_open {
        // The last retries may follow the wait, with the longest backoff.
        Some(time) => {
            time + f64::from(options.retries) * asked.max(plain::backoff(request.attempts))
        }
        None if sits_out_pauses && options.retries > 0 => pauses(options.retries) + FOR_THE_TRIAL,
        // A call that is held back passes over a backoff with no attempt.
        None => pauses(options.retries),
    };
    let for_limits = f64::from(request.attempts + 1) * options.max_wait.unwrap_or(0.0);
    let may_be_held = draw.trouble != Trouble::None && request.began >= draw.troubled.start;
    let allowed = for_the_breaker + for_limits + if may_be_held { HOLD } else { 0.0 };
    // The inner calls of a nested request are not timed.
    match options.is_nested || request.waited <= allowed + ROUNDING {
        true => Ok(()),
        false => Err(format!("a call may wait for {allowed:.2} s: {request:.2?}")),
    }
}

/// The example runs many more.
#[test]
fn a_sample_of_random_combinations_holds_all_three_properties() {
    let broken = broken(0..60);
    assert!(broken.is_empty(), "{}", broken.join("\n"));
}

/// A task that leaves its calls unpolled behind a ramp, or behind retries that queue while the breaker opens. And
/// low priority with nested failures, and with an outage at start-up.
#[test]
fn draws_that_show_rare_faults_hold_too() {
    let broken = [2107, 10582, 1641, 11972].map(|seed| broken(seed..seed + 1)).concat();
    assert!(broken.is_empty(), "{}", broken.join("\n"));
}
