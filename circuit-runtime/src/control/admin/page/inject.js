// The controls that inject a fault and stop it. Only a build with the feature `inject` has this file.

const field = (label, input) => make("label", {}, label, input);
const choice = (id, options) => make("select", { id }, Object.entries(options).map(([value, label]) => make("option", { value }, label)));
const hasOwnFault = (detail) => Boolean(detail.faults?.some((it) => it.key === detail.key));

byId("controls").append(make("button", { value: "inject" }, "Inject a fault"), make("button", { value: "stop_injecting" }, "Stop injecting"));
byId("fleet-options").before(make("div", { id: "fault-options", class: "options" },
  field("Share, %", make("input", { id: "percent", type: "number", min: 1, max: 100, step: "any", value: 30 })),
  field("Fault", choice("delay", { "": "Fail", "500ms": "Delay by 500 ms", "2s": "Delay by 2 s", "10s": "Delay by 10 s", "60s": "Delay by a minute" })),
  field("Lasts", choice("lasts", { "10m": "10 minutes", "1m": "A minute", "1h": "An hour", "24h": "A day" })),
));

CONTROLS.inject = {
  question: "Inject a fault into",
  effect: "This fails or delays real calls.",
  options: "fault-options",
  parameters: () => ({ percent: byId("percent").value || "0", delay: byId("delay").value, expires: byId("lasts").value }),
  holds: hasOwnFault,
};
CONTROLS.stop_injecting = { question: "Stop injecting into", effect: "This ends the injected faults.", holds: (detail) => !hasOwnFault(detail) };

