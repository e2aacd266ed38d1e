"""This version with the records of the first release that had a fleet, and in a live fleet with the previous release.

`format_1.json` is `HGETALL` of both keys in a store where two replicas of commit 27941c2 ran, each being that commit's
`tests/system/replica.rs`. They put `pay` under `observe_only`, forced its key `acme` open for an hour, reset its key `lifted`,
published `min_calls = 7`, and failed calls to `mail` until the fleet had opened it.

The runtime's simulation reads `format_1_rate.json`. That is `HGETALL` of a rate's key, after two `ReleasedCaller`s of
commit 9a45bb2, with no key, had 30 and 12 calls admitted under `"100/h"`.
"""

import json
from pathlib import Path
from typing import Any

from fleet_harness import ORDERS, STATUS, FleetTest, Replica, Server, counts
from harness import eventually
from released import ReleasedCaller, released
from test_fleet_rate import RECORD, Caller

RECORDS: dict[str, dict[str, str]] = json.loads(Path(__file__).with_name("format_1.json").read_text())


def stored(server: Server, key: str) -> dict[str, str]:
    lines = server.cli("HGETALL", key).splitlines()
    return dict(zip(lines[::2], lines[1::2]))


def await_record(server: Server, old: ReleasedCaller) -> None:
    """Waits until it has recorded all that it has spent. Records of the newer format are not text, so only its own is read."""
    [name] = [it for it in server.cli("HKEYS", RECORD).splitlines() if it.startswith("replica:")]
    eventually("its record", lambda: json.loads(server.cli("HGET", RECORD, name))["spent"] == old.admitted)


def shapes(value: Any, path: str = "") -> set[str]:
    """The path and the type of every value in a record."""
    if isinstance(value, dict):
        return {shape for name, part in value.items() for shape in shapes(part, f"{path}.{name}")}
    if isinstance(value, list):
        return {path} | {shape for part in value for shape in shapes(part, f"{path}[]")}
    return {f"{path}: {type(value).__name__}"}


class Upgrade(FleetTest):
    def test_records_of_format_1_open_whole_and_are_still_written_in_that_form(self) -> None:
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

    def test_the_previous_release_and_this_one_obey_each_others_orders(self) -> None:
        old = Replica(self, url := Server(self).url, program=released("replica"))
        old.ask("force_open", key="acme")
        old.ask("inject")
        old.ask("publish", text="[breakers.pay]\nmin_calls = 7")
        new = Replica(self, url)
        self.await_view(new, "replicas", 2)
        self.assertEqual((new.ask("state", key="acme"), new.ask("min_calls")), ("forced_open", 7))
        self.assertEqual((new.ask("view")["controls"], new.ask("view")["skipped_records"]), (old.ask("view")["controls"], 0))
        self.assertEqual(len(new.ask("view")["controls"]), 2)

        receipt = new.ask("publish", text='[breakers.pay]\nmin_calls = 9\nrate_limit = "5/s"\nrate_scope = "fleet"')
        self.assertEqual((counts(receipt), receipt["problems"], old.ask("min_calls")), ((2, 2), [], 9))
        self.assertEqual((counts(new.ask("bypass", key="other")), old.ask("state", key="other")), ((2, 2), "bypassed"))
        self.assertEqual((counts(new.ask("inject")), old.ask("view")["skipped_records"]), ((2, 2), 0))

    def test_a_rolling_deploy_and_its_rollback_keep_the_controls(self) -> None:
        program, server = released("replica"), Server(self)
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

    def test_in_a_rolling_deploy_what_was_spent_stays_spent_and_a_rate_is_at_most_doubled(self) -> None:
        url = (server := Server(self)).url
        old = ReleasedCaller(self, url, "100/h", key="acme")
        old.call_until(30)
        await_record(server, old)
        new = Caller(self, url, "100/h")
        self.assertEqual(new.calls(200), left := 100 - old.admitted)

        # The old replica does not see that, so it goes on to spend the whole rate.
        old.call_until(100)
        self.assertEqual((old.admitted, new.calls(200)), (100, 0))
        await_record(server, old)
        old.process.kill()
        newer = Caller(self, url, "100/h")
        self.assertEqual(newer.calls(200), 0)
        eventually("both records", lambda: newer.spent() == 100 + left)
