// A text table as a file. The LaTeX is that of writers/page_latex.py, with the table's texts filled in.

const chunks = (items, size) => Array.from({ length: Math.ceil(items.length / size) }, (_, index) => items.slice(index * size, (index + 1) * size));

// A table that is too wide or too long is cut into parts, which each repeat the names.
function asLatex(table, view, name) {
  const { latex } = board;
  const symbols = new Map(Object.entries(latex.symbols));
  const escape = (text) => [...text.normalize("NFC").replace(/\s+/g, " ")].map((sign) => symbols.get(sign) ?? sign).join("").replace(/([-'])(?=\1)/g, "$1" + "{}");
  const inside = (template, text) => (template ?? "@").split("@").join(text);
  const cell = ({ text, emphasis, marks }) => inside(latex[emphasis], escape(text)) + (marks?.length ? inside(latex.mark, marks) : "");
  const [names, ...others] = table.columns;
  const parts = chunks(table.rows, latex.rows).flatMap((rows) => chunks(others, view.metric.latexColumns).map((columns) => [rows, [names, ...columns]]));
  const floats = parts.map(([rows, columns], index) => {
    const texts = {
      label: `${name.replace(/[^a-z0-9]+/g, "-")}-${index + 1}`,
      caption: escape(index ? `${table.title}, continued.` : table.caption),
      align: "r".repeat(columns.length - 1),
      head: columns.map(({ heading }) => inside(latex.stack, heading.split("\n").map(escape).join("\\\\"))).join(" & "),
      body: rows.map((row) => columns.map((column) => cell(column.cell(row))).join(" & ")).join(" \\\\\n"),
      notes: index < parts.length - 1 ? "" : table.notes.map((note, at) => inside(latex.mark, at + 1) + escape(note)).join(" "),
    };
    return latex.part.replace(/@([a-z]+)/g, (whole, key) => texts[key] ?? whole);
  });
  return [latex.opening, ...floats, latex.closing].join("\n");
}

// Each line says what it measures and how, so that the file can be read alone.
function asCsv(table, { metric }) {
  const quoted = (text) => `"${text.replace(/^(?=\s*[=+\-@])/, "'").replaceAll('"', '""')}"`; // no formula for a spreadsheet
  const field = (value) => (typeof value === "number" ? value : quoted(value ?? ""));
  const [names, ...others] = table.columns;
  const headings = others.flatMap(({ heading, hasSpread }) => (hasSpread ? [`${heading} mean`, `${heading} std`] : [heading]));
  const values = (column, { text, value, spread }) => [value ?? text, ...(column.hasSpread ? [spread] : [])];
  const lacking = (row) => others.filter((column) => column.cell(row).text.endsWith(")")).map((column) => `${column.heading}: ${column.cell(row).text}.`);
  const lines = table.rows.map((row) => [
    ...[names.cell(row).text, metric.title, metric.unit],
    ...others.flatMap((column) => values(column, column.cell(row))),
    ...[sentences([...lacking(row), ...row.notes]), table.caption],
  ]);
  const header = [names.heading, "Metric", "Unit", ...headings, "Notes", "Caption"];
  return [header, ...lines].map((line) => line.map(field).join(",").replaceAll("\n", " ") + "\n").join("");
}

// A link to a file on disk would be opened in place of the page, so the content is made here.
function download(table, view, suffix) {
  const { table: number, metric, dataset, noise, family } = view.chosen;
  const choices = [board.name, board.tables.length > 1 && `table ${number}`, metric, table.sweep, dataset, noise, family];
  const name = sentences(choices).toLowerCase().replace(/[^\p{L}\p{N}.]+/gu, "-").slice(0, 120);
  const href = URL.createObjectURL(new Blob([(suffix === "tex" ? asLatex : asCsv)(table, view, name)]));
  element("a", { href, download: `${name}.${suffix}` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60000);
}
