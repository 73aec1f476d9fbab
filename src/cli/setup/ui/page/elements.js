// The pieces that every part of the page is built from. Whatever comes from the daemon enters it as text, here.

import { patchChildren } from "./patch.js";

// Control characters, and the marks that reorder the text around them.
const UNPRINTABLE = /[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;

export const byId = (id) => document.getElementById(id);

export function printable(text) {
  const spelt = (mark) => `\\u{${mark.codePointAt(0).toString(16)}}`;
  return String(text).replaceAll("\r\n", "\n").replace(UNPRINTABLE, spelt);
}

// `make("span.quiet", "text", child)`. Children that are null, undefined or false are left out.
export function make(description, ...children) {
  const [tag, ...classes] = description.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  return fill(element, ...children);
}

export function fill(element, ...children) {
  const present = children.flat(Infinity).filter((child) => child != null && child !== false);
  element.replaceChildren(...present.map((child) => (child instanceof Node ? child : printable(child))));
  return element;
}

// As `fill`, but leaves alone what is already right.
export function refresh(element, ...children) {
  patchChildren(element, fill(element.cloneNode(false), ...children));
}

export function keyed(key, element) {
  element.dataset.key = key;
  return element;
}

// Buttons outlast their drafts, so a click is handled further up, by its `action`.
export function button(label, action, isCurrent) {
  const element = keyed(action, make("button", label));
  if (isCurrent !== undefined) element.ariaPressed = isCurrent;
  return element;
}

// Anything but a web address stays text.
export function link(url) {
  if (!/^https?:\/\//.test(url ?? "")) return url && make("span", url);
  return Object.assign(make("a", url), { href: url, target: "_blank", rel: "noopener noreferrer" });
}

// Names differ at their ends, so one that doesn't fit loses its middle.
export function name(text) {
  const cut = Math.max(0, text.length - 6);
  return Object.assign(make("span.name", make("span.clipped", text.slice(0, cut)), make("span.end", text.slice(cut))), { title: printable(text) });
}

export function age(time) {
  const seconds = Math.max(0, (Date.now() - Date.parse(time)) / 1000);
  if (Number.isNaN(seconds)) return "";
  const [size, unit] = [[86400, "d"], [3600, "h"], [60, "m"]].find(([size]) => seconds >= 2 * size) ?? [1, "s"];
  return `${Math.floor(seconds / size)}${unit}`;
}

export const clock = (time) => (time ? new Date(time).toLocaleTimeString([], { hour12: false }) : "");

// Wanted against actual: ready and up to date, ready but old, starting, and missing.
export function meter({ wanted, present, updated, ready, readyButOld }) {
  const old = Math.min(readyButOld, ready);
  const shares = { good: ready - old, old, starting: present - ready, missing: wanted - present };
  const parts = Object.entries(shares).filter(([, count]) => count > 0).map(([name, count]) => {
    const part = make(`i.${name}`);
    part.style.flexGrow = count;
    return part;
  });
  const element = make("span.meter", make("span.bar", parts), make("span.count", `${ready}/${wanted}`));
  element.title = `${wanted} wanted, ${present} present, ${updated} up to date, ${ready} ready`;
  return element;
}

// A line of a file or a script, under its name and number.
export function excerpt(file, line, text) {
  return make("div.excerpt", make("span.place", line ? `${file}:${line}` : file), text && make("code", text.trim()));
}

export function eventList(events, subject) {
  const entry = ({ type, reason, message, count, involvedObject: about, lastTimestamp, metadata }) =>
    keyed(metadata.uid, make(
      type === "Warning" ? "li.warning" : "li",
      make(
        "div.line",
        make("b", reason),
        count > 1 && make("span.quiet", `×${count}`),
        !(about.kind === subject?.kind && about.name === subject?.name) && make("span.quiet.clipped", `${about.kind}/${about.name}`),
        make("time", clock(lastTimestamp ?? metadata.creationTimestamp)),
      ),
      make("div", message),
    ));
  return events.length ? make("ul.entries", events.map(entry)) : make("p.quiet", "No Events.");
}
