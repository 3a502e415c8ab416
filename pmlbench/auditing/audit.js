// A pair is a row with one label. It is known by its position in the arrays of `pairs`.
const element = (id) => document.getElementById(id);
const content = JSON.parse(element("content").textContent);
const { pairs, labelNames, rowNumbers, rowNames } = content;
const form = element("filters");
const list = element("pairs");
const everyPair = [...pairs.row.keys()];
const PAGE_SIZE = 50;
const count = (number) => number.toLocaleString("en");

let shown = []; // the pairs that pass the filters, in order
let page = 0;
let current = 0; // the position in `shown` that the keys act on
let verdicts = [];

// Verdicts. Each has its own key in the storage, so that two tabs cannot write over each other's.

const storageKey = (pair) => `${content.storageKey}${pairs.row[pair]}:${pairs.label[pair]}`;

function loadVerdicts() {
  let stored = new Map();
  try {
    stored = new Map(Object.entries(localStorage));
  } catch {
    warnOfLoss();
  }
  verdicts = pairs.verdict.map((given, pair) => {
    const [replaced, verdict] = stored.get(storageKey(pair))?.split(">") ?? [];
    // A verdict that the audit was given wins, unless the stored one was made to replace it.
    return verdict !== undefined && (!given || given === replaced) ? verdict : given;
  });
}

function setVerdict(pair, verdict) {
  verdicts[pair] = verdict;
  try {
    localStorage.setItem(storageKey(pair), `${pairs.verdict[pair]}>${verdict}`);
  } catch {
    warnOfLoss();
  }
  showVerdicts();
}

function warnOfLoss() {
  element("unsaved").hidden = false;
  window.onbeforeunload = (event) => event.preventDefault();
}

function download() {
  // A spreadsheet would run text that starts like a formula, but for an apostrophe.
  const cell = (text) => `"${text.replace(/^(?=\s*[=+\-@])/, "'").replaceAll('"', '""')}"`;
  const lines = everyPair.filter((pair) => verdicts[pair]).map((pair) => {
    const row = pairs.row[pair];
    return [rowNumbers[row], cell(rowNames[row] ?? ""), cell(labelNames[pairs.label[pair]]), verdicts[pair]].join(",");
  });
  const file = new Blob([["\ufeffrow,name,label,verdict", ...lines, ""].join("\n")], { type: "text/csv" });
  Object.assign(document.createElement("a"), { href: URL.createObjectURL(file), download: content.fileName }).click();
  element("finish").scrollIntoView();
}

// The list

const VIEWS = {
  all: (pair) => pairs.kind[pair] !== "missing",
  removed: (pair) => pairs.kind[pair] === "removed",
  borderline: (pair) => pairs.borderline[pair],
  kept: (pair) => pairs.kind[pair] === "kept",
  missing: (pair) => pairs.kind[pair] === "missing",
  reviewed: (pair) => verdicts[pair],
};
const FIRST_SORT = { borderline: "border", missing: "trust" };
const LAST = 2; // the place of a pair that has no probability
const SORTS = {
  doubt: (pair) => pairs.probability[pair] ?? LAST,
  trust: (pair) => -(pairs.probability[pair] ?? -LAST),
  border: (pair) => Math.abs((pairs.probability[pair] ?? LAST + 1) - content.border),
  row: (pair) => pairs.row[pair],
  label: (pair) => pairs.label[pair],
};

const candidatesOfRow = rowNumbers.map(() => []);
for (const pair of everyPair.filter(VIEWS.all)) candidatesOfRow[pairs.row[pair]].push(pairs.label[pair]);

function applyFilters(firstPage = 0) {
  const { view, label, sort, search } = Object.fromEntries(new FormData(form));
  const words = search.trim().toLowerCase();
  const wantedRow = words.match(/^row (\d+)$/)?.[1];
  const matches = rowNumbers.map((number, row) =>
    wantedRow ? number === Number(wantedRow) : `${rowNames[row] ?? ""}\n${content.texts[row] ?? ""}`.toLowerCase().includes(words),
  );
  shown = everyPair
    .filter((pair) => VIEWS[view](pair) && (!label || pairs.label[pair] === Number(label)) && matches[pairs.row[pair]])
    .sort((a, b) => SORTS[sort](a) - SORTS[sort](b));
  showPage(firstPage);
}

function showPage(wanted) {
  const pages = Math.max(1, Math.ceil(shown.length / PAGE_SIZE));
  page = Math.min(Math.max(Math.trunc(wanted) || 0, 0), pages - 1);
  current = page * PAGE_SIZE;
  list.replaceChildren(...shown.slice(current, current + PAGE_SIZE).map(line));
  history.replaceState({ filters: [...new FormData(form)], page }, "");
  element("empty").hidden = shown.length > 0;
  element("page").value = page + 1;
  element("position").textContent = `of ${count(pages)} (${count(shown.length)} in all)`;
  element("previous").disabled = page === 0;
  element("next").disabled = page === pages - 1;
  showVerdicts();
}

function line(pair) {
  const item = element("pair").content.firstElementChild.cloneNode(true);
  const row = pairs.row[pair];
  const others = candidatesOfRow[row].filter((label) => label !== pairs.label[pair]).map((label) => labelNames[label]);
  const place = [`Row ${rowNumbers[row]}`, rowNames[row], others.length && `also tagged ${others.join(", ")}`];
  item.className = pairs.kind[pair];
  item.querySelector(".label").textContent = labelNames[pairs.label[pair]];
  item.querySelector(".outcome").textContent = outcome(pair);
  item.querySelector(".text").textContent = content.texts[row] ?? "";
  item.querySelector(".place").textContent = place.filter(Boolean).join(" · ");
  const image = content.thumbnails[row] ?? content.links[row];
  if (image) item.querySelector("img").src = image;
  if (content.links[row]) item.querySelector(".image").href = content.links[row];
  item.querySelector(".image").hidden = !image;
  return item;
}

function outcome(pair) {
  const fate = pairs.kind[pair] === "missing" ? "no candidate" : pairs.kind[pair];
  if (pairs.verdict[pair]) return `${fate}, with a verdict from an earlier review`;
  if (pairs.probability[pair] === null) return `${fate}, not judged`;
  const percent = 100 * pairs.probability[pair];
  return `${percent < 0.1 ? "under 0.1" : percent > 99.9 ? "over 99.9" : percent.toFixed(1)}% likely, ${fate}`;
}

function showVerdicts() {
  [...list.children].forEach((item, position) => {
    for (const button of item.querySelectorAll("button")) {
      button.setAttribute("aria-pressed", verdicts[shown[page * PAGE_SIZE + position]] === button.value);
    }
  });
  const given = verdicts.filter(Boolean).length;
  element("download").textContent = `Download ${count(given)} verdict${given === 1 ? "" : "s"}`;
  element("download").disabled = given === 0;
}

function moveTo(position) {
  if (position < 0 || position >= shown.length) return;
  if (Math.floor(position / PAGE_SIZE) !== page) showPage(position / PAGE_SIZE);
  current = position;
  list.children[position % PAGE_SIZE].focus();
}

function turnTo(wanted) {
  showPage(wanted);
  element("review").scrollIntoView();
}

function sortSummary(heading) {
  const body = element("summary").tBodies[0];
  const descending = heading.ariaSort ? heading.ariaSort === "ascending" : heading.cellIndex > 0;
  const value = (row) => row.cells[heading.cellIndex]?.dataset.value ?? "-1";
  const compare = (a, b) => (heading.cellIndex ? a - b : a.localeCompare(b, undefined, { numeric: true }));
  for (const other of heading.parentElement.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", descending ? "descending" : "ascending");
  body.append(...[...body.rows].sort((a, b) => compare(value(a), value(b)) * (descending ? -1 : 1)));
}

// Events

const positionOf = (target) => page * PAGE_SIZE + [...list.children].indexOf(target.closest("li"));

form.addEventListener("submit", (event) => event.preventDefault());
form.addEventListener("input", ({ target }) => {
  if (target.name === "view") form.elements.sort.value = FIRST_SORT[target.value] ?? "doubt";
  applyFilters();
});
element("summary").addEventListener("click", ({ target }) => {
  const { view, label } = target.dataset;
  if (target.matches("thead button")) sortSummary(target.parentElement);
  if (!view) return;
  const state = { view, label, sort: FIRST_SORT[view] ?? "doubt", search: "" };
  for (const [name, value] of Object.entries(state)) form.elements[name].value = value;
  applyFilters();
  element("review").scrollIntoView();
});
list.addEventListener("focusin", ({ target }) => (current = positionOf(target)));
list.addEventListener("click", ({ target }) => {
  if (!target.matches("button")) return;
  const pair = shown[(current = positionOf(target))];
  setVerdict(pair, verdicts[pair] === target.value ? "" : target.value);
});
document.addEventListener("keydown", (event) => {
  const key = event.key.toLowerCase();
  const isTyping = event.target.matches("select, input:not([type=radio])");
  if (isTyping || event.ctrlKey || event.metaKey || event.altKey || !shown.length || !/^[tfujk]$/.test(key)) return;
  event.preventDefault();
  // The first key only shows the line, so that no verdict is given unseen.
  if (!list.contains(document.activeElement)) return moveTo(current);
  if ("tfu".includes(key)) setVerdict(shown[current], { t: "true", f: "false", u: "" }[key]);
  if (key !== "u") moveTo(current + (key === "k" ? -1 : 1));
});
element("previous").addEventListener("click", () => turnTo(page - 1));
element("next").addEventListener("click", () => turnTo(page + 1));
element("page").addEventListener("change", ({ target }) => turnTo(target.value - 1));
element("download").addEventListener("click", download);
window.addEventListener("storage", () => {
  loadVerdicts();
  showVerdicts();
});

// A reload comes back to the same filters and page.
for (const [name, value] of history.state?.filters ?? []) form.elements[name].value = value;
form.elements.label.selectedIndex = Math.max(form.elements.label.selectedIndex, 0); // a rerun may have fewer labels
loadVerdicts();
applyFilters(history.state?.page);
