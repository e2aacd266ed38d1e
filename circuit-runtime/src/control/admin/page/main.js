// Asking the service, and what starts it all.

const REFRESH_MS = 2000;
const READ_MS = 5000;
const TYPING_MS = 250;
const PRESS_MS = 1000;
const BASE = location.origin + location.pathname.replace(/\/?$/, "/");

let overview = { breakers: [] };
let typing = null;
/** Resolves once no finger or button is down. Redrawing before then could move a link from under it. */
let released = null;
let [answeredAt, outOfTouch, shownAskedAt] = [null, false, 0];
/** `tokenIsRight` is null until the service has answered a request that carried the token. */
let [token, tokenIsRight] = ["", null];

function selected() {
  const parameters = new URLSearchParams(location.hash.slice(1));
  return parameters.has("name") ? { name: parameters.get("name"), key: parameters.get("key") } : null;
}

const canBeSent = (token) => /^[!-~]+$/.test(token);

function tokenProblem() {
  if (!token) return "enter the token first";
  if (!canBeSent(token)) return "a token has no spaces, curly quotes or other characters beyond ASCII";
  return tokenIsRight === false ? "the token is wrong" : null;
}

function showToken() {
  const problem = token && tokenProblem();
  fill("token-note", problem ? bad(`Not accepted: ${problem}.`) : token && dim(tokenIsRight ? "Accepted." : outOfTouch ? "Not checked: the service does not answer." : "Checking…"));
}

/** The service's JSON, or an `error` in words, with the `status` if there was one and whether nothing was changed. */
async function ask(path, method = "GET", limit = READ_MS) {
  const headers = canBeSent(token) ? { Authorization: `Bearer ${token}` } : {};
  const response = await fetch(BASE + path, { method, headers, signal: AbortSignal.timeout(limit) }).catch((error) => error);
  if (!(response instanceof Response)) return { error: response.name === "TimeoutError" ? `no answer within ${limit / 1000} s` : "no connection" };
  const body = await response.json().catch(() => null);
  if (response.ok) return body ?? { error: "the answer could not be read" };
  return { error: typeof body?.error === "string" ? body.error : `status ${response.status}`, status: response.status, unchanged: body?.unchanged === true };
}

async function refresh() {
  const [askedAt, hash, target, tokenSent] = [performance.now(), location.hash, selected(), token];
  const [all, history, detail] = await Promise.all([ask("breakers"), ask("transitions"), target && ask(`breaker?${query(target)}`)]);
  await released;
  if (askedAt < shownAskedAt) return;
  shownAskedAt = askedAt;
  const focused = document.activeElement;

  outOfTouch = !all.breakers;
  if (!outOfTouch) {
    [overview, answeredAt] = [all, timeOfDay(Date.now())];
    if (token === tokenSent) tokenIsRight = all.details;
    fill("updated", `Updated ${answeredAt}`);
  }
  fillOrHide("stale", outOfTouch && [`The service does not answer (${all.error ?? "not the expected answer"}).`, answeredAt && ` This is how it stood at ${answeredAt}.`]);
  showBreakers();
  showAlarms(overview);
  showFleet(overview.fleet);
  showSettings(overview.settings ?? {});
  noteTransitions(history);
  showTransitions();
  if (target && hash === location.hash) {
    checkOutcome(target, detail, askedAt);
    noteDetail(detail);
    showDetail();
    if (detail.is_rate_shared) refreshRate(target).catch(reportError);
    followReceipt(target).catch(reportError);
  }
  refreshKeys().catch(reportError);
  if (byId("confirm").open) showQuestion();
  showToken();
  showControls();
  // A link loses the focus when it moves, as from the table to the tiles.
  if (focused !== document.activeElement && focused.matches("a")) focusLink(focused.getAttribute("href"), { preventScroll: true });
}

/** A "Done" is checked only while its panel is open, so it goes when the panel does. */
function follow(previous) {
  for (const [target, { kind }] of outcomes) if (kind !== "pending") outcomes.delete(target);
  showPanel(previous);
  return refresh();
}

byId("filter").addEventListener("input", () => {
  showBreakers();
  clearTimeout(typing);
  typing = setTimeout(refreshKeys, TYPING_MS);
});
byId("to-transitions").addEventListener("click", () => {
  byId("history").focus({ preventScroll: true });
  byId("history").scrollIntoView();
});
byId("all-transitions").addEventListener("click", () => {
  transitions.showsAll = true;
  showTransitions();
});
byId("reason").addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.isComposing) return;
  event.preventDefault();
  sendControl();
});
byId("controls").addEventListener("click", askFirst);
byId("scope").addEventListener("change", showQuestion);
byId("proceed").addEventListener("click", (event) => {
  event.preventDefault();
  sendControl();
});
byId("unlock").addEventListener("submit", (event) => event.preventDefault());
byId("token").addEventListener("change", () => {
  [token, tokenIsRight] = [byId("token").value.trim(), null];
  showToken();
  for (const [target, { kind }] of outcomes) if (kind === "bad") outcomes.delete(target);
  refresh();
});
addEventListener("pointerdown", () => {
  released = new Promise((resolve) => {
    setTimeout(resolve, PRESS_MS);
    for (const end of ["click", "pointercancel"]) addEventListener(end, () => setTimeout(resolve), { once: true });
  });
});
addEventListener("hashchange", ({ oldURL }) => follow(new URL(oldURL).hash));
addEventListener("keydown", keepFocusInPanel);
addEventListener("keydown", ({ key }) => key === "Escape" && selected() && !byId("confirm").open && byId("close").click());

await follow();
for (;;) {
  await new Promise((resolve) => setTimeout(resolve, REFRESH_MS));
  await refresh().catch(reportError);
}
