// The buttons that restart, stop and start, which `setpoint ui --actions` turns on.

import { ask } from "./daemon.js";
import { button, make } from "./elements.js";

const KINDS = ["App.setpoint.local", "Stack.setpoint.local", "Deployment.apps", "StatefulSet.apps", "CronJob.batch"];
const LABELS = { restart: "Restart", stop: "Stop", start: "Start" };

let areAllowed = false;
// What came of the last action, and for which object.
let outcome = {};

export async function learnActions() {
  areAllowed = await ask("actions");
}

export const isAction = (name) => Object.hasOwn(LABELS, name ?? "");

// `selected` is KIND/NAMESPACE/NAME.
export function actionsFor(selected) {
  if (!areAllowed || !KINDS.includes(selected.split("/")[0])) return [];
  const told = outcome.selected === selected && Object.assign(make("span.quiet", outcome.text), { role: "status" });
  return make("div.choice.actions", Object.entries(LABELS).map(([action, label]) => button(label, action)), told);
}

export async function perform(action, selected, redraw) {
  const [kind, namespace, name] = selected.split("/");
  outcome = { selected, text: "…" };
  redraw();
  outcome = { selected, text: await ask("act", { action, kind, namespace, name }, "POST").catch((error) => error.message) };
  redraw();
}
