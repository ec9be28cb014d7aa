// Fine-tuning studies: their accuracies, learning curves and Grad-CAM overlays.

import { json } from "./api.js";
import { advice, choice, el, figure, fill, number, show, table } from "./parts.js";
import { distinct, go, pick } from "./state.js";

const OVERLAYS_AT_A_TIME = 16;

export function finetune(node) {
  const [list, heading, drawing, maps] = [el("section"), el("h2"), el("div.drawing"), el("section")];
  const detail = el("div", {}, el("section", {}, heading, drawing), maps);

  return async (given) => {
    const studies = await json("explorer/studies");
    const command = "actstore finetune --model resnet18 --stimuli builtin:impossible";
    if (!studies.length) return show(node, advice("No network has been fine-tuned yet.", command));
    const isAsked = (row) => Object.entries(keyOf(row)).every(([name, value]) => given.get(name) === `${value}`);
    const study = studies.find(isAsked) ?? studies[0];

    if (!detail.isConnected) show(node, list, detail);
    show(
      list,
      el("h2", {}, "Studies"),
      el("p.note", {}, "Validation accuracy after the last epoch: mean ± SD over seeds."),
      el("div.studies", {}, studies.map((row, place) => studyButton(row, place, row === study))),
    );
    show(heading, `${study.model} on ${study.stimuli}, ${start(study)}`);
    fill(drawing, () => figure("explorer/study-figure", keyOf(study), `${study.model} ${study.stimuli}`));
    fill(maps, () => gradcam(study, given));
  };
}

function keyOf({ model, stimuli, pretrained }) {
  return { model, stimuli, pretrained };
}

function start(study) {
  return study.pretrained ? "pretrained" : "from scratch";
}

function studyButton(study, place, ariaPressed) {
  const spread = study.validation_accuracy_sd === null ? "" : ` ± ${number(study.validation_accuracy_sd, 1)}`;
  const accuracy = `${number(study.validation_accuracy, 1)}${spread}%`;
  const people = study.human_accuracy === null ? "" : `; people ${number(study.human_accuracy, 1)}%`;
  return el(
    "button",
    { id: `study-${place}`, ariaPressed, onclick: () => go({ ...keyOf(study), layer: null, start: null }) },
    el("span", {}, study.model, el("small", {}, `${study.stimuli}, ${start(study)}`)),
    el("span.value", {}, accuracy, el("small", {}, `n = ${study.seeds}${people}`)),
  );
}

async function gradcam(study, given) {
  const first = Number(given.get("start"));
  const asked = { ...keyOf(study), layer: given.get("layer"), start: first, count: OVERLAYS_AT_A_TIME };
  const { overlays, more, shares } = await json("explorer/gradcam", asked);
  const layers = distinct(shares, "layer");
  const layer = pick(layers, given.get("layer"), study.gradcam_layer);
  const turn = (text, by, disabled) =>
    el("button", { id: text, disabled, onclick: () => go({ start: first + by }) }, text);
  const regions = shares.filter((row) => row.layer === layer);
  return [
    el("h2", {}, "Where the network looks"),
    el("p.note", {}, "Grad-CAM for the true class of each validation image, averaged over seeds. Red is the peak."),
    el(
      "div.controls",
      {},
      choice("Layer", "layer", layers, layer),
      turn("Previous", -Math.min(first, OVERLAYS_AT_A_TIME), !first),
      turn("Next", OVERLAYS_AT_A_TIME, !more),
    ),
    el("div.pictures.large", {}, overlays.map(overlay)),
    table(
      ["Region", "Class", "% of the map", "% of the image", "Maps", "All-zero maps"],
      regions.map((row) => [row.region, row.label, row.share, row.area, row.maps, row.empty]),
    ),
  ];
}

function overlay({ file, label, png }) {
  const drawn = el("div.frame", {}, el("img", { alt: file, src: `data:image/png;base64,${png}` }));
  return el("figure.picture", { title: file }, drawn, el("figcaption", {}, label));
}
