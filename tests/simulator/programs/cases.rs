//! Programs that are written out, each of which a breaker can easily ruin.

use super::handlers::Handlers;
use super::job::{BadRows, Job};
use super::pager::Pager;
use super::poller::Poller;
use super::pool::Pool;
use super::retrying::{Fault, Load, Manner, Retrying};
use super::sender::Sender;
use super::stage::{Options, Setting, Trouble};
use super::subscribers::Subscribers;
use super::{Caller, Program};

const EITHER: [Options; 2] = [Options::NameAlone, Options::Stated];

/// For each of a few seeds, the program does at least this share of plain code's work, and keeps to its harm.
#[track_caller]
fn serves(least: f64, seeds: u64, setting: Setting, caller: impl Caller + 'static) {
    let program = Program { setting, caller: Box::new(caller) };
    for seed in 0..seeds {
        let score = program.score(seed);
        let is_spared = score.harm.is_none_or(|(harm, most)| harm <= most);
        assert!(score.served >= least && is_spared, "seed {seed}: {score} in {program:.3?}");
    }
}

fn nightly() -> Job {
    let (period, bad_rows) = (86_400.0, BadRows::At(0..0));
    Job {
        period,
        rows: 10_000,
        at_once: 16,
        is_in_order: false,
        bad_rows,
        runs: 3,
        down: 1..2,
        respite: None,
    }
}

#[test]
fn a_nightly_job_serves_every_row_the_night_after_an_outage() {
    for options in [Options::NameAlone, Options::Stated, Options::Retries(2)] {
        serves(1.0, 1, Setting::new(0.02).with(options), nightly());
        serves(1.0, 1, Setting::new(0.02).with(options).hanging(5.0), nightly());
    }
}

#[test]
fn a_job_whose_rows_are_mostly_not_found_loses_none_of_the_others() {
    let job = Job { period: 60.0, rows: 300, bad_rows: BadRows::Scattered(0.6), ..nightly() };
    for error in [0.002, 0.02] {
        let setting = Setting { error, ..Setting::new(0.02) };
        serves(1.0, 3, setting, Job { runs: 60, down: 0..0, ..job.clone() });
        serves(1.0, 20, setting, job.clone());
    }
}

#[test]
fn a_poller_catches_up_although_its_first_rows_always_fail() {
    for (stuck, stuck_from) in [(1, 0.0), (8, 0.0), (1, 150.0), (8, 150.0)] {
        let (period, new_rows, outage) = (5.0, 10.0, 120.0..180.0);
        let poller =
            Poller { period, new_rows, at_once: 1, stops: false, stuck, stuck_from, outage };
        for options in EITHER {
            serves(1.0, 5, Setting::new(0.02).with(options), poller.clone());
        }
    }
}

#[test]
fn a_poller_that_stops_at_its_first_refusal_gets_past_its_stuck_rows() {
    let (period, new_rows, outage) = (1.0, 5.0, 100.0..160.0);
    let poller =
        Poller { period, new_rows, at_once: 1, stops: true, stuck: 3, stuck_from: 0.0, outage };
    serves(0.95, 5, Setting::new(0.02), poller);
}

#[test]
fn a_ramp_does_not_starve_a_job_whose_first_rows_are_bad() {
    for (period, at_once) in [(5.0, 50), (1.0, 8)] {
        let (bad_rows, respite) = (BadRows::At(0..3), Some(60));
        let job = Job {
            period,
            rows: 50,
            at_once,
            bad_rows,
            runs: 200,
            down: 10..70,
            respite,
            ..nightly()
        };
        for options in EITHER {
            serves(
                0.9,
                2,
                Setting { error: 0.002, ..Setting::new(0.05) }.with(options),
                job.clone(),
            );
        }
    }
}

fn flooded() -> Handlers {
    Handlers { good: 5.0, bad: 200.0, warm_up: 0.0, idle: 0.0, outage: 0.0..0.0, patience: None }
}

#[test]
fn a_flood_of_bad_calls_at_start_up_or_after_an_idle_hour_costs_few_good_ones() {
    for error in [0.001, 0.02] {
        let setting = Setting { error, ..Setting::new(0.02) };
        serves(0.9, 5, setting, flooded());
        serves(0.9, 5, setting, Handlers { warm_up: 60.0, idle: 3_600.0, ..flooded() });
    }
}

#[test]
fn a_bad_client_does_not_hold_up_the_recovery_from_a_real_outage() {
    serves(0.9, 5, Setting::new(0.02), Handlers { outage: 30.0..90.0, ..flooded() });
    serves(0.9, 5, Setting::new(0.02), Handlers { outage: 30.0..90.0, bad: 20.0, ..flooded() });
}

#[test]
fn subscribers_come_back_after_each_reload_as_plain_code_does() {
    for (reloads, end) in [(5.0, 100.0), (120.0, 230.0), (40.0, 600.0), (3_600.0, 3_700.0)] {
        let subscribers = Subscribers {
            subscribers: 50,
            beat: 1.0,
            pause: 1.0,
            reloads,
            lifetime: f64::INFINITY,
            outage: 0.0..0.0,
            end,
        };
        for options in EITHER {
            serves(0.999, 1, Setting::new(0.02).with(options), subscribers.clone());
        }
    }
}

#[test]
fn subscribers_come_back_after_a_hang_from_start_up_although_reloads_cut_every_trial() {
    let (beat, pause, reloads, lifetime) = (3.0, 2.0, 28.0, f64::INFINITY);
    let subscribers = Subscribers {
        subscribers: 5,
        beat,
        pause,
        reloads,
        lifetime,
        outage: 0.0..100.0,
        end: 400.0,
    };
    serves(0.95, 3, Setting::new(0.02).hanging(18.0), subscribers);
}

#[test]
fn the_trials_of_a_hang_leave_a_small_pool_its_workers() {
    let pool = Pool { workers: 5, rate: 40.0, share: 0.2, begins: 60.0, length: 600.0 };
    for options in EITHER {
        serves(0.99, 2, Setting::new(0.02).hanging(30.0).with(options), pool);
    }
}

#[test]
fn few_deliveries_to_dead_hosts_are_tried_and_the_others_are_on_time() {
    let sender = Sender { hosts: 300, workers: 25, period: 10.0, begins: 30, length: 325 };
    serves(0.99, 1, Setting::new(0.05).hanging(10.0), sender);
}

#[test]
fn handlers_that_await_ready_under_a_timeout_recover_from_a_hang() {
    let (good, warm_up, patience) = (10.0, 60.0, Some(3.0));
    let handlers = Handlers { good, bad: 0.0, warm_up, outage: 0.0..30.0, patience, ..flooded() };
    for options in EITHER {
        let setting = Setting { trouble: Trouble::Hangs, ..Setting::new(1.0) };
        serves(0.95, 5, setting.with(options), handlers.clone());
    }
}

#[test]
fn the_classic_breaker_closes_for_a_nested_fan_out_that_is_larger_than_its_trials() {
    for at_once in [1, 2, 5] {
        let pager = Pager { at_once, is_nested: true, pause: 1.0, outage: 20.0..80.0 };
        serves(0.95, 2, Setting::new(0.05).with(Options::Classic), pager);
    }
}

/// The program serves at least this share of what a plain retry loop does. Returns its attempts as a share of
/// that loop's.
#[track_caller]
fn keeps_up(least: f64, retrying: Retrying) -> f64 {
    let program = Program { setting: Setting::new(0.02), caller: Box::new(retrying) };
    let attempts = |seed| {
        let score = program.score(seed);
        assert!(score.served >= least && score.is_met(), "seed {seed}: {score} in {program:.3?}");
        score.effort.unwrap().0
    };
    (0..2).map(attempts).fold(0.0, f64::max)
}

fn blip(length: f64) -> Fault {
    Fault::Blips { first: 0.0, length, period: f64::INFINITY }
}

#[test]
fn a_blip_costs_a_job_no_row_that_a_plain_loop_would_save() {
    for (rows, at_once) in [(10, 10), (200, 16), (2_000, 2_000)] {
        for is_stated in [false, true] {
            keeps_up(
                1.0,
                Retrying { is_stated, ..Retrying::new(5, Load::Job { rows, at_once }, blip(0.5)) },
            );
        }
    }
}

#[test]
fn a_blip_that_lasts_for_nearly_the_whole_span_loses_nothing() {
    for load in
        [Load::Job { rows: 500, at_once: 100 }, Load::Handlers { rate: 200.0, length: 10.0 }]
    {
        keeps_up(1.0, Retrying::new(5, load, blip(2.9)));
    }
}

#[test]
fn a_span_whose_backoffs_have_reached_their_cap_is_as_long_as_a_plain_loops() {
    let load = Load::Handlers { rate: 20.0, length: 30.0 };
    keeps_up(1.0, Retrying::new(8, load, blip(22.2)));
    keeps_up(1.0, Retrying { max_backoff: 0.1, ..Retrying::new(10, load, blip(0.97)) });
}

#[test]
fn blips_a_few_seconds_apart_lose_nothing() {
    let fault = Fault::Blips { first: 3.0, length: 1.5, period: 4.5 };
    let retrying = Retrying::new(5, Load::Handlers { rate: 100.0, length: 30.0 }, fault);
    for answer in [0.05, 0.2, 0.4] {
        let program = Program { setting: Setting::new(answer), caller: Box::new(retrying) };
        let score = program.score(1);
        assert!(score.served >= 0.999, "{answer}: {score}");
    }
    let fault = Fault::Blips { first: 2.0, length: 2.0, period: 4.0 };
    keeps_up(0.999, Retrying { fault, manner: Manner::Plain, ..retrying });
}

#[test]
fn short_blips_under_heavy_traffic_lose_nothing() {
    let load = Load::Handlers { rate: 500.0, length: 22.0 };
    let fault = Fault::Blips { first: 2.0, length: 0.15, period: 2.0 };
    for is_stated in [false, true] {
        keeps_up(1.0, Retrying { max_backoff: 0.1, is_stated, ..Retrying::new(4, load, fault) });
    }
}

#[test]
fn errors_at_random_lose_as_few_calls_as_in_a_plain_loop() {
    keeps_up(
        0.999,
        Retrying::new(4, Load::Handlers { rate: 200.0, length: 30.0 }, Fault::Errors(0.3)),
    );
}

#[test]
fn a_throttled_batch_loses_no_rows_although_the_server_names_no_wait() {
    let load = Load::Job { rows: 10_000, at_once: 64 };
    for status in [429, 503] {
        let batch = Retrying::new(10, load, Fault::Quota { rate: 200.0, status });
        let attempts = keeps_up(0.999, batch);
        assert!(attempts < 1.08, "{attempts}");
        keeps_up(0.999, Retrying { manner: Manner::NamesAWait, ..batch });
        keeps_up(1.0, Retrying { manner: Manner::Waits, ..batch });
    }
}

#[test]
fn scattered_poison_rows_do_not_stall_a_small_pool() {
    let batch = Retrying::new(3, Load::Job { rows: 1_000, at_once: 4 }, Fault::Poison(0.05));
    keeps_up(1.0, Retrying { manner: Manner::Waits, ..batch });
}

#[test]
fn poison_rows_neither_stall_a_batch_nor_lock_anybody_out() {
    for (at_once, share) in [(2_000, 0.02), (16, 0.01)] {
        for people in [0.0, 5.0] {
            let batch = Retrying::new(3, Load::Job { rows: 2_000, at_once }, Fault::Poison(share));
            keeps_up(1.0, Retrying { manner: Manner::Waits, is_in_order: true, people, ..batch });
        }
    }
}
