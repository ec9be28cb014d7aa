// The pieces that pages are made of. Text only ever becomes a text node or a property, never markup.

import { blob, request } from "./api.js";
import { go } from "./state.js";

// Figures are drawn at 220 dots an inch, for print.
const FIGURE_SCALE = 0.7;

// el("td.number", { title }, children...)
export function el(selector, properties = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = Object.assign(document.createElement(tag), properties);
  node.classList.add(...classes);
  node.append(...shown(children));
  return node;
}

function shown(children) {
  return [children].flat(Infinity).filter((child) => child || child === 0);
}

// Dim a node until `make` gives its new content. Only the latest call for a node counts, and one that is
// overtaken within `pause` milliseconds is never made.
export async function fill(node, make, pause = 0) {
  const turn = (node.turn = {});
  node.ariaBusy = "true";
  if (pause) await new Promise((resume) => setTimeout(resume, pause));
  if (node.turn !== turn) return;
  let content;
  try {
    content = await make();
  } catch (error) {
    content = el("p.error", { role: "alert" }, error.message);
  }
  if (node.turn !== turn) return;
  show(node, content);
  node.ariaBusy = "false";
}

export function show(node, ...content) {
  const focused = node.contains(document.activeElement) && document.activeElement.id;
  node.replaceChildren(...shown(content));
  if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
}

export function later(selector, make) {
  const node = el(selector);
  fill(node, make);
  return node;
}

// A menu that sets `name` in the page's state.
export function choice(label, name, offers, chosen, text = (offer) => offer) {
  const options = offers.map((offer) => el("option", { value: offer, selected: offer === chosen }, text(offer)));
  const onchange = (event) => go({ [name]: event.target.value });
  return offers.length > 0 && el("label", {}, label, el("select", { id: `choose-${name}`, onchange }, options));
}

export function advice(text, command) {
  return el("div.advice", {}, el("p", {}, text), el("code", {}, command));
}

export function number(value, digits = 2) {
  return value === null ? "–" : value.toFixed(digits).replace("-", "−");
}

export function table(header, rows) {
  const cell = (value) => {
    if (value === null) return el("td.null", {}, "NULL");
    if (typeof value !== "number") return el("td", {}, typeof value === "object" ? JSON.stringify(value) : `${value}`);
    return el("td.number", { title: value }, Number.isInteger(value) ? value : Number(value.toPrecision(5)));
  };
  const numeric = (column) => rows.some((row) => typeof row[column] === "number");
  const head = el("tr", {}, header.map((name, column) => el(numeric(column) ? "th.number" : "th", {}, name)));
  const body = rows.map((row) => el("tr", {}, row.map(cell)));
  return el("div.scroll", {}, el("table", {}, el("thead", {}, head), el("tbody", {}, body)));
}

function briefAddress(content) {
  const address = URL.createObjectURL(content);
  setTimeout(() => URL.revokeObjectURL(address), 60_000);
  return address;
}

export async function image(path, parameters, alt) {
  const node = el("img", { alt, src: briefAddress(await blob(path, parameters)) });
  await node.decode();
  return node;
}

export async function save(name, response) {
  el("a", { download: name, href: briefAddress(await response.blob()) }).click();
}

// A button for each format of `formats`, which maps it to its route.
function downloads(name, formats, parameters) {
  const trouble = el("span");
  const buttons = Object.entries(formats).map(([format, path]) => {
    const fetched = async () => save(`${name}.${format}`, await request(path, { ...parameters, format }));
    return el("button.quiet", { onclick: () => fill(trouble, fetched) }, format.toUpperCase());
  });
  return el("div.downloads", {}, trouble, "Download", buttons);
}

export async function figure(path, parameters, name, otherFormats = {}) {
  const drawn = await image(path, parameters, name);
  drawn.width = drawn.naturalWidth * FIGURE_SCALE;
  return el("figure", {}, drawn, downloads(name, { svg: path, pdf: path, png: path, ...otherFormats }, parameters));
}
