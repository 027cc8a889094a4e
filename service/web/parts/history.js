// Follows a run's curves or events, and fetches little more than what is new.

import { get } from "../api.js";

const PAGE_SIZE = 5000;
const MOST_REFETCHED = 50;

export class History {
  #route;
  #known = null;

  /** `route` is "metrics" or "events". */
  constructor(route) {
    this.#route = route;
  }

  async of(run) {
    const known = this.#known;
    if (known?.run.updated_at === run.updated_at) return known.items;
    // The last page has no cursor, so it is read again: `settled` items come before `cursor`.
    // A new revision means that points were deleted, so all are read again.
    let { settled, cursor, items } = known?.run.curves_revision === run.curves_revision ? known : { settled: 0, items: [] };
    let limit = items.length - settled > MOST_REFETCHED ? items.length - settled - 1 : PAGE_SIZE;
    items = items.slice(0, settled);
    for (;;) {
      const page = await get(`experiments/${run.id}/${this.#route}`, { cursor, limit });
      items = items.concat(page.items);
      if (!page.next_cursor) break;
      [settled, cursor, limit] = [items.length, page.next_cursor, PAGE_SIZE];
    }
    this.#known = { run, settled, cursor, items };
    return items;
  }
}
