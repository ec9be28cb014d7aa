// Dissimilarity matrices, layer by layer.

import { json } from "./api.js";
import { advice, choice, el, figure, fill, show } from "./parts.js";
import { distinct, go, pick } from "./state.js";

// So that holding down an arrow key does not compute every layer on the way.
const PAUSE_MS = 120;

export function matrices(node) {
  const [controls, drawing] = [el("div.controls"), el("div.drawing")];
  const list = el("div.layers", { role: "group", ariaLabel: "Layers", onkeydown: step });
  const about = "Rows follow the set's order. A matrix that is not in the store is computed now.";
  const panes = [
    el("section", {}, el("h2", {}, "Layers"), el("p.note", {}, "↑ and ↓ step through depth."), list),
    el("section", {}, el("h2", {}, "Dissimilarities between images"), el("p.note", {}, about), controls, drawing),
  ];

  return async (given) => {
    const { extractions, metrics, limits } = await json("catalogue");
    const whole = extractions.filter((row) => row.state === "whole");
    if (!whole.length) return show(node, advice("Nothing has been extracted yet.", "actstore extract --model vgg16"));
    const model = pick(distinct(whole, "model"), given.get("model"));
    const sets = whole.filter((row) => row.model === model);
    const stimuli = pick(distinct(sets, "stimuli"), given.get("stimuli"));
    const metric = pick(metrics, given.get("metric"));
    const layers = (await json("layers", { model })).filter((row) => row.sets.includes(stimuli));
    const layer = pick(distinct(layers, "layer"), given.get("layer"), layers.at(-1).layer);
    const { images } = sets.find((row) => row.stimuli === stimuli);
    const counts = [...new Set([16, 64, 256, images].map((count) => `${Math.min(count, images, limits.images)}`))];
    const count = pick(counts, given.get("first"), counts.at(-1));

    if (!list.isConnected) show(node, panes);
    show(list, layers.map((row) => layerButton(row, layer)));
    list.querySelector("[aria-pressed=true]").scrollIntoView({ block: "nearest" });
    show(
      controls,
      choice("Model", "model", distinct(whole, "model"), model),
      choice("Set", "stimuli", distinct(sets, "stimuli"), stimuli),
      choice("Metric", "metric", metrics, metric),
      choice("Images", "first", counts, count, (offer) => `${Number(offer) === images ? "all" : "first"} ${offer}`),
    );
    const chosen = { model, stimuli, layer, metric, rows: `0:${count}` };
    const numbers = { csv: "distances", npy: "distances" };
    fill(drawing, () => figure("explorer/matrix-figure", chosen, `${stimuli} ${layer} ${metric}`, numbers), PAUSE_MS);
  };
}

function layerButton({ layer, label, shape }, chosen) {
  const onclick = () => go({ layer });
  const properties = { id: `layer-${layer}`, title: layer, ariaPressed: layer === chosen, onclick };
  return el("button", properties, label ?? layer, el("small", {}, shape.join("×")));
}

function step(event) {
  const next = { ArrowUp: event.target.previousElementSibling, ArrowDown: event.target.nextElementSibling }[event.key];
  if (!next) return;
  event.preventDefault();
  next.focus();
  next.click();
}
