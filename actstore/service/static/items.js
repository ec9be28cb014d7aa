// The stimuli behind an effect: item by item where it has items, and otherwise the set's images.

import { json } from "./api.js";
import { choice, el, image, later, number } from "./parts.js";
import { distinct, pick } from "./state.js";

const ORDERS = ["highest first", "lowest first"];
const ITEMS_AT_A_TIME = 6;
const PICTURES_AT_A_TIME = 16;

export async function items({ effect, stimuli, model: models, metric }, given) {
  const model = pick(models, given.get("of"));
  const about = { effect, stimuli, model, metric };
  const [curves, { table }] = await Promise.all([json("explorer/curves", about), json("stimuli", { stimuli })]);
  const layers = distinct(curves.toSorted((a, b) => a.depth - b.depth), "layer");
  const layer = pick(layers, given.get("layer"), layers.at(-1));
  const all = layer ? await json("explorer/items", { ...about, layer }) : [];
  const pictures = (rows) => paged("div.pictures", rows, PICTURES_AT_A_TIME, (row) => picture(model, stimuli, row));
  if (!all.length) return [el("h2", {}, "Stimuli"), pictures(table)];

  const measures = distinct(all, "measure");
  const measure = pick(measures, given.get("measure"));
  const order = pick(ORDERS, given.get("order"));
  const ranked = all.filter((row) => row.measure === measure);
  if (order !== ORDERS[0]) ranked.sort((a, b) => (a.value ?? Infinity) - (b.value ?? Infinity));
  const card = ({ item, value }) => {
    const rows = [...Map.groupBy(table.filter((row) => row.item === item), (row) => row.condition).values()].flat();
    const title = el("h3", {}, item, el("span.value", {}, number(value, 3)));
    return el("article", {}, title, pictures(rows.length ? rows : table.filter((row) => row.file === item)));
  };
  return [
    el("h2", {}, `Item by item (${ranked.length})`),
    el(
      "div.controls",
      {},
      models.length > 1 && choice("Model", "of", models, model),
      choice("Layer", "layer", layers, layer, (name) => curves.find((row) => row.layer === name).label),
      measures.length > 1 && choice("Measure", "measure", measures, measure),
      choice("Order", "order", ORDERS, order),
    ),
    paged("div.cards", ranked, ITEMS_AT_A_TIME, card),
  ];
}

function picture(model, stimuli, { file, item, ...factors }) {
  const caption = factors.condition ?? (Object.values(factors).filter(Boolean).join(", ") || file);
  const title = [file, ...Object.entries(factors).map(([name, value]) => `${name}: ${value}`)].join("\n");
  const frame = later("div.frame", () => image("picture", { model, stimuli, file }, file));
  return el("figure.picture", { title }, frame, el("figcaption", {}, caption));
}

function paged(selector, rows, count, make) {
  let next = 0;
  const more = el("button.quiet.more", { onclick: extend }, "Show more");
  const node = el(selector, {}, more);
  function extend() {
    more.before(...rows.slice(next, (next += count)).map(make));
    more.hidden = next >= rows.length;
  }
  extend();
  return node;
}
