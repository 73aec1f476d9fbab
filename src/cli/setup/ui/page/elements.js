// The pieces that every part of the page is built from. Whatever comes from the daemon enters it as text, here.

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

// As `fill`, but leaves alone what is already right, so that a selection or a scroll survives a refresh.
export function refresh(element, ...children) {
  const draft = fill(element.cloneNode(false), ...children);
  if (!draft.isEqualNode(element)) element.replaceChildren(...draft.childNodes);
}

export function button(description, label, act) {
  const element = make(`button.${description}`, label);
  element.addEventListener("click", act);
  return element;
}

export function age(time) {
  const seconds = Math.max(0, (Date.now() - Date.parse(time)) / 1000);
  if (Number.isNaN(seconds)) return "";
  const [size, unit] = [[86400, "d"], [3600, "h"], [60, "m"]].find(([size]) => seconds >= 2 * size) ?? [1, "s"];
  return `${Math.floor(seconds / size)}${unit}`;
}

export const clock = (time) => (time ? new Date(time).toLocaleTimeString([], { hour12: false }) : "");

// Wanted against actual: ready and up to date, ready but old, starting, and missing.
export function meter({ wanted, present, updated, ready }) {
  const old = Math.min(present - updated, ready);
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

export function eventList(events, namesObject) {
  const entry = ({ type, reason, message, count, involvedObject: about, lastTimestamp, metadata }) =>
    make(
      type === "Warning" ? "li.warning" : "li",
      make(
        "div.line",
        make("b", reason),
        count > 1 && make("span.quiet", `×${count}`),
        namesObject && make("span.quiet.clipped", `${about.kind}/${about.name}`),
        make("time", clock(lastTimestamp ?? metadata.creationTimestamp)),
      ),
      make("div", message),
    );
  return events.length ? make("ul.entries", events.map(entry)) : make("p.quiet", "No Events.");
}
