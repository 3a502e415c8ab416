// The page's data and the user's verdicts. A pair is a row with one label, known by its position in the arrays of `pairs`.
const element = (id) => document.getElementById(id);
const content = JSON.parse(element("content").textContent);
const { pairs, labelNames, rowNumbers, rowNames, rowKeys } = content;
const count = (number) => number.toLocaleString("en");
const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
const isCandidate = (pair) => pairs.kind[pair] !== "missing";

const pairsOfRow = rowNumbers.map(() => []);
pairs.row.forEach((row, pair) => pairsOfRow[row].push(pair));

// Returns a row's pair with a label. One that the audit did not list is made.
function pairOf(row, label) {
  const known = pairsOfRow[row].find((pair) => pairs.label[pair] === label);
  if (known !== undefined) return known;
  const fresh = { row, label, probability: null, kind: "missing", borderline: 0, changed: 0, verdict: "" };
  for (const [key, value] of Object.entries(fresh)) pairs[key].push(value);
  pairsOfRow[row].push(pairs.row.length - 1);
  return pairs.row.length - 1;
}

// The pages of all rounds share the storage. Each pair has its own key, so that two tabs cannot write over each other's.
// Its value lists the verdicts that were replaced, and then the one that holds: "true>false".
const storageKey = (pair) => `${content.storageKey}${pairs.row[pair]}:${pairs.label[pair]}`;
const histories = new Map();

function loadVerdicts() {
  try {
    const stored = Object.entries(localStorage).filter(([key]) => key.startsWith(content.storageKey));
    histories.clear();
    for (const [key, value] of stored) {
      histories.set(pairOf(...key.slice(content.storageKey.length).split(":").map(Number)), value.split(">"));
    }
  } catch {
    warnOfLoss();
  }
}

// A verdict that the audit was given wins, unless it was replaced in this browser.
function verdictOf(pair) {
  const [given, history] = [pairs.verdict[pair], histories.get(pair)];
  return history && (!given || history.includes(given)) ? history.at(-1) : given;
}

function setVerdict(pair, verdict) {
  histories.set(pair, [...new Set([pairs.verdict[pair], ...(histories.get(pair) ?? [])]), verdict]);
  try {
    localStorage.setItem(storageKey(pair), histories.get(pair).join(">"));
  } catch {
    warnOfLoss();
  }
}

function warnOfLoss() {
  element("unsaved").hidden = false;
  window.onbeforeunload = (event) => event.preventDefault();
}

// A verdict that was taken back is listed too, since an earlier download may hold it.
const pairsToDownload = () => [...pairs.row.keys()].filter((pair) => pairs.verdict[pair] || histories.has(pair));

function download() {
  // A spreadsheet would run text that starts like a formula, but for an apostrophe.
  const cell = (text) => `"${text.replace(/^(?=\s*[=+\-@])/, "'").replaceAll('"', '""')}"`;
  const lines = pairsToDownload().map((pair) => {
    const [row, verdict] = [pairs.row[pair], verdictOf(pair) || content.unsure];
    const [name, label] = [rowNames[row] ?? "", labelNames[pairs.label[pair]]].map(cell);
    return [rowNumbers[row], name, label, verdict, content.sample.seed, rowKeys[row] ?? ""];
  });
  const file = new Blob([["\ufeffrow,name,label,verdict,seed,key", ...lines, ""].join("\n")], { type: "text/csv" });
  Object.assign(document.createElement("a"), { href: URL.createObjectURL(file), download: content.fileName }).click();
}
