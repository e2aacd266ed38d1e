//! A store in memory, which can be emptied, set back and cut off, on tokio's clock.
//!
//! It stands in for the scripts of the orders, which the system tests run on real servers. Those of shared rates run
//! on a real server here too, but by this clock.

use std::io;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};
use std::time::Duration;

use redis::{Arg, Cmd, RedisResult, Value};
use tokio::time::{Instant, sleep};

use super::super::store::{DIGEST, Fields, HAS, READ, VERSION, WRITE};
use super::scripts::Scripts;

#[derive(Clone, Default)]
pub(super) struct Contents {
    pub(super) orders: Fields,
    pub(super) status: Fields,
}

#[derive(Clone)]
pub(super) struct Server {
    contents: Arc<Mutex<Contents>>,
    scripts: Arc<OnceLock<Scripts>>,
    started: Instant,
}

/// One replica's way to the server.
#[derive(Clone)]
pub(in super::super) struct Link {
    server: Server,
    wire: Arc<Mutex<Wire>>,
}

#[derive(Default)]
pub(super) struct Wire {
    pub(super) is_cut: bool,
    /// How long each command takes beyond the usual.
    pub(super) delay: Duration,
    /// The next write of orders is carried out, and gets no reply.
    pub(super) loses_a_reply: bool,
    /// When each connection was asked for.
    pub(super) connects: Vec<Instant>,
}

impl Server {
    pub(super) fn new() -> Self {
        Self { contents: Arc::default(), scripts: Arc::default(), started: Instant::now() }
    }

    pub(super) fn contents(&self) -> MutexGuard<'_, Contents> {
        self.contents.lock().unwrap()
    }

    pub(super) fn link(&self) -> Link {
        Link { server: self.clone(), wire: Arc::default() }
    }

    pub(super) fn scripts(&self) -> &Scripts {
        self.scripts.get_or_init(Scripts::start)
    }

    pub(super) fn now(&self) -> i64 {
        1_800_000_000_000 + self.started.elapsed().as_millis() as i64
    }

    fn run(&self, words: &[&[u8]]) -> Value {
        let now = self.now();
        let Contents { orders, status } = &mut *self.contents();
        let text = |bytes: &[u8]| Value::BulkString(bytes.to_vec());
        let all = |fields: &Fields| {
            Value::Array(fields.iter().flat_map(|(a, b)| [text(a), text(b)]).collect())
        };
        let version = status.get(VERSION.as_bytes()).cloned().unwrap_or_default();
        match words {
            [b"EVAL", script, ..] if *script == READ.as_bytes() => {
                let time = vec![Value::Int(now / 1_000), Value::Int(now % 1_000 * 1_000)];
                Value::Array(vec![Value::Array(time), text(&version), all(orders)])
            }
            [b"EVAL", script, .., field] if *script == HAS.as_bytes() => {
                Value::Int(orders.contains_key(*field).into())
            }
            [b"EVAL", _, _, _, _, expected, new, deadline, edits @ ..] => {
                if *expected != version || now > str::from_utf8(deadline).unwrap().parse().unwrap()
                {
                    return Value::Int(0);
                }
                status.insert(VERSION.into(), new.to_vec());
                orders.extend(edits.chunks(2).map(|it| (it[0].to_vec(), it[1].to_vec())));
                orders.retain(|_, order| !order.is_empty());
                Value::Int(1)
            }
            [b"HMGET", _, names @ ..] => Value::Array(
                names.iter().map(|it| status.get(*it).map_or(Value::Nil, |it| text(it))).collect(),
            ),
            [b"HGETALL", _] => all(status),
            [b"HSET", _, pairs @ ..] => {
                status.extend(pairs.chunks(2).map(|it| (it[0].to_vec(), it[1].to_vec())));
                Value::Okay
            }
            [b"HDEL", _, names @ ..] => {
                status.retain(|field, _| !names.contains(&field.as_slice()));
                Value::Okay
            }
            _ => panic!("a command that the documented ACL does not allow: {words:?}"),
        }
    }
}

impl Link {
    pub(super) fn wire(&self) -> MutexGuard<'_, Wire> {
        self.wire.lock().unwrap()
    }

    pub(in super::super) fn connect(&self) -> RedisResult<Self> {
        self.wire().connects.push(Instant::now());
        self.check().map(|()| self.clone())
    }

    pub(in super::super) async fn query(&self, command: &Cmd) -> RedisResult<Value> {
        let word = |arg| if let Arg::Simple(word) = arg { Some(word) } else { None };
        let words: Vec<&[u8]> = command.args_iter().filter_map(word).collect();
        let is_of_rates =
            words[0] == b"EVALSHA" || words[1] == DIGEST.as_bytes() || words[1].starts_with(b"--");
        let delay = self.wire().delay;
        sleep(delay + Duration::from_millis(fastrand::u64(1..if is_of_rates { 3 } else { 10 })))
            .await;
        self.check()?;
        if is_of_rates {
            let reply = self.server.scripts().run(&words, self.server.now());
            sleep(Duration::from_millis(fastrand::u64(0..2))).await;
            return reply;
        }
        let reply = self.server.run(&words);
        if words[1] == WRITE.as_bytes() && std::mem::take(&mut self.wire().loses_a_reply) {
            std::future::pending::<()>().await;
        }
        Ok(reply)
    }

    fn check(&self) -> RedisResult<()> {
        if self.wire().is_cut {
            Err(io::Error::from(io::ErrorKind::ConnectionRefused).into())
        } else {
            Ok(())
        }
    }
}
