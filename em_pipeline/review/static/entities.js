import { recall, remember } from "./memory.js";
import { PAGE_SIZE, button, byId, call, clicking, counted, element, isolated, listOf, named, reporting } from "./page.js";
import { showProgress, showSaved } from "./progress.js";
import { noteStep } from "./steps.js";

const SHORT_VALUE = 24; // characters that stay on one line
const TYPING_PAUSE = 150; // milliseconds
let listed = [];
let opened = null; // the entity on show
let inFullFor = null; // the name of the record whose entity was asked for in full
let proposed = null; // the arguments of the last proposeJoin
let searches = 0;

const heading = (...children) => element("div", { className: "heading" }, ...children);
const card = (id, ...children) => element("section", { id, className: "card" }, ...children);
const isOpen = ({ key }) => Boolean(opened?.records.some((record) => named(record.key) === named(key)));
const cutShort = (shown, all) => shown < all && element("span", { className: "soft" }, `showing the first ${shown}`);

function item(entity, note) {
  const [title = "(blank)", ...rest] = entity.preview;
  const about = [`Entity ${entity.entity_id}`, counted(entity.size, "record"), note].filter(Boolean).join(" · ");
  const open = button(
    [element("strong", {}, isolated(title)), element("small", {}, listOf(rest)), element("small", {}, about)],
    async () => {
      remember({ ticked: [] });
      await openEntity(entity.key);
      byId("records").scrollIntoView({ block: "nearest" });
    },
    { className: "open" },
  );
  const join = opened && !isOpen(entity) && button("Join…", () => proposeJoin(entity.key));
  return element("li", { ariaCurrent: String(isOpen(entity)) }, open, join);
}

const valueCell = (value) =>
  element("td", {}, element("div", { className: `value ${value.length > SHORT_VALUE ? "long" : "short"}`, dir: "auto" }, value));

function recordsCard(id, entity, tick, ...actions) {
  const header = ["record", ...entity.columns].map((name) => element("th", {}, isolated(name)));
  const rows = entity.records.map(({ key, values }) =>
    element(
      "tr",
      {},
      element("td", {}, element("label", {}, tick?.(key), isolated(named(key)))),
      values.map(valueCell),
    ),
  );
  return card(
    id,
    heading(
      element("h2", {}, `Entity ${entity.entity_id}`),
      element("span", { className: "soft" }, counted(entity.size, "record")),
      cutShort(rows.length, entity.size),
      entity.changed && element("span", { className: "tag" }, "changes at the next run"),
      element("span", { className: "actions" }, actions),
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
      element("span", { className: "value" }, isolated(named(left)), " and ", isolated(named(right))),
      element("span", { className: "soft" }, because),
      button("Why?", async () => {
        Object.assign(why, { textContent: (await call("explain", { left, right })).text, hidden: false });
        why.scrollIntoView({ block: "nearest" });
      }),
    ),
  );
  const title = heading(element("h3", {}, "Links, the weakest first"), cutShort(links.length, link_count));
  return card("links", title, element("ul", { className: "links" }, items), why);
}

async function openEntity(record, in_full = named(record) === inFullFor) {
  const entity = (opened = await call("entity", { record, in_full }));
  inFullFor = in_full ? named(record) : null;
  remember({ record });
  const ticked = () => entity.records.map(({ key }) => key).filter((key) => recall("ticked", []).includes(named(key)));
  const split = button("Split off the ticked records", () => splitOff(ticked()), { id: "split" });
  const allowSplit = () => (split.disabled = [0, entity.size].includes(ticked().length));
  const tick = (key) =>
    element("input", {
      type: "checkbox",
      checked: recall("ticked", []).includes(named(key)),
      onchange: ({ target }) => {
        const others = recall("ticked", []).filter((other) => other !== named(key));
        remember({ ticked: target.checked ? [...others, named(key)] : others });
        allowSplit();
      },
    });
  allowSplit();
  const inFull = entity.is_cut && button("Show in full", () => openEntity(record, true));
  const neighbours = entity.neighbours.map((other) => item(other, `best score ${other.score.toFixed(3)}`));
  const cards = [
    entity.size > 1 ? recordsCard("records", entity, tick, inFull, split) : recordsCard("records", entity, null, inFull),
    entity.links.length && linksCard(entity),
    neighbours.length && card("neighbours", heading(element("h3", {}, "Closest other entities")), element("ul", {}, neighbours)),
  ];
  byId("detail").replaceChildren(...cards.filter(Boolean));
  showResults();
}

async function regroup(action, values, saved, staying) {
  const progress = await call(action, values);
  noteStep(progress.step);
  remember({ record: staying, ticked: [], redo: [] });
  showProgress(progress);
  showSaved(saved);
  byId("joining")?.remove();
  await loadEntities();
}

function splitOff(records) {
  const staying = opened.records.find(({ key }) => !records.includes(key)) ?? opened;
  return regroup("split", { records }, `Saved: ${counted(records.length, "record")} split off.`, staying.key);
}

async function proposeJoin(record, in_full = false) {
  const other = await call("entity", { record, in_full });
  proposed = [record, in_full];
  const join = () => regroup("join", { left: opened.key, right: record }, "Saved: the entities are joined.", opened.key);
  const actions = [
    other.is_cut && button("Show in full", () => proposeJoin(record, true)),
    button("All of these are one: join", join, { id: "join", className: "primary" }),
    button("Cancel", () => byId("joining").remove()),
  ];
  byId("joining")?.remove();
  byId("records").after(recordsCard("joining", other, null, actions));
  byId("joining").scrollIntoView({ block: "nearest" });
}

const showResults = () => byId("results").replaceChildren(...listed.map((entity) => item(entity)));

async function search() {
  const turn = ++searches;
  const { found, entities } = await call("search", { query: recall("query", ""), count: recall("results", PAGE_SIZE) });
  if (turn !== searches) return; // a later search has overtaken this one
  listed = entities;
  byId("found").textContent = counted(found, "entity", "entities") + (found > listed.length ? ", the largest first" : "");
  byId("more-results").hidden = found === listed.length;
  showResults();
}

export async function loadEntities() {
  byId("search").value = recall("query", "");
  await search();
  const record = recall("record", listed[0]?.key);
  if (!record) return;
  const wasJoining = byId("joining"); // new results may come at any moment, and often do while `serve` runs
  await openEntity(record).catch(() => {
    // A run may have deleted it. Any other fault shows again on the first entity.
    opened = null;
    remember({ record: null });
    byId("detail").replaceChildren();
    return listed.length && openEntity(listed[0].key);
  });
  const isSameEntity = opened && isOpen({ key: record });
  if (wasJoining && isSameEntity && !isOpen({ key: proposed[0] })) await proposeJoin(...proposed);
}

let typing;
byId("search").oninput = () => {
  searches++;
  remember({ query: byId("search").value, results: PAGE_SIZE });
  byId("found").textContent = "Searching…";
  clearTimeout(typing);
  typing = setTimeout(() => reporting(search), TYPING_PAUSE);
};
byId("more-results").onclick = clicking(() => {
  remember({ results: listed.length + PAGE_SIZE });
  reporting(search);
});
