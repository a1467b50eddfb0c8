// The tally, the answers that wait for a run, and the run itself.

import { recall } from "./memory.js";
import { byId, counted, tell } from "./page.js";

export function showProgress({ title, project, is_blind, same, different, unsure, waiting, is_running, run_error }) {
  document.title = `${title} · em-pipeline`;
  byId("project").textContent = project;
  byId("tally").textContent = `${same} same · ${different} different · ${unsure} unsure`;
  byId("undo").disabled = !recall("undo", []).length;
  byId("redo").disabled = !recall("redo", []).length;
  if (is_blind) return;
  document.querySelector('[href="#entities"]').hidden = false;
  byId("waiting").textContent = waiting ? `${counted(waiting, "answer is", "answers are")} waiting for a run.` : "";
  Object.assign(byId("run"), {
    textContent: is_running ? "A run is under way…" : "Apply the answers",
    disabled: is_running,
    hidden: !waiting && !is_running,
  });
  tell("run-error", waiting > 0 && run_error ? `The run failed, and your answers are kept. ${run_error}` : "");
}

export function showSaved(...text) {
  byId("saved").replaceChildren(...text);
  tell("notice", "");
}
