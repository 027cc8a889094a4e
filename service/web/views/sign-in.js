import { session } from "../api.js";
import { h, patch } from "../dom.js";
import { sentence } from "../format.js";
import { field } from "../parts/blocks.js";
import { notice } from "../parts/notices.js";

const WRONG = "This token is wrong, or has been revoked.";

export function signIn(root, message, onDone) {
  const problem = h("div", { role: "alert" }, message && notice("warning", message));
  const input = h("input", { type: "password", name: "token", required: true, autocomplete: "current-password" });

  async function onsubmit(event) {
    event.preventDefault();
    const token = input.value.trim();
    try {
      if (/[^ -~]/.test(token)) throw new Error(WRONG); // a header cannot hold it
      await session.open(token);
      onDone();
    } catch (error) {
      patch(problem, notice("error", error.status === 401 ? WRONG : sentence(error.message)));
      input.select();
    }
  }

  document.title = "Sign in · Replayforge";
  root.replaceChildren(h("form.card.sign-in", { onsubmit },
    h("h1", "Sign in"), problem, field("Token", input), h("button.primary", "Sign in"),
    h("p", "An admin can make you a token with ", h("code", "replayforge token create NAME"), "."),
    h("p", "If you started this controller, yours is in its data folder: by default ", h("code", "~/.local/share/replayforge/token"), ".")));
  input.focus();
}
