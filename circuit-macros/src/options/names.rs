//! The options that exist, and what somebody who wrote another one may have meant.

/// What an option takes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    /// A constant, which the runtime's rule for that option checks.
    Value,
    Name,
    Fallback,
    Predicate,
    Key,
    Crate,
}

pub(super) struct Known {
    pub(super) name: &'static str,
    pub(super) kind: Kind,
    pub(super) example: &'static str,
    /// Its names in resilience4j and Spring Retry, as [`fold`] leaves them.
    elsewhere: &'static [&'static str],
}

const fn known(
    name: &'static str,
    kind: Kind,
    example: &'static str,
    elsewhere: &'static [&'static str],
) -> Known {
    Known { name, kind, example, elsewhere }
}

#[rustfmt::skip]
const OPTIONS: &[Known] = &[
    known("name", Kind::Name, "\"payments\"", &[]),
    known("failure_rate", Kind::Value, "50", &["failureratethreshold"]),
    known("window", Kind::Value, "100", &["slidingwindowsize", "slidingwindow", "windowsize"]),
    known("min_calls", Kind::Value, "20", &["minimumnumberofcalls"]),
    known("consecutive_failures", Kind::Value, "5", &[]),
    known("slow_call", Kind::Value, "\"2s\"", &["slowcalldurationthreshold"]),
    known("slow_call_rate", Kind::Value, "50", &["slowcallratethreshold"]),
    known("abandoned_after", Kind::Value, "\"500ms\"", &[]),
    known("open_for", Kind::Value, "\"60s\"", &["waitdurationinopenstate", "resettimeout"]),
    known("max_open_for", Kind::Value, "\"10m\"", &["exponentialmaxwaitdurationinopenstate"]),
    known("half_open_calls", Kind::Value, "3", &["permittednumberofcallsinhalfopenstate"]),
    known("max_concurrent", Kind::Value, "25", &["maxconcurrentcalls"]),
    known("max_keys", Kind::Value, "10_000", &[]),
    known("fallback", Kind::Fallback, "cached", &["fallbackmethod", "recover"]),
    known("ignore", Kind::Predicate, "|error| error.is_declined()", &["ignoreexceptions", "ignoreexceptionpredicate"]),
    known("failure_if", Kind::Predicate, "|result| result.is_err()", &["recordexceptions", "recordfailurepredicate", "recordresultpredicate"]),
    known("timeout", Kind::Value, "\"1s\"", &["timeoutduration"]),
    known("retries", Kind::Value, "2", &["maxretries", "retry"]),
    known("retry_if", Kind::Predicate, "|why| matches!(why, CallError::Failed(_))", &["retryexceptions", "retryexceptionpredicate", "retryfor"]),
    known("backoff", Kind::Value, "\"100ms\"", &["waitduration"]),
    known("max_backoff", Kind::Value, "\"10s\"", &["exponentialmaxwaitduration"]),
    known("key", Kind::Key, "host", &[]),
    known("crate", Kind::Crate, "::circuit_runtime", &[]),
];

/// resilience4j's options that have no plain counterpart.
#[rustfmt::skip]
const ADVICE: &[(&str, &str)] = &[
    ("slidingwindowtype", "the value says which kind it is: `window = 100` counts calls and `window = \"60s\"` counts time"),
    ("maxattempts", "write `retries`, which leaves out the first call: 3 attempts are `retries = 2`"),
    ("automatictransitionfromopentohalfopenenabled", "leave it out: an open breaker always becomes half-open when its wait is over"),
    ("maxwaitdurationinhalfopenstate", "leave it out: trials that hang are replaced after `open_for`"),
    ("enableexponentialbackoff", "leave it out: retry pauses always double, and `max_open_for` makes the open wait double"),
    ("registerhealthindicator", "leave it out: an open breaker never fails a health check, and the feature `admin` shows its state"),
];

pub(super) fn find(name: &str) -> Option<&'static Known> {
    OPTIONS.iter().find(|option| option.name == name)
}

/// The error for an option that does not exist.
pub(super) fn unknown(name: &str) -> String {
    format!("unknown option `{name}`; {}", advice(&fold(name)))
}

fn advice(folded: &str) -> String {
    if let Some((_, advice)) = ADVICE.iter().find(|(other, _)| *other == folded) {
        return (*advice).to_owned();
    }
    if let Some(option) = OPTIONS.iter().find(|option| option.elsewhere.contains(&folded)) {
        return format!("here it is `{0}`, as in `{0} = {1}`", option.name, option.example);
    }
    let likeness = |option: &Known| strsim::jaro_winkler(folded, &fold(option.name));
    match OPTIONS.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b))) {
        Some(nearest) if likeness(nearest) > 0.8 => format!("did you mean `{}`?", nearest.name),
        _ => {
            let names: Vec<&str> = OPTIONS.iter().map(|option| option.name).collect();
            format!("the options are {}", names.join(", "))
        }
    }
}

/// Makes `failureRate`, `failure-rate` and `failure_rate` equal.
fn fold(name: &str) -> String {
    name.replace(['_', '-'], "").to_lowercase()
}
