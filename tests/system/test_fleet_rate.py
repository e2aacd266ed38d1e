"""One rate for a fleet of real processes, as counted by the partner that they call."""

import bisect
import collections
import contextlib
import itertools
import json
import socket
import statistics
import struct
import subprocess
import threading
import time
import unittest
from typing import Any, NamedTuple

from fleet_harness import LOGIN, USER, Server, paused
from harness import eventually, example, running

# Linux's option that has the kernel note when each datagram came, however late this process reads it.
SO_TIMESTAMP: int = 29


class Call(NamedTuple):
    at: float
    caller: str
    kind: str
    key: str
    cost: int


class SharedRate(unittest.TestCase):
    def start(self, calls: int, period: float, **options: str) -> None:
        self.options = options
        self.program = example("caller", "--package=circuit-tests")
        self.limit, self.period, self.calls, self.names = calls, period, [], itertools.count()
        self.store = Server(self, USER)
        self.url = f"redis://{LOGIN}{self.store.host}"
        self.partner = self.enterContext(socket.socket(type=socket.SOCK_DGRAM))
        self.partner.setsockopt(socket.SOL_SOCKET, SO_TIMESTAMP, 1)
        self.partner.bind(("127.0.0.1", 0))
        threading.Thread(target=self.count, daemon=True).start()

    def count(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                text, [(*_, stamp)], *_ = self.partner.recvmsg(200, 64)
                (seconds, micros), (caller, kind, key, cost) = struct.unpack("ll", stamp), text.decode().split()
                self.calls.append(Call(seconds + micros / 1e6, caller, kind, key, int(cost)))

    def replicas(self, count: int, states: int | None = None, clock: str | None = None, **load: Any) -> list[subprocess.Popen[str]]:
        options = {"rate_limit": f"{states or self.limit}/{self.period}s", "rate_scope": "fleet", **self.options}
        arguments = lambda: [self.url, "%s:%d" % self.partner.getsockname(), str(next(self.names)), json.dumps({"default": options})]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        prefix = ["faketime", "--exclude-monotonic", "-f", clock] if clock else []
        replicas = [self.enterContext(running(*prefix, self.program, *arguments(), **pipes)) for _ in range(count)]
        self.load(replicas, **load)
        return replicas

    def load(self, replicas: list[subprocess.Popen[str]], **load: Any) -> None:
        for replica in replicas:
            print(json.dumps(load), file=replica.stdin, flush=True)

    def uses(self, what: str, share: float, after: float, seconds: float = 4, keys: int = 1) -> list[Call]:
        """Checks that this share of the quota is used, from `after` seconds on. Returns the calls of the first window.

        A busy replica spends its lease in one burst each period, so the count in one window depends on where that
        window begins. The use is therefore the mean of twenty windows, whose beginnings are spread over a period.
        """
        began = time.time() + after
        time.sleep(after + seconds + self.period + 0.1)
        starts = [began + self.period * it / 20 for it in range(20)]
        windows = [[it for it in self.calls if start <= it.at < start + seconds] for start in starts]
        spent = statistics.mean(sum(it.cost for it in window) for window in windows)
        used = spent / (keys * self.limit * seconds / self.period)
        print(f"{what}: {used:.0%} of the quota is used")
        self.assertGreaterEqual(used, share, what)
        return windows[0]

    def tearDown(self) -> None:
        """No period of any test may be over the limit by more than 5%. A call can take 20 ms to be sent."""
        for key in {it.key for it in self.calls}:
            calls = sorted(it for it in self.calls if it.key == key)
            times, sums = [it.at for it in calls], [0, *itertools.accumulate(it.cost for it in calls)]
            spent = lambda first: sums[bisect.bisect_left(times, times[first] + self.period - 0.02)] - sums[first]
            worst = max(range(len(calls)), key=spent)
            print(f"the fullest period has {spent(worst)} of {self.limit}")
            self.assertLessEqual(spent(worst), 1.05 * self.limit, f"{times[worst] - times[0]:.1f} s after the first call")

    def test_it_follows_the_load_as_replicas_come_and_go(self) -> None:
        self.start(100, 1)
        fleet = self.replicas(20, rate=17)
        self.uses("an even load", 0.9, after=5)
        self.load(fleet[1:], rate=0.5)
        self.load(fleet[:1], rate=190)
        calls = self.uses("nearly all on one replica", 0.9, after=3, seconds=16)
        self.assertEqual(len({it.caller for it in calls}), 20, "the quiet ones get a turn")
        self.load(fleet[:1], rate=0.5)
        self.load(fleet[1:2], rate=190)
        self.uses("moved to another", 0.9, after=2.5)
        fleet += self.replicas(10)
        self.load(fleet, rate=17)
        calls = self.uses("30 replicas", 0.9, after=4)
        self.assertEqual(len({it.caller for it in calls}), 30)
        self.load(fleet[:10], rate=30)
        for replica in fleet[10:]:
            replica.kill()
        self.uses("20 of them killed", 0.9, after=7)

    def test_random_arrivals_use_the_quota_if_they_may_wait(self) -> None:
        self.start(100, 1, max_wait="2s")
        self.replicas(20, rate=7, is_random=True)
        self.uses("random arrivals that may wait", 0.9, after=6, seconds=10)

    def test_random_arrivals_use_most_of_the_quota_if_they_may_not_wait(self) -> None:
        """A lease of five calls goes partly unused in each second in which fewer happen to arrive."""
        self.start(100, 1)
        self.replicas(20, rate=7, is_random=True)
        self.uses("random arrivals that may not wait", 0.7, after=6, seconds=10)

    def test_it_holds_while_the_store_is_flushed_frozen_and_lost(self) -> None:
        self.start(100, 1)
        busy, *rest = self.replicas(5, rate=5)
        self.load([busy], rate=200)
        self.uses("at first", 0.9, after=4, seconds=2)
        self.store.cli("FLUSHALL")
        self.load(rest, rate=200)
        rest += self.replicas(5, rate=200)
        self.uses("after a flush", 0.9, after=5, seconds=3)
        with paused(self.store.process):
            self.uses("with the store frozen", 0.9, after=4, seconds=2)
        self.load(rest, rate=0)
        self.uses("thawed, with one busy replica", 0.9, after=9, seconds=2)
        self.store.kill()
        self.load(rest, rate=200)
        rest += self.replicas(3, rate=200)
        self.uses("with the store lost", 0.9, after=5, seconds=2)
        self.store.start()
        calls = self.uses("with an empty store", 0.9, after=8, seconds=3)
        self.assertEqual(len({it.caller for it in calls}), 13)

    def test_it_holds_when_the_store_goes_back_to_an_older_copy(self) -> None:
        self.start(100, 1)
        first, second = self.replicas(2)
        self.load([first], rate=200)
        self.uses("on the first", 0.9, after=4, seconds=2)
        self.store.cli("SAVE")
        self.load([first], rate=0)
        self.load([second], rate=200)
        self.uses("on the second", 0.9, after=3, seconds=2)
        self.store.kill()
        self.store.start()
        self.load([first], rate=200)
        self.uses("after the failover", 0.9, after=8, seconds=3)

    def test_it_holds_among_replicas_whose_clocks_disagree(self) -> None:
        self.start(100, 1)
        for clock in ["-2h", "-0.7", None, "+3", "+400d"]:
            self.replicas(1, clock=clock, rate=100)
        calls = self.uses("five clocks", 0.9, after=5)
        self.assertEqual(len({it.caller for it in calls}), 5)

    def test_fewer_calls_than_replicas_are_taken_in_turns(self) -> None:
        self.start(10, 6)
        self.replicas(20, workers=1)
        calls = self.uses("10 calls among 20", 0.8, after=0, seconds=31)
        turns = collections.Counter(it.caller for it in calls)
        self.assertEqual((len(turns), max(turns.values()) <= 4), (20, True), turns)

    def test_a_cost_over_an_equal_part_gets_its_turn(self) -> None:
        self.start(9_000, 3)
        self.replicas(1, workers=4, cost=50)
        self.replicas(9, workers=1, cost=1_000)
        calls = self.uses("large costs", 0.7, after=5, seconds=15)
        self.assertEqual(len({it.caller for it in calls}), 10)

    def test_a_batch_on_one_replica_gives_way_to_people_on_another(self) -> None:
        self.start(100, 1)
        self.replicas(2, workers=8, are_workers_low=True)
        self.uses("batches alone", 0.9, after=4, seconds=2)
        self.replicas(1, rate=60)
        calls = self.uses("beside people", 0.75, after=4)
        self.assertGreaterEqual(sum(it.kind == "call" for it in calls), 0.97 * 60 * 4)
        self.assertEqual(len({it.caller for it in calls}), 3)

    def test_each_key_has_its_own_rate_and_the_lowest_that_is_stated_holds(self) -> None:
        self.start(40, 1)
        strict = self.replicas(1)
        eventually("its first lease", lambda: "replica:" in self.store.cli("HKEYS", 'circuit:{shop}:rate:["partner",null]'))
        for key in ["a", "b"]:
            self.replicas(2, rate=50, key=key)
        self.uses("two keys", 0.9, after=4, keys=2)
        self.replicas(2, states=100, rate=100)
        self.uses("and a rate that is disputed", 0.9, after=3, keys=3)
        print("view", file=strict[0].stdin, flush=True)
        view = json.loads(strict[0].stdout.readline())
        self.assertEqual((view["rate"], view["is_disputed"], view["replicas"], view["shares"][0]["stated"]), ("40/1s", True, 7, "100/1s"))
