// The controls: asking first, sending, and saying only what is known of the result.

const CONTROL_MS = 15000;
const CONTROLS = {
  force_open: { state: "forced_open", effect: "This cuts off its traffic: every call is refused." },
  bypass: { state: "bypassed", effect: "This sends it every call, and records nothing." },
  observe_only: { state: "observe_only", effect: "This sends it every call, however many fail." },
  reset: { state: "closed", effect: "This closes it and sends its traffic back." },
};

/** The button that is being confirmed, and for which breaker. */
let asked = null;
/** The latest word on a control, by the breaker that it was for. */
const outcomes = new Map();

function showControls() {
  const outcome = selected() && outcomes.get(`${query(selected())}`);
  byId("controls").hidden = byId("unlock").hidden = !overview.controls;
  byId("controls").disabled = outcome?.kind === "pending";
  byId("outcome").className = outcome?.kind ?? "";
  fill("outcome", outcome?.text);
}

function report(target, kind, text, state) {
  outcomes.set(`${query(target)}`, { kind, text, state, at: performance.now() });
  showControls();
}

/** "Done" is taken back as soon as a later reading does not bear it out. */
function checkOutcome(target, detail, askedAt) {
  const outcome = outcomes.get(`${query(target)}`);
  if (outcome?.kind === "done" && outcome.at < askedAt && detail.state !== outcome.state) outcomes.delete(`${query(target)}`);
}

const reachesFleet = () => Boolean(overview.fleet) && byId("scope").value === "fleet";

function showQuestion() {
  const { button, target } = asked;
  const everywhere = overview.fleet?.connected ? `on the whole fleet (${plural(overview.fleet.replicas, "replica")})` : "on the whole fleet";
  const keys = target.key === null && overview.breakers.some((it) => it.name === target.name && keyCount(it)) && " and all its keys";
  fill("question", `${button.textContent} `, make("strong", {}, foreign(title(target))), keys,
    ` ${reachesFleet() ? everywhere : "on this replica only"}? ${CONTROLS[button.value].effect}`);
  fill("proceed", button.textContent);
  byId("fleet-options").hidden = !overview.fleet;
  byId("expires").disabled = !reachesFleet() || button.value === "reset";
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
  showQuestion();
  byId("confirm").showModal();
}

async function sendControl() {
  const { button, target } = asked;
  const parameters = query(target);
  parameters.set("scope", reachesFleet() ? "fleet" : "replica");
  for (const id of ["reason", "expires"]) if (byId(id).value && !byId(id).disabled) parameters.set(id, byId(id).value);
  byId("confirm").close();
  byId("panel").focus();
  report(target, "pending", `${button.textContent}: waiting for the answer…`);
  const answer = await ask(`controls/${button.value}?${parameters}`, "POST", CONTROL_MS);
  if (!answer.error) {
    const where = answer.scope === "fleet" ? `${answer.applied} of ${plural(answer.replicas, "replica")}` : "this replica";
    const [kind, verdict] = answer.applied < answer.replicas ? ["unknown", "Stored, and so far"] : ["done", "Done:"];
    report(target, kind, `${verdict} ${button.textContent.toLowerCase()} applied on ${where} at ${new Date().toLocaleTimeString()}.`, CONTROLS[button.value].state);
  } else if (answer.status < 500) {
    report(target, "bad", `Not done: ${answer.status === 401 ? "the token is wrong" : answer.error}.`);
  } else {
    report(target, "unknown", `Unknown whether it was done: ${answer.error}. Go by the state below.`);
  }
  await refresh();
}

