// The indexes page: the list, one index with its history, and the form that creates one.
import { Problem, get, list, route, run } from "./api.js";
import {
  addressOf, ask, badge, button, emptyState, facts, field, fill, h, heading, notify, select, show,
  stateBadge, table,
} from "./dom.js";
import { EngineSwitch } from "./engine.js";
import { count, counted, moment, size } from "./format.js";

const BUSY_REDRAW_MS = 1500;
const NOTICE_MS = 3000;

/** @param {IndexDefinition} definition */
export function build(definition) {
  return run(`Building ${definition.name}`, "POST", route("indexes"), definition);
}

/**
 * Check boxes for columns. `chosen` keeps the order of the clicks, which is the order of the keys.
 * @param {string} title
 */
function columnPicker(title) {
  /** @type {Set<string>} */
  const chosen = new Set();
  const element = h("fieldset", "picker");
  const offer = (/** @type {Column[]} */ columns) => {
    const legend = h("legend", "", title);
    chosen.clear();
    fill(element, legend, ...columns.map(({ name }) => {
      const onchange = () => {
        if (!chosen.delete(name)) chosen.add(name);
        fill(legend, title, h("span", "muted", ` ${[...chosen].join(", ")}`));
      };
      return h("label", "check", h("input", { type: "checkbox", onchange }), name);
    }));
  };
  return { element, chosen, offer };
}

export async function createIndex(datasetName = "") {
  /** @type {Dataset[]} */
  const datasets = await list(route("datasets"), "datasets");
  if (!datasets.length)
    throw new Problem({ detail: "there is no dataset to index", hint: "Add one under Datasets." });
  /** @type {IndexKind[]} */
  const kinds = (await get(route())).index_kinds;
  const name = h("input", { required: true, placeholder: "by_customer" });
  const dataset = select(datasets.map((each) => each.name));
  const [kind, sketch] = [select(kinds.map((each) => each.name)), select(["minmax", "bloom", "values"])];
  const [keys, included] = [columnPicker("Keys"), columnPicker("Included columns")];
  const [kindHelp, sketchField] = [h("small", "muted"), field("Sketch", sketch)];
  const autoRefresh = h("input", { type: "checkbox" });
  const engine = new EngineSwitch().reveal();
  const offerColumns = () => {
    for (const picker of [keys, included]) picker.offer(datasets[dataset.selectedIndex].schema);
  };
  const adapt = () => {
    const chosen = kinds[kind.selectedIndex];
    kindHelp.textContent = chosen.description;
    sketchField.hidden = !chosen.takes_sketches;
    included.element.hidden = !chosen.takes_included_columns;
  };
  if (datasetName) dataset.value = datasetName;
  dataset.onchange = offerColumns;
  kind.onchange = adapt;
  offerColumns();
  adapt();
  const content = [
    field("Name", name), h("div", "pair", field("Dataset", dataset), field("Kind", kind)), kindHelp,
    keys.element, included.element, sketchField,
    h("label", "check", autoRefresh, "Refresh it when the files change"), engine.element,
  ];
  await ask("Create an index", content, "Create", async () => {
    const others = [...included.chosen].filter((column) => !keys.chosen.has(column));
    const columns = sketchField.hidden
      ? { indexed_columns: [...keys.chosen], included_columns: included.element.hidden ? undefined : others }
      : { sketches: [...keys.chosen].map((expression) => ({ type: sketch.value, expression })) };
    await build({
      name: name.value, dataset: dataset.value, kind: kind.value, auto_refresh: autoRefresh.checked,
      ...columns, ...engine.fields(),
    });
    show(addressOf("indexes", name.value));
  });
}

/** @param {IndexDefinition} index */
export function keysText({ indexed_columns: keys, sketches }) {
  return (sketches?.map(({ type, expression }) => `${type}(${expression})`) ?? keys ?? []).join(", ");
}

/** @param {Index} index */
function driftBadge({ drift, problem }) {
  if (problem) return badge("damaged", "bad");
  if (!drift) return "–";
  const changes = [
    drift.appended_files && `${counted(drift.appended_files, "file")} added`,
    drift.deleted_files && `${counted(drift.deleted_files, "file")} removed`,
  ].filter(Boolean);
  return changes.length ? badge(changes.join(", "), "warn") : h("span", "muted", "up to date");
}

/** @param {Index} index */
function actions({ name, state }) {
  const act = (/** @type {string} */ label, action = "", body = {}) => action
    ? run(`${label} ${name}`, "POST", route("indexes", name, action), body)
    : run(`${label} ${name}`, "DELETE", route("indexes", name));
  const redraw = (/** @type {Index} */ index) => {
    const card = notify(`${name} is ${index.state.toLowerCase()}, at version ${index.version}.`);
    setTimeout(() => card.remove(), NOTICE_MS);
    show();
  };
  if (state === "ACTIVE") {
    const engine = new EngineSwitch().reveal();
    return [
      engine.element,
      button("Refresh", () => act("Refreshing", "refresh", engine.fields()).then(redraw), "primary"),
      button("Rebuild", () => act("Rebuilding", "refresh", { mode: "full", ...engine.fields() })
        .then(redraw)),
      button("Optimize", () => act("Optimizing", "optimize", engine.fields()).then(redraw)),
      button("Vacuum", () => act("Vacuuming", "vacuum").then(redraw)),
      button("Delete", () => act("Deleting").then(redraw)),
    ];
  }
  if (state !== "DELETED") return [h("a", { className: "button", href: "#jobs" }, "See its job")];
  const purge = () => ask(`Remove ${name} for good?`, [h("p", "", "The index's files are removed.")],
    "Remove", () => act("Removing", "vacuum").then(() => show("#indexes")), "danger");
  return [
    button("Restore", () => act("Restoring", "restore").then(redraw), "primary"),
    button("Remove for good", purge),
  ];
}

/**
 * @param {Index} index
 * @param {LogEntry[]} log
 * @param {IndexKind[]} kinds
 */
function indexView(index, log, kinds) {
  const kind = kinds.find((each) => each.name === index.kind);
  const history = log.reverse().map((entry) =>
    [moment(entry.time), entry.action, stateBadge(entry.state), count(entry.version)]);
  return h("div", "page",
    heading(index.name, kind?.description ?? "", ...actions(index)),
    index.warning && h("p", "problem", index.warning),
    index.problem && h("p", "problem", `Queries don't use it until it is refreshed: ${index.problem}`),
    h("div", "card padded", facts([
      ["State", stateBadge(index.state)], ["Drift", driftBadge(index)],
      ["Dataset", h("a", { href: addressOf("datasets", index.dataset) }, index.dataset)],
      ["Keys", keysText(index)], ["Included", index.included_columns?.join(", ") || "–"],
      ["Rows", count(index.rows)], ["Size", size(index.bytes)], ["Uses", count(index.use_count)],
      ["Version", count(index.version)], ["Refresh", index.auto_refresh ? "automatic" : "on request"],
    ])),
    h("h2", "", "History"),
    h("div", "card", table(["Time", "Action", "State", ">Version"], history)));
}

/** @param {Index[]} indexes */
function listView(indexes) {
  const rows = indexes.map((index) => [
    h("a", { href: addressOf("indexes", index.name) }, index.name), index.dataset, index.kind,
    h("span", "mono", keysText(index)), stateBadge(index.state), driftBadge(index),
    size(index.bytes), count(index.use_count),
  ]);
  return h("div", "page",
    heading("Indexes", "Queries use them unchanged, and stay correct when the files move on.",
      button("Create index", () => createIndex(), "primary")),
    h("div", "card", rows.length
      ? table(["Name", "Dataset", "Kind", "Keys", "State", "Drift", ">Size", ">Uses"], rows)
      : emptyState("No indexes yet", "Create one, or let the advisor pick some from your queries.",
        h("a", { className: "button", href: "#advice" }, "Get advice"))));
}

/** @type {Page} */
export async function indexesPage(name, signal) {
  /** @type {Index[]} */
  const indexes = name ? [await get(route("indexes", name))] : await list(route("indexes"), "indexes");
  if (indexes.some((index) => index.state.endsWith("ING")))
    setTimeout(() => signal.aborted || show(), BUSY_REDRAW_MS);
  if (!name) return listView(indexes);
  const log = await list(route("indexes", name, "log"), "entries");
  return indexView(indexes[0], log, (await get(route())).index_kinds);
}
