import { loadAnswers } from "./answers.js";
import { loadEntities } from "./entities.js";
import { beginSitting, recall } from "./memory.js";
import { byId, call, clicking, isBusy, oneAtATime, reporting, tell } from "./page.js";
import { showProgress, showSaved } from "./progress.js";
import { answer, loadQuestion, showQuestion } from "./questions.js";
import { settle, takeBack } from "./steps.js";

const VIEWS = { questions: loadQuestion, entities: loadEntities, answers: loadAnswers };
const LABELS = { s: "same", d: "different", u: "unsure" };
const WATCH_EVERY = 2000; // milliseconds
let generation = null; // of the results that the page shows
let watchError = null;

const tabs = [...document.querySelectorAll("nav a")];
const view = () => (tabs.find((tab) => tab.hash === location.hash && !tab.hidden) ?? tabs[0]).hash.slice(1);

async function showView() {
  await VIEWS[view()]();
  for (const tab of tabs) {
    const name = tab.hash.slice(1);
    tab.ariaCurrent = String(name === view());
    byId(`${name}-view`).hidden = name !== view();
  }
}

async function catchUp() {
  const progress = await call("progress");
  if (isBusy()) return; // the step under way has newer figures
  beginSitting(progress.sitting);
  showProgress(progress);
  if (progress.generation === generation) return;
  await oneAtATime(showView);
  const time = new Date().toLocaleTimeString([], { timeStyle: "short" });
  if (generation && !progress.is_blind) tell("notice", `A run finished at ${time}. The page now shows its results.`);
  generation = progress.generation;
}

async function watch() {
  try {
    if (!document.hidden || !generation) await catchUp();
    if (byId("error").textContent === watchError) tell("error", "");
  } catch (error) {
    tell("error", (watchError = error.message));
  }
  setTimeout(watch, WATCH_EVERY);
}

const stepping = (stack, work, saved) => () =>
  oneAtATime(async () => {
    const step = recall(stack, []).at(-1);
    const state = step && (await work(step));
    if (!state) return;
    showQuestion(state);
    showSaved(saved);
    if (view() !== "questions") await showView();
  });
const undo = stepping("undo", takeBack, "The last step is undone. Redo brings it back.");
const redo = stepping("redo", (step) => settle("restore", { step }), "The step is restored.");

// On a keyboard without Latin letters, a key counts as the letter in its place on an American one.
const letterOf = ({ key, code }) => (/^[ -~]$/.test(key) ? key : code.replace("Key", "")).toLowerCase();

addEventListener("keydown", (event) => {
  // A held key would race through pairs, and Ctrl-S and the like belong to the browser.
  if (event.repeat || event.ctrlKey || event.metaKey || event.altKey || event.target === byId("search")) return;
  const letter = letterOf(event);
  if (letter === "z") undo();
  else if (letter === "y") redo();
  else if (letter in LABELS && !byId("questions-view").hidden) answer(LABELS[letter]);
});
byId("undo").onclick = clicking(undo);
byId("redo").onclick = clicking(redo);
byId("run").onclick = clicking(() => oneAtATime(async () => showProgress(await call("run"))));
addEventListener("hashchange", () => reporting(showView));
watch();
