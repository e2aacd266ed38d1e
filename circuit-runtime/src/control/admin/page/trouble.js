// Trouble, wherever it is, in words. Each has a place, a kind, a cause, a beginning and perhaps an error.

const TROUBLES_IN_A_ROW = 2;

/** This replica's trouble first, and then that of the others, within each kind. */
function troublesOf(breaker) {
  const own = (breaker.troubles ?? []).map((it) => ({ ...it, is_here: true, replica: overview.fleet?.replica }));
  const theirs = inFleet(breaker).troubles?.filter((it) => !it.is_here) ?? [];
  return [...own, ...theirs].sort((a, b) => rankOf(a.kind) - rankOf(b.kind));
}

const isOfAKey = (breaker, trouble) => trouble.keyed && breaker.key === null;
const age = (trouble) => trouble.seconds ?? Math.max(0, (Date.now() - trouble.since_millis) / 1000);

function where({ replica, is_here, is_silent }) {
  if (is_here) return replica ? `${replica} (this replica)` : "this replica";
  return is_silent ? (replica ? `${replica} (silent)` : "a silent replica") : (replica ?? "another replica");
}

function cause({ kind, cause, calls }) {
  if (kind === "failing") return `${cause}, but it refuses none, since others succeed`;
  return calls ? `${cause}; ${plural(calls, "call")} ${kind === "delaying" ? "delayed" : "refused"}` : cause;
}

function lastError({ error, error_millis }) {
  if (!error_millis) return null;
  if (typeof error === "string") return make("div", { class: "error" }, "Last error: ", foreign(error), " ", dim(`at ${when(error_millis)}`));
  return make("div", { class: "error dim" }, overview.controls ? "Enter the token to see the error." : "This service does not show errors.");
}

/** The error of the trouble that a row or a panel leads with, or else the breaker's own. */
const leadingError = (breaker, lead) => lastError(lead ?? { error: breaker.last_error, error_millis: breaker.last_error_millis });

function troubleLine(breaker, trouble) {
  const { key, kind, since_millis } = trouble;
  const which = isOfAKey(breaker, trouble) ? [typeof key === "string" ? keyLink({ name: breaker.name, key }) : "A key", ` is ${kind}`] : capital(kind);
  const place = overview.fleet && [" on ", foreign(where(trouble))];
  return [which, place, ` since ${when(since_millis)}: ${cause(trouble)}.`, lastError(trouble)];
}

/** The trouble that a row's reason does not tell. The first of each kind goes before a second of any. */
function furtherTroubles(breaker, { troubles, lead }) {
  const others = troubles.filter((it) => it !== lead);
  const isRepeat = (it) => troubles.find(({ kind }) => kind === it.kind) !== it;
  const lines = others.sort((a, b) => isRepeat(a) - isRepeat(b)).slice(0, TROUBLES_IN_A_ROW).map((it) => make("div", { class: "also" }, troubleLine(breaker, it)));
  return [leadingError(breaker, lead), lines];
}

function historyRow(detail, trouble) {
  const { kind, key, keyed, since_millis, seconds, calls, has_ended, ending } = trouble;
  const which = isOfAKey(detail, trouble) && [key === null ? "A key" : keyLink({ name: detail.name, key }), ": "];
  const count = typeof calls === "number" && `, ${plural(calls, "call")} ${kind === "delaying" ? "delayed" : "refused"}`;
  return row(`${kind} ${keyed} ${key}`, [
    text(pill(kind), " ", when(since_millis), ", ", has_ended ? ["for ", duration(seconds)] : bad(duration(seconds), " so far"), count),
    dim(which, `${trouble.cause}.`, ending && ` Ended: ${ending}.`),
    lastError(trouble),
  ]);
}

/** The worst that is true of a breaker or its keys, on any replica. Rows, tiles and the panel all show this. */
function condition(breaker) {
  const [troubles, all, fleet] = [troublesOf(breaker), breaker.all_keys ?? {}, inFleet(breaker)];
  const ownKinds = troubles.filter((it) => it.is_here && !isOfAKey(breaker, it) && it.kind !== "open").map((it) => it.kind);
  const own = WORST_FIRST.find((it) => it === (breaker.state ?? "closed") || ownKinds.includes(it) || (it === "ramping" && breaker.ramp_limit));
  const keys = { ...breaker.keys_by_state, failing: all.failing, ramping: all.ramping, refusing: all.refusing, delaying: all.delaying };
  const replicas = { ...fleet.in_trouble, ...fleet.states };
  const here = WORST_FIRST.find((it) => it === own || keys[it]);
  const there = WORST_FIRST.find((it) => replicas[it] || fleet.keys?.[it]) ?? "closed";
  const state = rankOf(there) < rankOf(here) ? there : here;
  const found = { state, rank: rankOf(state), troubles, kind: state === "closed" && (recent(breaker).unwell || faults(breaker).length) ? "unwell" : state };
  const leading = (isHere, isKeys) => troubles.find((it) => rankOf(it.kind) === found.rank && Boolean(it.is_here) === isHere && Boolean(isOfAKey(breaker, it)) === isKeys);
  const ownPart = breaker.state ? `${words(own)} on this replica` : breaker.unlisted ? "not listed by this replica" : "not in use on this replica";

  if (state === own) {
    const lead = leading(true, false);
    const why = lead ? cause(lead) : breaker.state ? ownReason(breaker) : ownPart;
    return { ...found, lead, label: words(state), why, seconds: lead ? age(lead) : breaker.in_state_seconds, trial: breaker.next_trial_seconds };
  }
  if (state === here) {
    const wouldOpen = all.would_open ? `; ${all.would_open} would be open` : "";
    const why = `of ${plural(keyCount(breaker), "key")}, ${tally({ ...keys, closed: 0 })}${wouldOpen}`;
    const first = leading(true, true);
    return { ...found, label: `keys ${words(state)}`, why, seconds: first ? age(first) : all.longest_outage_seconds };
  }
  const label = `${replicas[state] ? "" : "keys "}${words(state)} in the fleet`;
  // A control is no trouble, and an earlier release reports none. Either still gives its reason.
  const odd = replicas[state] && fleet.odd?.find((it) => it.reason && rankOf(it.state) === found.rank);
  const lead = replicas[state] ? leading(false, false) : undefined;
  const told = lead ?? (odd && { ...odd, cause: odd.reason });
  const first = told || leading(false, true);
  return { ...found, lead, label, why: told ? `on ${where(told)}, ${cause(told)}; ${ownPart}` : ownPart, seconds: first && age(first) };
}

/** Why a breaker is as it is, when that is no trouble of its own. */
function ownReason(breaker) {
  if (breaker.ramp_limit) return `allows ${plural(breaker.ramp_limit, "call")} at once after a relapse, and has refused ${breaker.ramp_refusals}`;
  return breaker.would_open ? `${breaker.reason}, and would be open now` : breaker.reason;
}

