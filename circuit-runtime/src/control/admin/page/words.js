// What the numbers mean, in words.

const WORST_FIRST = ["open", "forced_open", "half_open", "bypassed", "observe_only", "ramping", "closed"];

const words = (state) => state.replace("_", state === "half_open" ? "-" : " ");
const plural = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;
const percent = (part, whole) => (part && part * 100 < whole ? "<1%" : `${Math.round((part * 100) / (whole || 1))}%`);
const when = (time) => new Date(time).toLocaleString();
const title = ({ name, key, keyed }) => (typeof key === "string" ? `${name} / ${key || "(empty)"}` : keyed ? `${name} / a key` : name);
const sum = (numbers) => numbers.reduce((total, it) => total + it, 0);
const keyCount = (breaker) => sum(Object.values(breaker.keys_by_state ?? {}));
const tally = (counts) => WORST_FIRST.filter((it) => counts[it]).map((it) => `${counts[it]} ${words(it)}`).join(", ");
const inFleet = (breaker) => (breaker.key === null && overview.fleet?.connected && overview.fleet.breakers[breaker.name]) || {};

function duration(seconds) {
  if (typeof seconds !== "number") return "";
  const [size, unit] = [[86400, "d"], [3600, "h"], [60, "min"]].find(([size]) => seconds >= 2 * size) ?? [1, "s"];
  return make("span", { class: "time" }, `${Math.round(seconds / size)} ${unit}`);
}

/** The windows of a breaker and all its keys, taken together. */
function recent(breaker) {
  const [calls, failed, slow] = ["calls", "failed", "slow"].map((it) => breaker[it] + (breaker.all_keys?.[it] ?? 0));
  const worst = slow > failed ? `${percent(slow, calls)} slow` : failed ? `${percent(failed, calls)} failed` : "0%";
  return { calls, failed, slow, worst, unwell: Math.max(failed, slow) / (calls || 1) };
}

/** The worst that is true of a breaker and its keys, or else of its other replicas. Rows, tiles and the panel all show this. */
function condition(breaker) {
  const own = breaker.ramp_limit === null ? breaker.state : "ramping";
  const keys = { ...breaker.keys_by_state, ramping: breaker.all_keys?.ramping };
  const replicas = inFleet(breaker).states ?? {};
  const here = WORST_FIRST.find((it) => it === own || keys[it]);
  const state = here === "closed" ? WORST_FIRST.find((it) => it === here || replicas[it]) : here;
  // A row keeps its place while trials take it between open and half-open.
  const rank = WORST_FIRST.indexOf(state === "half_open" ? "open" : state);
  const found = { state, rank, kind: state === "closed" && recent(breaker).unwell ? "unwell" : state };
  if (state === own) {
    return { ...found, label: words(state), why: ownReason(breaker), seconds: breaker.outage?.seconds ?? breaker.in_state_seconds, trial: breaker.next_trial_seconds };
  }
  if (!keys[state]) return { ...found, label: `${words(state)} in the fleet`, why: `${words(own)} on this replica` };
  const wouldOpen = breaker.all_keys.would_open ? `; ${breaker.all_keys.would_open} would be open` : "";
  const why = `of ${plural(keyCount(breaker), "key")}, ${tally({ ...keys, closed: 0 })}${wouldOpen}`;
  return { ...found, label: `keys ${words(state)}`, why, seconds: breaker.all_keys.longest_outage_seconds };
}

function ownReason(breaker) {
  if (breaker.ramp_limit !== null) return `allows ${plural(breaker.ramp_limit, "call")} at once after a relapse, and has refused ${breaker.ramp_refusals}`;
  if (breaker.would_open) return `${breaker.reason}, and would be open now`;
  return (["open", "half_open"].includes(breaker.state) && breaker.outage?.reason) || breaker.reason;
}

