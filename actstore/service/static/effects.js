// The verdict table, the chosen effect against depth, and the stimuli behind it.

import { json } from "./api.js";
import { items } from "./items.js";
import { advice, choice, el, figure, fill, number, show } from "./parts.js";
import { distinct, go, pick } from "./state.js";

const MARKS = { yes: "✓", no: "✗", undetermined: "?" };
const MODELS_AT_FIRST = 3;

export function effects(node) {
  const [verdictPane, heading, drawing, stimuli] = [el("section"), el("div"), el("div.drawing"), el("section.items")];
  const detail = el("div", {}, el("section", {}, heading, drawing), stimuli);

  return async (given) => {
    const [verdicts, analysed] = await Promise.all([json("explorer/verdicts"), json("explorer/analysed")]);
    if (!analysed.length) return show(node, advice("No effects have been analysed yet.", "actstore run --model vgg16"));
    const metric = pick(distinct(analysed, "metric"), given.get("metric"), "euclidean");
    const batteries = distinct(verdicts, "battery");
    const battery = pick(batteries, given.get("battery"));
    const cells = verdicts.filter((row) => row.battery === battery && [metric, null].includes(row.metric));

    const effect = pick(distinct(analysed, "effect"), given.get("effect"), cells[0]?.effect);
    const ofEffect = analysed.filter((row) => row.effect === effect);
    const sets = distinct(ofEffect, "stimuli");
    const set = pick(sets, given.get("stimuli"), ...cells.flatMap(setsOf));
    const offered = distinct(ofEffect.filter((row) => row.stimuli === set), "model");
    const asked = given.getAll("model").filter((model) => offered.includes(model));
    const models = asked.length ? asked : offered.slice(0, MODELS_AT_FIRST);
    const chosen = { effect, stimuli: set, model: models, metric };

    if (!detail.isConnected) show(node, verdictPane, detail);
    verdictPane.hidden = !verdicts.length;
    show(
      verdictPane,
      el("h2", {}, "Verdicts"),
      el("p.note", {}, "Does the output layer show what brains show? Click a cell to follow it through depth."),
      batteries.length > 1 && el("div.controls", {}, choice("Stimuli", "battery", batteries, battery)),
      verdictTable(cells, chosen),
    );
    show(
      heading,
      el("h2", {}, ofEffect[0].question ?? effect),
      el(
        "div.controls",
        {},
        choice("Effect", "effect", distinct(analysed, "effect"), effect),
        choice("Set", "stimuli", sets, set),
        choice("Metric", "metric", distinct(analysed, "metric"), metric),
        el("div.chips", { role: "group", ariaLabel: "Models" }, offered.map((model) => chip(model, models))),
      ),
    );
    fill(drawing, () => figure("explorer/effect-figure", chosen, effect));
    fill(stimuli, () => items(chosen, given));
  };
}

function setsOf(cell) {
  return [cell.stimuli, ...cell.stimuli.split(" + ")];
}

function chip(model, models) {
  const on = models.includes(model);
  const next = on ? models.filter((other) => other !== model) : [...models, model];
  const onclick = () => next.length && go({ model: next });
  return el("button.chip", { id: `model-${model}`, ariaPressed: on, onclick }, model);
}

function verdictTable(cells, chosen) {
  const models = distinct(cells, "model");
  const rows = [...Map.groupBy(cells, (cell) => `${cell.place} ${cell.stimuli}`).values()].map((row) => {
    const { property, stimuli } = row[0];
    const shared = cells.some((cell) => cell.property === property && cell.stimuli !== stimuli);
    const buttons = models.map((model) => row.find((cell) => cell.model === model));
    return el(
      "tr",
      {},
      el("th", { scope: "row" }, property, shared && el("small", {}, stimuli)),
      buttons.map((cell) => el("td", {}, cell && verdictButton(cell, chosen))),
    );
  });
  const head = el("tr", {}, el("th"), models.map((model) => el("th", { scope: "col" }, model)));
  return [
    el("div.scroll", {}, el("table.verdicts", {}, el("thead", {}, head), el("tbody", {}, rows))),
    el("p.note", {}, "✓ present, ✗ absent, ? undetermined, by whether every measure's 95% interval lies above a tenth of the brain's value. ",
      "The first measure is shown; point at a cell for the reason. ",
      cells.some(differs) && "* By its sign alone, which is the paper's rule, it differs from the paper."),
  ];
}

function differs(cell) {
  const sign = cell.by_sign ?? cell.verdict;
  return Boolean(cell.paper) && sign !== "undetermined" && cell.paper !== sign;
}

function verdictButton(cell, chosen) {
  const { effect, model, verdict } = cell;
  const onclick = async () => {
    const sets = (await json("explorer/analysed")).filter((row) => row.effect === effect).map((row) => row.stimuli);
    go({ effect, model, stimuli: pick(sets, ...setsOf(cell)), measure: cell.measure, layer: null, of: null });
  };
  const about = [`${verdict}: ${effect} ${cell.measure} at ${cell.layer}`];
  if (cell.reason) about.push(cell.reason);
  if (cell.p_corrected !== null) about.push(`p corrected for layers: ${cell.p_corrected.toPrecision(2)}; n: ${cell.n}`);
  about.push(cell.by_sign ? `by sign: ${cell.by_sign}` : "by sign alone: run actstore analyze");
  if (cell.brain !== null) about.push(`brain: ${cell.brain}`);
  if (cell.paper) about.push(`paper: ${cell.paper}`);
  const ariaPressed = effect === chosen.effect && setsOf(cell).includes(chosen.stimuli) && chosen.model.includes(model);
  return el(
    `button.verdict.${verdict}`,
    { id: `verdict-${cell.place}-${cell.stimuli}-${model}`, title: about.join("\n"), ariaPressed, onclick },
    `${MARKS[verdict]} ${number(cell.value)}${differs(cell) ? " *" : ""}`,
    cell.ci_low !== null && el("small", {}, `${number(cell.ci_low)} to ${number(cell.ci_high)}`),
  );
}
