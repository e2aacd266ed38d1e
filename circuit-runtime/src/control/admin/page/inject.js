// The controls that inject a fault and stop it. Only a build with the feature `inject` has this file.

const field = (label, input) => make("label", {}, label, input);
const time = (id, more) => make("input", { id, title: "A time with its unit, such as 500ms, 2 min or 1h30m", size: 8, autocomplete: "off", ...more });
const hasOwnFault = (detail) => Boolean(detail.faults?.some((it) => it.key === detail.key));

byId("controls").append(make("button", { value: "inject" }, "Inject a fault"), make("button", { value: "stop_injecting" }, "Stop injecting"));
byId("fleet-options").before(make("div", { id: "fault-options", class: "options" },
  field("Share, %", make("input", { id: "percent", type: "number", min: 1, max: 100, step: "any", value: 30, required: "" })),
  field("Delay by", time("delay", { placeholder: "fail instead" })),
  field("Lasts", time("lasts", { value: "10m", required: "" })),
));

CONTROLS.inject = {
  question: "Inject a fault into",
  effect: "This fails or delays real calls.",
  options: "fault-options",
  parameters: () => ({ percent: byId("percent").value, delay: byId("delay").value.trim(), expires: byId("lasts").value.trim() }),
  holds: hasOwnFault,
};
CONTROLS.stop_injecting = { question: "Stop injecting into", effect: "This ends the injected faults.", holds: (detail) => !hasOwnFault(detail) };

