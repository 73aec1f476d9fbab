// Asking the daemon, through `setpoint ui`.

export class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

let key = location.hash.slice(1) || localStorage.getItem("key") || "";

// Takes the key out of the address, so that it stays out of the history and of screenshots. Other tabs find it in the
// browser's storage, where it is of no use once `setpoint ui` has ended.
export async function signIn() {
  history.replaceState(null, "", location.pathname + location.search);
  key = await ask("key");
  localStorage.setItem("key", key);
}

export async function ask(topic, parameters = {}, method = "GET") {
  const headers = { authorization: `Bearer ${encodeURIComponent(key)}` };
  const reply = await fetch(`${topic}?${new URLSearchParams(parameters)}`, { headers, method }).catch(() => {
    throw new Refusal(0, "`setpoint ui` has ended; run it again for a new address");
  });
  const body = await reply.json();
  if (!reply.ok) throw new Refusal(reply.status, body.message);
  return body;
}

// Runs `step` for ever, resting in between for at least as long as it took, and not at all in a hidden tab.
export async function repeat(milliseconds, step) {
  for (;;) {
    const started = performance.now();
    await step();
    await new Promise((resume) => setTimeout(resume, Math.max(milliseconds, 2 * (performance.now() - started))));
    if (document.hidden) {
      await new Promise((resume) => document.addEventListener("visibilitychange", resume, { once: true }));
    }
  }
}

// A line for each object, kept up to date.
export class Overview {
  lines = new Map();
  events = [];
  manifests = "";
  kindNames = {};
  #errors = "";
  #version = 0;

  // Returns whether anything changed.
  async update() {
    const changes = await ask("overview", { since: this.#version, errors: this.#errors });
    if (!changes.lines) return false;
    if (this.#version === 0) this.lines = new Map();
    for (const line of changes.lines) this.lines.set(line.uid, line);
    ({ version: this.#version, events: this.events, manifests: this.manifests, kindNames: this.kindNames, errors: this.#errors } = changes);
    if (this.lines.size === changes.total) return true;
    this.forget();
    return this.update();
  }

  forget() {
    this.#version = 0;
  }
}
