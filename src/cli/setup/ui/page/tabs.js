// What each tab of the side panel shows of an object.

import { recall } from "./address.js";
import { ask } from "./daemon.js";
import { button, clock, eventList, excerpt, keyed, make } from "./elements.js";

// The parameters that name an object.
const named = ({ kind, group, namespace, name }) => ({ kind: group ? `${kind}.${group}` : kind, namespace, name });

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
  const notes = [timer && `next pass at ${clock(timer)}`, reads.length > 0 && `reads ${reads.join("; ")}`];
  return make(
    "ul.entries",
    problem && !passes.at(-1)?.error && make("li.failed", make("b", problem)),
    shown.toReversed().map(entry),
    notes.filter(Boolean).map((note) => make("li.quiet", note)),
  );
}

function trail({ obstacles, controllers, writtenBy, madeBy, trailBegins }) {
  const hasActed = ({ passes, problem }) => problem || passes.some((pass) => pass.writes.length > 0 || pass.error);
  const idle = controllers.filter((account) => !hasActed(account)).map((account) => account.controller);
  return [
    obstacles.length > 0 ? section("What holds it up", obstacleList(obstacles)) : make("p.quiet", "Nothing holds it up."),
    madeBy.length > 0 && make("p", `Made by ${madeBy.join(" or ")}.`),
    trailBegins && make("p.quiet", `What was done before the daemon started, at ${clock(trailBegins)}, is not remembered.`),
    controllers.filter(hasActed).flatMap((account) => section(`Controller ${account.controller}`, passList(account))),
    writtenBy.flatMap((account) => section(`Written by ${account.controller}`, passList({ passes: account.passes, reads: [] }))),
    idle.length > 0 && make("p.quiet", `Also looked after by ${idle.join(", ")}.`),
  ];
}

// The run that crashed has the same title as the latest, and must not be taken for its continuation.
function log({ title, text, refusal }, isCrash) {
  const output = refusal ? make("p.quiet", refusal) : Object.assign(make("pre.log", text || "(nothing)"), { tabIndex: 0 });
  return keyed(`${title} ${isCrash}`, make("div", make("h3.literal", title), output));
}

export const TABS = {
  async Why(line) {
    const [why, { object }] = await Promise.all([ask("why", named(line)), ask("object", named(line))]);
    const conditions = object.status?.conditions;
    return [
      why.drift.length > 0 && section("Differs from its file", make("ul.entries", why.drift.map((text) => make("li", text)))),
      why.amendments.length > 0 && section("Changed by rules", make("ul.entries", why.amendments.map((text) => make("li", text)))),
      trail(why),
      Array.isArray(conditions) && conditions.length > 0 && section("Conditions", conditionList(conditions)),
    ];
  },

  async Events(line) {
    return eventList((await ask("events", named(line))).reverse(), line);
  },

  async Logs(line) {
    const wantsCrash = Boolean(recall("crashed"));
    const { logs, crash, morePods } = await ask("logs", { ...named(line), crashed: wantsCrash });
    const choice = crash && [
      button("Latest output", "latest", !wantsCrash),
      button(`The run that crashed: code ${crash.code}, ${clock(crash.ended)}`, "crashed", wantsCrash),
    ];
    return [
      choice && keyed("choice", make("div.choice", choice)),
      logs.length ? logs.map((one) => log(one, wantsCrash)) : make("p.quiet", "It has no Pods."),
      morePods > 0 && !(crash && wantsCrash) && make("p.quiet", `and ${morePods} more Pods`),
    ];
  },

  async YAML(line) {
    return make("pre", (await ask("object", named(line))).yaml);
  },
};
