// The address holds every choice, so that Back, a reload and a shared link all give the same view.

const part = (id) => document.getElementById(id);
const address = () => new URLSearchParams(location.hash.slice(1));
const fill = (parent, children) => parent.replaceChildren(...children.filter(Boolean));
const choice = ([value, text]) => element("option", { value }, text);

function go(changes) {
  const next = address();
  for (const [name, value] of Object.entries(changes)) value ? next.set(name, value) : next.delete(name);
  location.hash = `${next}` || "#/"; // an empty one would scroll to the top
}

function showResults(view, now) {
  const tables = unique(view.rows.map((row) => row.sweep)).flatMap((sweep, index) => {
    const name = index ? `sort${index}` : "sort";
    const table = sorted(figuresTable(view, sweep), now.get(name));
    const saving = ([suffix, text]) => [" ", element("button", { type: "button", onclick: () => download(table, view, suffix) }, text)];
    const downloads = element("p", null, "Download this view:", ...[["tex", "LaTeX"], ["csv", "CSV"]].map(saving));
    return [element("h2", null, table.title), table.lead && element("p", { class: "lead" }, table.lead), ...tableElements(table, name, now, go), downloads];
  });
  const hint = element("p", { class: "caption" }, "The words under a best figure say whether its lead over every rival is more than seed noise. Choose a method for its card, or a figure for its seeds and command. Arrow keys move inside a table.");
  fill(part("results"), [...tables, hint]);
}

// A table scrolls sideways in a box of its own, so CSS alone cannot hold its headings at the top of the window.
function holdHeadings() {
  for (const box of document.querySelectorAll(".figures")) box.style.setProperty("--top", `${Math.max(0, -box.getBoundingClientRect().top)}px`);
}

function showTests(view, now) {
  const table = testsTable(view, now.get("against"));
  if (!table) return fill(part("tests"), []);
  const select = element("select", { id: "against", onchange: () => go({ against: select.value }) }, table.methods.map((row) => choice([row.label, row.label])));
  select.value = table.ours.label;
  const label = element("label", { for: "against" }, "Method to test");
  fill(part("tests"), [element("h2", null, table.title), label, select, ...tableElements(sorted(table, now.get("sort-tests")), "sort-tests", now, go)]);
}

function showPlots(view) {
  const { table, dataset, noise, family } = view.chosen;
  const isWhole = !dataset && !noise && !family && view.metric === view.table.metrics[0];
  const drawn = [...document.querySelectorAll("figure[data-table]")];
  for (const plot of drawn) {
    const fits = plot.dataset.dataset ? view.columns.some((column) => column.dataset === plot.dataset.dataset) : isWhole;
    plot.hidden = plot.dataset.table !== table || !fits;
  }
  const others = drawn.some((plot) => !plot.hidden) && element("h2", null, "Plots on these data sets");
  const machines = view.table.machines && element("p", { class: "caption" }, view.table.machines);
  fill(part("plots"), [element("h2", null, "Accuracy and cost in this view"), element("div", { class: "charts" }, chartElements(view)), machines, others]);
}

function showDetails(view, now) {
  const row = view.table.rows.find((one) => one.label === now.get("method"));
  const column = view.table.columns.find((one) => `${one.dataset} ${one.noise}` === now.get("column"));
  const close = element("button", { type: "button", onclick: closeDetails }, "Close");
  const [panel, item] = [part("details"), `${now.get("method")} ${now.get("column")}`];
  panel.hidden = !row;
  fill(panel, row ? [close, ...(column ? cellElements(view, row, column) : cardElements(row))] : []);
  if (panel.dataset.item !== item) panel.scrollTo(0, 0);
  panel.dataset.item = item;
}

function closeDetails() {
  document.querySelector(".figures [aria-current]")?.focus();
  go({ method: "", column: "" });
}

// Tables are built anew, so their scroll positions and the focus are carried over.
function show() {
  const [now, focused] = [address(), document.activeElement.id];
  const view = viewOf(now);
  const scrolled = [...document.querySelectorAll(".figures")].map((box) => [box.scrollLeft, box.scrollTop]);
  for (const select of part("choices").elements) {
    fill(select, view.options[select.name].map(choice));
    select.value = view.chosen[select.name];
    select.parentElement.hidden = select.length < 2;
  }
  showResults(view, now);
  showTests(view, now);
  showPlots(view);
  showDetails(view, now);
  document.querySelectorAll(".figures").forEach((box, index) => box.scrollTo(...(scrolled[index] ?? [0, 0])));
  holdHeadings();
  const target = part(focused);
  target?.focus({ preventScroll: true });
  if (target?.hasAttribute("aria-current")) {
    target.scrollIntoView({ block: "nearest", inline: "nearest" });
    part("details").focus();
  }
}

part("choices").onchange = ({ target }) => go({ [target.name]: target.value });
for (const link of document.querySelectorAll("[data-jump]")) {
  link.onclick = (event) => {
    event.preventDefault(); // the link's fragment would replace the view's
    part(link.hash.slice(1)).focus();
    part(link.hash.slice(1)).scrollIntoView();
  };
}
addEventListener("keydown", (event) => event.key === "Escape" && !part("details").hidden && closeDetails());
addEventListener("scroll", holdHeadings, { passive: true });
addEventListener("hashchange", show);
show();
