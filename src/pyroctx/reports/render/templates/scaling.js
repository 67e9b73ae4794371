// The page of `pyroctx scaling`: which paths stop scaling, their curves, and every path.

{
  const [LINES, BARS] = [8, 8];
  const { rows, values, key, ideal, good } = data;
  const at = (index) => `${key}=${values[index]}`;
  const last = values.length - 1;
  const time = (ns) => units.text("ns", ns);
  const percent = (part) =>
    part === null ? "-" : `${units.text("count", Math.round(100 * part))}%`;
  const times = (factor) => (factor === null ? "-" : factor.toFixed(2));
  const lostBy = (row) => row.own?.lost[last] ?? 0;
  const byLoss = [...rows].sort((one, other) => lostBy(other) - lostBy(one));

  function showLosses() {
    const hint = `Own time beyond the ideal at ${at(last)}, against the whole run. A path's own time is without the paths inside it.`;
    const bars = byLoss
      .filter((row) => lostBy(row) > Math.max(0, lostBy(byLoss[0]) / 200))
      .slice(0, BARS)
      .map((row) => ({
        row,
        size: lostBy(row),
        tone: row.stopsAt === null ? "noise" : "bad",
        text: signed("ns", lostBy(row)),
        remark: row.own.time[0]
          ? `of ${time(row.own.time[last])}, efficiency ${percent(row.own.efficiency[last])}`
          : `not there at ${at(0)}`,
      }));
    const longest = largest(rows.map((row) => row.total.time[last] ?? 0));
    panel({ id: "verdict", title: "What stops scaling", hint }).append(
      ...verdictBoxes(data.verdicts),
      rankedBars(bars, longest),
    );
  }

  // The run, the paths to blame by their own time, and then the longest of the others.
  function chosenCurves() {
    const longestOf = (row) => largest(row.total.time.map((each) => each ?? 0));
    const least = largest(rows.map(longestOf)) / 100;
    const blamed = byLoss.filter((row) => row.stopsAt !== null);
    const others = rows.filter(
      (row) => row.stopsAt === null && !row.isWall && longestOf(row) >= least,
    );
    return [...rows.filter((row) => row.isWall), ...blamed, ...others]
      .slice(0, LINES)
      .map((row) => {
        const isOwn =
          blamed.includes(row) &&
          row.own.time.some((each, index) => each !== row.total.time[index]);
        return {
          label: row.label + (isOwn ? " (own time)" : ""),
          title: row.path.join("/"),
          figures: isOwn ? row.own : row.total,
          hasIdeal: !others.includes(row),
        };
      });
  }

  function showCharts() {
    const curves = chosenCurves();
    const ticks = values.map((value, index) => (ideal ? Number(value) : index));
    const x = {
      ticks,
      log: Boolean(ideal),
      text: (value) => at(ticks.indexOf(value)),
      tick: (value) => values[ticks.indexOf(value)],
    };
    const series = (name, figures) => ({
      name,
      x: ticks.filter((_, index) => figures[index] > 0),
      y: figures.filter((each) => each > 0),
    });
    const chart = (id, title, hint, seriesOf, more) => {
      const lines = curves.map((curve) => ({ ...curve, series: seriesOf(curve) }));
      plot(panel({ id, title, hint, wide: false }), { title, lines, x, ...more });
    };
    if (ideal) {
      const more = { y: { text: percent, least: 1 }, rule: { y: good, text: "still scales" } };
      chart(
        "efficiency",
        `Efficiency by ${key}`,
        `The ideal time of ${ideal} scaling, over the time.`,
        ({ figures }) => [series("efficiency", figures.efficiency)],
        more,
      );
    } else {
      chart(
        "speedup",
        `Speed-up by ${key}`,
        `Against ${at(0)}.`,
        ({ figures }) => [series("speed-up", figures.speedup)],
        { y: { text: times } },
      );
    }
    const withIdeal = ({ figures, hasIdeal }) => [
      series("time", figures.time),
      ...(ideal && hasIdeal
        ? [
            series(
              "ideal",
              figures.time.map((each, index) => each - figures.lost[index]),
            ),
          ]
        : []),
    ];
    chart("time", `Time by ${key}`, "On a logarithmic scale.", withIdeal, {
      y: { text: time, tick: (ns) => axes.text("ns", ns), log: true },
    });
  }

  const figures = Object.entries({ ...(ideal && { efficiency: percent }), time, speedup: times });

  function showFigures(index) {
    const [name, text] = figures[index];
    const cell = (row, place) => {
      const shortfall = Math.max(0, good - (row.total.efficiency[place] ?? good)) / good;
      const tint = `color-mix(in srgb, var(--bad) ${shortfall && 10 + 35 * shortfall}%, transparent)`;
      return el(
        "td",
        { style: `background-image: linear-gradient(${tint}, ${tint})` },
        text(row.total[name][place]),
      );
    };
    showTable(
      rows,
      values.map((_, place) => at(place)),
      (row) => values.map((_, place) => cell(row, place)),
    );
  }

  if (ideal && rows.length) showLosses();
  if (rows.length) showCharts();
  const hint = `With the paths inside them, the longest first.${ideal ? ` Red is below ${percent(good)} efficiency.` : ""}`;
  const showTable = pathTable(hint, [
    tabs(
      "Figure",
      figures.map(([name]) => name.replace("up", "-up")),
      showFigures,
    ),
  ]);
  showFigures(0);
}
