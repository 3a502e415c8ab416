// What the user does. The keys act on the marked line, and the mark follows the scrolling, so no verdict is given unseen.
let marked;
const undoings = []; // for each verdict given here, the earlier one and where the line was

function mark(item) {
  marked?.removeAttribute("aria-current");
  marked = item;
  marked?.setAttribute("aria-current", "true");
}

function isOnScreen(item) {
  const [box, gauges, footer] = [item, element("gauges"), element("footer")].map((one) => one.getBoundingClientRect());
  const visible = Math.min(box.bottom, footer.top) - Math.max(box.top, gauges.bottom, 0);
  return box.height > 0 && visible >= Math.min(box.height, footer.top / 2) - 1;
}

function keepMarkOnScreen() {
  if (!marked || !isOnScreen(marked)) mark(lines().find((item) => !verdictOf(item.pair) && isOnScreen(item)));
}

function goTo(item) {
  if (!item) return;
  mark(item);
  item.focus({ preventScroll: true });
  item.scrollIntoView({ block: "nearest" });
}

function turnTo(changes) {
  show(changes);
  // A row of the sample is read from its top.
  const [top, cover] = [element(place.tab === "sample" ? "row" : "tabs"), element("gauges").offsetHeight];
  window.scrollBy(0, Math.min(top.getBoundingClientRect().top - cover, 0));
  keepMarkOnScreen();
}

const turnBy = (steps) => turnTo(place.tab === "sample" ? { step: place.step + steps } : { page: place.page + steps });
const isOpen = (item) => !verdictOf(item.pair);
const firstOpenStep = (start) => sample.order.findIndex((row, step) => step >= start && tally(row).blank);

function move(steps) {
  const next = lines()[lines().indexOf(marked) + steps];
  if (next) return goTo(next);
  if (element(steps > 0 ? "next" : "previous").disabled) return;
  turnBy(steps);
  goTo(lines().at(steps > 0 ? 0 : -1));
}

function moveOnInSample() {
  const next = lines().slice(lines().indexOf(marked)).find(isOpen);
  const step = next ? -1 : firstOpenStep(place.step + 1);
  if (step >= 0) turnTo({ step });
  goTo(next ?? lines().find(isOpen));
}

function judge(pair, verdict) {
  undoings.push({ pair, verdict: verdictOf(pair), place: { ...place }, shown, filters: [...new FormData(form)] });
  element("undo").disabled = false;
  setVerdict(pair, verdict);
  showVerdicts();
}

function undo() {
  const last = undoings.pop();
  if (!last) return;
  element("undo").disabled = !undoings.length;
  setVerdict(last.pair, last.verdict);
  for (const [name, value] of last.filters) form.elements[name].value = value;
  shown = last.shown;
  turnTo(last.place);
  goTo(lines().find((item) => item.pair === last.pair));
}

function addLabel(control) {
  const input = control.elements.label;
  const label = labelNames.includes(input.value) ? labelNames.indexOf(input.value) : foldedLabels.indexOf(fold(input.value));
  input.setCustomValidity(label < 0 ? "Choose one of the data set's labels." : "");
  if (!input.reportValidity()) return;
  const pair = pairOf(control.row, label);
  judge(pair, "true");
  input.value = "";
  const beside = control.closest("li")?.pair;
  if (beside !== undefined && !shown.includes(pair)) shown = shown.flatMap((one) => (one === beside ? [one, pair] : one));
  show();
  input.blur();
  const here = lines().find((item) => item.pair === beside);
  goTo(here ?? lines().find(isOpen) ?? lines().at(-1));
}

document.addEventListener("keydown", (event) => {
  const key = event.key?.toLowerCase();
  const isTyping = event.target.matches("select, input:not([type=radio])");
  if (isTyping || event.ctrlKey || event.metaKey || event.altKey || !/^[tfujk]$/.test(key)) return;
  event.preventDefault();
  if (event.repeat && "tfu".includes(key)) return;
  if (key === "u") return undo();
  keepMarkOnScreen();
  if (!marked) return goTo(lines().find(isOnScreen) ?? lines().find(isOpen) ?? lines()[0]);
  if ("jk".includes(key)) return move(key === "j" ? 1 : -1);
  judge(marked.pair, key === "t" ? "true" : "false");
  if (place.tab === "sample") moveOnInSample();
  else move(1);
});
document.addEventListener("click", ({ target }) => {
  const { view, label = "" } = target.dataset;
  if (target.matches(".verdict button")) {
    mark(target.closest("li"));
    judge(marked.pair, verdictOf(marked.pair) === target.value ? "" : target.value);
  } else if (view) {
    applyFilters(Object.entries({ view, label, sort: FIRST_SORT[view] ?? "doubt", search: "" }));
    turnTo({ tab: "list", page: 0 });
  } else if (target.matches("#tabs button")) turnTo({ tab: target.value });
  else if (target.matches("thead button")) sortLabels(target.parentElement);
});
document.addEventListener("focusin", ({ target }) => target.closest("li") && mark(target.closest("li")));
document.addEventListener("submit", (event) => {
  event.preventDefault();
  if (event.target.matches(".add")) addLabel(event.target);
});
document.addEventListener("input", ({ target }) => {
  if (target.closest(".add")) target.setCustomValidity("");
  if (target.form !== form) return;
  if (target.name === "view") form.elements.sort.value = FIRST_SORT[target.value] ?? "doubt";
  applyFilters();
  show({ page: 0 });
  keepMarkOnScreen();
});
element("previous").addEventListener("click", () => turnBy(-1));
element("next").addEventListener("click", () => turnBy(1));
element("page").addEventListener("change", ({ target }) => turnTo({ [place.tab === "sample" ? "step" : "page"]: target.value - 1 }));
element("undo").addEventListener("click", undo);
element("download").addEventListener("click", () => {
  download();
  element("finish").scrollIntoView({ block: "nearest" });
});
window.addEventListener("scroll", keepMarkOnScreen);
window.addEventListener("storage", () => {
  loadVerdicts();
  showVerdicts();
});

// A reload comes back to the same tab, filters and page. The sample goes on after its checked rows.
loadVerdicts();
applyFilters(history.state?.filters);
form.elements.label.selectedIndex = Math.max(form.elements.label.selectedIndex, 0); // a rerun may have fewer labels
const step = firstOpenStep(checkedRows().length);
show({ tab: (sample.rows && history.state?.tab) || place.tab, page: history.state?.page, step: Math.max(step, 0) });
keepMarkOnScreen();
