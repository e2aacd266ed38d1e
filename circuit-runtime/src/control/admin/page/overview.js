// Everything outside the panel.

const TRANSITIONS_SHOWN = 30;

function troubleRow({ breaker, kind, label, why, seconds, trial }) {
  const { states } = inFleet(breaker);
  const replicas = states && make("div", { class: "dim" }, `Replicas: ${tally(states)}`);
  return row(breaker.name, pill(kind, label), link(breaker), [why, replicas], duration(seconds), duration(trial));
}

function tile({ breaker, kind }) {
  const { calls, worst } = recent(breaker);
  const attributes = { href: `#${query(breaker)}`, class: `tile ${kind}`, "data-id": breaker.name };
  return make("a", attributes, foreign(breaker.name), dim(calls ? worst : "no calls"));
}

function showBreakers() {
  const all = overview.breakers.map((breaker) => ({ breaker, ...condition(breaker) }));
  const count = (state) => all.filter((it) => it.state === state).length;
  const troubled = all.length - count("closed") - count("ramping");
  const headline = troubled ? `${troubled} of ${all.length} breakers not closed` : all.length ? "All breakers closed" : "No breakers";
  const ramping = count("ramping") ? `, ${count("ramping")} ramping` : "";
  document.title = outOfTouch ? "No answer: state unknown" : headline + ramping;
  fill("headline", document.title);
  fill("totals", WORST_FIRST.filter(count).map((state) => pill(state, `${count(state)} ${words(state)}`)));

  const wanted = byId("filter").value.trim().toLowerCase();
  const shown = all.filter((it) => it.breaker.name.toLowerCase().includes(wanted));
  // Rates are sorted in steps of a tenth, so that tiles do not trade places at every refresh.
  const step = (it) => (it.state === "closed" ? Math.ceil(recent(it.breaker).unwell * 10) : 0);
  shown.sort((a, b) => a.rank - b.rank || step(b) - step(a));
  const closed = shown.filter((it) => it.state === "closed");
  fill("trouble-rows", shown.filter((it) => it.state !== "closed").map(troubleRow));
  fill("tiles", closed.map(tile));
  byId("trouble").hidden = closed.length === shown.length;
  byId("healthy").hidden = !closed.length;
  byId("nothing").hidden = shown.length > 0 || !wanted;
}

function showAlarms({ breakers, settings, fleet }) {
  const alarm = (heading, lines) => make("div", {}, bad(heading), list(lines?.filter(Boolean).map(foreign)));
  const [refused, refusers] = [settings?.last_refused, fleet?.refused_settings ?? []];
  fillOrHide("alarms",
    fleet && !fleet.connected && alarm("The fleet's store is lost. This replica goes on alone, and the others' states are unknown.", [fleet.problem]),
    refusers.length && alarm(`${plural(refusers.length, "replica")} refused the fleet's settings.`, refusers.map((it) => it.replica && `${it.replica}: ${it.problem}`)),
    refused && alarm(`Settings were refused at ${when(refused.at)}, with ${plural(refused.count, "problem")}. The earlier ones stay in force.`, refused.problems),
    breakers.filter((it) => it.conflicts.count).map((it) => alarm([link(it), " has conflicting options."], it.conflicts.problems)),
  );
}

function showSettings(applied) {
  fillOrHide("settings", applied && [
    make("h2", {}, "Settings"),
    text(`Applied at ${when(applied.at)}, with ${plural(applied.count, "change")}.`),
    list(applied.changes?.map(foreign)),
  ]);
}

const fleetControl = (it) => [
  link(it), `: ${words(it.control)} `, it.reason && ["(", foreign(it.reason), ") "],
  dim(`since ${when(it.at)}, ${it.expires ? `until ${when(it.expires)}` : "with no expiry"}`),
];

function showFleet(fleet) {
  fillOrHide("fleet", fleet && [
    make("h2", {}, "Fleet ", dim(foreign(fleet.service))),
    text(fleet.connected ? `${plural(fleet.replicas, "replica")}.` : "Not connected.", fleet.replica && [" This is ", foreign(fleet.replica), "."]),
    fleet.skipped_records && text(bad(`${plural(fleet.skipped_records, "record")} in the store could not be read.`)),
    list(fleet.controls.map(fleetControl)),
  ]);
}

function showTransitions({ transitions, error }) {
  const item = (it) => make("li", { "data-id": `${query(it)} ${it.to}` }, pill(it.to), " ", link(it), make("br", {}),
    dim(`${when(it.at)}: ${it.reason}`, it.failed_trials && ` (${plural(it.failed_trials, "failed trial")} so far)`));
  fill("transitions", error ? make("li", {}, bad(`Unknown: ${error}.`)) : transitions.slice(0, TRANSITIONS_SHOWN).map(item));
}

