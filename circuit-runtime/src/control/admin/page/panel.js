// The panel of one breaker or key.

const CHART = { shortest: 30, height: 60, lines: ["calls", "failed", "refused"] };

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
    dim("in the last ", duration(seconds), `, at most ${Number(peak.toPrecision(2))} a second`)));
}

function summary(detail) {
  const { kind, label, why, seconds, trial } = condition(detail);
  const { calls, failed, slow } = recent(detail);
  const { states, odd } = inFleet(detail);
  const hasKeys = keyCount(detail) > 0;
  return [
    text(pill(kind, label), typeof seconds === "number" && [" for ", duration(seconds)], `: ${why}.`),
    detail.outage && detail.reason !== why && text(`Latest: ${detail.reason}.`),
    typeof trial === "number" && text("Next trial in ", duration(trial), "."),
    hasKeys && text(dim(`Calls without a key: ${words(detail.state)}.`)),
    calls && text(dim(`${hasKeys ? "Windows of all keys" : "Window"}: ${plural(calls, "call")}, ${percent(failed, calls)} failed, ${percent(slow, calls)} slow.`)),
    states && text(`Replicas: ${tally(states)}.`),
    list(odd?.map((it) => [foreign(it.replica), ` is ${words(it.state)}`])),
    list(overview.fleet?.controls.filter((it) => it.name === detail.name).map(fleetControl)),
    detail.trend?.length && chart(detail.trend),
  ];
}

function keyRow(key) {
  const { state, kind, label, why } = condition(key);
  return row(key.key, pill(kind, label), link(key, key.key || "(empty)"), dim(state === "closed" ? `${recent(key).worst} of ${plural(key.calls, "call")}` : why));
}

function functionRow({ name, location, fallback, options }) {
  const lacks = (option) => !options.some((it) => it.name === option) && `no ${option}`;
  const stated = options.map((it) => make("span", { title: it.origin }, `${it.name} ${it.value}`));
  const facts = present([lacks("timeout"), stated, lacks("retries")]).map((it) => [it, ", "]);
  return row(`${location} ${name}`, [make("code", {}, name), text(facts, fallback ? "has a fallback" : "no fallback"), dim(foreign(location))]);
}

function facts(detail) {
  if (!detail.options) return text(dim(overview.controls ? "Enter the token to see keys, functions and options." : "This service shows states and counts only."));
  const registered = detail.locations.filter((it) => !detail.functions.some(({ location }) => location === it));
  return [
    table("keys", `Keys (${detail.keys?.length} of ${keyCount(detail)})`, detail.keys?.map(keyRow)),
    table("functions", "Functions", detail.functions.map(functionRow)),
    table("options", "Options of the breaker", detail.options.map((it) => row(it.name, it.name, it.value, dim(foreign(it.origin))))),
    table("locations", "Registered at", registered.map((it) => row(it, foreign(it)))),
  ];
}

function showDetail(detail) {
  const error = detail.status === 401 ? "enter the token to see a key" : detail.error;
  fill("summary", error ? text(bad(`State unknown: ${error}.`)) : summary(detail));
  fill("facts", !error && facts(detail));
}

/** Opens, changes or closes the panel, to follow the address. */
function showPanel(previous) {
  const target = selected();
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

