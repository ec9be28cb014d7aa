// Renders openapi.json.

import { el, fill, table } from "../parts.js";

function prose(text) {
  return el("p", {}, text.split("`").map((part, place) => (place % 2 ? el("code", {}, part) : part)));
}

function parameter({ name, required, description, schema }) {
  const usual = schema.default === undefined ? "" : `${schema.default}`;
  return [name, schema.enum?.join(", ") ?? schema.type ?? "string", required ? "required" : usual, description ?? ""];
}

function route({ path, method, description, parameters }) {
  return el(
    "section",
    {},
    el("h3", {}, el("code", {}, `${method.toUpperCase()} ${path}`)),
    prose(description),
    parameters && table(["Parameter", "Values", "Default", "Meaning"], parameters.map(parameter)),
  );
}

fill(document.querySelector("main"), async () => {
  const { info, paths } = await (await fetch("../openapi.json")).json();
  const routes = Object.entries(paths).flatMap(([path, methods]) =>
    Object.entries(methods).map(([method, about]) => ({ path, method, ...about })),
  );
  const groups = [...Map.groupBy(routes, ({ tags }) => tags[0])];
  return [prose(info.description), groups.map(([tag, members]) => [el("h2", {}, tag), members.map(route)])];
});
