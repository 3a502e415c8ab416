// The share of false tags, while the user works. `Sample.rows` and `estimates.share` give the reasons for these rules.
const { sample } = content;
const sum = (items, value) => items.reduce((total, item) => total + value(item), 0);
const tagsOf = (row) => pairsOfRow[row].filter(isCandidate).sort((a, b) => pairs.label[a] - pairs.label[b]);
const tagCount = sum(pairs.kind, (kind) => kind !== "missing");

function tally(row) {
  const given = pairsOfRow[row].filter(isCandidate).map(verdictOf);
  const of = (word) => sum(given, (verdict) => verdict === word);
  return { size: given.length, false: of("false"), true: of("true"), blank: of("") };
}

// Returns the tallies of the sample's rows that count as checked.
function checkedRows() {
  const tallies = [];
  let [total, blank, whole, end, narrowest] = [0, 0, 0, 0, Infinity];
  for (const row of sample.order) {
    const one = tally(row);
    tallies.push(one);
    [total, blank, whole] = [total + one.size, blank + one.blank, whole + !one.blank];
    if (blank > Math.min(narrowest, sample.mostBlank) * tagCount) break; // no later end can do better
    if (one.blank || whole < Math.min(sample.fewestRows, sample.order.length) || blank / total > sample.mostBlank) continue;
    const width = sample.z * Math.sqrt((1 - total / tagCount) / total) + blank / total;
    if (width < narrowest) [end, narrowest] = [tallies.length, width];
  }
  return tallies.slice(0, end);
}

function lowerEnd(tallies, kind) {
  const [found, total] = [sum(tallies, (one) => one[kind]), sum(tallies, (one) => one.size)];
  if (!found) return 0;
  const extra = sum(tallies, (one) => one.size ** 2) / total;
  const padded = found / (total + extra);
  const variance = (sum(tallies, (one) => (one[kind] - padded * one.size) ** 2) + (padded * extra) ** 2) / (total + extra) ** 2;
  const step = ((1 - tallies.length / sample.order.length) * variance) / (padded * (1 - padded));
  const [centre, pull] = [Math.max(found / total - step / 2, 0), sample.z ** 2 * step];
  return Math.max((centre + pull / 2 - Math.sqrt(pull * (centre * (1 - centre) + pull / 4))) / (1 + pull), 0);
}

function showEstimate() {
  const tallies = checkedRows();
  const answered = sum(tallies, (one) => one.size - one.blank);
  const done = sum(sample.order.slice(0, Math.max(sample.rows, tallies.length)).map(tally), (one) => one.size - one.blank);
  const isComplete = done >= sample.size || tallies.length >= sample.rows;
  Object.assign(element("progress"), { max: sample.size || 1, value: done });
  element("checked").textContent = isComplete
    ? `${counted(done, "tag")} checked. That is the whole sample: download your verdicts, or go on to narrow the interval.`
    : `${count(done)} of ${counted(sample.size, "tag")} checked.`;

  const percent = (share) => `${(100 * share).toFixed(1)}%`;
  const [low, high] = [lowerEnd(tallies, "false"), 1 - lowerEnd(tallies, "true")];
  const skipped = sum(tallies, (one) => one.blank);
  element("estimate").textContent = answered
    ? `${percent(sum(tallies, (one) => one.false) / answered)} (${percent(low)} to ${percent(high)})`
    : "not known yet";
  element("skipped").textContent = skipped ? `The interval is wider for ${counted(skipped, "tag")} that you skipped.` : "";
  element("interval").hidden = !answered;
  Object.assign(element("interval").style, { left: percent(low), width: percent(high - low) });
}
