//! Random options and random histories, against a model. Seeded, so a failure names its seed.

mod adaptive;
mod model;
mod puppet;
mod rules;

use std::collections::HashSet;

use circuit_runtime::testing::isolate;
use circuit_runtime::{Breaker, State, configure};
use circuit_tests::{Fault, counts, ms, named};
use fastrand::Rng;
use tokio::time::advance;

use model::{Call, End, Model};
use puppet::{Order, Puppet};
use rules::{Rules, TICK, pick};

const SEEDS: u64 = 250;
const STEPS: usize = 400;

struct Run {
    seed: u64,
    random: Rng,
    breaker: Breaker,
    model: Model,
    /// Each real call in flight, with the model's calls from the outermost to the innermost.
    calls: Vec<(Puppet, Vec<Call>)>,
    /// The percentage of calls that fail.
    illness: u8,
}

impl Run {
    fn new(seed: u64) -> Self {
        fastrand::seed(seed);
        let mut random = Rng::with_seed(seed);
        let rules = Rules::random(&mut random);
        configure(rules.settings()).unwrap();
        let illness = pick(&mut random, &[2, 20, 60]);
        Self {
            seed,
            random,
            breaker: named("model"),
            model: Model::new(rules),
            calls: Vec::new(),
            illness,
        }
    }

    async fn step(&mut self) {
        let chosen = self.random.choice(0..self.calls.len());
        match (self.random.u8(..100), chosen) {
            (0..12, _) => self.pass_ticks().await,
            (12, _) if self.seed.is_multiple_of(3) => self.control(),
            (13..15, _) if self.seed.is_multiple_of(2) => {
                self.model.reconfigure(self.model.rules.changed(&mut self.random));
                configure(self.model.rules.settings()).unwrap();
            }
            (15..18, _) => (0..self.random.u8(..90)).for_each(|_| self.healthy_call()),
            (18..26, Some(index)) => self.nest(index),
            (26..30, Some(index)) => self.end_all(index, End::Dropped),
            (30, Some(index)) => self.end_all(index, End::Failure),
            (31..35, Some(index)) => self.end(index, End::Ignored),
            (35..70, Some(index)) if self.random.u8(..100) < self.illness => {
                self.end(index, End::Failure)
            }
            (35..70, Some(index)) => self.end(index, End::Success),
            _ => _ = self.start(),
        }
        self.outwait_the_shadow().await;
        self.compare();
    }

    /// A breaker that observes does not show its wait, so one with a random part is sat out.
    async fn outwait_the_shadow(&mut self) {
        if self.model.is_observing && self.model.state == State::Open && self.model.wait.is_none() {
            let (shortest, longest) = self.model.waits();
            self.model.wait = Some(longest);
            let left = (self.model.since + longest).saturating_sub(self.model.now);
            self.pass(if shortest == longest { 0 } else { left }).await;
        }
    }

    fn compare(&mut self) {
        if self.model.state == State::Open && self.model.wait.is_none() {
            self.learn_the_wait();
        }
        let (seed, model) = (self.seed, &self.model);
        assert_eq!(self.breaker.state(), model.shown_state(), "seed {seed}: {model:#?}");
        if model.is_observing {
            assert_eq!(self.breaker.would_open(), model.would_open(), "seed {seed}: {model:#?}");
        }
        // Reading the counts settles the breaker, so it is done only now and then.
        if self.random.u8(..8) == 0 {
            assert_eq!(counts(&self.breaker), model.counts(), "seed {seed}: {model:#?}");
        }
    }

    fn learn_the_wait(&mut self) {
        let ((shortest, longest), waited) = (self.model.waits(), self.model.now - self.model.since);
        // New settings can end the wait at once.
        let left = self
            .breaker
            .snapshot()
            .retry_after
            .map_or(0, |it| it.as_nanos().div_ceil(1_000_000) as u64);
        let wait = waited + left;
        assert!(
            wait >= shortest && (wait <= longest || left == 0),
            "seed {}: waits {wait}",
            self.seed
        );
        self.model.wait = Some(wait);
        self.model.pass(0);
    }

    async fn pass_ticks(&mut self) {
        let millis = pick(&mut self.random, &[1, 1, 2, 4, 9]) * TICK;
        self.pass(millis).await;
    }

    async fn pass(&mut self, millis: u64) {
        advance(ms(millis)).await;
        self.model.pass(millis);
    }

    fn control(&mut self) {
        let controls = [
            (State::ForcedOpen, Breaker::force_open as fn(&Breaker)),
            (State::Bypassed, Breaker::bypass),
            (State::ObserveOnly, Breaker::observe_only),
            (State::Closed, Breaker::reset),
        ];
        let (state, control) = pick(&mut self.random, &controls);
        control(&self.breaker);
        self.model.control(state);
    }

    fn start(&mut self) -> Option<usize> {
        let (real, modelled) = (Puppet::start(), self.model.start(None));
        assert_eq!(
            real.as_ref().err(),
            modelled.as_ref().err(),
            "seed {}: {:#?}",
            self.seed,
            self.model
        );
        self.calls.push((real.ok()?, vec![modelled.ok()?]));
        Some(self.calls.len() - 1)
    }

    fn healthy_call(&mut self) {
        if let Some(index) = self.start() {
            self.end(index, End::Success);
        }
    }

    fn nest(&mut self, index: usize) {
        let (puppet, chain) = &mut self.calls[index];
        let modelled = self.model.start(chain.last_mut());
        assert_eq!(
            puppet.obey(Order::Nest).as_ref(),
            modelled.as_ref().err(),
            "seed {}",
            self.seed
        );
        chain.extend(modelled);
    }

    /// Ends the innermost call.
    fn end(&mut self, index: usize, end: End) {
        let (puppet, chain) = &mut self.calls[index];
        puppet.obey(Order::Return(match end {
            End::Success => Ok(()),
            End::Ignored => Err(Fault::Declined),
            End::Failure | End::Dropped => Err(Fault::Down),
        }));
        self.model.end(chain.pop().unwrap(), end, chain.last_mut());
        self.calls.retain(|(_, chain)| !chain.is_empty());
    }

    /// A drop or a panic ends every call in the chain, from the inside out.
    fn end_all(&mut self, index: usize, end: End) {
        let (mut puppet, mut chain) = self.calls.remove(index);
        if end == End::Failure {
            puppet.obey(Order::Panic);
        }
        drop(puppet);
        while let Some(call) = chain.pop() {
            self.model.end(call, end, chain.last_mut());
        }
    }

    /// Calls in flight hang for ever, unless they hold slots under `max_concurrent`. Failures
    /// that are already counted can open the breaker once more, hence two waits and not one.
    async fn recover(&mut self) {
        while self.model.rules.max_concurrent.is_some() && !self.calls.is_empty() {
            self.end_all(0, End::Dropped);
            self.compare();
        }
        let Rules { open_for, max_open_for, .. } = self.model.rules;
        for _ in 0..2 {
            self.pass(max_open_for.unwrap_or(open_for)).await;
            (0..100).for_each(|_| self.healthy_call());
            self.compare();
        }
        assert_eq!(self.breaker.state(), State::Closed, "seed {}: wedged", self.seed);
    }
}

#[tokio::test(start_paused = true)]
async fn agrees_with_the_model_and_always_recovers() {
    let mut recovered_from: HashSet<State> = HashSet::new();
    for seed in 0..SEEDS {
        let _guard = isolate();
        let mut run = Run::new(seed);
        for _ in 0..STEPS {
            run.step().await;
        }
        if let state @ (State::Closed | State::Open | State::HalfOpen) = run.model.shown_state() {
            run.recover().await;
            recovered_from.insert(state);
        }
    }
    assert_eq!(recovered_from.len(), 3);
}
