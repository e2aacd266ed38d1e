//! The secret that the controls ask for.

use axum::http::{HeaderMap, header};
use subtle::ConstantTimeEq;

use crate::options::ConfigError;

pub(super) struct Token(Box<str>);

impl Token {
    /// Space around the token is left out, as a token read from a file ends in a newline.
    pub(super) fn new(token: &str) -> Result<Self, ConfigError> {
        let token = token.trim();
        if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
            let remedy = "the admin token must be ASCII, without spaces, and not empty: use a long \
                          random one, or admin::router() for no controls";
            return Err(remedy.to_owned().into());
        }
        Ok(Self(token.into()))
    }

    /// The time taken depends on the lengths only, never on how much of a guess is right.
    pub(super) fn is_in(&self, headers: &HeaderMap) -> bool {
        let offered = headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok());
        offered.and_then(|value| value.split_once(' ')).is_some_and(|(scheme, token)| {
            scheme.eq_ignore_ascii_case("bearer")
                && token.trim().as_bytes().ct_eq(self.0.as_bytes()).into()
        })
    }
}
