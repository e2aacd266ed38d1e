//! The commands that are sent to the store, each with a time limit.
//!
//! A service has two hashes. `orders` holds its controls and settings. `status` holds the version
//! of the orders, each replica's report, and what has been made of the reports.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use redis::{Cmd, FromRedisValue, RedisResult, cmd};
use tokio::time::timeout;

use super::address::{Address, Connection};
use super::records::Millis;

const CONNECTING: Duration = Duration::from_secs(3);
pub(super) const ANSWERING: Duration = Duration::from_secs(2);

pub(super) const VERSION: &str = "version";
pub(super) const VERDICT: &str = "verdict";
pub(super) const CENSUS: &str = "census";
pub(super) const REPLICA: &str = "replica:";

const READ: &str = "return {redis.call('TIME'), redis.call('HGET', KEYS[2], 'version') or '', \
                    redis.call('HGETALL', KEYS[1])}";

/// Takes the expected version, the new one, a deadline, and then fields with their values. The
/// deadline keeps a store that was paused from carrying out a write that was reported as failed.
const WRITE: &str = "
local time = redis.call('TIME')
if time[1] * 1000 + time[2] / 1000 > tonumber(ARGV[3]) then return 0 end
if (redis.call('HGET', KEYS[2], 'version') or '') ~= ARGV[1] then return 0 end
redis.call('HSET', KEYS[2], 'version', ARGV[2])
for i = 4, #ARGV, 2 do
  if ARGV[i + 1] == '' then redis.call('HDEL', KEYS[1], ARGV[i])
  else redis.call('HSET', KEYS[1], ARGV[i], ARGV[i + 1]) end
end
return 1";

pub(super) type Fields = HashMap<Vec<u8>, Vec<u8>>;
/// A field and its new value, or `None` to delete it.
pub(super) type Edit = (String, Option<String>);
/// Random, so that a store that has been emptied or has gone back never seems unchanged.
pub(super) type Version = Vec<u8>;
/// What went wrong, with no password in it.
pub(super) type Trouble = String;

#[derive(Clone)]
pub(super) struct Store {
    address: Arc<Address>,
    connection: Connection,
    orders: String,
    status: String,
}

impl Store {
    pub(super) async fn connect(address: &Arc<Address>, service: &str) -> Result<Self, Trouble> {
        let connection = within(CONNECTING, address, Box::pin(address.connect())).await?;
        // The braces put both keys on one node of a cluster.
        let [orders, status] = ["orders", "status"].map(|it| format!("circuit:{{{service}}}:{it}"));
        Ok(Self { address: Arc::clone(address), connection, orders, status })
    }

    /// The store's time and its orders, at one moment.
    pub(super) async fn read_orders(&mut self) -> Result<(Millis, Version, Fields), Trouble> {
        let ((seconds, micros), version, orders): ((u64, u64), _, _) =
            self.query(self.script(READ)).await?;
        Ok((seconds * 1000 + micros / 1000, version, orders))
    }

    /// The new version, or `None` if the store has moved on from `version` and nothing was written.
    pub(super) async fn write_orders(
        &mut self,
        version: &Version,
        edits: &[Edit],
        now: Millis,
    ) -> Result<Option<Version>, Trouble> {
        let new: Version = format!("{:032x}", fastrand::u128(..)).into_bytes();
        let mut command = self.script(WRITE);
        command.arg(version).arg(&new).arg(now + ANSWERING.as_millis() as Millis * 3 / 4);
        for (field, value) in edits {
            command.arg(field).arg(value.as_deref().unwrap_or_default());
        }
        Ok(self.query::<bool>(command).await?.then_some(new))
    }

    pub(super) async fn read_status(&mut self, names: &[&str]) -> Result<Fields, Trouble> {
        let values: Vec<Option<Vec<u8>>> =
            self.query(cmd("HMGET").arg(&self.status).arg(names).take()).await?;
        let field = |(name, value): (&&str, Option<_>)| Some((name.as_bytes().to_vec(), value?));
        Ok(names.iter().zip(values).filter_map(field).collect())
    }

    pub(super) async fn read_all_status(&mut self) -> Result<Fields, Trouble> {
        self.query(cmd("HGETALL").arg(&self.status).take()).await
    }

    pub(super) async fn write_status(
        &mut self,
        fields: &[(String, String)],
    ) -> Result<(), Trouble> {
        self.query(cmd("HSET").arg(&self.status).arg(fields).take()).await
    }

    pub(super) async fn delete_status(&mut self, names: &[String]) -> Result<(), Trouble> {
        self.query(cmd("HDEL").arg(&self.status).arg(names).take()).await
    }

    fn script(&self, text: &str) -> Cmd {
        cmd("EVAL").arg(text).arg(2).arg(&self.orders).arg(&self.status).take()
    }

    async fn query<T: FromRedisValue>(&mut self, command: Cmd) -> Result<T, Trouble> {
        within(ANSWERING, &self.address, self.connection.query(&command)).await
    }
}

async fn within<T>(
    limit: Duration,
    address: &Address,
    work: impl Future<Output = RedisResult<T>>,
) -> Result<T, Trouble> {
    let result = timeout(limit, work).await.map_err(|_| format!("no answer within {limit:?}"))?;
    result.map_err(|error| address.redact(error.to_string()))
}
