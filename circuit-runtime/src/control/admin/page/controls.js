// The controls: asking first, sending, and saying only what is known of the result.

const CONTROL_MS = 15000;
/** A replica that has died is pending for ten seconds, so a receipt is followed for longer than that. */
const RECEIPT_MS = 60000;
const KEYS_NAMED = 10;
/** A control of the state: what it does, and whether a breaker is still as it left it. */
const leadsTo = (state, effect) => ({ effect, holds: (detail) => detail.state === state, endsKeys: true, expires: state !== "closed" });
const CONTROLS = {
  force_open: leadsTo("forced_open", "This cuts off its traffic: every call is refused."),
  bypass: leadsTo("bypassed", "This sends it every call, and records nothing."),
  observe_only: leadsTo("observe_only", "This sends it every call, however many fail."),
  reset: leadsTo("closed", "This closes it and sends its traffic back."),
};

/** The button that is being confirmed, and for which breaker. */
let asked = null;
/** The latest word on a control, by the breaker that it was for. */
const outcomes = new Map();

function showControls() {
  const outcome = selected() && outcomes.get(`${query(selected())}`);
  byId("unlock").hidden = !overview.controls;
  byId("controls").hidden = !(overview.controls && selected() && exists(selected()));
  byId("controls").disabled = outcome?.kind === "pending";
  byId("outcome").className = outcome?.kind ?? "";
  fill("outcome", outcome?.text);
}

function report(target, kind, text, more = {}) {
  outcomes.set(`${query(target)}`, { kind, text, at: performance.now(), ...more });
  showControls();
}

/** `sent` is the control's label, its `holds`, and when it was answered. */
function reportReceipt(target, receipt, sent) {
  const { scope, applied, replicas, pending, problems, notes = [], had_fault } = receipt;
  if (had_fault === false && applied === replicas) return report(target, "unknown", "Nothing to stop: no fault was being injected.");
  const where = scope === "fleet" ? `${applied} of ${plural(replicas, "replica")}` : "this replica";
  const [kind, verdict] = applied > 0 && applied === replicas ? ["done", "Done:"] : pending ? ["unknown", "Stored, and so far"] : applied ? ["unknown", "Partly done:"] : ["bad", "No effect:"];
  const causes = [...new Set(problems.map((it) => it.problem))];
  const cause = (problem) => [`${capital(problem)}. `, dim(foreign(problems.filter((it) => it.problem === problem).map((it) => it.replica).join(", ")))];
  const words = [`${verdict} ${sent.label.toLowerCase()} applied on ${where} at ${timeOfDay(sent.at)}.`, pending > 0 && ` Waiting for ${pending}.`, list([...causes.map(cause), ...notes.map((it) => [foreign(it.replica), ": ", foreign(it.problem), "."])])];
  report(target, kind, words, { sent, order: applied < replicas && receipt.order });
}

/** Asks again for a receipt that some replica has yet to answer. A silent one may come back, or be replaced. */
async function followReceipt(target) {
  const outcome = outcomes.get(`${query(target)}`);
  if (!outcome?.order || Date.now() > outcome.sent.at + RECEIPT_MS) return;
  const receipt = await ask(`receipt?order=${outcome.order}`);
  if (!receipt.error && outcomes.get(`${query(target)}`) === outcome) reportReceipt(target, receipt, outcome.sent);
}

/** "Done" is taken back as soon as a later reading does not bear it out. */
function checkOutcome(target, detail, askedAt) {
  const outcome = outcomes.get(`${query(target)}`);
  const isElsewhere = detail.status === 404 && inFleet({ ...target, key: null }).states;
  if (outcome?.kind === "done" && outcome.at < askedAt && !isElsewhere && !outcome.sent.holds(detail)) outcomes.delete(`${query(target)}`);
}

const reachesFleet = () => Boolean(overview.fleet) && byId("scope").value === "fleet";

/** The controls of its keys that a control of a whole breaker would end. */
function endedControls({ name, key }) {
  if (key !== null) return null;
  const ordered = overview.fleet?.controls.filter((it) => it.name === name && typeof it.key === "string" && !it.fault) ?? [];
  const { count = 0, keys = [] } = panel.detail?.controlled_keys ?? {};
  const local = keys.filter((it) => !ordered.some((control) => isSame(control, it)));
  const all = [...ordered.map((it) => [foreign(it.key), ": ", controlTerms(it)]), ...local.map((it) => [foreign(it.key), `: ${words(it.state)} on this replica`])];
  const total = Math.max(all.length, count);
  return total > 0 && [text(bad(`It also ends the control of ${plural(total, "key")}:`)), list([...all.slice(0, KEYS_NAMED), ...(total > KEYS_NAMED ? [`and ${total - KEYS_NAMED} more`] : [])])];
}

function showQuestion() {
  const { button, target } = asked;
  const control = CONTROLS[button.value];
  const everywhere = overview.fleet?.connected ? `on the whole fleet (${plural(overview.fleet.replicas, "replica")})` : "on the whole fleet";
  const keys = target.key === null && overview.breakers.some((it) => it.name === target.name && keyCount(it)) && " and all its keys";
  fill("question", `${control.question ?? button.textContent} `, make("strong", {}, foreign(title(target))), keys,
    ` ${reachesFleet() ? everywhere : "on this replica only"}? ${control.effect}`);
  fill("consequences", control.endsKeys && endedControls(target), !reachesFleet() && text("A restart of this replica undoes it."),
    reachesFleet() && !overview.fleet.connected && text(bad("The fleet's store is lost, so only this replica can be reached.")));
  fill("proceed", button.textContent);
  byId("fleet-options").hidden = !overview.fleet;
  byId("expires").disabled = !reachesFleet() || !control.expires;
  byId("expires").parentElement.hidden = !control.expires;
  for (const options of byId("confirm").querySelectorAll(".options")) options.hidden = options.id !== control.options;
}

function askFirst({ target: button }) {
  if (!button.matches("button")) return;
  const problem = tokenProblem();
  if (problem) {
    report(selected(), "bad", `Not done: ${problem}.`);
    return byId("token").focus();
  }
  asked = { button, target: selected() };
  [byId("scope").value, byId("reason").value, byId("expires").value] = ["fleet", "", ""];
  for (const input of byId("confirm").querySelectorAll(".options input")) input.value = input.defaultValue;
  showDialog();
}

/** `problem` is what the service found wrong with the values, which are still as they were typed. */
function showDialog(problem) {
  showQuestion();
  fillOrHide("mistake", problem && bad(`Not done: ${problem}.`));
  byId("confirm").showModal();
}

async function sendControl() {
  const { button, target } = asked;
  // A wrong value leaves the dialog open, with all that has been typed.
  if (![...byId("confirm").querySelectorAll(".options:not([hidden]) input")].every((it) => it.reportValidity())) return;
  const parameters = query(target);
  parameters.set("scope", reachesFleet() ? "fleet" : "replica");
  for (const id of ["reason", "expires"]) if (byId(id).value && !byId(id).disabled) parameters.set(id, byId(id).value);
  for (const [name, value] of Object.entries(CONTROLS[button.value].parameters?.() ?? {})) if (value) parameters.set(name, value);
  byId("confirm").close();
  byId("panel").focus();
  report(target, "pending", `${button.textContent}: waiting for the answer…`);
  const answer = await ask(`controls/${button.value}?${parameters}`, "POST", CONTROL_MS);
  if (!answer.error) {
    reportReceipt(target, answer, { label: button.textContent, holds: CONTROLS[button.value].holds, at: Date.now() });
  } else if (answer.status === 400 && selected() && isSame(selected(), target)) {
    outcomes.delete(`${query(target)}`);
    showDialog(answer.error);
  } else if (answer.unchanged || answer.status < 500) {
    const remedy = answer.status === 503 ? " Choose “This replica only” to control the replica that answers." : "";
    report(target, "bad", `Not done: ${answer.status === 401 ? "the token is wrong" : answer.error}.${remedy}`);
  } else {
    report(target, "unknown", `Unknown whether it was done: ${answer.error}. Go by the state below.`);
  }
  await refresh();
}

