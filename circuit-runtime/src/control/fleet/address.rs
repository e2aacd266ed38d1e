//! From a URL to a connection. Nothing here ever shows the URL, which may hold a password.

use std::collections::BTreeSet;
use std::sync::Mutex;

use redis::aio::MultiplexedConnection;
use redis::cluster::ClusterClient;
use redis::cluster_async::ClusterConnection;
use redis::sentinel::{Sentinel, SentinelNodeConnectionInfo};
use redis::{
    AsyncConnectionConfig, Client, Cmd, ConnectionAddr, ConnectionInfo, FromRedisValue,
    IntoConnectionInfo, RedisError, RedisResult, TlsMode, Value,
};

#[cfg(all(test, feature = "test-util"))]
use super::simulation::Link;
use crate::base::sync::unpoisoned;

/// A connection is made to each of a cluster's seeds, so only this many nodes are added to them.
const MOST_FOUND: usize = 16;

#[derive(Clone)]
pub(super) enum Connection {
    Single(MultiplexedConnection),
    Cluster(ClusterConnection),
    #[cfg(all(test, feature = "test-util"))]
    Simulated(Link),
}

impl Connection {
    pub(super) async fn query<T: FromRedisValue>(&mut self, command: &Cmd) -> RedisResult<T> {
        match self {
            Self::Single(connection) => command.query_async(connection).await,
            Self::Cluster(connection) => command.query_async(connection).await,
            #[cfg(all(test, feature = "test-util"))]
            Self::Simulated(link) => Ok(T::from_redis_value(link.query(command).await?)?),
        }
    }
}

enum Topology {
    Single,
    Cluster,
    Sentinel {
        sentinels: Vec<ConnectionInfo>,
        master: String,
    },
    #[cfg(all(test, feature = "test-util"))]
    Simulated(Link),
}

pub(super) struct Address {
    topology: Topology,
    /// Never empty. Under Sentinel they only carry the master's credentials and database.
    nodes: Vec<ConnectionInfo>,
    /// The nodes that a cluster last said it has.
    found: Mutex<Vec<ConnectionInfo>>,
    passwords: Vec<String>,
}

impl Address {
    /// The error is the remedy.
    pub(super) fn parse(url: &str) -> Result<Self, String> {
        let (scheme, rest) = url.trim().split_once("://").ok_or("begin it with redis://")?;
        let (scheme, kind) = scheme.split_once('+').unwrap_or((scheme, ""));
        if !["redis", "rediss", "valkey", "valkeys"].contains(&scheme) {
            return Err("begin it with redis://, or with rediss:// for TLS".to_owned());
        }
        if scheme.ends_with("ss") || scheme == "valkeys" {
            prepare_tls()?;
        }
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
        if path.contains('@') || query.contains('@') || authority.contains('#') {
            return Err("percent-encode any /, ?, # or @ in a user name or password".to_owned());
        }
        let (login, hosts) = authority.split_at(authority.rfind('@').map_or(0, |at| at + 1));
        let nodes = |login: &str, database: &str| -> Result<Vec<ConnectionInfo>, String> {
            let node = |host| format!("{scheme}://{login}{host}/{database}").into_connection_info();
            hosts.split(',').map(node).collect::<RedisResult<_>>().map_err(|it| it.to_string())
        };
        let (topology, nodes) = match (kind, query.split_once('=')) {
            ("", None) if hosts.contains(',') => {
                return Err("several hosts need redis+cluster:// or redis+sentinel://".to_owned());
            }
            ("", None) => (Topology::Single, nodes(login, path)?),
            ("cluster", None) if matches!(path, "" | "0") => (Topology::Cluster, nodes(login, "")?),
            ("cluster", None) => return Err("a cluster has no numbered databases".to_owned()),
            ("sentinel", own @ (None | Some(("sentinel_login", _)))) => {
                let (master, database) = path.split_once('/').unwrap_or((path, ""));
                if master.is_empty() {
                    return Err("end it with the master's name, such as /mymaster".to_owned());
                }
                let own = own.map(|(_, login)| format!("{login}@")).unwrap_or_default();
                let (sentinels, master) = (nodes(&own, "")?, master.to_owned());
                (Topology::Sentinel { sentinels, master }, nodes(login, database)?)
            }
            (_, None) => return Err("only +cluster or +sentinel may follow the scheme".to_owned()),
            _ => return Err("the only parameter is sentinel_login, with +sentinel".to_owned()),
        };
        let sentinels = match &topology {
            Topology::Sentinel { sentinels, .. } => sentinels.as_slice(),
            _ => &[],
        };
        let passwords =
            nodes.iter().chain(sentinels).filter_map(|it| it.redis_settings().password());
        let passwords = passwords.filter(|it| !it.is_empty()).map(str::to_owned).collect();
        Ok(Self { topology, nodes, found: Mutex::default(), passwords })
    }

    #[cfg(all(test, feature = "test-util"))]
    pub(super) fn simulated(link: Link) -> Self {
        Self { topology: Topology::Simulated(link), ..Self::parse("redis://store").unwrap() }
    }

    /// The caller sets the time limits.
    pub(super) async fn connect(&self) -> RedisResult<Connection> {
        let first = &self.nodes[0];
        let client = match &self.topology {
            Topology::Single => Client::open(first.clone())?,
            Topology::Cluster => {
                let found = unpoisoned(self.found.lock()).clone();
                let client = ClusterClient::new([self.nodes.clone(), found].concat())?;
                return client.get_async_connection().await.map(Connection::Cluster);
            }
            #[cfg(all(test, feature = "test-util"))]
            Topology::Simulated(link) => return link.connect().map(Connection::Simulated),
            Topology::Sentinel { sentinels, master } => {
                let mut node = SentinelNodeConnectionInfo::default()
                    .set_redis_connection_info(first.redis_settings().clone());
                if matches!(first.addr(), ConnectionAddr::TcpTls { .. }) {
                    node = node.set_tls_mode(TlsMode::Secure);
                }
                // A sentinel that hangs must not be the first to be asked every time.
                let mut sentinels = sentinels.clone();
                fastrand::shuffle(&mut sentinels);
                Sentinel::build(sentinels)?.async_master_for(master, Some(&node)).await?
            }
        };
        let config =
            AsyncConnectionConfig::new().set_connection_timeout(None).set_response_timeout(None);
        client.get_multiplexed_async_connection_with_config(&config).await.map(Connection::Single)
    }

    /// Takes the answer to `CLUSTER SLOTS`: for each range, its two ends and then its nodes.
    pub(super) fn note_nodes(&self, slots: Vec<Vec<Value>>) {
        let host_and_port = |node: Value| {
            let mut parts = node.into_sequence().ok()?.into_iter();
            let host = String::from_redis_value(parts.next()?).ok()?;
            let port = u16::from_redis_value(parts.next()?).ok()?;
            (!matches!(host.as_str(), "" | "?")).then_some((host, port))
        };
        let nodes = slots.into_iter().flat_map(|range| range.into_iter().skip(2));
        let nodes: BTreeSet<(String, u16)> = nodes.filter_map(host_and_port).collect();
        let like_the_seed = |(new_host, new_port): (String, u16)| {
            let mut address = self.nodes[0].addr().clone();
            if let ConnectionAddr::Tcp(host, port) | ConnectionAddr::TcpTls { host, port, .. } =
                &mut address
            {
                (*host, *port) = (new_host, new_port);
            }
            self.nodes[0].clone().set_addr(address)
        };
        let is_new =
            |node: &ConnectionInfo| self.nodes.iter().all(|seed| seed.addr() != node.addr());
        let found = nodes.into_iter().map(like_the_seed).filter(is_new).take(MOST_FOUND).collect();
        *unpoisoned(self.found.lock()) = found;
    }

    /// The error in words, or the remedy if it shows that the URL names the wrong kind of store.
    pub(super) fn explain(&self, error: &RedisError) -> String {
        let text = error.to_string();
        match self.topology {
            Topology::Single if matches!(error.code(), Some("MOVED" | "ASK")) => {
                "the store is a cluster: begin the URL with redis+cluster://".to_owned()
            }
            Topology::Cluster if text.contains("cluster support disabled") => {
                "the store is not a cluster: take +cluster out of the URL".to_owned()
            }
            _ => self.redact(text),
        }
    }

    /// A server can quote a command back, and so its password.
    fn redact(&self, text: String) -> String {
        self.passwords.iter().fold(text, |text, password| text.replace(password, "***"))
    }
}

/// The choice of rustls's crypto provider is the application's. If we switched one on beside its own,
/// rustls could no longer pick, and the application's `ClientConfig::builder()` would panic.
#[cfg(feature = "fleet-tls")]
#[allow(deprecated, reason = "redis calls this very function, so it has to work")]
fn prepare_tls() -> Result<(), String> {
    // rustls installs the provider that its features name, and has no way but a panic to say that it cannot.
    let can_pick = || {
        cfg!(panic = "unwind")
            && crate::base::sync::shielded(rustls::ClientConfig::builder).is_some()
    };
    let remedy = "TLS needs a crypto provider: add rustls to your dependencies, and call \
                  `rustls::crypto::aws_lc_rs::default_provider().install_default()` before joining";
    let has_provider = rustls::crypto::CryptoProvider::get_default().is_some() || can_pick();
    has_provider.then_some(()).ok_or_else(|| remedy.to_owned())
}

#[cfg(not(feature = "fleet-tls"))]
fn prepare_tls() -> Result<(), String> {
    Err("TLS needs circuit-runtime's feature `fleet-tls`".to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_malformed_url_gets_a_remedy_without_its_password() {
        for (url, remedy) in [
            ("localhost:6379", "begin it with"),
            ("http://:hunter2@localhost", "begin it with"),
            ("redis://:hunter2/x@localhost", "percent-encode"),
            ("redis://hunter2#x@localhost", "percent-encode"),
            ("redis://:hunter2@localhost:port", "did not parse"),
            ("redis://:hunter2@localhost/first", "database number"),
            ("redis://:hunter2@a,b", "several hosts"),
            ("redis+sentinel://:hunter2@a,b", "master's name"),
            ("redis+cluster://:hunter2@a,b/3", "no numbered databases"),
            ("redis://localhost?password=hunter2", "only parameter"),
        ] {
            let error = Address::parse(url).err().unwrap();
            assert!(error.contains(remedy) && !error.contains("hunter2"), "{url}: {error}");
        }
    }

    #[test]
    fn both_passwords_are_kept_out_of_a_servers_words() {
        let url = "redis+sentinel://app:one%2F1@a:1,[::1]:2/main/4?sentinel_login=:two";
        let address = Address::parse(url).unwrap();
        assert_eq!(address.nodes[0].redis_settings().db(), 4);
        assert_eq!(address.redact("AUTH 'one/1' 'two'".to_owned()), "AUTH '***' '***'");
    }
}
