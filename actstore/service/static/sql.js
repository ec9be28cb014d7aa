// The SQL console, with the schema and worked examples.

import { json, request } from "./api.js";
import { EXAMPLES } from "./examples.js";
import { el, fill, save, show, table } from "./parts.js";
import { note } from "./state.js";

const ROWS_SHOWN = 500;
const SCHEMA = `
  select table_name, about, column_name, data_type, comment from duckdb_columns() join (
    select database_name, table_name, comment as about from duckdb_tables()
    union all select database_name, view_name, comment from duckdb_views() where not internal
  ) using (database_name, table_name)
  qualify rank() over (partition by table_name order by database_name) = 1 -- one in memory hides its stored namesake
  order by table_name, column_index`;

export function sql(node) {
  const editor = el("textarea", { ariaLabel: "SQL", spellcheck: false, rows: 9 });
  const [schema, result, trouble] = [el("div.schema"), el("div.result"), el("div")];
  let running = new AbortController();

  const post = (format, signal) => request("sql", { format }, { method: "POST", body: editor.value, signal });

  function run(statement = editor.value) {
    editor.value = statement;
    note({ q: statement });
    running.abort();
    running = new AbortController();
    show(trouble);
    fill(result, () => answer(() => post("json", running.signal)));
  }

  function insert(name) {
    const quoted = /^[a-z_]\w*$/i.test(name) ? name : `"${name.replaceAll('"', '""')}"`;
    editor.setRangeText(quoted, editor.selectionStart, editor.selectionEnd, "end");
    editor.focus();
  }

  editor.onkeydown = (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) run();
  };
  const download = () => fill(trouble, async () => save("answer.csv", await post("csv")));
  const examples = Object.entries(EXAMPLES).map(([title, q]) => el("button.chip", { onclick: () => run(q) }, title));
  show(
    node,
    el("section", {}, el("h2", {}, "Tables"), el("p.note", {}, "Click a column to insert its name."), schema),
    el(
      "section",
      {},
      el("div.chips.examples", {}, examples),
      editor,
      el(
        "div.controls",
        {},
        el("button.primary", { onclick: () => run() }, "Run"),
        el("button", { onclick: download }, "Download CSV"),
        el("span.note", {}, "Ctrl+Enter runs it. The dialect is DuckDB's."),
      ),
      trouble,
      result,
    ),
  );

  return async (given) => {
    // A statement from a link is shown, and left for its reader to run.
    if (given.has("q")) editor.value = given.get("q");
    else if (!editor.value) run(Object.values(EXAMPLES)[0]);
    const tables = Map.groupBy(await json("sql", { q: SCHEMA }), (row) => row.table_name);
    show(schema, [...tables].map(([name, columns]) => described(name, columns, insert)));
  };
}

async function answer(ask) {
  const started = performance.now();
  const { rows, whole } = await firstRows(await ask());
  const count = whole ? `${rows.length} row${rows.length === 1 ? "" : "s"}` : `The first ${ROWS_SHOWN} rows`;
  const rest = whole ? "" : " The CSV has them all.";
  return [
    el("p.note", { role: "status" }, `${count}, in ${Math.round(performance.now() - started)} ms.${rest}`),
    rows.length > 0 && table(Object.keys(rows[0]), rows.map(Object.values)),
  ];
}

// The service writes one row a line, so a long answer can be left unread.
async function firstRows(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let [text, lines] = ["", 0];
  while (lines <= ROWS_SHOWN) {
    const { value, done } = await reader.read();
    if (done) return { rows: JSON.parse(text, exactly), whole: true };
    text += value;
    lines += value.split("\n").length - 1;
  }
  reader.cancel();
  return { rows: JSON.parse(`${text.split("\n", ROWS_SHOWN).join("").slice(0, -1)}]`, exactly), whole: false };
}

// JavaScript would round an integer above 2^53.
function exactly(_, value, context) {
  return /^-?\d+$/.test(context?.source) && !Number.isSafeInteger(value) ? context.source : value;
}

function described(name, columns, insert) {
  const column = ({ column_name, data_type, comment }) =>
    el(
      "button",
      { onclick: () => insert(column_name) },
      el("code", {}, column_name),
      ` ${data_type.toLowerCase()}`,
      el("small", {}, comment),
    );
  return el("details", {}, el("summary", {}, name), el("p.note", {}, columns[0].about), columns.map(column));
}
