// What the reader has chosen, kept in the page's address so that a reload or a new tab shows the same.

const chosen = new URLSearchParams(location.search);

export const recall = (name) => chosen.get(name) ?? "";

// An empty or false value is left out.
export function remember(name, value) {
  value ? chosen.set(name, value) : chosen.delete(name);
  const query = chosen.toString().replaceAll("%2F", "/");
  history.replaceState(null, "", query ? `?${query}` : location.pathname);
}
