// The panel beside the table: a method's card, or one cell's seeds and command.

function plainTable(headings, lines) {
  const line = (tag, texts) => element("tr", null, texts.map((text) => element(tag, null, text)));
  return lines.length > 0 && element("table", null, element("thead", null, line("th", headings)), element("tbody", null, lines.map((texts) => line("td", texts))));
}

function commandElements(command) {
  const code = element("code", null, command);
  const copy = async ({ target }) => {
    getSelection().selectAllChildren(code);
    try {
      await navigator.clipboard.writeText(command);
      target.textContent = "Copied";
    } catch {
      target.textContent = "Selected: press Ctrl+C";
    }
  };
  return [element("pre", null, code), element("button", { type: "button", "aria-live": "polite", onclick: copy }, "Copy")];
}

function settingsElements(row) {
  return [
    row.settings.length > 0 && element("h3", null, "Hyper-parameters"),
    plainTable(["Name", "First trial", "Search"], row.settings),
    row.earlyTrials.length > 0 && element("p", null, `Before any draw, a search tries: ${row.earlyTrials.join("; then ")}.`),
  ];
}

function cardElements(row) {
  const { title, summary, citation, link, family, cost, checked, differences } = row.card;
  const facts = { "Name in papers": title, Family: family, Cost: cost, Checked: checked, "Ran on": row.machines };
  return [
    element("h2", null, row.title),
    element("p", null, summary),
    element("p", null, /^https?:\/\//.test(link) ? element("a", { href: link }, citation || link) : citation),
    list("ul", [...Object.entries(facts).filter(([, text]) => text).map((fact) => fact.join(": ")), ...row.notes]),
    ...settingsElements(row),
    differences && element("h3", null, "Differences from its paper or its authors' code"),
    list("ul", differences),
  ];
}

function cellElements(view, row, column) {
  const { runs = [], values, whyNoCommand, warning, failures, ...cell } = row.cells[column.index];
  const [command, notes] = [cell.command, cell.notes].map((indices) => textsOf(indices).join(""));
  const [leader, , lead] = view.metric.leads[column.index] ?? [];
  const metrics = view.table.metrics.filter((one) => [view.metric.key, view.metric.partner].includes(one.key));
  const figures = (run) => metrics.map((metric) => values[view.table.metrics.indexOf(metric)][run]?.toFixed(2) ?? "n/a");
  const lines = runs.map(([seed, name, selected], run) => [seed, ...figures(run), [board.texts[selected] || "the first trial", element("br"), element("code", null, name)]]);
  return [
    element("h2", null, `${row.title} on ${column.dataset}, ${column.noise}`),
    element("p", null, leader === row.index ? lead : notes),
    plainTable(["Seed", ...metrics.map((metric) => metric.title), "Selected settings, and run"], lines),
    list("ul", failures),
    warning && element("p", null, `Warning: ${warning}`),
    ...(command ? [element("h3", null, "Command"), ...commandElements(command)] : []),
    command && element("p", { class: "caption" }, "The command makes these runs with their recorded settings, or says why your version of pmlbench cannot. To run another method here, change --method, and leave out --recorded and --set."),
    whyNoCommand && element("p", null, whyNoCommand),
    ...settingsElements(row),
  ];
}
