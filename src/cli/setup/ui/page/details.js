// The side panel: the latest Events, or all about the selected object.

import { actionsFor, isAction, perform } from "./actions.js";
import { recall, remember } from "./address.js";
import { button, byId, eventList, fill, link, make, meter, refresh } from "./elements.js";
import { TABS } from "./tabs.js";

const NAMES = Object.keys(TABS);

const isAtEnd = (log) => log.scrollHeight - log.scrollTop - log.clientHeight < 4;

export class Details {
  #tree;
  #tab = NAMES.includes(recall("tab")) ? recall("tab") : NAMES[0];
  #head = make("div.head");
  #tabs = make("nav");
  #body = Object.assign(make("div.body"), { tabIndex: 0, role: "region", ariaLabel: "Details" });
  #events = [];
  // Rises with each request, so that a slow answer never replaces a newer one.
  #turn = 0;

  constructor(tree) {
    this.#tree = tree;
    fill(byId("details"), this.#head, this.#tabs, this.#body);
    byId("details").addEventListener("click", ({ target }) => this.#act(target.closest("button")?.dataset.key));
    this.#tabs.addEventListener("keydown", (event) => this.#press(event));
    // In the filter box, Escape first clears the text.
    addEventListener("keydown", ({ key, target }) => key === "Escape" && !(target.id === "search" && target.value) && this.#act("close"));
  }

  #act(action) {
    if (action === "close") {
      if (byId("details").contains(document.activeElement)) byId("tree").focus();
      this.#tree.select("");
    } else if (NAMES.includes(action)) {
      this.#tab = action;
      remember("tab", action !== NAMES[0] && action);
      this.show();
    } else if (isAction(action)) {
      perform(action, this.#tree.selected, () => this.drawHead());
    } else if (action) {
      remember("crashed", action === "crashed");
      this.update(this.#events);
    }
  }

  #press(event) {
    const place = NAMES.indexOf(this.#tab);
    const next = { ArrowRight: place + 1, ArrowLeft: place - 1, Home: 0, End: -1 }[event.key];
    if (next === undefined) return;
    event.preventDefault();
    this.#act(NAMES.at(next % NAMES.length));
    this.#tabs.querySelector("[aria-pressed=true]").focus();
  }

  // For a new selection or tab.
  show() {
    fill(this.#body);
    this.update(this.#events);
  }

  drawHead() {
    const { selected, selectedNode: node } = this.#tree;
    this.#tabs.hidden = !selected;
    refresh(this.#tabs, node && NAMES.map((name) => button(name, name, name === this.#tab)), button("Close", "close"));
    if (!selected) {
      return refresh(this.#head, make("h2", "Latest Events"), make("p.quiet", "Select an object to see why it is as it is."));
    }
    const [kind, namespace, ...name] = selected.split("/");
    refresh(
      this.#head,
      make("div.quiet", kind.split(".")[0], namespace && ` in ${namespace}`),
      make("h2", node && make(`span.dot.${node.health}`), name.join("/")),
      node ? [node.counts && meter(node.counts), node.line.url && make("p", link(node.line.url))] : [],
      node ? make(`p.text.${node.health}`, node.text) : make("p.text.failed", "It has been deleted. What is below is the last that was known."),
      node ? actionsFor(selected) : [],
    );
  }

  async update(events) {
    this.#events = events;
    const [node, turn] = [this.#tree.selectedNode, ++this.#turn];
    this.drawHead();
    if (!this.#tree.selected) return refresh(this.#body, eventList(events));
    if (!node) return;
    const content = await TABS[this.#tab](node.line).catch((error) => !this.#body.hasChildNodes() && make("p.quiet", error.message));
    if (turn === this.#turn && content) this.#draw(content);
  }

  // A log follows its newest line. One that is being read further up, or has selected text, only grows: if its oldest lines
  // went, the rest would move.
  #draw(content) {
    const draft = make("div", content);
    const held = new Set();
    for (const log of this.#body.querySelectorAll(".log")) {
      if (isAtEnd(log) && !(getSelection().type === "Range" && getSelection().containsNode(log, true))) continue;
      held.add(log);
      const fresh = [...draft.querySelectorAll(".log")].find((it) => it.parentNode.dataset.key === log.parentNode.dataset.key);
      if (fresh) fresh.textContent = continued(log.textContent, fresh.textContent);
    }
    refresh(this.#body, [...draft.childNodes]);
    for (const log of this.#body.querySelectorAll(".log")) if (!held.has(log)) log.scrollTop = log.scrollHeight;
  }
}

// `shown`, and then what `fresh` has beyond it. Both end with the newest lines of their time.
function continued(shown, fresh) {
  const [LONGEST, OVERLAP] = [5_000_000, 2000];
  const end = shown.slice(-OVERLAP);
  const at = fresh.startsWith(shown) ? shown.length - end.length : fresh.lastIndexOf(end);
  if (shown.length > LONGEST) return fresh;
  return at >= 0 ? shown + fresh.slice(at + end.length) : `${shown}\n…\n${fresh}`;
}
