// Keeps the page in step with the daemon.

import { learnActions } from "./actions.js";
import { Overview, repeat, signIn } from "./daemon.js";
import { Details } from "./details.js";
import { byId, make, printable, refresh } from "./elements.js";
import { updateProblems } from "./problems.js";
import { Tree } from "./tree.js";

const WORDS = { good: "healthy", progressing: "in progress", failed: "failing" };

// An answer that takes longer than this is overdue.
const PATIENCE = 2000;

const overview = new Overview();
const tree = new Tree(() => details.show());
const details = new Details(tree);
let errors = 0;

function notify(message) {
  byId("notice").hidden = !message;
  document.body.classList.toggle("stale", Boolean(message));
  refresh(byId("notice"), message);
}

function drawHeader() {
  const pill = (health, text) => make(`span.pill.${health}`, make(`span.dot.${health}`), text);
  // The worst first, so that it is on even the narrowest screen.
  const totals = tree.totals().toReversed().filter(([, count]) => count > 0);
  const pills = totals.map(([health, count]) => pill(health, `${count.toLocaleString("en")} ${WORDS[health]}`));
  refresh(byId("totals"), pills, errors > 0 && pill("failed", `${errors} ${errors === 1 ? "error" : "errors"}`));
  refresh(byId("folder"), overview.manifests.split("/").slice(-2).join("/"));
  byId("folder").title = printable(overview.manifests);
  document.title = errors > 0 || totals.some(([health]) => health === "failed") ? "Setpoint: failing" : "Setpoint";
}

async function follow() {
  const overdue = setTimeout(() => notify("Not live: the daemon does not answer."), PATIENCE);
  try {
    if (await overview.update()) {
      tree.show(overview);
      details.drawHead();
    } else {
      tree.draw();
    }
    notify(null);
    drawHeader();
  } catch (error) {
    overview.forget();
    notify(`Not live: ${error.message}.`);
  }
  clearTimeout(overdue);
}

addEventListener("hashchange", () => location.reload());
try {
  await signIn();
  await learnActions();
  await follow();
  repeat(500, follow);
  repeat(1000, () => details.update(overview.events));
  // `follow` reports a daemon that is away.
  repeat(2000, () => updateProblems().then((count) => (errors = count), () => {}));
} catch (error) {
  notify(`No access: ${error.message}.`);
}
