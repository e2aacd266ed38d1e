//! Seeded sequences of controls, evictions, flushes, failovers, partitions and restarts.
//!
//! A model that knows nothing of ledgers says which state each breaker and key should be in, and
//! which replicas must have heard of each order. The last of those is never killed.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::time::Duration;

use fastrand::Rng;
use tokio::time::Instant;

use super::super::{Command, FleetError};
use super::store::Contents;
use super::{Process, Server, start, wait};
use crate::base::state::{Control, State};

const KEYS: [Option<&str>; 3] = [None, Some("a"), Some("b")];
const CONTROLS: [Control; 5] =
    [Control::ForceOpen, Control::Bypass, Control::ObserveOnly, Control::Reset, Control::Reset];
/// Time to reconnect, to restore, and for doubts to pass.
const CALM: f64 = 16.0;
/// A control takes this long at most, and an expiry is noticed within it.
const BLUR: Duration = Duration::from_secs(8);

struct Given {
    key: Option<&'static str>,
    control: Control,
    expires: Option<Instant>,
}

struct Member {
    process: Process,
    /// The places in `World::given` of the orders that it must have heard of.
    heard: BTreeSet<usize>,
    /// It has been seen to obey every order that was given.
    is_in_step: bool,
}

struct World {
    random: Rng,
    server: Server,
    /// What a standby last copied.
    standby: Contents,
    members: Vec<Member>,
    given: Vec<Given>,
    story: Vec<String>,
    checks: Cell<usize>,
}

impl World {
    /// `None` around the moment of an expiry.
    fn expected(&self, key: Option<&str>) -> Option<State> {
        let whole = self.given.iter().rposition(|it| it.key.is_none());
        let own = self.given.iter().rposition(|it| it.key == key).filter(|own| Some(*own) > whole);
        for Given { control, expires, .. } in
            [own, whole].into_iter().flatten().map(|it| &self.given[it])
        {
            match (control, expires) {
                (_, Some(end)) if Instant::now() > *end + BLUR => {}
                (_, Some(end)) if Instant::now() >= *end => return None,
                (Control::ForceOpen, _) => return Some(State::ForcedOpen),
                (Control::Bypass, _) => return Some(State::Bypassed),
                (Control::ObserveOnly, _) => return Some(State::ObserveOnly),
                (Control::Reset, _) => {}
            }
        }
        Some(State::Closed)
    }

    /// Whether a control puts it in this state, of whose end it need not have heard.
    fn may_be(&self, member: &Member, key: Option<&str>, state: State) -> bool {
        let explains = |(place, given): (usize, &Given)| {
            let ends_it = |later: &usize| [None, given.key].contains(&self.given[*later].key);
            Control::behind(state) == Some(given.control)
                && [None, key].contains(&given.key)
                && given.expires.is_none_or(|end| Instant::now() < end + BLUR)
                && !member.heard.range(place + 1..).any(ends_it)
        };
        state == State::Closed || self.given.iter().enumerate().any(explains)
    }

    /// Checks the replicas ten times a second.
    async fn watch(&mut self, seconds: f64) {
        for _ in 0..=(seconds * 10.0) as u32 {
            for (member, key) in self.members.iter().flat_map(|it| KEYS.map(|key| (it, key))) {
                let state = member.process.state(key);
                assert!(
                    self.may_be(member, key, state),
                    "{key:?} is {state} after {:#?}",
                    self.story
                );
            }
            for (place, member) in self.members.iter().enumerate().filter(|(_, it)| it.is_in_step) {
                for (key, expected) in
                    KEYS.into_iter().filter_map(|key| Some((key, self.expected(key)?)))
                {
                    assert_eq!(
                        member.process.state(key),
                        expected,
                        "{key:?} on {place} after {:#?}",
                        self.story
                    );
                    self.checks.set(self.checks.get() + 1);
                }
            }
            wait(0.1).await;
        }
    }

    async fn control(&mut self, place: usize) {
        let (key, control) = (KEYS[self.random.usize(..3)], CONTROLS[self.random.usize(..5)]);
        let time = (control != Control::Reset && self.random.u8(..3) == 0)
            .then(|| Duration::from_secs(self.random.u64(5..90)));
        let command = key.into_iter().fold(Command::new(control, "pay".to_owned()), Command::key);
        let (member, expires) = (&mut self.members[place], time.map(|it| Instant::now() + it));
        member.process.link.wire().loses_a_reply = self.random.u8(..4) == 0;
        let result =
            member.process.fleet.control(time.into_iter().fold(command, Command::expires_in)).await;
        self.story.push(format!("{control:?} {key:?} for {time:?}: {result:?}"));
        match result {
            Ok(_) => {
                member.heard.insert(self.given.len());
                self.given.push(Given { key, control, expires });
                self.members.iter_mut().for_each(|it| it.is_in_step = false);
            }
            Err(error) => assert!(
                matches!(error, FleetError::Store(_)) && member.process.link.wire().is_cut,
                "{:#?}",
                self.story
            ),
        }
    }

    /// Those who can reach the store come to know all that any of them knows.
    async fn calm(&mut self) {
        self.watch(CALM).await;
        let mut linked: Vec<&mut Member> =
            self.members.iter_mut().filter(|it| !it.process.link.wire().is_cut).collect();
        let heard: BTreeSet<usize> = linked.iter().flat_map(|it| it.heard.clone()).collect();
        for member in &mut linked {
            (member.heard, member.is_in_step) = (heard.clone(), heard.len() == self.given.len());
        }
        self.watch(0.0).await;
    }

    async fn restart(&mut self, place: usize) {
        let others = self.members.iter().enumerate().filter(|(other, _)| *other != place);
        if others.flat_map(|(_, it)| &it.heard).collect::<BTreeSet<_>>().len() == self.given.len() {
            if self.random.bool() {
                self.members[place].process.fleet.clone().leave().await;
            }
            self.members[place] = Member::new(Process::start(&self.server).await);
        }
    }

    async fn step(&mut self) {
        let (event, place) = (self.random.u8(..14), self.random.usize(..self.members.len()));
        self.story.push(format!("event {event} on {place}"));
        match event {
            0..=2 => self.control(place).await,
            3 => self.server.contents().orders.clear(),
            4 => self.server.contents().status.clear(),
            5 => *self.server.contents() = Contents::default(),
            6 => self.standby = self.server.contents().clone(),
            7 => *self.server.contents() = self.standby.clone(),
            8 => self.members[place].process.cut(true),
            9 => self.members.iter().for_each(|it| it.process.cut(false)),
            10 => self.restart(place).await,
            11 => {
                for place in 0..self.members.len() {
                    self.restart(place).await;
                    self.calm().await;
                }
            }
            _ => self.calm().await,
        }
        let pause = self.random.f64().powi(3) * 4.0;
        self.watch(pause).await;
    }
}

impl Member {
    fn new(process: Process) -> Self {
        Self { process, heard: BTreeSet::new(), is_in_step: false }
    }
}

#[tokio::test(start_paused = true)]
async fn a_confirmed_control_stays_and_a_lifted_one_never_returns() {
    let seeds = std::env::var("FLEET_SEEDS").map_or(20, |it| it.parse().unwrap());
    for seed in 0..seeds {
        fastrand::seed(seed);
        let (server, processes) = start::<3>().await;
        let mut world = World {
            random: Rng::with_seed(seed),
            server,
            standby: Contents::default(),
            members: processes.map(Member::new).into(),
            given: Vec::new(),
            story: vec![format!("seed {seed}")],
            checks: Cell::new(0),
        };
        for _ in 0..40 {
            world.step().await;
        }
        world.members.iter().for_each(|it| it.process.cut(false));
        world.calm().await;
        assert!(world.members.iter().all(|it| it.is_in_step) && world.checks.get() > 0);
    }
}
