"""One rate for a fleet of real processes, on real stores. The runtime's own simulation has the many cases."""

import bisect
import itertools
import json
import random
import subprocess
import time
import unittest
from typing import Any

from fleet_harness import LOGIN, USER, Replica, Server, cluster, paused, stop_replicating, under_sentinel
from harness import eventually, example

RECORD: str = 'circuit:{shop}:rate:["partner","acme"]'
TROUBLE: str = "the store cannot share rates"
# A call waits 250 ms for the store. The rest is for a busy machine, and is less than the limit on any one command.
LONGEST: float = 1.5


class Caller(Replica):
    def __init__(self, test: unittest.TestCase, url: str, rate: str, variables: dict[str, str] | None = None, **options: str) -> None:
        options = json.dumps({"rate_limit": rate, "rate_scope": "fleet", **options})
        super().__init__(test, url, program=example("caller", "--package=circuit-tests"), OPTIONS=options, **variables or {})

    def calls(self, count: int, key: str = "acme", blocks: bool = False) -> int:
        answer = self.ask("calls", key=key, count=count, blocks=blocks)
        assert answer["slowest"] < LONGEST, answer
        return answer["admitted"]

    def spent(self, key: str = "acme") -> int | None:
        return (self.ask("rate", key=key) or {}).get("spent")

    def is_alerting(self) -> bool:
        return 'circuit_breaker_fleet_rates_divided{name="shop"} 1' in self.ask("view")["metrics"]


class SharedRate(unittest.TestCase):
    def fleet(self, url: str, count: int, rate: str = "100/h", **options: str) -> list[Caller]:
        fleet = [Caller(self, url, rate, **options) for _ in range(count)]
        eventually("the count", lambda: all(it.ask("view")["replicas"] == count for it in fleet))
        return fleet

    def store(self, *settings: str) -> tuple[Server, str]:
        """Its user has only the commands that every release has needed."""
        server = Server(self, USER, *settings)
        return server, f"redis://{LOGIN}{server.host}"

    def await_spent(self, caller: Caller, spent: int, key: str = "acme") -> None:
        eventually(f"{spent} to be spent", lambda: caller.spent(key) == spent)

    def test_a_fleet_admits_what_one_process_does(self) -> None:
        for replicas, period, keys, most_cost, options in [(20, 1, 1, 1, {}), (5, 2, 300, 9, {"max_wait": "1s"})]:
            with self.subTest(replicas=replicas):
                self.compare(replicas, period, keys, most_cost, options)

    def compare(self, count: int, period: int, keys: int, most_cost: int, options: dict[str, str]) -> None:
        """One key gets 1.2 times its limit, at random. Half way, one replica is killed and another is deployed."""
        draw, limit, half = random.Random(count), 100 * period * (1 + most_cost) // 2, 5
        url, rate = self.store()[1], f"{limit}/{period}s"
        alone = Caller(self, Server(self).url, rate, **options, rate_scope="replica")
        *fleet, first_spare, second_spare = self.fleet(url, count + 2, rate, **options)
        began = time.time() + 1
        calls = [(began + draw.uniform(0, 2 * half), key, draw.randint(1, most_cost))
                 for _ in range(120 * 2 * half) for key in {"0", str(draw.randrange(keys))}]
        parts: dict[Caller, list[Any]] = {it: [] for it in [*fleet, first_spare, second_spare]}
        for call in calls:
            callers = fleet if call[0] < began + half else [first_spare, second_spare, *fleet[2:]]
            parts[callers[int(draw.random() ** 2 * count)]].append(call)
        for caller, part in [(alone, calls), *parts.items()]:
            caller.send("trace", calls=part)
        admitted = fleet[0].read()
        fleet[0].process.kill()
        admitted += fleet[1].read()
        fleet[1].ask("leave")
        admitted = sorted(admitted + [call for it in list(parts)[2:] for call in it.read()])

        busiest = lambda calls: [(at, cost) for at, key, cost in calls if key == "0"]
        times, sums = [it[0] for it in busiest(admitted)], [0, *itertools.accumulate(it[1] for it in busiest(admitted))]
        # On a busy machine, a call can take 20 ms from its admission to its body.
        fullest = max(sums[bisect.bisect_left(times, at + period - 0.02)] - sums[first] for first, at in enumerate(times))
        expected = alone.read()
        ratios = [sums[-1] / sum(it[1] for it in busiest(expected)), len(admitted) / len(expected)]
        print(f"{count} replicas admit {ratios[0]:.1%} of what one process does, and at most {fullest / limit:.1%} of the limit")
        for ratio in ratios:
            self.assertAlmostEqual(ratio, 1, delta=0.05)
        self.assertLessEqual(fullest, 1.05 * limit)

    def test_a_fan_out_over_new_keys_admits_each_and_is_within_the_limit_or_logged(self) -> None:
        fleet, keys, began = self.fleet(self.store()[1], 3, "1/h"), 3000, time.time() + 1
        for caller in fleet:
            caller.send("trace", calls=[(began, str(key), 1) for key in range(keys)])
        admitted = [key for it in fleet for _, key, _ in it.read()]
        self.assertEqual(len(set(admitted)), keys)
        eventually("a log line", lambda: len(admitted) == keys or any(TROUBLE in it.logged() for it in fleet))

    def test_processes_whose_clocks_disagree_share_a_daily_quota_one_after_another(self) -> None:
        url, admitted = self.store()[1], []
        library = subprocess.run(["faketime", "-f", "+0", "printenv", "LD_PRELOAD"], text=True, capture_output=True).stdout.strip()
        for clock in ["-2d", "+0", "+400d", "-3h"]:
            caller = Caller(self, url, "1000/d", {"LD_PRELOAD": library, "FAKETIME": clock, "FAKETIME_DONT_FAKE_MONOTONIC": "1"})
            # A call that blocks the runtime which joined the fleet still gets the store's answer.
            admitted.append(caller.calls(400, blocks=True))
            caller.ask("leave")
            view = caller.ask("rate", key="acme")
            caller.process.kill()
        self.assertEqual((admitted, view), ([400, 400, 200, 0], None))
        shares = Caller(self, url, "1000/d").ask("rate", key="acme")["shares"]
        self.assertEqual(sorted((it["spent"], it["refused"]) for it in shares), [(0, 400), (200, 200), (400, 0), (400, 0)])

    def test_a_store_that_is_down_or_full_from_the_start_leaves_a_tenth_a_log_line_and_an_alert(self) -> None:
        (down, url), full = self.store(), [self.store("maxmemory 1", f"maxmemory-policy {it}")[1] for it in ["noeviction", "volatile-ttl"]]
        down.kill()
        for url in [url, *full]:
            caller = Caller(self, url, "100/h")
            self.assertEqual([caller.calls(50, key) for key in ["a", "b"]], [10, 10])
            self.assertEqual((caller.logged().count(TROUBLE), caller.is_alerting()), (1, True))

    def test_calls_go_on_while_the_store_is_frozen_lost_flushed_and_evicting(self) -> None:
        server, url = self.store()
        first, second = self.fleet(url, 2)
        self.assertEqual(first.calls(30), 30)
        with paused(server.process):
            self.assertEqual(second.calls(100, "frozen"), 50)
        self.await_spent(first, 50, "frozen")
        server.kill()
        self.assertEqual(second.calls(100, "lost"), 50)
        server.start()
        for lose in [lambda: None, lambda: server.cli("FLUSHALL")]:
            lose()
            for key, spent in [("acme", 30), ("frozen", 50), ("lost", 50)]:
                self.await_spent(first, spent, key)
        admitted = 0
        for _ in range(20):
            server.cli("DEL", RECORD)
            admitted += first.calls(5)
        self.assertTrue(20 <= admitted <= 70 and first.is_alerting(), admitted)

    def test_a_failover_under_sentinel_to_an_older_copy_loses_nothing(self) -> None:
        master, _, url = under_sentinel(self)
        self.fail_over(master, url)

    def test_a_failover_in_a_cluster_to_an_older_copy_loses_nothing(self) -> None:
        master, _, nodes = cluster(self, "+evalsha +pexpire")
        self.fail_over(master, f"redis+cluster://{LOGIN}{nodes[0].host}")

    def fail_over(self, master: Server, url: str) -> None:
        first, second = self.fleet(url, 2)
        self.assertEqual(first.calls(20), 20)
        self.await_spent(second, 20)
        stop_replicating(master)
        self.assertEqual(first.calls(20), 20)
        master.kill()
        self.assertEqual(second.calls(10), 10)
        self.await_spent(second, 50)
        admitted: list[int] = []
        eventually("the rest", lambda: admitted.append(second.calls(100)) or sum(admitted) >= 50)
        self.assertEqual(sum(admitted), 50)
