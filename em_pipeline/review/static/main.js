import { refresh } from "./entities.js";
import { byId, call, oneAtATime, reporting } from "./page.js";
import { answer, showQuestion } from "./questions.js";

const LABELS = { s: "same", d: "different", u: "unsure" };
const view = () => (location.hash === "#entities" ? "entities" : "questions");

const showView = () =>
  reporting(async () => {
    showQuestion(await call("question"));
    for (const link of document.querySelectorAll("nav a")) {
      const name = link.hash.slice(1);
      link.ariaCurrent = String(name === view());
      byId(`${name}-view`).hidden = name !== view();
    }
    if (view() === "entities") await refresh();
  });

const undo = () =>
  oneAtATime(async () => {
    if (byId("undo").disabled) return;
    const state = await call("undo");
    showQuestion(state, `The last ${state.undone} is undone.`);
    if (view() === "entities") await refresh();
  });

addEventListener("keydown", (event) => {
  // A held key would race through pairs, and Ctrl-S and the like belong to the browser.
  if (event.repeat || event.ctrlKey || event.metaKey || event.altKey || event.target === byId("search")) return;
  const key = event.key.toLowerCase();
  if (key === "z") undo();
  else if (key in LABELS && !byId("questions-view").hidden) answer(LABELS[key]);
});
for (const button of document.querySelectorAll("[data-label]")) {
  button.onclick = () => {
    button.blur(); // or the space bar, pressed to scroll, would give the same answer to the next pair
    answer(button.dataset.label);
  };
}
byId("undo").onclick = undo;
addEventListener("hashchange", showView);
showView();
