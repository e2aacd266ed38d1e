// Names and keys come from outside, so every string enters the page as a text node.

const REFRESH_MS = 2000;
const TRANSITIONS_SHOWN = 30;
const WORST_FIRST = ["open", "forced_open", "half_open", "bypassed", "observe_only", "closed"];
const BASE = location.pathname.replace(/\/?$/, "/");

const byId = (id) => document.getElementById(id);
const words = (state) => state.replace("_", state === "half_open" ? "-" : " ");
const selection = () => location.hash.slice(1);
let overview = { breakers: [] };
let answeredAt = null;

function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

/** Leaves unchanged content alone, so that a refresh does not take away a selection, focus or scroll. */
function fill(id, children) {
  const old = byId(id).childNodes;
  children.forEach((child, index) => {
    if (!old[index]) return byId(id).append(child);
    if (old[index].isEqualNode(child)) return;
    const { scrollTop } = old[index];
    old[index].replaceWith(child);
    if (scrollTop) child.scrollTop = scrollTop;
  });
  while (old.length > children.length) byId(id).lastChild.remove();
}

const pill = (state, text = words(state)) => make("span", { className: `pill ${state}` }, text);
const dim = (...text) => make("span", { className: "dim" }, ...text);
const row = (...cells) => make("tr", {}, ...cells.map((cell) => make("td", {}, cell)));
const table = (title, rows) => (rows.length ? [make("h3", {}, title), make("div", {}, make("table", {}, ...rows))] : []);
const title = ({ name, key }) => (key === null ? name : `${name} / ${key}`);
const percent = (rate) => (rate > 0 && rate < 1 ? "<1%" : `${Math.round(rate)}%`);

function link(target, text = title(target)) {
  const query = new URLSearchParams({ name: target.name, ...(target.key === null ? {} : { key: target.key }) });
  return make("a", { href: `#${query}` }, make("bdi", {}, text));
}

function duration(seconds) {
  if (seconds === null) return "";
  const [size, unit] = [[86400, "d"], [3600, "h"], [60, "min"]].find(([size]) => seconds >= 2 * size) ?? [1, "s"];
  return make("span", { className: "time" }, `${Math.round(seconds / size)} ${unit}`);
}

/** The states of a breaker's keys that are not closed, worst first. */
const troubledKeys = (breaker) => WORST_FIRST.filter((state) => state !== "closed" && breaker.keys_by_state[state]);
const keyCount = (breaker) => Object.values(breaker.keys_by_state).reduce((sum, keys) => sum + keys, 0);
const worstState = (breaker) =>
  WORST_FIRST.find((state) => state === breaker.state || troubledKeys(breaker).includes(state));

function troubleRow(breaker) {
  const state = worstState(breaker);
  if (state === breaker.state) {
    return row(pill(state), link(breaker), breaker.reason, duration(breaker.in_state_seconds), duration(breaker.next_trial_seconds));
  }
  const keys = troubledKeys(breaker).map((it) => `${breaker.keys_by_state[it]} ${words(it)}`);
  return row(pill(state, `keys ${words(state)}`), link(breaker), `of ${keyCount(breaker)} keys, ${keys.join(", ")}`, "", "");
}

function tile(breaker) {
  const keys = keyCount(breaker);
  const idle = keys ? `${keys} key${keys > 1 ? "s" : ""}` : "no calls";
  const element = Object.assign(link(breaker), { className: breaker.failed || breaker.ramp_limit ? "tile failing" : "tile" });
  element.append(dim(breaker.ramp_limit ? `ramping, ${breaker.ramp_limit} at once` : breaker.calls ? percent(breaker.failure_rate) : idle));
  return element;
}

function showBreakers() {
  const all = overview.breakers;
  const count = (state) => all.filter((breaker) => worstState(breaker) === state).length;
  const troubled = all.length - count("closed");
  const headline = troubled ? `${troubled} of ${all.length} breakers not closed` : all.length ? "All breakers closed" : "No breakers";
  byId("headline").textContent = document.title = headline;
  fill("totals", WORST_FIRST.filter(count).map((state) => pill(state, `${count(state)} ${words(state)}`)));

  const wanted = byId("filter").value.trim().toLowerCase();
  const rank = (breaker) => WORST_FIRST.indexOf(worstState(breaker));
  const shown = all.filter((breaker) => breaker.name.toLowerCase().includes(wanted));
  shown.sort((a, b) => rank(a) - rank(b) || b.failure_rate - a.failure_rate);
  const closed = shown.filter((breaker) => worstState(breaker) === "closed");
  fill("trouble-rows", shown.slice(0, shown.length - closed.length).map(troubleRow));
  fill("tiles", closed.map(tile));
  byId("trouble").hidden = closed.length === shown.length;
  byId("healthy").hidden = !closed.length;
  byId("nothing").hidden = shown.length > 0 || !wanted;
}

function showTransitions({ transitions }) {
  const item = (it) =>
    make("li", {}, pill(it.to), " ", link(it), make("br", {}), dim(`${new Date(it.at).toLocaleString()}: ${it.reason}`));
  fill("transitions", transitions.slice(0, TRANSITIONS_SHOWN).map(item));
}

function showDetail(detail) {
  byId("detail").hidden = !detail;
  if (!detail) return;
  byId("controls").hidden = !overview.controls || "error" in detail;
  if ("error" in detail) {
    fill("summary", [make("p", {}, detail.error)]);
    return fill("facts", []);
  }
  const trial = detail.next_trial_seconds === null ? [] : [" Next trial in ", duration(detail.next_trial_seconds), "."];
  fill("summary", [
    make("h2", {}, make("bdi", {}, title(detail)), " ", pill(detail.state)),
    make("p", {}, "For ", duration(detail.in_state_seconds), `: ${detail.reason}.`, ...trial),
    make("p", {}, dim(`Window: ${detail.calls} calls, ${percent(detail.failure_rate)} failed, ${percent(detail.slow_call_rate)} slow`)),
    ...(detail.ramp_limit === null ? [] : [make("p", {}, `Ramping up: ${detail.ramp_limit} calls in flight allowed, ${detail.ramp_refusals} refused.`)]),
  ]);
  const keys = detail.keys ?? [];
  const key = (it) => row(pill(it.state), link(it, it.key || "(empty)"), dim(it.state === "closed" ? `${it.failed} of ${it.calls} failed` : it.reason));
  const origin = (it) => (it.function && it.function !== it.origin ? `${it.origin}, for ${it.function}` : it.origin);
  fill("facts", [
    ...table(keys.length && `Keys (${keys.length} of ${keyCount(detail)})`, keys.map(key)),
    ...table("Options", detail.options.map((it) => row(it.name, it.value, dim(make("bdi", {}, origin(it)))))),
    ...table("Declared at", detail.locations.map((it) => row(make("bdi", {}, it)))),
  ]);
}

async function ask(path, options = {}) {
  const response = await fetch(location.origin + BASE + path, { signal: AbortSignal.timeout(5000), ...options });
  const body = await response.json().catch(() => ({}));
  return response.ok ? body : { error: body.error ?? `status ${response.status}` };
}

async function refresh() {
  try {
    const selected = selection();
    const [breakers, detail] = await Promise.all([ask("breakers"), selected && ask(`breaker?${selected}`)]);
    if (!breakers.breakers) throw new Error(breakers.error ?? "not the expected answer");
    overview = breakers;
    showBreakers();
    if (selected === selection()) showDetail(detail);
    showTransitions(await ask("transitions"));
    answeredAt = new Date().toLocaleTimeString();
    byId("updated").textContent = `Updated ${answeredAt}`;
    byId("stale").hidden = true;
  } catch (error) {
    byId("stale").textContent = `The service does not answer (${error.message}).${answeredAt ? ` This is how it stood at ${answeredAt}.` : ""}`;
    byId("stale").hidden = false;
  }
}

async function control({ target }) {
  if (!target.dataset.action) return;
  const headers = { Authorization: `Bearer ${byId("token").value.trim()}` };
  const answer = await ask(`controls/${target.dataset.action}?${selection()}`, { method: "POST", headers })
    .catch((error) => ({ error: error.message }));
  byId("outcome").textContent = answer.error ? `Not done: ${answer.error}.` : `Done: it is now ${words(answer.state)}.`;
  await refresh();
}

byId("filter").addEventListener("input", showBreakers);
byId("controls").addEventListener("click", control);
addEventListener("hashchange", async () => {
  // Until the new breaker is shown, the buttons would act on it under the old one's name.
  showDetail(null);
  byId("outcome").textContent = "";
  await refresh();
  byId("summary").scrollIntoView({ block: "nearest" });
});

for (;;) {
  await refresh();
  await new Promise((resolve) => setTimeout(resolve, REFRESH_MS));
}
