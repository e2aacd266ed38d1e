//! Programs that are written out, each of which a breaker can easily ruin.

use super::handlers::Handlers;
use super::job::{BadRows, Job};
use super::pager::Pager;
use super::poller::Poller;
use super::pool::Pool;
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
    Job { period, rows: 10_000, at_once: 16, is_in_order: false, bad_rows, runs: 3, down: 1..2 }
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
        let poller = Poller { period, new_rows, at_once: 1, stuck, stuck_from, outage };
        for options in EITHER {
            serves(1.0, 5, Setting::new(0.02).with(options), poller.clone());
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
    for (reloads, end) in [(120.0, 230.0), (40.0, 600.0), (3_600.0, 3_700.0)] {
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
