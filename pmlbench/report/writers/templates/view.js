// From the board's data and the reader's choices to plain tables of text. Nothing here touches the page.
// Every figure, rank and test comes from writers/views.py.

const board = JSON.parse(document.getElementById("data").textContent);
const unique = (values) => [...new Set(values)];
const sentences = (texts) => texts.filter(Boolean).join(" ");
const textsOf = (indices = []) => indices.map((index) => board.texts[index]);
const familiesOf = (row) => (row.card.family ?? "").split(",").map((part) => part.trim()).filter(Boolean);
for (const table of board.tables) for (const items of [table.rows, table.columns]) items.forEach((item, index) => (item.index = index));

// Return the options of each selector as [value, text], and what is chosen. An unknown value gives way to the first.
function viewOf(address) {
  const [options, chosen] = [{}, {}];
  const choose = (name, choices) => {
    options[name] = choices.map(([value, , text]) => [value, text ?? (value || "All")]);
    const [value, content] = choices.find(([one]) => one === address.get(name)) ?? choices[0];
    chosen[name] = value;
    return content;
  };
  const table = choose("table", board.tables.map((one, index) => [`${index + 1}`, one, one.heading]));
  const metric = choose("metric", table.metrics.map((one) => [one.key, one, one.title]));
  const number = choose("noise", choose("dataset", table.choices));
  const columns = table.views[number].columns.map((index) => table.columns[index]);
  const ranked = (metric.views[number].standings ?? []).map(([index]) => table.rows[index]);
  const present = unique([...ranked, ...table.rows]).filter((row) => columns.some((column) => !row.cells[column.index].missing));
  const family = choose("family", ["", ...unique(present.flatMap(familiesOf)).sort()].map((one) => [one, one]));
  const rows = present.filter((row) => !family || familiesOf(row).includes(family));
  return { options, chosen, table, metric, number, columns, rows, ...metric.views[number] };
}

const numberCell = (value, text, otherwise = "n/a") => (Number.isFinite(value) ? { text: text(value), value } : { text: otherwise });
const standingOf = (view, metric, row) => metric.views[view.number].standings?.find(([index]) => index === row.index) ?? [];

function figureColumn(column, metric, heading, marks) {
  const cell = (row) => {
    const [text, value, spread] = metric.figures[row.index][column.index];
    const { missing, notes } = row.cells[column.index];
    const [leader, lead] = metric.leads[column.index] ?? [];
    const opens = !missing && { method: row.label, column: `${column.dataset} ${column.noise}` };
    const emphasis = metric.podiums[column.index][row.index];
    return { text, value, spread, opens, emphasis, marks: marks(textsOf(notes)), words: leader === row.index && lead };
  };
  return { heading: `${column.dataset}\n${heading}`, higher: metric.higher, hasSpread: true, cell };
}

// A text table has columns, each with a heading and a function that gives its cell in a row.
function figuresTable(view, sweep) {
  const { metric } = view;
  const partner = view.table.metrics.find((one) => one.key === metric.partner);
  const shown = [[metric, ""], ...(partner ? [[partner, "\ncalibrated"]] : [])];
  const rows = view.rows.filter((row) => row.sweep === sweep);
  const notes = unique(rows.flatMap((row) => row.notes));
  const marks = (texts) => texts.map((note) => 1 + notes.indexOf(note)).sort((a, b) => a - b);
  const columns = [{ heading: "Method", cell: (row) => ({ text: row.title, marks: marks(row.notes), opens: { method: row.label } }) }];
  for (const [one, suffix] of sweep ? [] : shown) {
    columns.push({ heading: `Mean\nrank${suffix}`, cell: (row) => numberCell(standingOf(view, one, row)[1], (rank) => rank.toFixed(2), "none") });
  }
  const hasGap = view.gaps && !sweep;
  const gap = (row) => numberCell(view.gaps[row.index], (share) => `${share}%`);
  if (hasGap) columns.push({ heading: `Gap\nclosed\n${view.gapExtent ?? ""}`.trim(), higher: true, cell: gap });
  for (const column of view.columns) {
    columns.push(...shown.map(([one, suffix]) => figureColumn(column, one, column.noise + suffix, marks)));
    const quoted = new Map(Object.entries(metric.quoted[column.index] ?? {}));
    const cell = (row) => numberCell(quoted.get(row.label), (figure) => figure.toFixed(2));
    if (quoted.size && !sweep) columns.push({ heading: `${column.dataset}\n${column.noise}\nquoted`, higher: metric.higher, cell });
  }
  const ranking = [view.table.views[view.number].caption, view.chosen.family && "Ranks and leads are among all methods, shown or not.", board.podium];
  const caption = sentences([metric.caption, ...(sweep ? ["A sweep stands outside the ranking."] : ranking), hasGap && view.table.gapCaption]);
  const lead = !sweep && (view.columns.length > 1 ? view.lead : metric.leads[view.columns[0].index]?.[2]);
  return { title: sweep ? `${metric.title} of ${sweep}` : metric.title, lead, caption, columns, rows, notes, sweep };
}

// One method, by default the leader of the view, against every other.
function testsTable(view, wanted) {
  const methods = view.rows.filter((row) => row.index in view.metric.outcomes);
  const ours = methods.find((row) => row.label.toLowerCase() === (wanted ?? board.reference)?.toLowerCase()) ?? methods[0];
  const rows = view.rows.filter((row) => row.ranked && row !== ours);
  if (!ours || !rows.length) return null;
  const outcome = (row, column) => view.metric.outcomes[ours.index][row.index * view.table.columns.length + column.index];
  const count = (row, letter) => view.columns.filter((column) => outcome(row, column) === letter).length;
  const counts = (heading, letter) => ({ heading, higher: true, cell: (row) => numberCell(count(row, letter), String) });
  const pValue = (row) => numberCell(view.wilcoxon[ours.index]?.[row.index], String, "incomplete");
  const columns = [
    { heading: "Rival", cell: (row) => ({ text: row.title }) },
    counts("Wins", "w"),
    counts("Ties", "t"),
    counts("Losses", "l"),
    rows.some((row) => count(row, "f")) && counts("Too few seeds", "f"),
    view.wilcoxon && { heading: "Wilcoxon-Holm p", cell: pValue },
  ].filter(Boolean);
  const caption = sentences([`The settings that ${ours.label} wins, ties and loses,`, view.table.seedTests, "A tie is within seed noise.", ...textsOf(view.tests)]);
  return { title: `${ours.label} against each rival, on ${view.metric.title}`, caption, columns, rows, notes: [], ours, methods };
}

// Return the table with its rows sorted by the column with this heading: best first, or reversed after a "-".
function sorted(table, choice) {
  const column = table.columns.find((one) => [one.heading, `-${one.heading}`].includes(choice));
  if (!column) return table;
  const sign = (choice === column.heading) === Boolean(column.higher) ? -1 : 1;
  const compare = ([, a], [, b]) => {
    const lacking = (a.value === undefined) - (b.value === undefined); // such a cell comes last either way
    return lacking || sign * (a.value === undefined ? a.text.localeCompare(b.text, "en", { numeric: true }) : a.value - b.value);
  };
  const rows = table.rows.map((row) => [row, column.cell(row)]).sort(compare).map(([row]) => row);
  return { ...table, rows, sortedBy: column, direction: sign > 0 ? "ascending" : "descending" };
}
