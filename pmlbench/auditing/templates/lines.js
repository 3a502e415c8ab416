// What is on the screen: one row of the sample, a page of the list, or the labels.
const form = element("filters");
const PAGE_SIZE = 50;
const place = { tab: sample.rows ? "sample" : "list", step: 0, page: 0 }; // `step` is a position in the sample's order
let shown = []; // the list's pairs that pass the filters, in order

const VIEWS = {
  all: isCandidate,
  removed: (pair) => pairs.kind[pair] === "removed",
  borderline: (pair) => pairs.borderline[pair],
  kept: (pair) => pairs.kind[pair] === "kept",
  missing: (pair) => !isCandidate(pair),
  reviewed: verdictOf,
  changed: (pair) => pairs.changed[pair],
};
const FIRST_SORT = { borderline: "border", missing: "trust" };
const LAST = 2; // the place of a pair that has no probability, or was settled in an earlier round
const chance = (pair) => (pairs.verdict[pair] ? null : pairs.probability[pair]);
const SORTS = {
  doubt: (pair) => chance(pair) ?? LAST,
  trust: (pair) => -(chance(pair) ?? -LAST),
  border: (pair) => Math.abs((chance(pair) ?? LAST + 1) - content.border),
  row: (pair) => pairs.row[pair],
  label: (pair) => pairs.label[pair],
};

const fold = (text) => text.normalize("NFKC").toLowerCase().trim();
const foldedLabels = labelNames.map(fold);
const foldedRows = [];

// Each word must be in the pair's label, or in its row's text or name.
function searchFor(text) {
  const [words, number] = [fold(text).split(/\s+/), fold(text).match(/^row (\d+)$/)?.[1]];
  if (number) return (pair) => rowNumbers[pairs.row[pair]] === Number(number);
  const ofRow = (row) => (foldedRows[row] ??= fold(`${rowNames[row] ?? ""}\n${content.texts[row] ?? ""}`));
  return (pair) => words.every((word) => foldedLabels[pairs.label[pair]].includes(word) || ofRow(pairs.row[pair]).includes(word));
}

function applyFilters(values = []) {
  for (const [name, value] of values) form.elements[name].value = value;
  const { view, label, sort, search } = Object.fromEntries(new FormData(form));
  const [isInView, isFound] = [VIEWS[view] ?? VIEWS.all, searchFor(search)];
  shown = [...pairs.row.keys()]
    .filter((pair) => isInView(pair) && (!label || pairs.label[pair] === Number(label)) && isFound(pair))
    .sort((a, b) => SORTS[sort](a) - SORTS[sort](b));
}

const lines = () => [...document.querySelectorAll(`#${place.tab} li`)];
const isAdded = (pair) => !isCandidate(pair) && verdictOf(pair) === "true";

function show(changes = {}) {
  Object.assign(place, changes);
  const pages = Math.max(1, Math.ceil(shown.length / PAGE_SIZE));
  const within = (value, length) => Math.max(Math.min(Math.trunc(value) || 0, length - 1), 0);
  Object.assign(place, { page: within(place.page, pages), step: within(place.step, sample.order.length) });
  history.replaceState({ filters: [...new FormData(form)], tab: place.tab, page: place.page }, "");
  for (const tab of element("tabs").children) {
    tab.setAttribute("aria-selected", tab.value === place.tab);
    element(tab.value).hidden = tab.value !== place.tab;
  }
  const [at, length, noun] = place.tab === "sample" ? [place.step, sample.order.length, "row"] : [place.page, pages, "page"];
  Object.assign(element("previous"), { disabled: at === 0, ariaLabel: `Previous ${noun}` });
  Object.assign(element("next"), { disabled: at >= length - 1, ariaLabel: `Next ${noun}` });
  element("pages").hidden = place.tab === "labels";
  element("page").value = at + 1;
  element("page").ariaLabel = place.tab === "sample" ? "Row of the sample" : "Page";
  element("position").textContent =
    place.tab === "sample" ? `of ${count(Math.max(sample.rows, at + 1))} rows` : `of ${count(pages)} (${count(shown.length)} in all)`;
  if (place.tab === "sample") showSampleRow(sample.order[place.step]);
  if (place.tab === "list") {
    element("pairs").replaceChildren(...shown.slice(at * PAGE_SIZE, (at + 1) * PAGE_SIZE).map(listLine));
    element("empty").hidden = shown.length > 0;
  }
  showVerdicts();
}

// The model's opinion is left out here, as it would sway the verdicts that are to test it.
function showSampleRow(row) {
  const others = pairsOfRow[row].filter((pair) => !isCandidate(pair) && verdictOf(pair));
  describe(element("row"), row, []);
  element("tags").replaceChildren(...[...tagsOf(row), ...others].map((pair) => line("tag", pair, isCandidate(pair) ? "" : "no tag")));
}

function listLine(pair) {
  const item = line("pair", pair, outcome(pair));
  const others = pairsOfRow[pairs.row[pair]].filter((other) => other !== pair);
  const names = (words, some) => some.length && `${words} ${some.map((one) => labelNames[pairs.label[one]]).join(", ")}`;
  describe(item, pairs.row[pair], [names("also tagged", others.filter(isCandidate)), names("you added", others.filter(isAdded))]);
  return item;
}

function line(template, pair, remark) {
  const item = Object.assign(element(template).content.firstElementChild.cloneNode(true), { pair, className: pairs.kind[pair] });
  item.querySelector(".label").textContent = labelNames[pairs.label[pair]];
  item.querySelector(".outcome").textContent = remark;
  return item;
}

function describe(item, row, notes) {
  const [image, link] = [content.thumbnails[row] ?? content.links[row], item.querySelector(".image")];
  item.querySelector(".text").textContent = content.texts[row] ?? "";
  item.querySelector(".place").textContent = [`Row ${rowNumbers[row]}`, rowNames[row], ...notes].filter(Boolean).join(" · ");
  item.querySelector(".add").row = row;
  if (image) item.querySelector("img").src = image;
  if (content.links[row]) link.href = content.links[row];
  link.hidden = !image;
}

function outcome(pair) {
  const fate = isCandidate(pair) ? pairs.kind[pair] : "no tag";
  if (pairs.verdict[pair]) return `${fate}, with a verdict from an earlier round`;
  if (pairs.probability[pair] === null) return `${fate}, not judged`;
  const percent = 100 * pairs.probability[pair];
  return `${percent < 0.1 ? "under 0.1" : percent > 99.9 ? "over 99.9" : percent.toFixed(1)}% likely, ${fate}`;
}

function showVerdicts() {
  for (const item of lines()) {
    for (const button of item.querySelectorAll(".verdict button")) {
      button.setAttribute("aria-pressed", verdictOf(item.pair) === button.value);
    }
  }
  const listed = pairsToDownload();
  element("download").textContent = `Download ${counted(listed.filter(verdictOf).length, "verdict")}`;
  element("download").disabled = !listed.length;
  if (place.tab === "sample") showEstimate();
}

function sortLabels(heading) {
  const body = element("summary").tBodies[0];
  const descending = heading.ariaSort ? heading.ariaSort === "ascending" : heading.cellIndex > 0;
  const value = (row) => row.cells[heading.cellIndex]?.dataset.value ?? "-1";
  const compare = (a, b) => (heading.cellIndex ? a - b : a.localeCompare(b, undefined, { numeric: true }));
  for (const other of heading.parentElement.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", descending ? "descending" : "ascending");
  body.append(...[...body.rows].sort((a, b) => compare(value(a), value(b)) * (descending ? -1 : 1)));
}
