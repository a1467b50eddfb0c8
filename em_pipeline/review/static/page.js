// What all the views need. Record values only ever become text nodes, never markup.

export const PAGE_SIZE = 30;

export const byId = (id) => document.getElementById(id);
export const named = ([source, id]) => `${source}:${id}`;
export const counted = (count, one, many = `${one}s`) => `${count.toLocaleString("en")} ${count === 1 ? one : many}`;
export const tell = (id, text) => Object.assign(byId(id), { textContent: text ?? "", hidden: !text });

export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.flat(Infinity).filter(Boolean));
  return made;
}

// Right-to-left text would otherwise reorder what stands beside it.
export const isolated = (text) => element("bdi", {}, text);
export const listOf = (values) => values.map((value, place) => [place > 0 && " · ", isolated(value)]);

export async function call(action, values = {}) {
  const request = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(values) };
  const response = await fetch(`api/${action}`, request).catch(() => {
    throw new Error("The server did not answer, so nothing can be saved. Is em-pipeline still running?");
  });
  const result = await response.json();
  if (!response.ok) throw new Error(result.error);
  return result;
}

export async function reporting(work) {
  try {
    await work();
    tell("error", "");
  } catch (error) {
    tell("error", error.message);
  }
}

export const isBusy = () => document.body.ariaBusy === "true";

// A key pressed before the next question is on the screen is dropped: it would answer a pair that nobody has seen.
export async function oneAtATime(work) {
  if (isBusy()) return;
  document.body.ariaBusy = "true";
  await reporting(work);
  document.body.ariaBusy = "false";
}

export const clicking = (work) => (event) => {
  if (event.detail > 0) event.currentTarget.blur(); // or the space bar, pressed to scroll, would click again
  if (event.detail < 2) work(); // the second half of a double click would land on whatever came next
};

export const button = (text, work, properties = {}) =>
  element("button", { ...properties, onclick: clicking(() => oneAtATime(work)) }, text);

// Two records, each by its key and its first values.
export const pairOf = (records) =>
  element(
    "div",
    { className: "records" },
    records.map(({ key, preview }) =>
      element("div", {}, element("span", { className: "key" }, isolated(named(key))), " ", listOf(preview)),
    ),
  );
