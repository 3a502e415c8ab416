// From text tables and numbers to elements. Text is only ever set as text, never as HTML.

function element(tag, attributes, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (name.startsWith("on")) made[name] = value;
    else if (value !== undefined && value !== null) made.setAttribute(name, value);
  }
  made.append(...children.flat().filter((child) => child || child === 0));
  return made;
}

const list = (tag, items, attributes) => items?.length > 0 && element(tag, attributes, items.map((item) => element("li", null, item)));

// A table is one tab stop, and the arrow keys move inside it. `name` is the part of the address that sorts it.
function tableElements(table, name, address, go) {
  const button = (id, onclick, ...content) => element("button", { type: "button", id: `${name} ${id}`, tabindex: -1, onclick }, ...content);
  const headings = table.columns.map((column, index) => {
    const next = address.get(name) === column.heading ? `-${column.heading}` : column.heading;
    const order = table.sortedBy === column ? table.direction : null;
    return element("th", { scope: "col", "aria-sort": order }, button(index, () => go({ [name]: next }), column.heading));
  });
  const cellElement = (row, column, index) => {
    const { text, marks, opens, emphasis, words } = column.cell(row);
    const content = opens ? button(`${index} ${row.label}`, () => go({ column: "", ...opens }), text) : text;
    if (opens && opens.method === address.get("method") && (opens.column ?? null) === address.get("column")) {
      content.setAttribute("aria-current", "true");
    }
    const attributes = { scope: index ? null : "row", class: emphasis };
    return element(index ? "td" : "th", attributes, content, marks?.length > 0 && element("sup", null, ` ${marks}`), words && element("small", null, words));
  };
  const lines = table.rows.map((row) =>
    element("tr", { class: row.ranked || row.sweep ? null : "unranked" }, table.columns.map((column, index) => cellElement(row, column, index))),
  );
  const grid = element("table", { "aria-label": table.title, onkeydown: moveFocus }, element("thead", null, element("tr", null, headings)), element("tbody", null, lines));
  grid.querySelector("button").tabIndex = 0;
  grid.addEventListener("focusin", (event) => {
    grid.querySelector('[tabindex="0"]').tabIndex = -1;
    event.target.tabIndex = 0;
  });
  return [element("div", { class: "figures" }, grid), element("p", { class: "caption" }, table.caption), list("ol", table.notes, { class: "caption" })];
}

function moveFocus(event) {
  const step = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] }[event.key];
  if (!step || event.altKey || event.metaKey) return; // those go back and forward
  const [rows, cell] = [event.currentTarget.rows, event.target.parentElement];
  let [row, column, next] = [cell.parentElement.rowIndex, cell.cellIndex];
  do next = rows[(row += step[0])]?.cells[(column += step[1])];
  while (next && !next.querySelector("button"));
  if (!next) return;
  event.preventDefault();
  next.querySelector("button").focus({ preventScroll: true });
  next.scrollIntoView({ block: "nearest", inline: "nearest" });
}

// A dot for each [name, value], on an axis from the least value to the greatest.
function dotChart(title, points, text, scale = (value) => value) {
  const places = points.map(([, value]) => scale(value));
  const [least, greatest] = [Math.min(...places), Math.max(...places)];
  const parts = points.flatMap(([name, value], index) => [
    element("span", null, name),
    element("span", { class: "track" }, element("i", { style: `left: ${(100 * (places[index] - least)) / (greatest - least || 1)}%` })),
    element("span", null, text(value)),
  ]);
  return points.length > 0 && element("figure", null, element("figcaption", null, element("b", null, title)), element("div", { class: "chart" }, parts));
}

function chartElements(view) {
  const { metric, table } = view;
  const points = (value) => view.rows.map((row) => [row.label, value(row)]).filter(([, x]) => Number.isFinite(x));
  const seconds = (row) => standingOf(view, metric, row).length > 0 && table.views[view.number].seconds[row.index];
  return [
    dotChart("Mean rank", points((row) => standingOf(view, metric, row)[1]), (rank) => rank.toFixed(2)),
    dotChart(`${metric.title} (${metric.unit}), mean`, points((row) => standingOf(view, metric, row)[2]), (mean) => mean.toFixed(1)),
    dotChart("Training time (s), geometric mean", points(seconds), String, Math.log),
  ];
}
