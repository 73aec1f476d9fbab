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

function trail(why) {
  return null;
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
    const { line, health, cause } = node;
    refresh(
      this.#head,
      make("div.quiet", line.kind, line.namespace && ` in ${line.namespace}`),
      make("h2", make(`span.dot.${health}`), line.name),
      line.counts && meter(line.counts),
      make(`p.text.${health}`, cause ?? line.text),
    );
    const content = await TABS[this.#tab](node).catch((error) => make("p.quiet", error.message));
    if (turn === this.#turn && getSelection().isCollapsed) refresh(this.#body, content);
  }
}
