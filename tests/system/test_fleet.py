"""Replicas that share a real store. FLEET_SERVER names the server's program."""

import json
import signal
import subprocess
import time

from fleet_harness import LOGIN, ORDERS, STATUS, USER, FleetTest, Relay, Replica, Server, cluster, counts, paused, stop_replicating, under_sentinel
from harness import eventually, free_port


class Orders(FleetTest):
    def test_a_control_reaches_every_replica_of_the_service_and_outlasts_them(self) -> None:
        url = Server(self).url
        (first, *_), other = (fleet := self.replicas(url, 3)), Replica(self, url, "another")
        self.assertEqual(counts(first.ask("force_open", text="fraud")), (3, 3))
        self.assertEqual([it.ask("state") for it in [*fleet, other]], ["forced_open"] * 3 + ["closed"])
        self.assertIn("no replica has a breaker", first.ask("force_open", "pya")["error"])

        for replica in fleet:
            replica.process.kill()
        restarted = Replica(self, url)
        self.assertEqual(restarted.state_at_join, "forced_open")
        [control] = restarted.ask("view")["controls"]
        self.assertEqual((control["control"], control["reason"]), ("force_open", "fraud"))
        self.await_view(restarted, "replicas", 1)

    def test_a_key_is_controlled_before_it_is_seen_until_the_control_expires(self) -> None:
        server = Server(self)
        first, second = fleet = self.replicas(server.url, 2)
        first.ask("observe_only")
        first.ask("force_open", key="acme", millis=5000)
        self.assertEqual([second.ask("state", key=key) for key in ["acme", "other"]], ["forced_open", "observe_only"])
        server.kill()
        self.await_state(fleet, "observe_only", key="acme")

    def test_a_breaker_that_is_registered_after_the_join_starts_under_its_orders(self) -> None:
        first, second = self.replicas(Server(self).url, 2)
        first.ask("state", "late")
        self.assertEqual(counts(first.ask("force_open", "late")), (1, 1))
        first.ask("publish", text="[breakers.late]\nmin_calls = 7")
        self.assertEqual([second.ask(verb, "late") for verb in ["state", "min_calls"]], ["forced_open", 7])

    def test_threads_that_race_to_register_a_breaker_all_find_it_under_its_control(self) -> None:
        first, second = self.replicas((server := Server(self)).url, 2)
        names = [f"late-{number}" for number in range(200)]
        order = lambda name: {"format": 1, "stamp": 1, "by": "a", "control": {"name": name, "action": "force_open"}}
        server.cli("HSET", ORDERS, *[text for name in names for text in [f'["{name}",null]', json.dumps(order(name))]])
        first.ask("bypass")
        self.await_state([second], "bypassed")
        self.assertEqual({state for name in names for state in second.ask("race", name)}, {"forced_open"})

    def test_operators_who_race_end_with_one_winner(self) -> None:
        fleet = self.replicas(Server(self).url, 3)
        for _ in range(4):
            for replica, verb in zip(fleet, ["force_open", "bypass", "reset"]):
                replica.send(verb)
            self.assertEqual([replica.read().get("error") for replica in fleet], [None] * 3)
            eventually("one winner", lambda: len({replica.ask("state") for replica in fleet}) == 1, 10)

    def test_settings_are_checked_then_published_and_what_is_skipped_is_reported(self) -> None:
        first, second = self.replicas(Server(self).url, 2)
        first.ask("state", "newer")
        for text, problem in [
            ("[breakers.pay]\nmin_cals = 5", "did you mean"),
            ("[breakers.pya]\nmin_calls = 5", "unknown breaker"),
            ("[breakers.pay]\nmax_open_for = '1s'", "max_open_for"),
            ("", "is empty"),
        ]:
            self.assertIn(problem, first.ask("publish", text=text)["error"])
        receipt = first.ask("publish", text="[breakers.pay]\nmin_calls = 5\n[breakers.newer]\nmin_calls = 6")
        self.assertEqual((receipt["applied"], second.ask("min_calls"), first.ask("min_calls", "newer")), (2, 5, 6))
        [skipped] = eventually("the report", lambda: first.ask("view")["refused_settings"])
        self.assertEqual(skipped["replica"], second.ask("view")["replica"])
        first.ask("publish", text="[default]")
        self.assertEqual(second.ask("min_calls"), 20)

    def test_a_change_of_settings_does_not_lift_a_control(self) -> None:
        first, _ = fleet = self.replicas(Server(self).url, 2)
        first.ask("force_open")
        for text in ["[breakers.pay]\ncontrol = 'bypassed'", "[default]"]:
            self.assertEqual(first.ask("publish", text=text)["applied"], 2)
            self.assertEqual([replica.ask("state") for replica in fleet], ["forced_open"] * 2)

    def test_a_key_is_released_by_a_control_that_came_and_went_unseen(self) -> None:
        first, sleeper = self.replicas(Server(self).url, 2)
        first.ask("force_open", key="acme")
        with paused(sleeper.process):
            first.ask("bypass", millis=100)
        self.await_state([first, sleeper], "closed", key="acme")

    def test_a_receipt_counts_everybody_just_after_the_store_is_emptied(self) -> None:
        first, *_ = self.replicas((server := Server(self)).url, 3)
        server.cli("FLUSHALL")
        self.assertEqual(counts(first.ask("force_open")), (3, 3))

    def test_a_damaged_or_newer_record_is_skipped_and_reported(self) -> None:
        server = Server(self)
        Replica(self, server.url).ask("force_open")
        server.cli("HSET", ORDERS, '["a",null]', "{broken", '["b",null]', json.dumps({"format": 2}))
        replica = Replica(self, server.url)
        self.assertEqual((replica.state_at_join, replica.ask("view")["skipped_records"]), ("forced_open", 2))
        self.assertIn("damaged", replica.logged())


class Evidence(FleetTest):
    def test_the_quiet_and_the_new_follow_a_majority_and_the_healthy_do_not(self) -> None:
        url = Server(self).url
        one, two, healthy, quiet = self.replicas(url, 4)
        healthy.ask("succeed")
        one.ask("fail")
        states = lambda: quiet.ask("view")["breakers"].get("pay", {}).get("states")
        eventually("one sick replica", lambda: states() == {"closed": 3, "open": 1})
        time.sleep(1.5)
        self.assertEqual(quiet.ask("state"), "closed")
        [odd] = quiet.ask("view")["breakers"]["pay"]["odd"]
        self.assertEqual((odd["replica"], odd["state"], odd["reason"]), (one.ask("view")["replica"], "open", one.ask("reason")))
        self.assertAlmostEqual(odd["since_millis"] / 1000, time.time(), delta=60)

        two.ask("fail")
        self.await_state([quiet], "open")
        self.assertEqual(quiet.ask("reason"), "2 of 3 replicas with traffic have opened")
        self.assertEqual((Replica(self, url).state_at_join, healthy.ask("state")), ("open", "closed"))

        # Two borrowed openings and one real one are left, which is no evidence.
        one.ask("leave")
        self.await_state([quiet], "half_open")

    def test_a_key_is_followed_and_the_first_recovery_prompts_the_others(self) -> None:
        one, two, quiet = self.replicas(url := Server(self).url, 3)
        for replica in [one, two]:
            replica.ask("fail", key="eu")
        self.await_state([one, two, quiet], "open", key="eu")
        self.assertEqual(quiet.ask("state", key="us"), "closed")

        for replica in [one, two]:
            replica.ask("succeed")
        # Its borrowed opening ends by itself, long before the others' ten minutes.
        (scout := Replica(self, url)).ask("succeed", key="eu")
        eventually("the scout's recovery", lambda: scout.ask("state", key="eu") == "closed")
        self.await_state([one, two], "closed", key="eu")

    def test_a_reset_is_not_undone_by_the_evidence_from_before_it(self) -> None:
        one, two, quiet = fleet = self.replicas(Server(self).url, 3)
        for verb in ["fail", "succeed"]:
            for replica in [one, two]:
                replica.ask(verb)
            self.await_state(fleet, "open")
        quiet.ask("reset")
        self.assertEqual([replica.ask("state") for replica in fleet], ["closed"] * 3)

    def test_neither_calls_nor_keys_add_to_the_work_of_the_store(self) -> None:
        server = Server(self)
        fleet = self.replicas(server.url, 2)
        for replica in fleet:
            replica.ask("flood")
            replica.ask("succeed")
        time.sleep(3)
        commands, start = server.statistic("total_commands_processed"), time.monotonic()
        time.sleep(7)
        rate = (server.statistic("total_commands_processed") - commands - 1) / (time.monotonic() - start) / 2
        self.assertLess(rate, 2.3)
        self.assertLess(len(server.cli("HGETALL", STATUS)), 32_000)


class Trouble(FleetTest):
    def test_a_store_that_is_down_or_hung_at_start_up_delays_nothing(self) -> None:
        server = Server(self)
        with paused(server.process):
            hung = Replica(self, server.url)
            self.assertFalse(hung.ask("view")["connected"])
        server.kill()
        replica = Replica(self, server.url)
        self.assertIn("refused", replica.ask("view")["problem"])
        self.assertIn("out of reach", replica.logged())
        self.assertIn("is not available", replica.ask("force_open")["error"])
        server.start()
        self.await_view(replica, "replicas", 2)
        self.assertEqual(replica.ask("state"), "closed")

    def test_a_control_that_a_paused_store_did_not_confirm_never_applies(self) -> None:
        server = Server(self)
        first, _ = fleet = self.replicas(server.url, 2)
        first.ask("bypass")
        with paused(server.process):
            self.assertIn("no answer", first.ask("force_open")["error"])
        self.await_view(first, "connected", True)
        self.assertEqual(Replica(self, server.url).state_at_join, "bypassed")
        self.assertEqual([replica.ask("state") for replica in fleet], ["bypassed"] * 2)

    def test_a_write_whose_reply_is_lost_is_confirmed_and_stored_once(self) -> None:
        relay = Relay(self, server := Server(self))
        first, _ = fleet = [Replica(self, relay.url), Replica(self, server.url)]
        self.await_view(first, "replicas", 2)
        relay.fault = "lose_reply"
        self.assertEqual(counts(first.ask("force_open"))[1], 2)
        self.await_state(fleet, "forced_open")
        self.assertTrue(relay.has_answered_late.is_set())
        self.assertEqual([it.logged().count("control from the fleet") for it in fleet], [1, 1])

    def test_a_write_that_reaches_the_store_after_its_deadline_is_not_carried_out(self) -> None:
        relay = Relay(self, server := Server(self))
        only = Replica(self, relay.url)
        self.await_view(only, "replicas", 1)
        relay.fault = "hold"
        self.assertIn("was sent, but the fleet's store did not confirm it", only.ask("force_open")["error"])
        relay.is_open.set()
        self.assertTrue(relay.has_answered_late.wait(30))
        self.assertEqual(server.cli("HLEN", ORDERS), "0")

    def test_a_control_expires_while_the_store_hangs(self) -> None:
        only = Replica(self, (server := Server(self)).url)
        only.ask("force_open", millis=4000)
        with paused(server.process):
            self.await_state([only], "closed")
        self.assertEqual(only.ask("reason"), "its control expired")

    def test_a_control_outlasts_eviction_and_a_rolling_deploy(self) -> None:
        server = Server(self, "maxmemory-policy allkeys-lru")
        fleet = self.replicas(server.url, 2)
        fleet[0].ask("force_open")
        # A server evicts whichever key it likes, so the loss of the orders alone is also staged.
        for lose in [lambda: [server.cli("CONFIG", "SET", "maxmemory", it) for it in ["1", "0"]], lambda: server.cli("DEL", ORDERS)]:
            lose()
            eventually("the restoration", lambda: server.cli("HLEN", ORDERS) == "1", 20)
            fleet.append(Replica(self, server.url))
            self.await_state(fleet, "forced_open")
            fleet.pop(0).process.kill()
        self.assertGreater(server.statistic("evicted_keys"), 0)

    def test_controls_are_restored_to_an_emptied_store_and_a_lifted_one_stays_lifted(self) -> None:
        server = Server(self)
        first, sleeper = self.replicas(server.url, 2)
        first.ask("force_open", key="lifted")
        first.ask("force_open", key="kept")
        with paused(sleeper.process):
            first.ask("reset", key="lifted")
            server.kill()
            self.await_view(first, "connected", False)
            self.assertEqual(first.ask("state", key="kept"), "forced_open")
            first.process.send_signal(signal.SIGSTOP)
            server.start()
        # The replica that missed the reset is the first to restore what it knows.
        eventually("the restoration", lambda: server.cli("HLEN", ORDERS) == "2")
        first.process.send_signal(signal.SIGCONT)
        self.await_state([first, sleeper], "closed", key="lifted")

        server.cli("FLUSHALL")
        eventually("the restoration", lambda: server.cli("HLEN", ORDERS) == "2")
        new = Replica(self, server.url)
        self.await_state([new], "forced_open", key="kept")
        self.assertEqual(new.ask("state", key="lifted"), "closed")


class Stores(FleetTest):
    def assert_shared(self, fleet: list[Replica], verb: str = "force_open", state: str = "forced_open") -> None:
        eventually(verb, lambda: "error" not in fleet[0].ask(verb))
        self.await_state(fleet, state)

    def test_the_documented_acl_is_enough_and_a_password_is_never_shown(self) -> None:
        server = Server(self, USER)
        self.assert_shared(self.replicas(f"redis://{LOGIN}{server.host}", 2))
        wrong = Replica(self, f"redis://app:hunter2@{server.host}")
        shown = f"{wrong.ask('view')} {wrong.ask('reset')} {wrong.logged()}"
        self.assertIn("password", shown.lower())
        self.assertNotIn("hunter2", shown)

    def test_tls_checks_the_certificate(self) -> None:
        folder, port = Server(self).folder, free_port()
        key, certificate = folder / "key.pem", folder / "certificate.pem"
        names = ["-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE", "-subj", "/CN=store"]
        command = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-keyout", key, "-out", certificate]
        subprocess.run([*command, *names], check=True, capture_output=True)
        tls = [f"tls-port {port}", f"tls-cert-file {certificate}", f"tls-key-file {key}", "tls-auth-clients no"]
        Server(self, *tls, "requirepass secret")
        url = f"rediss://:secret@127.0.0.1:{port}"
        self.assert_shared(self.replicas(url, 2, SSL_CERT_FILE=str(certificate)))
        self.assertIn("certificate", Replica(self, url).ask("view")["problem"])

    def test_sentinel_fails_over_to_a_standby_that_missed_the_reset(self) -> None:
        master, standby, url = under_sentinel(self)
        self.assert_shared(fleet := self.replicas(url, 2))
        eventually("replication", lambda: "force_open" in standby.cli("HGETALL", ORDERS))

        stop_replicating(master)
        self.assert_shared(fleet, "reset", "closed")
        fleet[0].ask("force_open", key="acme")
        self.assertIn("force_open", standby.cli("HGETALL", ORDERS))
        master.kill()
        eventually("the restoration", lambda: "reset" in standby.cli("HGETALL", ORDERS))
        self.assertEqual([replica.ask("state") for replica in fleet], ["closed"] * 2)
        self.await_state([*fleet, Replica(self, url)], "forced_open", key="acme")
        self.assert_shared(fleet, "bypass", "bypassed")

    def test_a_cluster_is_followed_from_any_node_and_through_the_loss_of_its_only_seed(self) -> None:
        master, standby, nodes = cluster(self)
        self.assert_shared(fleet := [Replica(self, f"redis+cluster://{LOGIN}{node.host}") for node in [master, *nodes]])
        self.assertIn("begin the URL with redis+cluster://", Replica(self, nodes[0].url).ask("view")["problem"])

        stop_replicating(master)
        self.assert_shared(fleet, "reset", "closed")
        fleet[0].ask("force_open", key="acme")
        master.kill()
        eventually("the restoration", lambda: all(it in standby.cli("HGETALL", ORDERS) for it in ["reset", "acme"]))
        self.await_state([*fleet, Replica(self, f"redis+cluster://{LOGIN}{standby.host}")], "forced_open", key="acme")
        self.assertEqual([replica.ask("state") for replica in fleet], ["closed"] * 3)
        self.assert_shared(fleet, "bypass", "bypassed")

    def test_a_cluster_url_for_one_server_gets_the_remedy(self) -> None:
        replica = Replica(self, f"redis+cluster://{Server(self).host}")
        eventually("the remedy", lambda: "take +cluster out of the URL" in replica.ask("view")["problem"], 20)
