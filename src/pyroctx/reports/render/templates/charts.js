// The charts, drawn by Plotly.

// Plotly reads some HTML in its texts, links included.
const plain = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

function plot(id, traces, layout) {
  const common = {
    height: 250,
    margin: { l: 60, r: 10, t: 10, b: 40 },
    font: { family: "system-ui, sans-serif", size: 12, color: "#1c2430" },
  };
  const config = { responsive: true, displayModeBar: false };
  Plotly.newPlot(id, traces, { ...common, ...layout }, config);
}

function choose(id, choices, label, show) {
  const select = document.getElementById(id);
  select.append(...choices.map((choice) => new Option(label(choice))));
  select.onchange = () => show(choices[select.selectedIndex]);
  select.onchange();
}

// The same name has the same colour, wherever it is called.
function warmColour(name) {
  const hash = [...name].reduce((sum, letter) => (sum * 31 + letter.codePointAt(0)) % 9973, 7);
  return `hsl(${8 + (hash % 44)}, 88%, ${66 + (hash % 13)}%)`;
}

function showFlame({ label, boxes }) {
  const texts = new Map(boxes.map(([index, , text]) => [data.rows[index], text]));
  const widths = new Map([[root, 0]]);
  for (const [index, width] of boxes) {
    const row = data.rows[index];
    widths.set(row, width);
    for (let above = row.parent; !row.depth && above; above = above.parent) {
      widths.set(above, (widths.get(above) ?? 0) + width);
    }
  }
  const rows = [...widths.keys()];
  const ids = new Map(rows.map((row, index) => [row, `n${index}`]));
  const levels = Math.min(24, 2 + Math.max(...rows.map((row) => row.level)));
  const names = rows.map((row) => row.name ?? `all ${label}`);
  const figure = (row) => (texts.get(row) ?? "") + (row.values?.[data.open] ? " + open" : "");
  const trace = {
    type: "icicle",
    ids: [...ids.values()],
    parents: rows.map((row) => ids.get(row.parent) ?? ""),
    // A label that does not fit is hidden whole.
    labels: names.map((name) => plain(name.length > 32 ? `${name.slice(0, 31)}…` : name)),
    customdata: names.map(plain),
    values: [...widths.values()],
    text: rows.map(figure),
    marker: { colors: rows.map((row) => (row.kind ? warmColour(row.name) : "#dde1e7")) },
    meta: plain(label),
    branchvalues: "total",
    maxdepth: levels,
    tiling: { orientation: "v", flip: "y", pad: 1 },
    pathbar: { side: "bottom" },
    leaf: { opacity: 1 },
    textposition: "middle left",
    textfont: { color: "#1c2430" },
    texttemplate: "%{label}  %{text}",
    hovertemplate: `%{customdata}<br>%{meta} %{text}<br>%{percentRoot:.1%} of all<extra></extra>`,
  };
  plot("flame", [trace], {
    height: 30 * levels + 28,
    margin: { l: 0, r: 0, t: 0, b: 28 },
    uniformtext: { minsize: 11, mode: "hide" },
  });
}

function showChart({ lines, unit }, index) {
  const [scale, suffix] = { ns: [1e9, "s"], bytes: [1, "B"], count: [1, ""] }[unit];
  const dashes = ["solid", "dot", "dash", "dashdot"];
  const colours = ["#2b6cb0", "#dd6b20", "#2f855a", "#9f3fb5", "#b7950b", "#0e9aa7", "#c53030"];
  const traces = lines.flatMap(([label, named], line) =>
    named.map(([what, points], at) => ({
      x: points.map((point) => point[0]),
      y: points.map((point) => point[1] / scale),
      name: plain(label),
      legendgroup: label,
      showlegend: !at,
      mode: points.length > 1 ? "lines" : "markers",
      marker: { color: colours[line % colours.length] },
      line: { color: colours[line % colours.length], width: 1.5, dash: dashes[at % dashes.length] },
      meta: plain(what),
      hovertemplate: `%{meta} %{y:.3s}${suffix} at %{x:.3f} s`,
    })),
  );
  plot(document.querySelectorAll(".chart")[index], traces, {
    showlegend: true,
    xaxis: { title: { text: "seconds" } },
    yaxis: { tickformat: "~s", ticksuffix: suffix, rangemode: "tozero" },
  });
}

function showImbalance({ times, mean, slowest }) {
  const { ranks, label } = data.imbalance;
  const bars = { type: "bar", x: ranks, y: times.map((ns) => ns / 1e9) };
  const colours = ranks.map((rank) => (rank === slowest ? "#d9480f" : "#7a9cc6"));
  // Thousands of bars are thinner than a pixel, and the slowest would vanish.
  const dots = ranks.length > 200 ? { type: "scatter", mode: "markers" } : {};
  const size = ranks.map((rank) => (rank === slowest ? 10 : 3));
  const hovertemplate = "rank %{x}: %{y:.3s}s<extra></extra>";
  const y = mean / 1e9;
  plot("ranks", [{ ...bars, ...dots, marker: { color: colours, size }, hovertemplate }], {
    xaxis: { title: { text: `rank (slowest: ${slowest})` }, dtick: ranks.at(-1) < 20 ? 1 : null },
    yaxis: { title: { text: label }, tickformat: "~s", ticksuffix: "s", rangemode: "tozero" },
    shapes: [{ type: "line", xref: "paper", x0: 0, x1: 1, y0: y, y1: y, line: { dash: "dash", width: 1 } }],
    annotations: [{ text: "mean", xref: "paper", x: 0, y, yanchor: "bottom", showarrow: false }],
  });
}

if (data.flames.length) choose("measure", data.flames, (flame) => flame.label, showFlame);
data.charts.forEach(showChart);
if (data.imbalance) {
  const describe = (path) => `${path.label} (slowest ${path.excess})`;
  choose("path", data.imbalance.paths, describe, showImbalance);
}
