// The page's addresses, such as #/experiments/ID?tab=logs. All that a view shows is in them.

export function here() {
  const [path, ...query] = location.hash.replace(/^#\/?/, "").split("?");
  const [section, id] = path.split("/");
  return {
    path,
    section: section || "experiments",
    id: id && encodeURIComponent(decoded(id)),
    query: Object.fromEntries(new URLSearchParams(query.join("?"))),
  };
}

function decoded(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

/** Leaves out empty values, and repeats the name for each value of a list. */
export function queryString(query = {}) {
  const pairs = Object.entries(query).flatMap(([name, value]) => [value].flat().map((x) => [name, x]));
  const text = new URLSearchParams(pairs.filter(([, value]) => value)).toString();
  return text && `?${text.replaceAll("%2C", ",")}`;
}

export const link = (path, query) => `#/${path}${queryString(query)}`;

/** This address, with some of its query changed. */
export const linkWith = (changes) => link(here().path, { ...here().query, ...changes });

export function go(path, query) {
  location.hash = link(path, query);
}

/** Changes the query without a new entry in the history. */
export function setQuery(changes) {
  location.replace(linkWith(changes));
}
