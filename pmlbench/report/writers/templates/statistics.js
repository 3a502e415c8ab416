// The tests of report/statistics.py, for the settings that a reader has chosen.

const sum = (values) => values.reduce((total, value) => total + value, 0);
const mean = (values) => sum(values) / values.length;

function deviation(values) {
  const centre = mean(values);
  return Math.sqrt(sum(values.map((value) => (value - centre) ** 2)) / (values.length - 1));
}

// The smallest value has rank 1, and a value that ties with the next shares its rank.
function ranksOf(values) {
  const ordered = [...values].sort((a, b) => a - b);
  const starts = ordered.filter((value, index) => value - ordered[index - 1] > board.tests.tie);
  const groups = values.map((value) => starts.filter((start) => start <= value).length);
  return groups.map((group) => sum(groups.map((other) => (other < group ? 1 : other === group ? 0.5 : 0))) + 0.5);
}

// A two-sided paired t-test. A positive difference is in our favour, and `overlap` is Nadeau and Bengio's term for folds.
function pairedVerdict(differences, overlap, { leastSeeds, criticalT }) {
  if (differences.length < leastSeeds) return "few";
  const [centre, error] = [mean(differences), deviation(differences) * Math.sqrt(1 / differences.length + overlap)];
  if (Math.abs(centre) <= Math.max(criticalT[differences.length - 2] * error, 1e-9)) return "tie";
  return centre > 0 ? "win" : "loss";
}

// Wilcoxon's exact two-sided p-value. Ranks are doubled, so that shared ones are whole.
function signedRankTest(differences) {
  const values = differences.filter((value) => Math.abs(value) > board.tests.tie);
  const ranks = ranksOf(values.map(Math.abs)).map((rank) => 2 * rank);
  const positive = sum(ranks.filter((_, index) => values[index] > 0));
  const chances = new Float64Array(1 + Math.min(positive, sum(ranks) - positive));
  chances[0] = 1;
  for (const rank of ranks) {
    for (let total = chances.length - 1; total >= 0; total--) {
      chances[total] = (chances[total] + (total >= rank ? chances[total - rank] : 0)) / 2;
    }
  }
  return Math.min(1, 2 * sum(chances));
}

function holm(pValues) {
  const ordered = [...pValues].sort((a, b) => a - b);
  const scaled = ordered.map((p, index) => p * (ordered.length - index));
  return pValues.map((p) => Math.min(1, Math.max(...scaled.slice(0, 1 + ordered.indexOf(p)))));
}

// Friedman's p-value, corrected for ties, from each setting's ranks. It is NaN if all methods tie everywhere.
function friedmanTest(ranks) {
  const count = ranks[0].length;
  const centred = ranks.map((setting) => setting.map((rank) => rank - (count + 1) / 2));
  const totals = centred[0].map((_, method) => sum(centred.map((setting) => setting[method])));
  const squares = (values) => sum(values.map((value) => value ** 2));
  return chiSquareTail(((count - 1) * squares(totals)) / squares(centred.flat()), count - 1);
}

// Simpson's rule over the density, which holds for tiny tails too. With x = u², it is smooth at 0.
function chiSquareTail(value, freedom) {
  const area = (start) => {
    const [steps, width] = [4000, 12 + Math.sqrt(freedom)];
    const heights = Array.from({ length: steps + 1 }, (_, step) => {
      const u = start + (step * width) / steps;
      return (step % steps ? 2 + 2 * (step % 2) : 1) * Math.exp((freedom - 1) * Math.log(u / Math.sqrt(freedom)) - (u * u - freedom) / 2);
    });
    return sum(heights);
  };
  return area(Math.sqrt(value)) / area(0);
}
