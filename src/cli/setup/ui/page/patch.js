// Makes a part of the page equal to a draft by changing only what differs, so that focus, scrolling and selected text stay.
// A child with `data-key` is matched by that, and any other by its place.

const keyOf = (node) => node.dataset?.key;

export function patchChildren(element, draft) {
  const wanted = [...draft.childNodes];
  const keys = new Set(wanted.map(keyOf));
  [...element.children].filter((child) => keyOf(child) && !keys.has(keyOf(child))).forEach((child) => child.remove());
  const keyed = new Map([...element.children].filter(keyOf).map((child) => [keyOf(child), child]));
  let next = element.firstChild;
  for (const node of wanted) {
    const old = keyOf(node) ? keyed.get(keyOf(node)) : next && !keyOf(next) && next;
    keyed.delete(keyOf(node));
    if (old?.nodeName !== node.nodeName) {
      element.insertBefore(node, next);
      continue;
    }
    old === next ? (next = next.nextSibling) : element.insertBefore(old, next);
    old.nodeType === Node.TEXT_NODE ? patchText(old, node.data) : patchElement(old, node);
  }
  while (next) [next] = [next.nextSibling, next.remove()];
}

function patchElement(element, draft) {
  if (element.isEqualNode(draft)) return;
  element.getAttributeNames().filter((name) => !draft.hasAttribute(name)).forEach((name) => element.removeAttribute(name));
  for (const { name, value } of draft.attributes) {
    // The page's security policy allows a style only by way of the object model.
    if (element.getAttribute(name) !== value) name === "style" ? (element.style.cssText = value) : element.setAttribute(name, value);
  }
  patchChildren(element, draft);
}

function patchText(node, text) {
  let same = 0;
  const old = node.data;
  while (same < old.length && old[same] === text[same]) same++;
  if (same < Math.max(node.length, text.length)) node.replaceData(same, node.length - same, text.slice(same));
}
