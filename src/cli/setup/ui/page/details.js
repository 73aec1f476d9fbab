// The side panel: the latest Events, or all about the selected object.

import { ask } from "./daemon.js";
import { button, byId, clock, eventList, excerpt, fill, make, meter, refresh } from "./elements.js";

const MOST_LOGS = 6;

// The parameters that name an object.
const named = ({ kind, group, namespace, name }) => ({ kind: group ? `${kind}.${group}` : kind, namespace, name });

function podsOf(node) {
  return node.line.kind === "Pod" && !node.line.group ? [node] : node.children.flatMap(podsOf);
}

function section(title, content) {
  return [make("h3", title), content];
}

function conditionList(conditions) {
  const entry = ({ type, status, reason, message }) =>
    make("li", make("div.line", make("b", type), make("span", status), make("span.quiet.clipped", reason)), message && make("div.quiet", message));
  return make("ul.entries", conditions.map(entry));
}

function obstacleList(obstacles) {
  const entry = ({ object, reasons }) => make("li", make("b", object), reasons.map((reason) => make("div", reason)));
  return make("ul.entries", obstacles.map(entry));
}

const isReport = ({ fields }) => fields.length > 0 && fields.every((field) => /^status\b/.test(field));

// A controller's passes, the latest first, with each write beside the line that made it.
function passList({ passes, problem, reads, timer }) {
  const write = ({ verb, object, fields, file, line, source }) => [
    make("div", `${verb} ${object}`, fields.length > 0 && make("span.quiet", `: ${fields.join(", ")}`)),
    file && excerpt(file, line, source),
  ];
  const entry = ({ at, wokenBy, writes, moreWrites, error }) =>
    make(
      error ? "li.failed" : "li",
      make("div.line", make("span.quiet.clipped", `woken: ${wokenBy}`), make("time", clock(at))),
      writes.filter((it) => acted.length === 0 || !isReport(it)).map(write),
      moreWrites > 0 && make("div.quiet", `and ${moreWrites} more writes`),
      error && make("b", error),
    );
  // Reports of status would bury the passes that did something.
  const acted = passes.filter((pass) => pass.error || !pass.writes.every(isReport));
  const shown = acted.length > 0 ? acted : passes.filter((pass) => pass.writes.length > 0).slice(-1);
  const notes = [timer && `next pass at ${clock(timer)}`, reads.length > 0 && `watches ${reads.join("; ")}`];
  return make(
    "ul.entries",
    problem && !passes.at(-1)?.error && make("li.failed", make("b", problem)),
    shown.toReversed().map(entry),
    notes.filter(Boolean).map((note) => make("li.quiet", note)),
  );
}

function trail({ obstacles, controllers, writtenBy }) {
  const hasActed = ({ passes, problem }) => problem || passes.some((pass) => pass.writes.length > 0 || pass.error);
  const idle = controllers.filter((account) => !hasActed(account)).map((account) => account.controller);
  return [
    obstacles.length > 0 ? section("What holds it up", obstacleList(obstacles)) : make("p.quiet", "Nothing holds it up."),
    controllers.filter(hasActed).flatMap((account) => section(`Controller ${account.controller}`, passList(account))),
    writtenBy.flatMap((account) => section(`Written by ${account.controller}`, passList({ passes: account.passes, reads: [] }))),
    idle.length > 0 && make("p.quiet", `Also looked after by ${idle.join(", ")}.`),
  ];
}

const TABS = {
  async Why({ line }) {
    const [why, { object, drift }] = await Promise.all([ask("why", named(line)), ask("object", named(line))]);
    const conditions = object.status?.conditions;
    return [
      drift.length > 0 && section("Differs from its file", make("ul.entries", drift.map((text) => make("li", text)))),
      trail(why),
      Array.isArray(conditions) && conditions.length > 0 && section("Conditions", conditionList(conditions)),
    ];
  },

  async Events({ line }) {
    return eventList((await ask("object", named(line))).events.reverse(), false);
  },

  async Logs(node) {
    const pods = podsOf(node).sort((a, b) => (b.health === "failed") - (a.health === "failed"));
    const logs = pods.slice(0, MOST_LOGS).map(async ({ line }) => {
      const { spec } = (await ask("object", named(line))).object;
      const containers = [...(spec.initContainers ?? []), ...spec.containers].map(async ({ name: container }) => {
        const log = await ask("log", { ...named(line), container }).then(
          (text) => make("pre.log", make("span", text || "(nothing yet)")),
          (refusal) => make("p.quiet", refusal.message),
        );
        return make("div", make("h3.literal", `${line.name} / ${container}`), log);
      });
      return Promise.all(containers);
    });
    const more = pods.length > MOST_LOGS && make("p.quiet", `and ${pods.length - MOST_LOGS} more Pods`);
    return pods.length ? [(await Promise.all(logs)).flat(), more] : make("p.quiet", "It has no Pods.");
  },

  async YAML({ line }) {
    return make("pre", (await ask("object", named(line))).yaml);
  },
};

export class Details {
  #tree;
  #uid = null;
  #tab = "Why";
  #head = make("div.head");
  #tabs = make("nav");
  #body = make("div.body");
  #events = [];
  // Rises with each request, so that a slow answer never replaces a newer one.
  #turn = 0;

  constructor(tree) {
    this.#tree = tree;
    fill(byId("details"), this.#head, this.#tabs, this.#body);
  }

  select(node) {
    this.#uid = node?.line.uid;
    this.#choose(this.#tab);
  }

  #choose(tab) {
    this.#tab = tab;
    const tabs = Object.keys(TABS).map((name) => button(name === tab ? "current" : "other", name, () => this.#choose(name)));
    fill(this.#tabs, tabs, button("close", "Close", () => this.#tree.select(null)));
    fill(this.#body);
    this.update(this.#events);
  }

  async update(events) {
    this.#events = events;
    const [node, turn] = [this.#tree.nodes.get(this.#uid), ++this.#turn];
    this.#tabs.hidden = !node;
    if (!node) {
      refresh(this.#head, make("h2", "Latest Events"), make("p.quiet", "Select an object to see why it is as it is."));
      return refresh(this.#body, eventList(events, true));
    }
    const { line, health, counts, text } = node;
    refresh(
      this.#head,
      make("div.quiet", line.kind, line.namespace && ` in ${line.namespace}`),
      make("h2", make(`span.dot.${health}`), line.name),
      counts && meter(counts),
      make(`p.text.${health}`, text),
    );
    const content = await TABS[this.#tab](node).catch((error) => make("p.quiet", error.message));
    if (turn === this.#turn && getSelection().isCollapsed) refresh(this.#body, content);
  }
}
