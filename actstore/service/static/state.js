// What the page shows is in its address, as #tab?name=value, so that any view can be bookmarked or sent.

export function current() {
  const [, tab, query] = location.hash.match(/^#?([^?]*)\??(.*)$/);
  return { tab: tab || "effects", given: new URLSearchParams(query) };
}

function changed(changes) {
  const { tab, given } = current();
  for (const [name, value] of Object.entries(changes)) {
    given.delete(name);
    for (const one of [value ?? []].flat()) given.append(name, one);
  }
  return `#${tab}?${given}`;
}

export function go(changes) {
  location.hash = changed(changes);
}

export function note(changes) {
  history.replaceState(null, "", changed(changes));
}

// The first of the wishes that is on offer, or else the first offer.
export function pick(offers, ...wishes) {
  return wishes.find((wish) => offers.includes(wish)) ?? offers[0];
}

export function distinct(rows, column) {
  return [...new Set(rows.map((row) => row[column]))].filter((value) => value !== null);
}
