//! The commands that are sent to the store, each with a time limit.
//!
//! A service has two hashes. `orders` holds its controls and settings. `status` holds the version
//! of the orders, each replica's report, and what has been made of the reports. Each shared rate has a
//! further hash, with the record of what was spent.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use redis::{Cmd, FromRedisValue, RedisResult, cmd};
use tokio::time::timeout;

use super::address::{Address, Connection};
use super::target::Millis;

const CONNECTING: Duration = Duration::from_secs(3);
pub(super) const ANSWERING: Duration = Duration::from_secs(2);

pub(super) const VERSION: &str = "version";
pub(super) const VERDICT: &str = "verdict";
pub(super) const CENSUS: &str = "census";
pub(super) const KEYS: &str = "keys";
pub(super) const SEARCH: &str = "search:";
pub(super) const REPLICA: &str = "replica:";

pub(super) const READ: &str = "return {redis.call('TIME'), redis.call('HGET', KEYS[2], 'version') or '', \
                    redis.call('HGETALL', KEYS[1])}";

/// A script that checks whether an order exists. `HEXISTS` would need a wider ACL, and a plain `HGET` would send
/// back the whole order.
pub(super) const HAS: &str = "return redis.call('HGET', KEYS[1], ARGV[1]) and 1 or 0";

/// A script that writes orders, unless another replica has written first. Its arguments are the expected version,
/// the new version, a deadline, and then fields with their values. Without the deadline, a store that was paused
/// could carry out a write that had already been reported as failed.
pub(super) const WRITE: &str = "
local time = redis.call('TIME')
if time[1] * 1000 + time[2] / 1000 > tonumber(ARGV[3]) then return 0 end
if (redis.call('HGET', KEYS[2], 'version') or '') ~= ARGV[1] then return 0 end
redis.call('HSET', KEYS[2], 'version', ARGV[2])
for i = 4, #ARGV, 2 do
  if ARGV[i + 1] == '' then redis.call('HDEL', KEYS[1], ARGV[i])
  else redis.call('HSET', KEYS[1], ARGV[i], ARGV[i + 1]) end
end
return 1";

pub(super) const DIGEST: &str = "return redis.sha1hex(ARGV[1])";

pub(super) type Fields = HashMap<Vec<u8>, Vec<u8>>;
/// A field and its new value, or `None` to delete it.
pub(super) type Edit = (String, Option<String>);
/// Identifies the current contents of the orders. It is random rather than a counter, so that a store that was
/// emptied or rolled back cannot reach the same version with different orders.
pub(super) type Version = Vec<u8>;
/// What went wrong, with no password in it.
pub(super) type Trouble = String;

/// A command that failed.
pub(super) struct Failure {
    trouble: Trouble,
    /// The server said no, so the command is known to have done nothing.
    pub(super) is_refusal: bool,
    /// The first word of the server's error.
    code: Option<String>,
}

impl From<Failure> for Trouble {
    fn from(failure: Failure) -> Self {
        failure.trouble
    }
}

#[derive(Clone)]
pub(super) struct Store {
    address: Arc<Address>,
    connection: Connection,
    orders: String,
    status: String,
    /// The start of each rate's key.
    rate: String,
    /// The digest of the script that draws, once it is known. It is empty if the ACL forbids using it.
    digest: Option<String>,
}

impl Store {
    pub(super) async fn connect(address: &Arc<Address>, service: &str) -> Result<Self, Trouble> {
        let connection = within(CONNECTING, address, Box::pin(address.connect())).await?;
        // The braces put both keys on one node of a cluster.
        let [orders, status, rate] =
            ["orders", "status", "rate:"].map(|it| format!("circuit:{{{service}}}:{it}"));
        let mut store =
            Self { address: Arc::clone(address), connection, orders, status, rate, digest: None };
        store.find_nodes().await;
        Ok(store)
    }

    /// Notes a cluster's nodes, for when those in the URL are gone.
    pub(super) async fn find_nodes(&mut self) {
        if matches!(self.connection, Connection::Cluster(_))
            && let Ok(slots) = self.query(cmd("CLUSTER").arg("SLOTS").take()).await
        {
            self.address.note_nodes(slots);
        }
    }

    pub(super) async fn has_order(&mut self, field: &[u8]) -> Result<bool, Trouble> {
        Ok(self.query(self.script(HAS).arg(field).take()).await?)
    }

    /// The store's time and its orders, at one moment.
    pub(super) async fn read_orders(&mut self) -> Result<(Millis, Version, Fields), Trouble> {
        let ((seconds, micros), version, orders): ((u64, u64), _, _) =
            self.query(self.script(READ)).await?;
        Ok((seconds * 1000 + micros / 1000, version, orders))
    }

    /// Returns false if the store has moved on from `version`, and nothing was written.
    pub(super) async fn write_orders(
        &mut self,
        version: &Version,
        edits: &[Edit],
        now: Millis,
    ) -> Result<bool, Failure> {
        let new: Version = format!("{:032x}", fastrand::u128(..)).into_bytes();
        let mut command = self.script(WRITE);
        command.arg(version).arg(&new).arg(now + ANSWERING.as_millis() as Millis * 3 / 4);
        for (field, value) in edits {
            command.arg(field).arg(value.as_deref().unwrap_or_default());
        }
        self.query(command).await
    }

    pub(super) async fn read_status(&mut self, names: &[&str]) -> Result<Fields, Trouble> {
        let values: Vec<Option<Vec<u8>>> =
            self.query(cmd("HMGET").arg(&self.status).arg(names).take()).await?;
        let field = |(name, value): (&&str, Option<_>)| Some((name.as_bytes().to_vec(), value?));
        Ok(names.iter().zip(values).filter_map(field).collect())
    }

    pub(super) async fn read_all_status(&mut self) -> Result<Fields, Trouble> {
        Ok(self.query(cmd("HGETALL").arg(&self.status).take()).await?)
    }

    pub(super) async fn write_status(
        &mut self,
        fields: &[(String, String)],
    ) -> Result<(), Trouble> {
        Ok(self.query(cmd("HSET").arg(&self.status).arg(fields).take()).await?)
    }

    pub(super) async fn delete_status(&mut self, names: &[String]) -> Result<(), Trouble> {
        Ok(self.query(cmd("HDEL").arg(&self.status).arg(names).take()).await?)
    }

    /// Runs the script that draws from shared rates. Each request comes with the name of its rate.
    ///
    /// The script is long and runs often, so it goes by its digest if the store knows it and the ACL allows that.
    pub(super) async fn draw(
        &mut self,
        script: &str,
        replica: &str,
        requests: &[(String, String)],
    ) -> Result<Vec<String>, Trouble> {
        let keys = Vec::from_iter(requests.iter().map(|it| self.rate.clone() + &it.0));
        let (status, texts) =
            (self.status.clone(), Vec::from_iter(requests.iter().map(|it| &it.1)));
        let command = |verb: &str, script: &str| {
            let mut command = cmd(verb);
            command
                .arg(script)
                .arg(keys.len() + 1)
                .arg(&status)
                .arg(&keys)
                .arg(replica)
                .arg(&texts);
            command
        };
        if self.digest.is_none() {
            self.digest = Some(self.query(self.script(DIGEST).arg(script).take()).await?);
        }
        if let Some(digest) = self.digest.as_ref().filter(|it| !it.is_empty()) {
            match self.query(command("EVALSHA", digest)).await {
                Err(failure) if failure.code.as_deref() == Some("NOSCRIPT") => {}
                Err(failure) if failure.code.as_deref() == Some("NOPERM") => {
                    self.digest = Some(String::new());
                }
                result => return Ok(result?),
            }
        }
        Ok(self.query(command("EVAL", script)).await?)
    }

    pub(super) async fn read_rate<T: FromRedisValue>(
        &mut self,
        script: &str,
        rate: &str,
    ) -> Result<T, Trouble> {
        Ok(self.query(cmd("EVAL").arg(script).arg(1).arg(self.rate.clone() + rate).take()).await?)
    }

    fn script(&self, text: &str) -> Cmd {
        cmd("EVAL").arg(text).arg(2).arg(&self.orders).arg(&self.status).take()
    }

    async fn query<T: FromRedisValue>(&mut self, command: Cmd) -> Result<T, Failure> {
        // A cluster's client retries by itself. Its first try may have been carried out even if its last was
        // refused, so only a refusal on a direct connection proves that nothing was done.
        let is_direct = !matches!(self.connection, Connection::Cluster(_));
        let result = within(ANSWERING, &self.address, self.connection.query(&command)).await;
        result.map_err(|it| Failure { is_refusal: it.is_refusal && is_direct, ..it })
    }
}

async fn within<T>(
    limit: Duration,
    address: &Address,
    work: impl Future<Output = RedisResult<T>>,
) -> Result<T, Failure> {
    let silence = |_| Failure {
        trouble: format!("no answer within {limit:?}"),
        is_refusal: false,
        code: None,
    };
    let result = timeout(limit, work).await.map_err(silence)?;
    result.map_err(|error| Failure {
        trouble: address.explain(&error),
        is_refusal: error.code().is_some(),
        code: error.code().map(str::to_owned),
    })
}
