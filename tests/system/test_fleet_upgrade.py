"""This version beside earlier releases. `format_1.json` holds what two replicas of the first one left in a store."""

import json
from pathlib import Path
from typing import Any

from fleet_harness import ORDERS, STATUS, FleetTest, Replica, Server, counts
from harness import eventually
from released import FIRST, LATEST, released_replica

RECORDS: dict[str, dict[str, str]] = json.loads(Path(__file__).with_name("format_1.json").read_text())


def stored(server: Server, key: str) -> dict[str, str]:
    lines = server.cli("HGETALL", key).splitlines()
    return dict(zip(lines[::2], lines[1::2]))


def shapes(value: Any, path: str = "") -> set[str]:
    """The path and the type of every value in a record."""
    if isinstance(value, dict):
        return {shape for name, part in value.items() for shape in shapes(part, f"{path}.{name}")}
    if isinstance(value, list):
        return {path} | {shape for part in value for shape in shapes(part, f"{path}[]")}
    return {f"{path}: {type(value).__name__}"}


class Upgrade(FleetTest):
    def test_its_records_open_whole_and_are_still_written_in_a_form_that_it_reads(self) -> None:
        server = Server(self)
        # Every time is moved by the same amount, as if the records had just been written.
        shift = int(server.cli("TIME").split()[0]) * 1000 - json.loads(RECORDS[STATUS]["verdict"])["at"]
        move = lambda record: {name: it + shift if name in ["at", "stamp", "since", "expires"] and it else it for name, it in record.items()}
        moved = lambda text: json.dumps(json.loads(text, object_hook=move), separators=(",", ":")) if text.startswith("{") else text
        records = {key: {field: moved(text) for field, text in fields.items()} for key, fields in RECORDS.items()}
        for key, fields in records.items():
            server.cli("HSET", key, *[text for pair in fields.items() for text in pair])

        first, second = self.replicas(server.url, 2)
        self.assertEqual([first.ask("state", key=key) for key in [None, "acme", "lifted"]], ["observe_only", "forced_open", "observe_only"])
        view = first.ask("view")
        self.assertEqual([(it["key"], it["reason"], bool(it["expires"])) for it in view["controls"]], [(None, None, False), ("acme", "abuse", True)])
        self.assertEqual((first.ask("min_calls"), view["skipped_records"], view["breakers"]["mail"]["states"]), (7, 0, {"open": 2}))

        server.cli("FLUSHALL")
        eventually("the restoration", lambda: len(stored(server, ORDERS)) == len(records[ORDERS]))
        for field, text in stored(server, ORDERS).items():
            self.assertEqual(json.loads(text) | {"doubted_until": None}, json.loads(records[ORDERS][field]) | {"doubted_until": None})
        for replica in [first, second]:
            replica.ask("fail", "mail")
        of = lambda fields: {it for field, text in fields.items() if field != "version" for it in shapes(json.loads(text), field.partition(":")[0])}
        eventually("every field that it needs", lambda: of(records[STATUS]) <= of(stored(server, STATUS)), 30)

    def test_a_rolling_deploy_and_its_rollback_keep_the_controls(self) -> None:
        for commit in [FIRST, LATEST]:
            with self.subTest(commit):
                self.deploy_and_roll_back(released_replica(commit))

    def test_what_the_latest_release_stored_opens_whole_and_it_refuses_to_share_a_rate(self) -> None:
        old = Replica(self, url := Server(self).url, program=released_replica(LATEST))
        old.ask("force_open", key="acme")
        old.ask("inject")
        old.ask("publish", text="[breakers.pay]\nmin_calls = 7")
        new = Replica(self, url)
        self.await_view(new, "replicas", 2)
        self.assertEqual((new.ask("state", key="acme"), new.ask("min_calls")), ("forced_open", 7))
        self.assertEqual((new.ask("view")["controls"], new.ask("view")["skipped_records"]), (old.ask("view")["controls"], 0))
        self.assertEqual(len(new.ask("view")["controls"]), 2)

        receipt = new.ask("publish", text='[breakers.pay]\nmin_calls = 9\nrate_limit = "5/s"\nrate_scope = "fleet"')
        self.assertEqual((counts(receipt), old.ask("min_calls"), old.ask("view")["skipped_records"]), ((1, 2), 7, 0))
        self.assertIn("rate_scope", receipt["problems"][0]["problem"])

    def deploy_and_roll_back(self, program: str) -> None:
        server = Server(self)
        fleet = [Replica(self, server.url, program=program) for _ in range(2)]
        fleet[0].ask("observe_only")
        fleet[0].ask("publish", text="[breakers.pay]\nmin_calls = 7")
        expected = {None: "observe_only"}
        for step, new in enumerate([None, None, program, program]):
            fleet.append(Replica(self, server.url, program=new))
            self.await_view(fleet[-1], "replicas", 3)
            for replica, key, verb in [(fleet[0], f"a{step}", "force_open"), (fleet[-1], f"b{step}", "bypass"), (fleet[-1], f"a{step - 1}", "reset")]:
                self.assertNotIn("error", replica.ask(verb, key=key))
                expected[key] = {"force_open": "forced_open", "bypass": "bypassed", "reset": "observe_only"}[verb]
            server.cli(*(["FLUSHALL"] if step % 2 else ["DEL", ORDERS]))
            eventually("the restoration", lambda: len(stored(server, ORDERS)) == len(expected) + 1, 30)
            fleet.pop(0).ask("leave")
            for key, state in expected.items():
                self.await_state(fleet, state, key=key)
            self.assertEqual([(it.ask("min_calls"), it.ask("view")["skipped_records"]) for it in fleet], [(7, 0)] * 2)

    def test_a_receipt_claims_only_what_the_release_reports(self) -> None:
        old = Replica(self, url := Server(self).url, program=released_replica())
        new = Replica(self, url)
        self.await_view(new, "replicas", 2)
        self.assertEqual(counts(new.ask("force_open")), (2, 2))
        receipt = new.ask("bypass", key="acme")
        self.assertEqual((counts(receipt), old.ask("state", key="acme")), ((1, 2), "bypassed"))
        self.assertIn("its release does not report the result", receipt["problems"][0]["problem"])

    def test_the_release_takes_a_fault_for_no_control_and_leaves_it_in_the_store(self) -> None:
        old = Replica(self, (server := Server(self)).url, program=released_replica())
        new = Replica(self, server.url)
        self.await_view(new, "replicas", 2)
        receipt = new.ask("inject")
        self.assertEqual((counts(receipt), receipt["problems"][0]["problem"]), ((1, 2), "its release cannot inject faults"))
        self.await_view(old, "skipped_records", 1)
        self.assertEqual((old.ask("state"), old.ask("view")["controls"]), ("closed", []))
        old.ask("bypass")
        self.await_state([new], "bypassed")
        self.assertEqual({it["control"] for it in Replica(self, server.url).ask("view")["controls"]}, {"bypass", "inject"})
