// The objects under their owners. Only the rows in view exist in the page, however many objects there are.

import { recall, remember } from "./address.js";
import { age, byId, fill, keyed, link, make, meter, name, printable, refresh } from "./elements.js";
import { parseFilter } from "./filter.js";

const ROW_HEIGHT = 32;
const SPARE_ROWS = 10;
// With more objects than this, an owner starts out closed.
const MOST_OPEN = 200;
const SEVERITY = ["good", "progressing", "failed"];
const WORKLOADS = ["Deployment", "StatefulSet", "DaemonSet"];
const FIRST_KINDS = ["Stack", "App", ...WORKLOADS, "CronJob", "Job", "ReplicaSet", "Pod", "Service"];
const ABBREVIATIONS = { ReplicaSet: "rs", Deployment: "deploy", StatefulSet: "sts", DaemonSet: "ds", Service: "svc", ConfigMap: "cm", CronJob: "cj", PersistentVolumeClaim: "pvc", PersistentVolume: "pv" };
const collator = new Intl.Collator("en", { numeric: true });

const rank = (kind) => FIRST_KINDS.indexOf(kind) + 1 || FIRST_KINDS.length + 1;

function inOrder({ line: a }, { line: b }) {
  if (a.namespace !== b.namespace) return collator.compare(a.namespace, b.namespace);
  if (a.kind !== b.kind) return rank(a.kind) - rank(b.kind) || collator.compare(a.kind, b.kind);
  // The newest revision first.
  return (a.kind === "ReplicaSet" && a.owner && collator.compare(b.created, a.created)) || collator.compare(a.name, b.name);
}

// What an object goes by in the page's address. One that is made again has the same.
export const identity = ({ kind, group, namespace, name }) => [group ? `${kind}.${group}` : kind, namespace, name].join("/");

// Each node gets its children. One that has no counts, such as an App, shows those of its only workload.
function grow(lines) {
  const nodes = new Map([...lines].map(([uid, line]) => [uid, { line, children: [] }]));
  const roots = [];
  for (const node of nodes.values()) (nodes.get(node.line.owner)?.children ?? roots).push(node);
  const settle = (node) => {
    node.health = node.line.health;
    node.children = node.children.filter((child) => !child.health);
    node.children.forEach(settle);
    const workloads = node.children.filter((child) => WORKLOADS.includes(child.line.kind));
    node.counts = node.line.counts ?? (workloads.length === 1 ? workloads[0].counts : null);
    node.text = node.counts ? node.line.text.replace(/^\d+\/\d+( · |$)/, "") : node.line.text;
  };
  roots.forEach(settle);
  // Objects that own each other have no root above them.
  for (const node of nodes.values()) if (!node.health) settle(roots[roots.push(node) - 1]);
  return { nodes: new Map([...nodes.values()].map((node) => [identity(node.line), node])), roots };
}

export class Tree {
  // The identity of the selected object, which may be gone.
  selected = recall("object");
  #nodes = new Map();
  #kindNames = {};
  #roots = [];
  #rows = [];
  // What the reader has opened or closed since the filter last changed.
  #opened = new Map();
  // Where the keyboard goes on from: an object, and the place of its row in case that goes.
  #cursor = { id: this.selected, place: -1 };
  #onSelect;

  constructor(onSelect) {
    this.#onSelect = onSelect;
    for (const [id, field] of [["search", "value"], ["unhealthy", "checked"], ["everything", "checked"]]) {
      byId(id)[field] = recall(id);
      byId(id).addEventListener("input", () => {
        remember(id, byId(id)[field]);
        this.#opened.clear();
        this.#arrange();
      });
    }
    const tree = byId("tree");
    tree.addEventListener("scroll", () => this.draw());
    tree.addEventListener("keydown", (event) => this.#press(event));
    tree.addEventListener("click", ({ target }) => {
      const row = this.#rows[target.closest(".row")?.dataset.place];
      if (row?.node && !target.closest("a")) target.closest(".caret") ? this.#open(row, !row.isOpen) : this.select(row.id);
    });
    new ResizeObserver(() => this.draw()).observe(tree);
  }

  get selectedNode() {
    return this.#nodes.get(this.selected);
  }

  show({ lines, kindNames }) {
    const isFirst = this.#nodes.size === 0;
    ({ nodes: this.#nodes, roots: this.#roots } = grow(lines));
    this.#kindNames = kindNames;
    if (isFirst) this.#openDownTo(this.selectedNode);
    this.#arrange();
    if (isFirst) this.#reveal(this.#cursor.place);
  }

  select(id) {
    this.selected = id;
    remember("object", id);
    if (id) this.#cursor = { id, place: this.#rows.findIndex((row) => row.id === id) };
    this.#onSelect();
    this.draw();
  }

  // How many top-level objects have each health.
  totals() {
    const shown = this.#roots.filter((node) => !node.line.minor);
    return SEVERITY.map((health) => [health, shown.filter((node) => node.health === health).length]);
  }

  #arrange() {
    const test = parseFilter(byId("search").value, this.#kindNames);
    const [onlyUnhealthy, everything] = [byId("unhealthy").checked, byId("everything").checked];
    let count = 0;
    // An owner stays for its dependents' sake, and what matches brings its dependents along.
    const sift = (nodes, aboveMatches) =>
      nodes.filter((node) => {
        node.matches = Boolean(test?.(node.line));
        node.shown = sift(node.children, aboveMatches || node.matches);
        node.leadsToMatch = node.shown.some((child) => child.matches || child.leadsToMatch || (!test && onlyUnhealthy));
        const isWanted = (aboveMatches || node.matches) && (everything || !node.line.minor) && !(onlyUnhealthy && node.health === "good");
        return (isWanted || node.shown.length > 0) && ++count;
      });
    const roots = sift(this.#roots, !test).sort(inOrder);

    this.#rows = [];
    const add = (node, depth) => {
      const isOpen = this.#opened.get(node.line.uid) ?? (count <= MOST_OPEN || node.leadsToMatch);
      this.#rows.push({ node, id: identity(node.line), depth, isOpen });
      if (isOpen) node.shown.sort(inOrder).forEach((child) => add(child, depth + 1));
    };
    const hasHeadings = roots.some((root) => root.line.namespace !== "default");
    roots.forEach((root, place) => {
      const { namespace } = root.line;
      if (hasHeadings && namespace !== roots[place - 1]?.line.namespace) {
        this.#rows.push({ heading: namespace || "no namespace" });
      }
      add(root, 0);
    });
    const place = this.#rows.findIndex((row) => row.id === this.#cursor.id);
    if (place >= 0) this.#cursor.place = place;
    this.#explainEmptiness(Boolean(test) || onlyUnhealthy);
    this.draw();
  }

  #explainEmptiness(isFiltered) {
    byId("empty").hidden = this.#rows.length > 0;
    byId("tree").hidden = this.#rows.length === 0;
    const hint = make("p", "Save a YAML file in the manifests folder, or run ", make("code", "setpoint init"), " for a demo.");
    refresh(byId("empty"), isFiltered ? make("h2", "Nothing matches") : [make("h2", "Nothing is running yet"), hint]);
  }

  draw() {
    const [tree, rows] = [byId("tree"), byId("rows")];
    rows.style.height = `${this.#rows.length * ROW_HEIGHT}px`;
    const first = Math.max(0, Math.floor(tree.scrollTop / ROW_HEIGHT) - SPARE_ROWS);
    const last = first + Math.ceil(tree.clientHeight / ROW_HEIGHT) + 2 * SPARE_ROWS;
    const drawn = this.#rows.slice(first, last).map((row, offset) => {
      const element = row.node ? this.#drawRow(row) : make("div.row.heading", row.heading);
      element.dataset.place = first + offset;
      element.style.top = `${(first + offset) * ROW_HEIGHT}px`;
      return keyed(row.id ?? row.heading, element);
    });
    refresh(rows, drawn);
    tree.ariaActiveDescendantElement = rows.querySelector(".cursor");
  }

  #drawRow({ node: { line, health, counts, text, shown }, id, depth, isOpen }) {
    const kind = make("span.kind", make("span", line.kind));
    kind.dataset.short = printable(ABBREVIATIONS[line.kind] ?? line.kind.toLowerCase());
    const title = make("span.title", make(shown.length ? "span.caret" : "span.leaf"), make(`span.dot.${health}`), kind, name(line.name));
    title.style.setProperty("--depth", Math.min(depth, 8));
    const remark = make("span.text.clipped", link(line.url), line.url && text && " · ", text);
    remark.title = printable(text);
    // The tree is one stop for the Tab key. The side panel has the same link.
    remark.querySelector("a")?.setAttribute("tabindex", -1);
    const element = make(`div.row.${health}`);
    element.classList.toggle("cursor", id === this.#cursor.id);
    Object.assign(element, { role: "treeitem", ariaLevel: depth + 1, ariaSelected: id === this.selected });
    if (shown.length) element.ariaExpanded = isOpen;
    return fill(element, title, counts ? meter(counts) : make("span"), remark, make("time", age(line.created)));
  }

  #open(row, isOpen) {
    this.#opened.set(row.node.line.uid, isOpen);
    this.#arrange();
  }

  #openDownTo(node) {
    const byUid = new Map([...this.#nodes.values()].map(({ line }) => [line.uid, line]));
    for (let uid = node?.line.owner; uid && !this.#opened.has(uid); uid = byUid.get(uid)?.owner) this.#opened.set(uid, true);
  }

  #reveal(place) {
    const tree = byId("tree");
    const top = Math.max(0, place) * ROW_HEIGHT;
    tree.scrollTop = Math.min(top, Math.max(tree.scrollTop, top + ROW_HEIGHT - tree.clientHeight));
  }

  #moveTo(wanted, direction) {
    let place = Math.max(0, Math.min(wanted, this.#rows.length - 1));
    if (this.#rows[place].heading) place += place > 0 ? direction : 1;
    this.#reveal(wanted <= 0 ? 0 : place);
    this.select(this.#rows[place].id);
  }

  #press(event) {
    const { place, id } = this.#cursor;
    const row = this.#rows[place]?.id === id ? this.#rows[place] : null;
    const page = Math.max(1, Math.floor(byId("tree").clientHeight / ROW_HEIGHT) - 1);
    // If the cursor's row has gone, the next one has taken its place.
    const down = row || place < 0 ? 1 : 0;
    const step = { ArrowDown: down, ArrowUp: -1, PageDown: page, PageUp: -page, Home: -Infinity, End: Infinity }[event.key];
    if (step !== undefined) {
      this.#moveTo(place + step, step < 0 ? -1 : 1);
    } else if (row && event.key === "ArrowLeft" && !(row.isOpen && row.node.shown.length)) {
      const owner = this.#rows.findLastIndex((above, at) => at < place && above.depth < row.depth);
      if (owner >= 0) this.#moveTo(owner, -1);
    } else if (row && ["ArrowLeft", "ArrowRight"].includes(event.key)) {
      this.#open(row, event.key === "ArrowRight");
    } else if (row && event.key === "Enter") {
      this.select(id);
    } else {
      return;
    }
    event.preventDefault();
  }
}
