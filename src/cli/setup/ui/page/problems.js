// What keeps the folder from being applied, the scripts that don't load or that fail, and how many objects break a rule.

import { ask } from "./daemon.js";
import { byId, excerpt, make, refresh } from "./elements.js";

const MOST_SHOWN = 50;

// Messages put names in backticks.
const withCode = (text) => text.split(/`([^`]+)`/).map((part, place) => (place % 2 ? make("code", part) : part));

function diagnostic(severity, { message, file, place, hint, notes }) {
  const remarks = [hint, ...(notes ?? [])].filter(Boolean).join(" · ");
  return make(`div.problem.${severity}`, make("b", withCode(message)), excerpt(file, place?.line, place?.text), remarks && make("div.quiet", withCode(remarks)));
}

const remark = (state) => ({ object, file, reason }) =>
  make("div.problem.progressing", make("b", `${object} ${state}`), make("div", reason), file && make("div.quiet", file));

// Returns how many of them are errors.
export async function updateProblems() {
  const [folder, scripts, offenders] = await Promise.all([ask("folder"), ask("controllers"), ask("offenders")]);
  const breaking = `${offenders.count} stored ${offenders.count === 1 ? "object breaks" : "objects break"} a rule`;
  const errors = [
    ...(folder.disk_fault ? [make("div.problem.failed", make("b", folder.disk_fault))] : []),
    ...[...folder.errors, ...scripts.errors].map((error) => diagnostic("failed", error)),
    ...scripts.failing.map(({ controller, object, error }) =>
      make("div.problem.failed", make("b", `Controller ${controller} fails on ${object}`), make("div", error)),
    ),
  ];
  const all = [
    ...errors,
    ...(offenders.count ? [make("div.problem.progressing", make("b", breaking), make("div.quiet", withCode("See `setpoint audit`.")))] : []),
    ...folder.held.map(remark("is kept, though it has left the folder")),
    ...folder.waiting.map(remark("is waiting")),
    ...folder.warnings.map((warning) => diagnostic("progressing", warning)),
  ];
  const more = all.length > MOST_SHOWN && make("p.quiet", `and ${all.length - MOST_SHOWN} more; see \`setpoint status\``);
  byId("problems").hidden = all.length === 0;
  refresh(byId("problems"), all.slice(0, MOST_SHOWN), more);
  return errors.length;
}
