// The panel of one breaker or key.

const CHART = { shortest: 30, height: 60, lines: ["calls", "failed", "refused"] };
/** A few seconds without an answer may be a single failed call. */
const LONG_DOWN = 60;

/** The last good answer about the open panel's breaker or key, and what went wrong since. */
let panel = {};
/** The latest answer about its shared rate. */
let dividedRate = null;

/** Rates a second, with now at the right edge. */
function chart(steps) {
  // The newest step may be only moments long, so it counts as at least a second.
  const rate = (step, line) => step[line] / Math.max(step.seconds, 1);
  const { lines } = CHART;
  const peak = Math.max(...steps.flatMap((step) => lines.map((line) => rate(step, line))));
  const seconds = sum(steps.map((it) => it.seconds));
  const width = Math.max(seconds, CHART.shortest);
  const draw = (line) => {
    let x = width - seconds;
    const y = (step) => CHART.height * (1 - rate(step, line) / (peak || 1));
    return make("polyline", { class: line, points: steps.map((it) => `${x},${y(it)} ${(x += it.seconds)},${y(it)}`).join(" ") });
  };
  const box = { viewBox: `0 -2 ${width} ${CHART.height + 4}`, preserveAspectRatio: "none", "aria-hidden": true };
  return make("figure", { id: "chart" }, make("svg", box, lines.map(draw)), make("figcaption", {},
    lines.map((line) => [make("span", { class: line }, `${sum(steps.map((it) => it[line]))} ${line}`), " "]),
    dim(overview.fleet && "on this replica ", "in the last ", duration(seconds), `, at most ${Number(peak.toPrecision(2))} a second`)));
}

function summary(detail) {
  const { kind, label, why, seconds, trial, troubles, lead } = condition(detail);
  const { calls, failed, slow } = recent(detail);
  const { states, odd, keys } = inFleet(detail);
  const isOwn = (control) => control.name === detail.name && (detail.key === null || control.key === detail.key || (control.key ?? control.keyed ?? false) === false);
  const outage = earlierOutage(detail);
  const hasKeys = keyCount(detail) > 0;
  // The first line has said all of this replica's leading trouble, and little of another's.
  const ownLead = lead?.is_here ? lead : undefined;
  const isUntold = (it) => !troubles.some((trouble) => trouble.replica === it.replica && (detail.key !== null || rankOf(trouble.kind) === rankOf(it.state)));
  const injected = faults(detail);
  return [
    injected.length && make("div", { class: "injected", "data-id": "injected" }, make("strong", {}, "Injected fault"), injected),
    text(pill(kind, label), typeof seconds === "number" && [" for ", duration(seconds)], `: ${why}.`),
    outage && text(outage),
    detail.outage && detail.reason !== why && text(`Latest: ${detail.reason}.`),
    typeof trial === "number" && text(trial < 0.5 ? "The next call is a trial." : ["Next trial in ", duration(trial), "."]),
    leadingError(detail, ownLead),
    list(troubles.filter((it) => it !== ownLead).map((it) => troubleLine(detail, it))),
    detail.down_seconds >= LONG_DOWN && text("Every call on this replica has failed for ", duration(detail.down_seconds), "."),
    delays(detail),
    lowPriority(detail),
    hasKeys && text(dim(`Calls without a key: ${words(detail.state)}.`)),
    calls && text(dim(`${hasKeys ? "Windows of all keys" : "Window"}: ${plural(calls, "call")}, ${percent(failed, calls)} failed, ${percent(slow, calls)} slow.`)),
    states && text(`${detail.key === null ? "Replicas" : "In trouble on replicas"}: ${replicasInFleet(inFleet(detail))}.`),
    list(odd?.filter(isUntold).map(oddOne)),
    keys && text(`Keys: ${keysInFleet(inFleet(detail))}.`),
    list(overview.fleet?.controls.filter(isOwn).map(fleetControl)),
    detail.trend?.length && chart(detail.trend),
  ];
}

function functionRow({ name, location, fallback, options }) {
  const lacks = (option) => !options.some((it) => it.name === option) && `no ${option}`;
  const stated = options.map((it) => make("span", { title: it.origin }, `${it.name} ${withUnit(it)}`));
  const facts = present([lacks("timeout"), stated, lacks("retries")]).map((it) => [it, ", "]);
  return row(`${location} ${name}`, [make("code", {}, name), text(facts, fallback ? "has a fallback" : "no fallback"), dim(foreign(location))]);
}

/** What each replica has had of the rate, if it is shared. */
function sharedRate(detail) {
  if (!detail.is_rate_shared || !dividedRate) return null;
  const { error, rate, is_disputed, replicas, spent, shares } = dividedRate;
  const share = (it) => row(it.replica, foreign(it.replica), `spent ${it.spent}`, `${it.refused} refused`, `${it.delayed} delayed`, it.stated !== rate && bad(`states ${it.stated}`));
  return make("div", { id: "rate", "data-id": "rate" }, make("h3", {}, "Shared rate"), error ? text(bad(`Unknown: ${error}.`)) : [
    text(`${plural(replicas, "replica")} share ${rate}, and spent ${spent} in the last period.`),
    is_disputed && text(bad("The replicas state different rates. All keep to the lowest.")),
    shares.length && rows(shares.map(share)),
  ]);
}

/** Apart from the rest, since it waits for the fleet's store. */
async function refreshRate(target) {
  const [hash, answer] = [location.hash, await ask(`rate?${query(target)}`)];
  if (hash !== location.hash) return;
  dividedRate = answer;
  showDetail();
}

function facts(detail) {
  const history = detail.are_outages_complete === false ? "Older trouble has been dropped." : detail.history?.length === 0 && "No trouble on this replica since it started.";
  const outages = [sharedRate(detail), table("outages", "Recent trouble on this replica", detail.history?.map((it) => historyRow(detail, it))), history && text(dim(history))];
  if (!overview.details) return [outages, text(dim(overview.controls ? "Enter the token to see errors, keys, functions and options." : "This service shows states and counts only."))];
  const all = detail.key === null ? merged(detail.keys ?? [], fleetKeys("panel")) : [];
  const heading = detail.keys?.length ? `Keys (${detail.keys.length} of ${keyCount(detail)} here)` : "Keys";
  const keys = [table("keys", heading, all.map((it) => keyRow(it))), keyNotes(foundKeys.panel)];
  if (!detail.options) return [outages, keys];
  const registered = detail.locations.filter((it) => !detail.functions.some(({ location }) => location === it));
  return [
    outages,
    keys,
    table("functions", "Functions", detail.functions.map(functionRow)),
    table("options", "Options of the breaker", detail.options.map((it) => row(it.name, it.name, withUnit(it), dim(foreign(it.origin))))),
    table("locations", "Registered at", registered.map((it) => row(it, foreign(it)))),
  ];
}

/** Only the service's own refusal takes the last copy away. */
function noteDetail(answer) {
  panel = answer.error ? { detail: answer.unchanged ? null : panel.detail, failure: answer } : { detail: answer };
}

/** Whether this replica or another has the breaker, or it is under a control that could be lifted. */
const exists = ({ name }) => [...overview.breakers, ...(overview.fleet?.controls ?? [])].some((it) => it.name === name) || Boolean(inFleet({ name, key: null }).states);

function showDetail() {
  const [target, { failure }] = [selected(), panel];
  if (!target || !(panel.detail || failure)) return;
  const isElsewhere = failure?.status === 404 && inFleet(target).states;
  const detail = isElsewhere ? absent(target) : panel.detail;
  const error = failure?.status === 401 ? "enter the token to see a key" : !isElsewhere && failure?.error;
  const controls = !detail && list(overview.fleet?.controls.filter((it) => isSame(it, target)).map(fleetControl));
  fill("summary", error && text(bad(`${detail ? "Not updated" : "State unknown"}: ${error}.`)), detail ? summary(detail) : controls);
  fill("facts", detail && facts(detail));
  // The keyboard can scroll only what it can focus.
  for (const it of byId("panel").querySelectorAll("ul, .rows")) it.tabIndex = it.scrollHeight > it.clientHeight ? 0 : -1;
}

/** Keeps Tab inside the panel, since it covers links of the page. */
function keepFocusInPanel(event) {
  if (event.key !== "Tab" || !selected() || byId("confirm").open) return;
  const stops = [...byId("panel").querySelectorAll("a, button, input, select, [tabindex='0']")].filter((it) => it.checkVisibility() && !it.matches(":disabled"));
  const [start, end] = event.shiftKey ? [stops.at(-1), stops[0]] : [stops[0], stops.at(-1)];
  const focused = document.activeElement;
  if (focused !== end && focused !== byId("panel") && byId("panel").contains(focused)) return;
  event.preventDefault();
  start.focus();
}

/** Opens, changes or closes the panel, to follow the address. */
function showPanel(previous) {
  const target = selected();
  [panel, foundKeys.panel, dividedRate] = [{}, null, null];
  byId("panel").hidden = !target;
  byId("confirm").close();
  byId(target ? "panel-unlock" : "header").append(byId("unlock"));
  fill("panel-title", target && make("bdi", { title: title(target) }, title(target)));
  fill("summary", text(dim("Loading…")));
  fill("facts");
  showControls();
  if (!target) return focusLink(previous);
  byId("panel").scrollTop = 0;
  byId("panel").focus();
}

