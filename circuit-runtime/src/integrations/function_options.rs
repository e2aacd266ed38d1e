//! The options of a layer or a middleware, whose builders have no last step that could fail.

use std::sync::Arc;

use crate::dependency::Breaker;
use crate::execution::Plan;
use crate::options::{self, ConfigError, Input, Opt, Stated};

#[derive(Clone, Debug)]
pub(super) struct FunctionOptions {
    pub(super) stated: Arc<Stated>,
    plan: Plan,
}

impl FunctionOptions {
    pub(super) fn new() -> Self {
        Self { stated: Arc::new([]), plan: Plan::NONE }
    }

    /// `None` switches the option off. Panics with the remedy if the value is wrong.
    #[track_caller]
    pub(super) fn set(&mut self, option: Opt, input: Option<Input<'static>>) {
        let input = input.unwrap_or(Input::Switch(false));
        let value = match option.check(input) {
            Ok(value) => value,
            Err(remedy) => panic!("{} = {input}: {remedy}", option.name()),
        };
        let others = self.stated.iter().copied().filter(|(other, _)| *other != option);
        self.stated = others.chain([(option, value)]).collect();
        let too_short =
            self.stated.iter().filter_map(|(option, _)| options::too_short(&self.stated, *option));
        if let Err(error) = ConfigError::check(too_short.collect()) {
            panic!("{error}");
        }
        self.plan = Plan::of(&self.stated);
    }

    pub(super) fn plan(&self, breaker: &Breaker) -> Plan {
        self.plan.tuned(breaker, &self.stated)
    }
}

/// Writes builder methods for options that take a duration.
macro_rules! duration_options {
    ($($(#[$doc:meta])+ $method:ident: $option:ident($time:ty);)*) => {$(
        $(#[$doc])+
        ///
        /// # Panics
        ///
        /// The value is one that the attribute would refuse.
        #[track_caller]
        pub fn $method(mut self, time: $time) -> Self {
            let time: Option<std::time::Duration> = time.into();
            self.options.set(crate::options::Opt::$option, time.map(crate::options::Input::Time));
            self
        }
    )*};
}

pub(super) use duration_options;
