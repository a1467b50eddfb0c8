import { byId, call, counted, element, named, oneAtATime, showProgress } from "./page.js";

const SIGNS = {
  equal: ["=", "The same"],
  equivalent: ["≈", "The same, written differently"],
  different: ["≠", "Different"],
  blank: ["", ""],
};
let question = null;

const cell = (pieces) =>
  element("td", { className: "value" }, pieces.map(([text, differs]) => (differs ? element("mark", {}, text) : text)));

function row({ name, state, left, right }) {
  const [sign, title] = SIGNS[state];
  const between = element("td", { className: "sign", title }, sign);
  return element("tr", { className: state }, element("th", { scope: "row" }, name), cell(left), between, cell(right));
}

function effectOf({ effect, settled, window, matches }) {
  if (effect === null) return `After ${window} new answers, you will see here whether more are worth giving.`;
  const moved = `last ${window} changed the verdict on ${effect ? `about ${counted(effect, "pair")}` : "no pair"}`;
  const verdict = settled ? "More answers have stopped helping" : "Answers are still helping";
  return `${verdict}: the ${moved}, beside ${counted(matches, "match", "matches")} in all.`;
}

export function showQuestion(state, saved) {
  question = state.question;
  showProgress(state, saved);
  byId("question").hidden = !question;
  byId("no-question").hidden = Boolean(question);
  Object.assign(byId("effect"), { textContent: effectOf(state), className: state.settled ? "settled" : "", hidden: !question });
  if (!question) return;
  byId("left-key").textContent = named(question.left);
  byId("right-key").textContent = named(question.right);
  byId("pair").tBodies[0].replaceChildren(...question.rows.map(row));
}

export const answer = (label) =>
  oneAtATime(async () => {
    if (!question) return;
    const { left, right } = question;
    showQuestion(await call("answer", { left, right, label }), `Saved ${named(left)} and ${named(right)} as ${label}.`);
  });
