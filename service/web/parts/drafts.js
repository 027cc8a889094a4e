// The specs that the user has edited and not yet submitted. They outlive the tab.
//
// There is one for each source, such as "clone ID" or "example cartpole".

import { session } from "../api.js";

const prefix = () => `replayforge.draft ${JSON.stringify([location.pathname, session.me.name])} `;

export const drafts = {
  sources: () => Object.keys(localStorage).filter((key) => key.startsWith(prefix())).map((key) => key.slice(prefix().length)).sort(),
  read: (source) => localStorage.getItem(prefix() + source),
  keep: (source, text) => localStorage.setItem(prefix() + source, text),
  discard: (source) => localStorage.removeItem(prefix() + source),
};
