// Saving a step, and this tab's own undo and redo.

import { recall, remember } from "./memory.js";
import { byId, call, counted, element, pairOf } from "./page.js";

const without = (stack, step) => recall(stack, []).filter((other) => other !== step);
const CLAIMS = { same: "are the same", different: "are different" };

export const noteStep = (step) => remember({ undo: [...without("undo", step), step], redo: without("redo", step) });

export async function takeBack(step) {
  const state = await call("take_back", { step });
  remember({ undo: without("undo", step), redo: [...without("redo", step), step] });
  return state;
}

// Resolves to the corrections that the reviewer chooses, to "withdraw" for the new answer, or to nothing.
function askWhichIsWrong(claims, subject) {
  const dialog = byId("contradiction");
  return new Promise((resolve) => {
    const item = (said, records, text, choice) =>
      element(
        "li",
        {},
        element("div", {}, element("strong", {}, said), pairOf(records)),
        element("button", { onclick: (event) => event.detail < 2 && (resolve(choice), dialog.close()) }, text),
      );
    const earlier = claims.map(({ label, records, from_file, corrections }) => {
      const others = corrections.length > 1 ? `, with ${counted(corrections.length - 1, "more such pair")}` : "";
      const said = `${from_file ? "In a labels file" : "Earlier"}: these ${CLAIMS[label]}${others}`;
      return item(said, records, "This is wrong", corrections);
    });
    const now = item(`Now: these ${CLAIMS[subject.label]}`, subject.records, "This is wrong", "withdraw");
    dialog.querySelector("ul").replaceChildren(now, ...earlier);
    byId("cancel").onclick = () => dialog.close();
    dialog.onclose = () => dialog.open || resolve(null);
    dialog.showModal();
  });
}

const opposite = (label) => (label === "same" ? "different" : "same");

// Calls `answer` or `restore` until nothing contradicts the step. Returns the new state, or null if nothing was saved.
export async function settle(action, values) {
  let corrections = values.corrections ?? [];
  for (;;) {
    const state = await call(action, { ...values, corrections });
    if (!state.contradiction) {
      noteStep(state.step);
      return { ...state, label: values.label };
    }
    const choice = await askWhichIsWrong(state.contradiction, state.subject);
    if (choice === "withdraw" && action === "answer" && !values.corrections) {
      return settle(action, { ...values, label: opposite(values.label) });
    }
    if (!Array.isArray(choice)) return null;
    corrections = [...corrections, ...choice];
  }
}
