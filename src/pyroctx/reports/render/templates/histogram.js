// A histogram of one or more paths, on a logarithmic axis. See read/histograms.py for the buckets.

function histogram({ title, unit, noun, counts }, members) {
  const PER_OCTAVE = 16;
  const ZEROS = -1;
  const MOST_BARS = 48;
  const sums = new Map();
  for (const { index } of members) {
    for (let at = 0; at < counts[index].length; at += 2) {
      sums.set(counts[index][at], (sums.get(counts[index][at]) ?? 0) + counts[index][at + 1]);
    }
  }
  if (!sums.size) return null;
  const total = [...sums.values()].reduce((sum, count) => sum + count);
  const buckets = [...sums.keys()].filter((bucket) => bucket !== ZEROS);
  const edge = (bucket) => units.text(unit, Math.ceil(2 ** (bucket / PER_OCTAVE)));

  const bars = sums.has(ZEROS) ? [{ from: units.text(unit, 0), count: sums.get(ZEROS) }] : [];
  const [first, last] = [Math.min(...buckets), Math.max(...buckets)];
  const step = Math.ceil((last - first + 1) / MOST_BARS);
  for (let low = first; low <= last; low += step) {
    let count = 0;
    for (let bucket = low; bucket < low + step; bucket++) count += sums.get(bucket) ?? 0;
    bars.push({ from: edge(low), to: edge(low + step), count });
  }

  const highest = Math.max(...bars.map((bar) => bar.count));
  const drawn = bars.map(({ from, to, count }) => {
    const text = `${from}${to ? ` to ${to}` : ""}: ${units.count(count, noun)} (${units.percent(count / total)})`;
    // One slow call in a million is still seen.
    const fill = el("div", {
      style: `height: ${count ? `max(2px, ${(100 * count) / highest}%)` : 0}`,
    });
    const bar = el("div", { role: "img", "aria-label": text }, fill);
    tooltip.follow(bar, () => [text]);
    return bar;
  });
  const ends = [bars[0].from, bars.length > 8 && bars[bars.length >> 1].from, bars.at(-1).to ?? ""];
  return el(
    "figure",
    { className: "histogram" },
    el("figcaption", {}, `${title}, ${units.count(total, noun)}`),
    el("div", { className: "bars" }, ...drawn),
    el("div", { className: "axis" }, ...present(ends).map((text) => el("small", {}, text))),
  );
}
