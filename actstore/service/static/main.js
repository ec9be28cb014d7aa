import { json } from "./api.js";
import { effects } from "./effects.js";
import { finetune } from "./finetune.js";
import { matrices } from "./matrices.js";
import { el, fill } from "./parts.js";
import { sql } from "./sql.js";
import { current, pick } from "./state.js";

// Each tab builds itself inside the node that it is given, and returns the function that brings it up to date.
const TABS = { effects, matrices, finetune, sql };
const built = new Map();

function route() {
  const { tab: asked, given } = current();
  const tab = pick(Object.keys(TABS), asked);
  if (!built.has(tab)) {
    const [node, trouble] = [el(`div.tab.${tab}`), el("div.trouble")];
    built.set(tab, { node, trouble, update: TABS[tab](node) });
  }
  const { node, trouble, update } = built.get(tab);
  if (!node.isConnected) document.querySelector("main").replaceChildren(trouble, node);
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.hash.startsWith(`#${tab}`) ? "page" : null;
    // Coming back to a tab finds it as it was left.
    if (link.ariaCurrent) link.hash = `#${tab}?${given}`;
  }
  fill(trouble, () => update(given));
}

addEventListener("hashchange", route);
route();
fill(document.getElementById("store"), async () => (await json("catalogue")).store);
