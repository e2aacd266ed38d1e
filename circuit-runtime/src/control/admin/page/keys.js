// Keys, on this replica and across the fleet.

const KEYS_IN_A_ROW = 3;
/** The latest answers about keys: for the filter's text, and for the open panel. */
const foundKeys = { overview: null, panel: null };
let keysAskedAt = 0;

const fleetKeys = (part) => (overview.fleet?.connected && foundKeys[part]?.fleet?.keys) || [];
const keyLink = (key) => link(key, key.key || "(empty)");

/** Apart from the rest, since it may wait for the fleet's store. */
async function refreshKeys() {
  const [askedAt, hash, target, search] = [performance.now(), location.hash, selected(), byId("filter").value.trim()];
  const hasTrouble = (breaker) => overview.fleet?.connected && breaker?.keys;
  const find = (isNeeded, parameters) => (overview.details && isNeeded ? ask(`keys?${new URLSearchParams(parameters)}`) : null);
  const [all, own] = await Promise.all([
    find(search || Object.values(overview.fleet?.breakers ?? {}).some(hasTrouble), { search }),
    find(target && hasTrouble(overview.fleet?.breakers[target.name]), { name: target?.name, search: target?.key ?? "" }),
  ]);
  await released;
  if (askedAt < keysAskedAt || (outOfTouch && overview.details)) return;
  keysAskedAt = askedAt;
  Object.assign(foundKeys, { overview: all && { ...all, search }, panel: hash === location.hash ? own : null });
  showBreakers();
  showDetail();
}

function places({ states, replicas }) {
  const more = sum(Object.values(states)) - replicas.length;
  return [`${tally(states)}: `, replicas.map((it, index) => [index > 0 && ", ", foreign(it.replica)]), more > 0 && ` and ${more} more`];
}

function keyRow(key, label = keyLink(key)) {
  const { state, kind, label: stateLabel, why, lead } = condition(key);
  const { states, odd } = inFleet(key);
  const here = state === "closed" ? `${recent(key).worst} of ${plural(key.calls, "call")}` : why;
  return row(`${query(key)}`, pill(kind, stateLabel), label, [dim(here, leadingError(key, lead), delays(key)), states && make("div", { class: "dim" }, places({ states, replicas: odd }))]);
}

/** This replica's keys, after those that it does not list and that are in trouble elsewhere. */
function merged(here, inTrouble) {
  const isTroubled = (key) => key.state !== "closed" || key.troubles.length || inTrouble.some((it) => isSame(it, key));
  const others = inTrouble.filter((key) => !here.some((it) => isSame(it, key)));
  return [...here.filter(isTroubled), ...others.map((it) => ({ ...absent(it), unlisted: true })), ...here.filter((it) => !isTroubled(it))];
}

/** What keeps a list of keys from being the whole truth. */
function keyNotes(found) {
  const error = found?.error ?? (overview.fleet?.connected && found?.fleet?.error);
  if (error) return text(bad(`Keys unknown: ${error}.`));
  return found?.fleet?.is_complete === false && text(dim("The fleet may have more keys in trouble than it lists. The filter finds any of them within a few seconds."));
}

/** Returns whether it has anything to show. */
function showFoundKeys() {
  const found = foundKeys.overview?.search && foundKeys.overview.search === byId("filter").value.trim() && foundKeys.overview;
  const keys = found ? merged(found.here?.keys ?? [], fleetKeys("overview")) : [];
  const unshown = found?.here && found.here.count - found.here.keys.length;
  fillOrHide("found", table("found-keys", "Keys that match", keys.map((it) => keyRow(it, link(it)))),
    unshown > 0 && text(dim(`${unshown} more match on this replica.`)), found && keyNotes(found));
  return keys.length > 0;
}

/** The first few of a breaker's keys that are under a control somewhere, or whose trouble is not described. */
function keysInARow(breaker) {
  const { keys } = inFleet(breaker);
  const named = fleetKeys("overview").filter((it) => it.name === breaker.name && !it.troubles).slice(0, KEYS_IN_A_ROW);
  return keys && [make("div", { class: "dim" }, `Keys: ${keysInFleet(inFleet(breaker))}`), named.map((it) => make("div", { class: "dim" }, keyLink(it), " (", places(it), ")"))];
}

