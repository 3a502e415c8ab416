// From the board's data and the reader's choices to plain tables of text. Nothing here touches the page.

const board = JSON.parse(document.getElementById("data").textContent);
const unique = (values) => [...new Set(values)];
const fixed = (value, digits = 1) => (value + 1e-9).toFixed(digits); // an exact half rounds up
const noiseKind = (column) => column.noise.split(":")[0];
const familiesOf = (row) => (row.card.family ?? "").split(",").map((part) => part.trim()).filter(Boolean);

// Return the options of each selector as [value, text], and what is chosen. An unknown value gives way to the first.
function viewOf(address) {
  const [options, chosen] = [{}, {}];
  const choose = (name, pairs) => {
    options[name] = pairs;
    return (chosen[name] = (pairs.find(([value]) => value === address.get(name)) ?? pairs[0])[0]);
  };
  const orAll = (values) => [["", "All"], ...unique(values).map((value) => [value, value])];
  const table = board.tables[choose("table", board.tables.map((one, index) => [`${index + 1}`, one.heading])) - 1];
  const key = choose("metric", table.metrics.map((one) => [one.key, one.title]));
  const dataset = choose("dataset", orAll(table.columns.map((column) => column.dataset)));
  const ofDataset = table.columns.filter((column) => !dataset || column.dataset === dataset);
  const noise = choose("noise", orAll(ofDataset.flatMap((column) => [noiseKind(column), column.noise])));
  const columns = ofDataset.filter((column) => !noise || [noiseKind(column), column.noise].includes(noise));
  const hasRun = (row) => columns.some((column) => row.cells[table.columns.indexOf(column)].status !== "missing");
  const present = table.rows.filter(hasRun);
  const family = choose("family", orAll(present.flatMap(familiesOf).sort()));
  return {
    options,
    chosen,
    table,
    metric: table.metrics.find((one) => one.key === key),
    columns,
    rows: present.filter((row) => !family || familiesOf(row).includes(family)),
  };
}

const cellOf = (view, row, column) => row.cells[view.table.columns.indexOf(column)];

// Return a cell's values by seed.
function seedsOf(view, row, column, metric) {
  const cell = cellOf(view, row, column);
  const values = cell.values[view.table.metrics.indexOf(metric)];
  return new Map(values.flatMap((value, index) => (value === null ? [] : [[cell.runs[index][0], value]])));
}

// Return NaN unless the cell has every seed of its column.
function completeMean(view, row, column, metric) {
  const seeds = seedsOf(view, row, column, metric);
  return seeds.size === column.seeds ? mean([...seeds.values()]) : NaN;
}

function standingsOf(view, metric) {
  const means = new Map(view.rows.map((row) => [row, view.columns.map((one) => completeMean(view, row, one, metric))]));
  const complete = view.rows.filter((row) => row.ranked && !means.get(row).some(Number.isNaN));
  const sign = metric.higher ? -1 : 1;
  const ranks = view.columns.map((_, index) => ranksOf(complete.map((row) => sign * means.get(row)[index])));
  const meanRanks = new Map(complete.map((row, index) => [row, mean(ranks.map((setting) => setting[index]))]));
  const order = [...view.rows].sort((a, b) => (meanRanks.get(a) ?? 1e9) - (meanRanks.get(b) ?? 1e9));
  return { means, ranks, meanRanks, order };
}

// Return the column of each row's percentage of the gap, or null where there is no gap.
function gapColumn(view, metric) {
  const ends = view.table.gap.ends.map((label) => view.table.rows.find((row) => row.label === label));
  if (metric.unit !== "%" || !ends.length) return null;
  const columns = view.columns.filter((one) => ends.every((row) => !Number.isNaN(completeMean(view, row, one, metric))));
  const total = (row) => sum(columns.map((column) => completeMean(view, row, column, metric)));
  const [floor, ceiling] = ends.map(total);
  if (ceiling === floor || ceiling > floor !== metric.higher) return null;
  const extent = columns.length < view.columns.length ? `\nin ${columns.length} of ${view.columns.length} settings` : "";
  const cell = (row) => numberCell((100 * (total(row) - floor)) / (ceiling - floor), (share) => `${Math.round(share)}%`);
  return { heading: `Gap\nclosed${extent}`, higher: true, cell };
}

const numberCell = (value, text, otherwise = "n/a") => (Number.isFinite(value) ? { text: text(value), value } : { text: otherwise });

function figureColumn(view, column, metric, heading) {
  const shown = (row) => (row.ranked ? +fixed(completeMean(view, row, column, metric)) : NaN);
  const podium = unique(view.rows.map(shown).filter(Number.isFinite)).sort((a, b) => (metric.higher ? b - a : a - b));
  const cell = (row) => {
    const values = [...seedsOf(view, row, column, metric).values()];
    const { status, runs } = cellOf(view, row, column);
    const opens = status === "missing" ? null : { method: row.label, column: `${column.dataset} ${column.noise}` };
    if (!values.length) return { text: runs ? "n/a" : status, opens };
    const spread = values.length > 1 ? deviation(values) : null;
    const lacking = values.length < column.seeds ? ` (${values.length} of ${column.seeds} seeds)` : "";
    const text = `${fixed(mean(values))}${spread === null ? "" : ` ± ${fixed(spread)}`}${lacking}`;
    return { text, value: mean(values), spread, opens, emphasis: ["best", "second"][podium.indexOf(shown(row))] };
  };
  return { heading: `${column.dataset}\n${heading}`, higher: metric.higher, hasSpread: true, cell };
}

// A text table has columns, each with a heading and a function that gives its cell in a row.
function figuresTable(view, sweep = null) {
  const { metric } = view;
  const partner = view.table.metrics.find((one) => one.key === metric.partner);
  const shown = [[metric, ""], ...(partner ? [[partner, "\ncalibrated"]] : [])];
  const rows = standingsOf(view, metric).order.filter((row) => row.sweep === sweep);
  const notes = unique(rows.flatMap((row) => row.notes));
  const marks = (row) => row.notes.map((note) => 1 + notes.indexOf(note)).sort((a, b) => a - b);
  const columns = [{ heading: "Method", cell: (row) => ({ text: row.title, marks: marks(row), opens: { method: row.label } }) }];
  for (const [one, suffix] of sweep ? [] : shown) {
    const { meanRanks } = standingsOf(view, one);
    columns.push({ heading: `Mean\nrank${suffix}`, cell: (row) => numberCell(meanRanks.get(row), (rank) => fixed(rank, 2), "none") });
  }
  const gap = sweep ? null : gapColumn(view, metric);
  if (gap) columns.push(gap);
  for (const column of view.columns) {
    columns.push(...shown.map(([one, suffix]) => figureColumn(view, column, one, column.noise + suffix)));
    const quoted = new Map(Object.entries(metric.quoted[view.table.columns.indexOf(column)] ?? {}));
    const cell = (row) => numberCell(quoted.get(row.label), (figure) => figure.toFixed(2));
    if (quoted.size && !sweep) columns.push({ heading: `${column.dataset}\n${column.noise}\nquoted`, higher: metric.higher, cell });
  }
  const ranking = "Ranks are among the methods and settings shown. Best in bold, second best in italics.";
  const caption = [metric.caption, sweep ? "A sweep stands outside the ranking." : ranking, gap && view.table.gap.caption];
  return { title: sweep ? `${metric.title} of ${sweep}` : metric.title, caption: caption.filter(Boolean).join(" "), columns, rows, notes };
}

// One method, by default the leader of the view, against every other.
function testsTable(view, wanted) {
  const { metric } = view;
  const { means, ranks, meanRanks, order } = standingsOf(view, metric);
  const methods = order.filter((row) => row.ranked);
  if (methods.length < 2) return null;
  const ours = methods.find((row) => row.label.toLowerCase() === (wanted ?? board.reference)?.toLowerCase()) ?? methods[0];
  const tally = (row) => {
    const counts = { win: 0, tie: 0, loss: 0, few: 0 };
    for (const column of view.columns) {
      const [first, second] = [ours, row].map((one) => seedsOf(view, one, column, metric));
      const gains = [...first].filter(([seed]) => second.has(seed)).map(([seed, value]) => (value - second.get(seed)) * (metric.higher ? 1 : -1));
      if (first.size && second.size) counts[pairedVerdict(gains, column.overlap, board.tests)]++;
    }
    if (!(counts.win + counts.tie + counts.loss)) return { text: counts.few ? "too few seeds" : "n/a" };
    const few = counts.few ? `, and too few seeds in ${counts.few}` : "";
    return { text: `${counts.win}/${counts.tie}/${counts.loss}${few}`, value: counts.win - counts.loss / (1 + view.columns.length) };
  };
  const rivals = meanRanks.has(ours) ? [...meanRanks.keys()].filter((row) => row !== ours) : [];
  const needed = 1 + Math.floor(Math.log2((2 * rivals.length) / board.tests.level));
  const tested = rivals.length && view.columns.length >= needed;
  const gaps = (row) => means.get(ours).map((value, index) => value - means.get(row)[index]);
  const pValues = tested ? holm(rivals.map((row) => signedRankTest(gaps(row)))) : [];
  const { leastSeeds, leastMethods, leastSettings } = board.tests;
  const overall = meanRanks.size >= leastMethods && ranks.length >= leastSettings ? friedmanTest(ranks) : NaN;
  const caption = [
    `Settings that ${ours.label} wins, ties and loses, over ${leastSeeds} or more seeds (${view.table.test}). The level is that of each test alone.`,
    Number.isNaN(overall)
      ? `Friedman's test needs ${leastMethods} methods that differ, in ${leastSettings} or more settings.`
      : `Friedman's test over the settings: p = ${overall.toPrecision(2)}.`,
    !tested && rivals.length && `With this many rivals, Wilcoxon's test needs ${needed} settings to find any difference.`,
    "Settings that share a data set are not independent.",
  ];
  const wilcoxon = (row) => numberCell(pValues[rivals.indexOf(row)], (p) => p.toPrecision(2), tested ? "incomplete" : "not tested");
  return {
    title: `${ours.label} against each rival, on ${metric.title}`,
    caption: caption.filter(Boolean).join(" "),
    columns: [
      { heading: "Rival", cell: (row) => ({ text: row.title }) },
      { heading: "Win/tie/loss", higher: true, cell: tally },
      { heading: "Wilcoxon-Holm p", cell: wilcoxon },
    ],
    rows: methods.filter((row) => row !== ours),
    notes: [],
    ours,
    methods,
  };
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
