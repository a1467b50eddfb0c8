// What both views need. Record values only ever become text nodes, never markup.

export const byId = (id) => document.getElementById(id);
export const named = ([source, id]) => `${source}:${id}`;
export const counted = (count, one, many = `${one}s`) => `${count.toLocaleString("en")} ${count === 1 ? one : many}`;

export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.flat().filter(Boolean));
  return made;
}

export async function call(action, values = {}) {
  const request = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(values) };
  const response = await fetch(`api/${action}`, request).catch(() => {
    throw new Error("The server did not answer, so this step may not be saved. Is `em-pipeline review` still running?");
  });
  const result = await response.json();
  if (!response.ok) throw new Error(result.error);
  return result;
}

export async function reporting(work) {
  try {
    await work();
    byId("error").hidden = true;
  } catch (error) {
    Object.assign(byId("error"), { textContent: error.message, hidden: false });
  }
}

// A key pressed before the next question is on the screen is dropped: it would answer a pair that nobody has seen.
export async function oneAtATime(work) {
  if (document.body.ariaBusy === "true") return;
  document.body.ariaBusy = "true";
  await reporting(work);
  document.body.ariaBusy = "false";
}

export function showProgress({ project, same, different, unsure, waiting, can_undo }, saved = "") {
  byId("project").textContent = project;
  byId("tally").textContent = `${same} same · ${different} different · ${unsure} unsure`;
  byId("undo").disabled = !can_undo;
  byId("saved").textContent = saved;
  const reminder = [`${counted(waiting, "answer is", "answers are")} waiting for `, element("code", {}, "em-pipeline run")];
  byId("waiting").replaceChildren(...(waiting ? reminder : []));
}
