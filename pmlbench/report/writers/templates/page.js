const metric = document.getElementById("metric");
const dataset = document.getElementById("dataset");

function showChoice() {
  for (const part of document.querySelectorAll("[data-metric]")) part.hidden = part.dataset.metric !== metric.value;
  for (const part of document.querySelectorAll("[data-dataset]")) {
    part.hidden = dataset.value !== "" && part.dataset.dataset !== dataset.value;
  }
}

function sortBy(heading) {
  const ascending = heading.getAttribute("aria-sort") === "descending";
  for (const other of heading.parentElement.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", ascending ? "ascending" : "descending");
  const body = heading.closest("table").tBodies[0];
  const compare = (first, second) => {
    const [a, b] = [first, second].map((row) => row.cells[heading.cellIndex]);
    const lacking = (a.dataset.value === undefined) - (b.dataset.value === undefined);
    if (lacking) return lacking; // a cell with no figure comes last either way
    const order = a.dataset.value ? a.dataset.value - b.dataset.value : a.textContent.localeCompare(b.textContent);
    return ascending ? order : -order;
  };
  body.append(...[...body.rows].sort(compare));
}

function reveal(hash) {
  const target = document.getElementById(hash.slice(1));
  for (let part = target; part; part = part.parentElement.closest("details")) part.open = true;
  target?.querySelector("summary")?.focus();
}

document.getElementById("choices").hidden = false;
document.getElementById("choices").addEventListener("change", showChoice);
document.addEventListener("click", (event) => {
  if (event.target.matches("th button")) sortBy(event.target.parentElement);
  if (event.target.matches("td a")) setTimeout(() => reveal(event.target.hash));
});
showChoice();
reveal(location.hash);
