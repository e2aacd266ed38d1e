//! Who may read details, and who may use the controls.

use std::sync::Mutex;
use std::time::Duration;

use axum::http::{HeaderMap, StatusCode, header};
use subtle::ConstantTimeEq;

use super::answer::Problem;
use crate::base::sync::unpoisoned;
use crate::base::time::Moment;
use crate::options::ConfigError;

/// A page polls, so reads with a wrong token are logged no more often than this.
const WARN_EVERY: Duration = Duration::from_secs(60);

pub(super) enum Access {
    /// Nobody gets details.
    Counts,
    /// Everybody does.
    Details,
    /// Whoever has the token gets details and controls.
    Token(Token),
}

impl Access {
    pub(super) fn has_controls(&self) -> bool {
        matches!(self, Self::Token(_))
    }

    pub(super) fn gives_controls(&self, headers: &HeaderMap) -> bool {
        matches!(self, Self::Token(token) if bearer(headers).is_some_and(|it| token.is(it)))
    }

    /// A wrong token reads as none does, because a proxy in front may send one of its own.
    pub(super) fn gives_details(&self, headers: &HeaderMap) -> bool {
        match (self, bearer(headers)) {
            (Self::Details, _) => true,
            (Self::Token(token), Some(offered)) if token.is(offered) => true,
            (Self::Token(token), Some(_)) => {
                token.warn_of_wrong_read();
                false
            }
            _ => false,
        }
    }

    pub(super) fn refusal(&self) -> Problem {
        if self.has_controls() {
            let remedy = "send `Authorization: Bearer TOKEN` with the right token";
            return Problem::new(StatusCode::UNAUTHORIZED, remedy);
        }
        let remedy = "this service does not show keys: give its admin router a token";
        Problem::new(StatusCode::FORBIDDEN, remedy)
    }
}

pub(super) struct Token {
    secret: Box<str>,
    last_warning: Mutex<Option<Moment>>,
}

impl Token {
    /// Space around the token is left out, as a token read from a file ends in a newline.
    pub(super) fn new(token: &str) -> Result<Self, ConfigError> {
        let token = token.trim();
        if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
            let remedy = "the admin token must be ASCII, without spaces, and not empty: use a long \
                          random one, or admin::router() for no controls";
            return Err(remedy.to_owned().into());
        }
        Ok(Self { secret: token.into(), last_warning: Mutex::new(None) })
    }

    /// The time taken depends on the lengths only, never on how much of a guess is right.
    fn is(&self, offered: &str) -> bool {
        offered.as_bytes().ct_eq(self.secret.as_bytes()).into()
    }

    fn warn_of_wrong_read(&self) {
        let (now, mut last) = (Moment::now(), unpoisoned(self.last_warning.lock()));
        if last.is_none_or(|last| now.since(last) >= WARN_EVERY) {
            *last = Some(now);
            drop(last);
            tracing::warn!("circuit breaker details refused: wrong token");
        }
    }
}

fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}
