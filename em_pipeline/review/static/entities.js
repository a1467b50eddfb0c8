import { byId, call, counted, element, named, oneAtATime, reporting, showProgress } from "./page.js";

let listed = [];
let opened = null; // the entity on show
let searches = 0;

const button = (text, work, properties = {}) =>
  element("button", { ...properties, onclick: () => oneAtATime(work) }, text);
const heading = (...children) => element("div", { className: "heading" }, ...children);
const card = (id, ...children) => element("section", { id, className: "card" }, ...children);
const isOpen = ({ key }) => Boolean(opened?.records.some((record) => named(record.key) === named(key)));
const cutShort = (shown, all) => shown < all && element("span", { className: "soft" }, `showing the first ${shown}`);

function item(entity, note) {
  const [title = "(blank)", ...rest] = entity.preview;
  const about = [`Entity ${entity.entity_id}`, counted(entity.size, "record"), note].filter(Boolean).join(" · ");
  const open = button(
    [element("strong", {}, title), element("small", {}, rest.join(" · ")), element("small", {}, about)],
    () => openEntity(entity.key),
    { className: "open" },
  );
  const join = opened && !isOpen(entity) && button("Join…", () => proposeJoin(entity.key));
  return element("li", { ariaCurrent: String(isOpen(entity)) }, open, join);
}

function recordsCard(id, entity, tick, ...actions) {
  const header = ["record", ...entity.columns].map((name) => element("th", {}, name));
  const rows = entity.records.map(({ key, values }) =>
    element(
      "tr",
      {},
      element("td", {}, element("label", {}, tick?.(key), named(key))),
      values.map((value) => element("td", { className: value.length > 24 ? "value" : "value short" }, value)),
    ),
  );
  return card(
    id,
    heading(
      element("h2", {}, `Entity ${entity.entity_id}`),
      element("span", { className: "soft" }, counted(entity.size, "record")),
      cutShort(rows.length, entity.size),
      entity.changed && element("span", { className: "tag" }, "changes at the next run"),
      actions,
    ),
    element(
      "div",
      { className: "scroll" },
      element("table", {}, element("thead", {}, element("tr", {}, header)), element("tbody", {}, rows)),
    ),
  );
}

function linksCard({ links, link_count }) {
  const why = element("pre", { id: "why", hidden: true });
  const items = links.map(({ left, right, because }) =>
    element(
      "li",
      {},
      element("span", { className: "value" }, `${named(left)} and ${named(right)}`),
      element("span", { className: "soft" }, because),
      button("Why?", async () => Object.assign(why, { textContent: (await call("explain", { left, right })).text, hidden: false })),
    ),
  );
  const title = heading(element("h3", {}, "Links, the weakest first"), cutShort(links.length, link_count));
  return card("links", title, element("ul", { className: "links" }, items), why);
}

async function openEntity(record) {
  const entity = (opened = await call("entity", { record }));
  const ticked = new Set();
  const split = button("Split off the ticked records", () => splitOff([...ticked]), { id: "split", disabled: true });
  const tick = (key) =>
    element("input", {
      type: "checkbox",
      onchange: ({ target }) => {
        target.checked ? ticked.add(key) : ticked.delete(key);
        split.disabled = [0, entity.size].includes(ticked.size);
      },
    });
  const neighbours = entity.neighbours.map((other) => item(other, `best score ${other.score.toFixed(3)}`));
  const cards = [
    entity.size > 1 ? recordsCard("records", entity, tick, split) : recordsCard("records", entity),
    entity.links.length && linksCard(entity),
    neighbours.length && card("neighbours", heading(element("h3", {}, "Closest other entities")), element("ul", {}, neighbours)),
  ];
  byId("detail").replaceChildren(...cards.filter(Boolean));
  showResults();
}

async function splitOff(records) {
  showProgress(await call("split", { records }), `Saved: ${counted(records.length, "record")} split off.`);
  const staying = opened.records.find(({ key }) => !records.includes(key));
  await refresh((staying ?? opened).key);
}

async function proposeJoin(record) {
  const other = await call("entity", { record });
  const join = async () => {
    showProgress(await call("join", { left: opened.key, right: record }), "Saved: the entities are joined.");
    await refresh();
  };
  const confirm = button("All of these are one: join", join, { id: "join", className: "primary" });
  byId("joining")?.remove();
  byId("records").after(recordsCard("joining", other, null, confirm, button("Cancel", () => byId("joining").remove())));
  byId("joining").scrollIntoView({ block: "nearest" });
}

const showResults = () => byId("results").replaceChildren(...listed.map((entity) => item(entity)));

async function search() {
  const turn = ++searches;
  const { found, entities } = await call("search", { query: byId("search").value });
  if (turn !== searches) return; // a later search has overtaken this one
  listed = entities;
  byId("found").textContent = counted(found, "entity", "entities") + (found > listed.length ? ", the largest first" : "");
  showResults();
}

export async function refresh(record = opened?.key) {
  opened = null;
  byId("detail").replaceChildren();
  await search();
  record ??= listed[0]?.key;
  if (record) await openEntity(record);
}

let typing;
byId("search").oninput = () => {
  searches++;
  byId("found").textContent = "Searching…";
  clearTimeout(typing);
  typing = setTimeout(() => reporting(search), 150);
};
