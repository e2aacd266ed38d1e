// Everything outside the panel.

const TRANSITIONS_SHOWN = 30;

let transitions = { list: null, isComplete: true, error: null, showsAll: false };

function troubleRow(found) {
  const { breaker, kind, label, why, seconds, trial } = found;
  const fleet = inFleet(breaker);
  const replicas = fleet.states && make("div", { class: "dim" }, `Replicas: ${replicasInFleet(fleet)}`);
  const outage = earlierOutage(breaker);
  return row(breaker.name, pill(kind, label), link(breaker), [why, outage && make("div", {}, outage), furtherTroubles(breaker, found), delays(breaker), replicas, keysInARow(breaker)], duration(seconds), untilTrial(label === words("half_open") ? 0 : trial));
}

function tile({ breaker, kind }) {
  const { calls, worst } = recent(breaker);
  const attributes = { href: `#${query(breaker)}`, class: `tile ${kind}`, "data-id": breaker.name };
  const waiting = waitingCalls(breaker);
  const note = faults(breaker).length ? "fault, " : waiting && `${waiting} waiting, `;
  return make("a", attributes, foreign(breaker.name), dim(note, calls ? worst : breaker.state ? "no calls" : "on other replicas"));
}

/** It says that all is well only if nothing is in trouble, and no replica is unaccounted for. */
function headline(total, count) {
  const { fleet } = overview;
  const notClosed = total - sum([...WHILE_CLOSED, "closed"].map(count));
  const parts = [[notClosed, "not closed"], ...WHILE_CLOSED.map((it) => [count(it), it])].filter(([number]) => number);
  const breakers = parts.map(([number, what], index) => `${number}${index ? "" : ` of ${total} breakers`} ${what}`);
  const unknown = fleet && (fleet.connected ? fleet.silent_replicas && `${plural(fleet.silent_replicas, "replica")} silent` : "other replicas unknown");
  return capital(present([breakers, unknown]).join(", ") || (total ? "All breakers closed" : "No breakers"));
}

function showBreakers() {
  const names = new Set(overview.breakers.map((it) => it.name));
  const others = Object.keys((overview.fleet?.connected && overview.fleet.breakers) || {}).filter((it) => !names.has(it));
  const all = [...overview.breakers, ...others.map((name) => absent({ name }))].map((breaker) => ({ breaker, ...condition(breaker) }));
  const count = (state) => all.filter((it) => it.state === state).length;
  document.title = outOfTouch ? "No answer: state unknown" : headline(all.length, count);
  fill("headline", document.title);
  const injected = all.flatMap((it) => faults(it.breaker));
  fillOrHide("faults", injected.length && [make("strong", {}, "Faults are being injected on purpose."), injected]);
  if (injected.length) document.title = `Faults injected. ${document.title}`;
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
  const hasKeys = showFoundKeys();
  const hint = overview.controls ? " Enter the token to find keys too." : "";
  fillOrHide("nothing", wanted && !shown.length && !hasKeys && (overview.details ? "No breaker or key matches." : `No breaker matches.${hint}`));
}

function showAlarms({ breakers, settings, fleet }) {
  const alarm = (heading, lines) => make("div", {}, bad(heading), list(lines?.filter(Boolean).map(foreign)));
  const [refused, refusers] = [settings?.last_refused, fleet?.refused_settings ?? []];
  fillOrHide("alarms",
    fleet && !fleet.connected && alarm("The fleet's store is lost. This replica goes on alone, and the others' states are unknown.", [fleet.problem]),
    fleet?.connected && fleet.silent_replicas && alarm(
      `${plural(fleet.silent_replicas, "replica")} fell silent. One that has only lost the store still serves calls, and no control reaches it.`,
      fleet.silent.map((it) => `${it.replica ?? "A replica"} last reported at ${when(it.since_millis)}`)),
    refusers.length && alarm(`${plural(refusers.length, "replica")} refused the fleet's settings.`, refusers.map((it) => it.replica && `${it.replica}: ${it.problem}`)),
    refused && alarm(`Settings were refused at ${when(refused.at)}, with ${plural(refused.count, "problem")}. The earlier ones stay in force.`, refused.problems),
    breakers.filter((it) => it.conflicts.count).map((it) => alarm([link(it), " has conflicting options."], it.conflicts.problems)),
  );
}

function showSettings({ last_applied: applied, unused }) {
  fillOrHide("settings", (applied || unused?.count) && [
    make("h2", {}, "Settings"),
    applied && [text(`Applied at ${when(applied.at)}, with ${plural(applied.count, "change")}.`), list(applied.changes?.map(foreign))],
    unused?.count && [text(bad(`${plural(unused.count, "setting")} had no effect on any annotated function.`)), list(unused.settings?.map(foreign))],
  ]);
}

const controlTerms = (it) => [
  `${words(it.control)} `, it.fault && `a fault, to ${it.fault} `, it.reason && ["(", foreign(it.reason), ") "],
  dim(`since ${when(it.at)}, ${it.expires ? `until ${when(it.expires)}` : "with no expiry"}`),
];
const fleetControl = (it) => [link(it), ": ", controlTerms(it)];

function showFleet(fleet) {
  fillOrHide("fleet", fleet && [
    make("h2", {}, "Fleet ", dim(foreign(fleet.service))),
    text(fleet.connected ? `${plural(fleet.replicas, "replica")}.` : "Not connected.", fleet.replica && [" This is ", foreign(fleet.replica), "."]),
    fleet.skipped_records && text(bad(`${plural(fleet.skipped_records, "record")} in the store could not be read.`)),
    fleet.replaced?.length && text(dim("Stopped without leaving, and probably replaced: ", foreign(fleet.replaced.join(", ")), ".")),
    list(fleet.controls.map(fleetControl)),
  ]);
}

/** Keeps the last list if the answer is an error. */
function noteTransitions({ transitions: list = transitions.list, is_complete: isComplete = transitions.isComplete, since = transitions.since, error }) {
  transitions = { ...transitions, list, isComplete, since, error };
}

function showTransitions() {
  const { list, isComplete, since, error, showsAll } = transitions;
  const item = (it) => make("li", { "data-id": `${query(it)} ${it.to}` }, pill(it.to), " ", link(it), it.keys && ` and ${plural(it.keys, "key")}`, make("br", {}),
    dim(`${when(it.at)}: ${it.reason}`, it.failed_trials && ` (${plural(it.failed_trials, "failed trial")})`));
  const shown = list?.slice(0, showsAll ? undefined : TRANSITIONS_SHOWN) ?? [];
  fill("transitions", error && make("li", {}, bad(`${list ? "Not updated" : "Unknown"}: ${error}.`)), shown.map(item));
  fillOrHide("all-transitions", shown.length < list?.length && `Show all ${list.length}`);
  fillOrHide("older-transitions", list && (isComplete ? `${list.length ? "Kept" : "None"} on this replica since ${when(since)}.` : "Older transitions have been dropped. Each breaker's panel has its history."));
}

