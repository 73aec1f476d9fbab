// The objects under their owners. Only the rows in view exist in the page, however many objects there are.

import { age, byId, fill, make, meter, printable, refresh } from "./elements.js";

const ROW_HEIGHT = 32;
const SPARE_ROWS = 10;
// With more objects than this, an owner starts out closed.
const MOST_OPEN = 200;
const SEVERITY = ["good", "progressing", "failed"];
const WORKLOADS = ["Deployment", "StatefulSet", "DaemonSet"];
const FIRST_KINDS = ["App", ...WORKLOADS, "CronJob", "Job", "ReplicaSet", "Pod", "Service"];
const collator = new Intl.Collator("en", { numeric: true });

const rank = (kind) => FIRST_KINDS.indexOf(kind) + 1 || FIRST_KINDS.length + 1;

function inOrder({ line: a }, { line: b }) {
  if (a.namespace !== b.namespace) return collator.compare(a.namespace, b.namespace);
  if (a.kind !== b.kind) return rank(a.kind) - rank(b.kind) || collator.compare(a.kind, b.kind);
  // The newest revision first.
  return (a.kind === "ReplicaSet" && a.owner && collator.compare(b.created, a.created)) || collator.compare(a.name, b.name);
}

// Each node gets its children, and what to show of it: an unsettled owner takes on the health of a failing dependent, and
// one that has no counts, such as an App, those of its only workload.
function grow(lines) {
  const nodes = new Map([...lines].map(([uid, line]) => [uid, { line, children: [] }]));
  const roots = [];
  for (const node of nodes.values()) (nodes.get(node.line.owner)?.children ?? roots).push(node);
  const settle = (node) => {
    node.health = node.line.health;
    node.children = node.children.filter((child) => !child.health);
    node.children.forEach(settle);
    const culprit = node.health !== "good" && node.children.find((child) => child.health === "failed");
    const workloads = node.children.filter((child) => WORKLOADS.includes(child.line.kind));
    node.counts = node.line.counts ?? (workloads.length === 1 ? workloads[0].counts : null);
    node.text = node.counts ? node.line.text.replace(/^\d+\/\d+( · |$)/, "") : node.line.text;
    if (culprit) Object.assign(node, { health: "failed", text: culprit.text });
  };
  roots.forEach(settle);
  // Objects that own each other have no root above them.
  for (const node of nodes.values()) if (!node.health) settle(roots[roots.push(node) - 1]);
  return { nodes, roots };
}

export class Tree {
  nodes = new Map();
  #roots = [];
  #rows = [];
  #opened = new Map();
  #selected = null;
  #onSelect;

  constructor(onSelect) {
    this.#onSelect = onSelect;
    for (const id of ["search", "unhealthy", "everything"]) byId(id).addEventListener("input", () => this.#arrange());
    const tree = byId("tree");
    tree.addEventListener("scroll", () => this.draw());
    tree.addEventListener("keydown", (event) => this.#press(event));
    // Rows are redrawn as they change, which would swallow a click.
    tree.addEventListener("pointerdown", ({ target }) => {
      const row = this.#rows[target.closest(".row")?.dataset.place];
      if (row?.node) target.closest(".caret") ? this.#open(row, !row.isOpen) : this.select(row.node.line.uid);
    });
    new ResizeObserver(() => this.draw()).observe(tree);
  }

  show(lines) {
    ({ nodes: this.nodes, roots: this.#roots } = grow(lines));
    this.#arrange();
  }

  select(uid) {
    this.#selected = uid;
    this.#onSelect(this.nodes.get(uid));
    this.draw();
  }

  // How many top-level objects have each health.
  totals() {
    const shown = this.#roots.filter((node) => !node.line.minor);
    return SEVERITY.map((health) => [health, shown.filter((node) => node.health === health).length]);
  }

  #arrange() {
    const words = byId("search").value.toLowerCase().split(/\s+/).filter(Boolean);
    const [onlyUnhealthy, everything] = [byId("unhealthy").checked, byId("everything").checked];
    let count = 0;
    // An owner stays for its dependents' sake, and what matches brings its dependents along.
    const sift = (nodes, aboveMatches) =>
      nodes.filter((node) => {
        const { kind, name, namespace, minor } = node.line;
        const title = words.length ? `${namespace} ${kind}/${name}`.toLowerCase() : "";
        node.matches = aboveMatches || words.every((word) => title.includes(word));
        node.shown = sift(node.children, node.matches);
        const isWanted = node.matches && (everything || !minor) && !(onlyUnhealthy && node.health === "good");
        return (isWanted || node.shown.length > 0) && ++count;
      });
    const roots = sift(this.#roots, false).sort(inOrder);

    this.#rows = [];
    const add = (node, depth) => {
      const isOpen = this.#opened.get(node.line.uid) ?? (count <= MOST_OPEN || !node.matches);
      this.#rows.push({ node, depth, isOpen });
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
    this.#explainEmptiness(words.length > 0 || onlyUnhealthy);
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
      return element;
    });
    refresh(rows, drawn);
  }

  #drawRow({ node: { line, health, counts, text, shown }, depth, isOpen }) {
    const title = make(
      "span.title",
      make(shown.length ? "span.caret" : "span.leaf"),
      make(`span.dot.${health}`),
      make("span.kind", line.kind),
      make("span.name.clipped", line.name),
    );
    title.style.paddingLeft = `${Math.min(depth, 8) * 18}px`;
    const remark = make("span.text.clipped", text);
    remark.title = printable(text);
    const element = make(`div.row.${health}`);
    Object.assign(element, { role: "treeitem", ariaLevel: depth + 1, ariaSelected: line.uid === this.#selected });
    if (shown.length) element.ariaExpanded = isOpen;
    return fill(element, title, counts ? meter(counts) : make("span"), remark, make("time", age(line.created)));
  }

  #open(row, isOpen) {
    this.#opened.set(row.node.line.uid, isOpen);
    this.#arrange();
  }

  #press(event) {
    const place = this.#rows.findIndex((row) => row.node?.line.uid === this.#selected);
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (step) {
      const next = this.#rows[place + step]?.heading ? place + 2 * step : place + step;
      if (this.#rows[next]) this.select(this.#rows[next].node.line.uid);
      byId("rows").querySelector("[aria-selected=true]")?.scrollIntoView({ block: "nearest" });
    } else if (place >= 0 && ["ArrowLeft", "ArrowRight"].includes(event.key)) {
      this.#open(this.#rows[place], event.key === "ArrowRight");
    } else if (event.key === "Escape") {
      this.select(null);
    } else {
      return;
    }
    event.preventDefault();
  }
}
