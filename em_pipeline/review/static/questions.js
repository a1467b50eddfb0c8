import { recall, remember } from "./memory.js";
import { byId, call, clicking, element, isolated, named, oneAtATime } from "./page.js";
import { showProgress, showSaved } from "./progress.js";
import { settle } from "./steps.js";

const SIGNS = {
  equal: ["=", "The same"],
  equivalent: ["≈", "The same, written differently"],
  different: ["≠", "Different"],
  blank: ["", ""],
};
// Nobody reads a pair in this many milliseconds, so the same answer again is a double tap.
const DOUBLE_TAP = 350;
let shown = null;
let inFull = false; // whether the pair on show was asked for in full
let last = {}; // the answer that brought the pair on show

const cell = (pieces) =>
  element(
    "td",
    { className: "value", dir: "auto" },
    pieces.map(([text, differs]) => (differs ? element("mark", {}, text) : text)),
  );

function row({ name, state, left, right }) {
  const [sign, title] = SIGNS[state];
  const header = element("th", { scope: "row" }, isolated(name));
  return element("tr", { className: state }, header, cell(left), element("td", { className: "sign", title }, sign), cell(right));
}

export function showQuestion({ question, note, is_enough, ...progress }) {
  const before = JSON.stringify(shown);
  shown = question && [question.left, question.right];
  if (JSON.stringify(shown) !== before) {
    remember({ shown });
    last = {};
    inFull = false;
    if (!byId("questions-view").hidden) scrollTo(0, 0);
  }
  showProgress(progress);
  byId("question").hidden = !question;
  byId("no-question").hidden = Boolean(question);
  Object.assign(byId("note"), { textContent: note, className: is_enough ? "enough" : "" });
  if (!question) return;
  byId("left-key").replaceChildren(isolated(named(question.left)));
  byId("right-key").replaceChildren(isolated(named(question.right)));
  byId("pair").tBodies[0].replaceChildren(...question.rows.map(row));
  byId("in-full").hidden = !question.is_cut;
}

export const loadQuestion = async () => showQuestion(await call("question", { shown: recall("shown"), in_full: inFull }));

export function answer(label) {
  if (!shown || (label === last.label && performance.now() - last.time < DOUBLE_TAP)) return;
  oneAtATime(async () => {
    const [left, right] = shown;
    const state = await settle("answer", { left, right, label });
    if (!state) return;
    remember({ redo: [] });
    showQuestion(state);
    showSaved("Saved ", isolated(named(left)), " and ", isolated(named(right)), ` as ${state.label}.`);
    last = { label, time: performance.now() };
  });
}

for (const button of document.querySelectorAll("[data-label]")) button.onclick = clicking(() => answer(button.dataset.label));
byId("in-full").onclick = clicking(() => {
  inFull = true;
  oneAtATime(loadQuestion);
});
