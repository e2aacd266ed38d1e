// What the numbers mean, in words.

const WORST_FIRST = ["open", "forced_open", "half_open", "bypassed", "observe_only", "failing", "ramping", "refusing", "delaying", "closed"];
/** What may be wrong with a breaker that is closed. */
const WHILE_CLOSED = WORST_FIRST.slice(WORST_FIRST.indexOf("failing"), -1);
const FAULTS_SHOWN = 3;

const words = (state) => state.replace("_", state === "half_open" ? "-" : " ");
const plural = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;
const percent = (part, whole) => (part && part * 100 < whole ? "<1%" : `${Math.round((part * 100) / (whole || 1))}%`);
const capital = (phrase) => phrase[0].toUpperCase() + phrase.slice(1);
const when = (time) => new Date(time).toLocaleString(undefined, { timeZoneName: "short" });
const timeOfDay = (time) => new Date(time).toLocaleTimeString(undefined, { timeZoneName: "short" });
const title = ({ name, key, keyed }) => (typeof key === "string" ? `${name} / ${key || "(empty)"}` : keyed ? `${name} / a key` : name);
const sum = (numbers) => numbers.reduce((total, it) => total + it, 0);
const keyCount = (breaker) => sum(Object.values(breaker.keys_by_state ?? {}));
const tally = (counts) => WORST_FIRST.filter((it) => counts[it]).map((it) => `${counts[it]} ${words(it)}`).join(", ");
const waitingCalls = (breaker) => (breaker.waiting ?? 0) + (breaker.all_keys?.waiting ?? 0);
/** A row keeps its place while trials take it between open and half-open. */
const rankOf = (state) => WORST_FIRST.indexOf(state === "half_open" ? "open" : state);
const isSame = (a, b) => a.name === b.name && a.key === b.key;

/** The options whose value can be a bare number, and what it counts. */
const UNITS = {
  failure_rate: "%", slow_call_rate: "%", retry_budget: "%", window: "call", min_calls: "call", consecutive_failures: "call",
  half_open_calls: "call", max_concurrent: "call", max_concurrent_total: "call", max_keys: "key",
};

function withUnit({ name, value, now }) {
  if (now) return `${value}, now ${now}`;
  const unit = /^[\d.]+$/.test(value) && UNITS[name];
  return unit === "%" ? `${value}%` : unit ? plural(Number(value), unit) : value;
}

/** Stands for a breaker or key that only other replicas have. */
const absent = ({ name, key = null }) => ({ name, key, state: null, calls: 0, failed: 0, slow: 0 });

/** What the replicas say of a breaker or key: `states`, `troubles`, the `odd` ones out, and a breaker's `keys`. */
function inFleet({ name, key }) {
  if (!overview.fleet?.connected) return {};
  if (key === null) return Object.hasOwn(overview.fleet.breakers, name) ? overview.fleet.breakers[name] : {};
  const found = [...fleetKeys("panel"), ...fleetKeys("overview")].find((it) => isSame(it, { name, key }));
  return found ? { states: found.states, odd: found.replicas, troubles: found.troubles } : {};
}

/** The replicas by state, and on how many a closed breaker is in trouble. */
const replicasInFleet = ({ states, in_trouble = {} }) =>
  present([tally(states), WHILE_CLOSED.map((it) => in_trouble[it] && `${it} on ${in_trouble[it]}`)]).join("; ");

function keysInFleet({ keys, most_keys }) {
  const howMany = (it) => (most_keys?.[it] > 1 ? `${keys[it] > 1 ? "up to " : ""}${most_keys[it]} ` : "");
  return WORST_FIRST.filter((it) => keys[it]).map((it) => `${howMany(it)}${words(it)} on ${plural(keys[it], "replica")}`).join(", ");
}

function duration(seconds) {
  if (typeof seconds !== "number") return "";
  const units = [[86400, "d"], [3600, "h"], [60, "min"], [1, "s"]];
  const whole = Math.round(seconds);
  const place = units.findIndex(([size]) => whole >= 2 * size || size === 1);
  const [[size, unit], [smaller, smallerUnit] = []] = units.slice(place);
  const rest = smaller && Math.floor((whole % size) / smaller);
  return make("span", { class: "time" }, `${Math.floor(whole / size)} ${unit}${rest ? ` ${rest} ${smallerUnit}` : ""}`);
}

/** A trial needs a call to make it, so one that is due may be a long time coming. */
const untilTrial = (seconds) => typeof seconds === "number" && (seconds < 0.5 ? "due" : ["in ", duration(seconds)]);

/** A replica that differs from the others: where, why and since when. */
const oddOne = (it) => [foreign(it.replica), ` is ${words(it.state)}`, it.since_millis && ` since ${when(it.since_millis)}`, it.reason && [": ", foreign(it.reason)]];

/** The windows of a breaker and all its keys, taken together. */
function recent(breaker) {
  const [calls, failed, slow] = ["calls", "failed", "slow"].map((it) => breaker[it] + (breaker.all_keys?.[it] ?? 0));
  const worst = slow > failed ? `${percent(slow, calls)} slow` : failed ? `${percent(failed, calls)} failed` : "0%";
  return { calls, failed, slow, worst, unwell: Math.max(failed, slow) / (calls || 1) };
}

/** The outage that a breaker was already in when it was forced open. */
function earlierOutage({ state, outage, in_state_seconds, reason }) {
  const isEarlier = state === "forced_open" && outage && outage.seconds > in_state_seconds && outage.reason !== reason;
  return isEarlier && ["The outage began ", duration(outage.seconds), ` ago: ${outage.reason}.`];
}

/** What the server has asked for, and how many calls wait, as lines. */
function delays(breaker) {
  const { name, paused_seconds, all_keys: keys } = breaker;
  const pause = (it, index) => [index ? ", " : ": ", keyLink({ name, key: it.key }), " (", duration(it.paused_seconds), " left)"];
  const calls = waitingCalls(breaker);
  return present([
    typeof paused_seconds === "number" && make("div", {}, "Paused at the server's request, with ", duration(paused_seconds), " left."),
    keys?.paused && make("div", {}, `${plural(keys.paused, "key")} paused at the server's request`, keys.longest_pauses?.map(pause), "."),
    calls && make("div", {}, `${plural(calls, "call")} waiting.`),
  ]);
}

/** The limit on low-priority calls and what it has held back, if there is anything to say. */
function lowPriority(breaker) {
  const limit = breaker.low_priority_limit;
  const [refused, delayed] = ["low_priority_refusals", "low_priority_delays"].map((it) => (breaker[it] ?? 0) + (breaker.all_keys?.[it] ?? 0));
  const allowed = !limit ? "" : limit < 1 ? `one call for ${percent(limit, 1)} of the time; ` : `up to ${plural(Math.floor(limit), "call")} at once; `;
  return (limit || refused || delayed) && make("div", {}, `Low priority: ${allowed}${refused} refused and ${delayed} delayed so far.`);
}

/** The injected faults of a breaker or key, as lines: this replica's, and then how far they reach. */
function faults(breaker) {
  const { injecting } = inFleet(breaker);
  return present([
    breaker.faults?.slice(0, FAULTS_SHOWN).map((it) => make("div", {}, link(it), `: ${it.fault}, `, duration(it.seconds_left), " left.")),
    breaker.faults?.length > FAULTS_SHOWN && make("div", {}, link(breaker), `: ${breaker.faults.length - FAULTS_SHOWN} more.`),
    injecting && make("div", {}, link(breaker), `: faults on ${plural(injecting, "replica")}.`),
  ]);
}

