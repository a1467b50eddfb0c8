// The list of all the answers, in which any can be changed, taken back or restored.

import { recall, remember } from "./memory.js";
import { PAGE_SIZE, button, byId, call, clicking, counted, element, oneAtATime, pairOf } from "./page.js";
import { showProgress, showSaved } from "./progress.js";
import { settle, takeBack } from "./steps.js";

const NAMES = { same: "Same", different: "Different", unsure: "Unsure", split: "Split", join: "Join" };
const STATES = {
  withdrawn: "taken back",
  replaced: "replaced by another answer",
  dormant: "a record is gone",
  waiting: "waiting for a run",
};

const action = (text, work, saved) =>
  button(text, async () => {
    const state = await work();
    if (!state) return;
    showProgress(state);
    showSaved(saved);
    await loadAnswers();
  });

function actionsOn({ step, regrouping, label, records, state }) {
  if (state === "replaced" && label === "unsure") return []; // it cannot overrule the answer that replaced it
  if (state === "withdrawn" || state === "replaced") return action("Restore", () => settle("restore", { step }), "Restored.");
  const [left, right] = records.map(({ key }) => key);
  const change = (label) => settle("answer", { left, right, label, corrections: [[left, right, label]] });
  const others = regrouping || state === "dormant" ? [] : ["same", "different"].filter((other) => other !== label);
  return [
    others.map((other) => action(`Change to ${other}`, () => change(other), `Changed to ${other}.`)),
    action("Take back", () => takeBack(step), "Taken back."),
  ];
}

function item(step) {
  const { regrouping, label, records, answers, time, state } = step;
  const when = new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
  const about = [when, answers > 1 && counted(answers, "answer"), STATES[state]].filter(Boolean).join(" · ");
  return element(
    "li",
    { className: state },
    element(
      "div",
      {},
      element("strong", { className: regrouping ?? label }, NAMES[regrouping ?? label]),
      element("small", { className: "soft" }, about),
      pairOf(records),
    ),
    actionsOn(step),
  );
}

export async function loadAnswers() {
  const { found, steps } = await call("steps", { count: recall("steps", PAGE_SIZE) });
  byId("answers-title").textContent = found ? "Answers, the newest first" : "There are no answers yet.";
  byId("steps").replaceChildren(...steps.map(item));
  byId("more-steps").hidden = steps.length === found;
}

byId("more-steps").onclick = clicking(() => {
  remember({ steps: recall("steps", PAGE_SIZE) + PAGE_SIZE });
  oneAtATime(loadAnswers);
});
