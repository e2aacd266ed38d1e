"""Real stores on loopback, and replicas as processes of their own."""

import contextlib
import json
import os
import select
import signal
import socket
import subprocess
import tempfile
import threading
import unittest
from pathlib import Path
from typing import Any

from harness import eventually, example, free_port, running

SERVER: str = os.environ.get("FLEET_SERVER", "redis-server")
ORDERS: str = "circuit:{shop}:orders"
STATUS: str = "circuit:{shop}:status"
USER: str = "user app on >s3cret/x ~circuit:{shop}:* +eval +time +hget +hmget +hgetall +hset +hdel"
LOGIN: str = "app:s3cret%2Fx@"


class Server:
    """A server that keeps nothing on disk, so that a restart empties it."""

    def __init__(self, test: unittest.TestCase, *settings: str, sentinel: bool = False) -> None:
        self.test, self.port, self.sentinel = test, free_port(), sentinel
        self.folder = Path(test.enterContext(tempfile.TemporaryDirectory()))
        self.settings = ["bind 127.0.0.1", f"port {self.port}", f"dir {self.folder}", *settings]
        self.settings += [] if sentinel else ['save ""', "repl-diskless-sync-delay 0"]
        self.host = f"127.0.0.1:{self.port}"
        self.url = f"redis://{self.host}"
        self.start()

    def start(self) -> None:
        (file := self.folder / "server.conf").write_text("\n".join(self.settings))
        command = [SERVER, str(file), *["--sentinel"] * self.sentinel]
        self.process = self.test.enterContext(running(*command, stdout=subprocess.DEVNULL))
        eventually("the server", lambda: self.cli("PING"))

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def cli(self, *words: str) -> str:
        command = ["redis-cli", "-p", str(self.port), *words]
        return subprocess.run(command, text=True, capture_output=True, timeout=30).stdout.strip()

    def statistic(self, name: str) -> int:
        return next(int(line.split(":")[1]) for line in self.cli("INFO").splitlines() if line.startswith(f"{name}:"))


def under_sentinel(test: unittest.TestCase) -> tuple[Server, Server, str]:
    """A master, its standby, and a URL in which the first of two sentinels is down."""
    master = Server(test, user := f"{USER} +select +role")
    standby = Server(test, user, f"replicaof 127.0.0.1 {master.port}")
    eventually("replication", lambda: "state=online" in master.cli("INFO"))
    watch = [f"sentinel monitor main 127.0.0.1 {master.port} 1", "sentinel down-after-milliseconds main 1000"]
    sentinel = Server(test, *watch, "sentinel failover-timeout main 3000", sentinel=True)
    eventually("the sentinel", lambda: "master-link-status\nok" in sentinel.cli("SENTINEL", "REPLICAS", "main"))
    return master, standby, f"redis+sentinel://{LOGIN}127.0.0.1:{free_port()},{sentinel.host}/main/0"


def cluster(test: unittest.TestCase, more_rights: str = "") -> tuple[Server, Server, list[Server]]:
    """The master that holds the service's keys, its standby, and the two other masters."""
    settings = [f"{USER} +cluster|slots +readonly +asking +ping {more_rights}", "cluster-enabled yes", "cluster-node-timeout 2000"]
    *nodes, standby = [Server(test, *settings, f"cluster-port {free_port()}", "cluster-replica-validity-factor 0") for _ in range(4)]
    nodes[0].cli("--cluster", "create", *[node.host for node in nodes], "--cluster-yes")
    eventually("the cluster", lambda: all("cluster_state:ok" in node.cli("CLUSTER", "INFO") for node in nodes))
    [master] = [node for node in nodes if "MOVED" not in node.cli("HLEN", ORDERS)]
    master.cli("--cluster", "add-node", standby.host, master.host, "--cluster-slave", "--cluster-master-id", master.cli("CLUSTER", "MYID"))
    eventually("replication", lambda: "master_link_status:up" in standby.cli("INFO") and all("slave" in it.cli("CLUSTER", "NODES") for it in nodes))
    nodes.remove(master)
    return master, standby, nodes


def stop_replicating(master: Server) -> None:
    master.cli("ACL", "SETUSER", "default", "-psync", "-sync")
    master.cli("CLIENT", "KILL", "TYPE", "replica")


class Relay:
    """A way to a server, on which the next write of a control meets a fault."""

    def __init__(self, test: unittest.TestCase, server: Server) -> None:
        self.listener, self.port = test.enterContext(socket.create_server(("127.0.0.1", 0))), server.port
        self.url = f"redis://127.0.0.1:{self.listener.getsockname()[1]}"
        # "lose_reply", or "hold", which also lets nobody else through until it is released.
        self.fault: str | None = None
        self.is_open, self.has_answered_late = threading.Event(), threading.Event()
        self.is_open.set()
        threading.Thread(target=self.accept, daemon=True).start()

    def accept(self) -> None:
        with contextlib.suppress(OSError):
            while client := self.listener.accept()[0]:
                threading.Thread(target=self.serve, args=[client], daemon=True).start()

    def serve(self, client: socket.socket) -> None:
        with client, contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", self.port)) as server:
            while self.is_open.is_set():
                [source, *_], *_ = select.select([client, server], [], [])
                if not (data := source.recv(1 << 16)):
                    return
                fault = None
                if source is client and b'"control":' in data:
                    fault, self.fault = self.fault, None
                if fault == "hold":
                    self.is_open.clear()
                    self.is_open.wait()
                (server if source is client else client).sendall(data)
                if fault:
                    server.recv(1 << 16)
                    return self.has_answered_late.set()


def current_replica() -> str:
    return example("replica", "--package=circuit-tests", "--features=tls")


class Replica:
    def __init__(self, test: unittest.TestCase, url: str, service: str = "shop", program: str | None = None, **variables: str) -> None:
        self.log = test.enterContext(tempfile.TemporaryFile("a+"))
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": self.log}
        program = program or current_replica()
        self.process = test.enterContext(running(program, url, service, env=os.environ | variables, **pipes))
        self.state_at_join = self.read()

    def send(self, verb: str, name: str = "pay", **more: Any) -> None:
        print(json.dumps({"verb": verb, "name": name, **more}), file=self.process.stdin, flush=True)

    def read(self) -> Any:
        return json.loads(self.process.stdout.readline())

    def ask(self, verb: str, name: str = "pay", **more: Any) -> Any:
        self.send(verb, name, **more)
        return self.read()

    def logged(self) -> str:
        self.log.seek(0)
        return self.log.read()


@contextlib.contextmanager
def paused(process: subprocess.Popen[str]) -> Any:
    process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        process.send_signal(signal.SIGCONT)


def counts(receipt: dict[str, Any]) -> tuple[int, int]:
    return receipt["applied"], receipt["replicas"]


class FleetTest(unittest.TestCase):
    def setUp(self) -> None:
        # Built before any test's clock starts.
        current_replica()

    def replicas(self, url: str, count: int, **variables: str) -> list[Replica]:
        return [Replica(self, url, **variables) for _ in range(count)]

    def await_state(self, replicas: list[Replica], state: str, **more: Any) -> None:
        eventually(state, lambda: all(replica.ask("state", **more) == state for replica in replicas), 30)

    def await_view(self, replica: Replica, field: str, value: Any) -> None:
        eventually(f"{field} to be {value}", lambda: replica.ask("view")[field] == value, 30)
