// The heat map of ranks against paths, and beneath it the bars of one path.

function showHeatMap({
  ranks,
  hosts,
  states,
  paths: rows,
  rankCount,
  pathCount,
  hasWait,
  sampled,
}) {
  const [ROW, AXIS, BARS] = [hasWait ? 30 : 20, 26, 110];
  const NARROWEST = 3; // pixels. Ranks that would be narrower share a cell
  const time = (ns) => units.text("ns", ns);
  const waitOf = (row, at) => row.wait?.[at] ?? 0;
  const totals = (row) => row.work.map((work, at) => work + waitOf(row, at));
  // Colours mean the same in every row, and a difference far below the job's time stays pale.
  const floor = Math.max(1, 0.05 * largest(rows.map((row) => largest(totals(row)))));
  const mostExcess = largest(
    rows.map((row) => largest(row.work) - row.usualWork),
    floor,
  );
  const mostWait = largest(
    rows.map((row) => largest(row.wait ?? [])),
    floor,
  );
  for (const row of rows) {
    row.slowestAt = Math.max(0, ranks.indexOf(row.slowest));
    [row.isOpen, row.isStopped] = [new Set(row.open), new Set(row.stopped?.ranks)];
  }
  let [chosenRow, chosenAt] = [rows[0], rows[0].slowestAt];

  // Each cell has the places `from` up to `to`, and shows the rank among them that stands out most.
  function cells(row, width) {
    const size = Math.ceil((NARROWEST * ranks.length) / Math.max(NARROWEST, width));
    const oddness = (at) =>
      Math.max(row.work[at] - row.usualWork, Math.abs(waitOf(row, at) - row.usualWait));
    const found = [];
    for (let from = 0; from < ranks.length; from += size) {
      const to = Math.min(from + size, ranks.length);
      let at = from;
      for (let other = from; other < to; other++) if (oddness(other) > oddness(at)) at = other;
      if (row.slowestAt >= from && row.slowestAt < to) at = row.slowestAt;
      const right = Math.round((to / ranks.length) * width);
      const left = Math.min(Math.round((from / ranks.length) * width), right - NARROWEST);
      found.push({ from, to, at, left, size: right - left - (right - left > 8) });
    }
    return found;
  }

  function paint(context, cell, top, height, hue, part, text) {
    const layers = [
      ["neutral", hue === "bad" ? 1 : 0.35],
      [part < 0 ? "panel" : hue, clamp(Math.abs(part), 0, 1)],
    ];
    for (const [name, globalAlpha] of layers) {
      Object.assign(context, { fillStyle: colour(name), globalAlpha });
      context.fillRect(cell.left, top, cell.size, height);
    }
    Object.assign(context, { fillStyle: colour(part > 0.7 ? "panel" : "text"), globalAlpha: 1 });
    if (cell.size > 30 && context.measureText(text).width < cell.size - 22) {
      axes.label(context, text, cell.left + cell.size / 2, top + height / 2 + 1, 0, Infinity);
    }
  }

  function drawRow(row) {
    const { context, width } = clearCanvas(row.canvas, ROW);
    const upper = row.wait ? ROW / 2 : ROW;
    context.font = "11px system-ui, sans-serif";
    for (const cell of cells(row, width)) {
      const [work, wait] = [row.work[cell.at], waitOf(row, cell.at)];
      const bound = row.isOpen.has(ranks[cell.at]) ? "≥ " : "";
      const hasRoom = cell.size > 30;
      paint(
        context,
        cell,
        0,
        upper,
        "bad",
        (work - row.usualWork) / mostExcess,
        hasRoom && bound + time(work),
      );
      if (row.wait)
        paint(
          context,
          cell,
          upper,
          upper,
          "accent",
          wait / mostWait,
          hasRoom && `waits ${bound}${time(wait)}`,
        );
      if (row.stopped && ranks.slice(cell.from, cell.to).some((rank) => row.isStopped.has(rank))) {
        context.fillStyle = colour("text");
        context.fillRect(cell.left, 0, cell.size, 3);
      }
      if (row === chosenRow && chosenAt >= cell.from && chosenAt < cell.to) {
        const outside = cell.size < 12 ? 2.5 : -0.5; // a frame must not hide a thin cell
        context.strokeStyle = colour("text");
        context.strokeRect(cell.left - outside, 0.5, cell.size + 2 * outside, ROW - 1);
      }
    }
  }

  function drawAxis() {
    const { context, width } = clearCanvas(axis, AXIS);
    const middle = (at) => ((at + 0.5) / ranks.length) * width;
    for (const cell of cells(chosenRow, width)) {
      const here = states.slice(cell.from, cell.to);
      context.fillStyle = colour(here.includes("killed") ? "bad" : "warn");
      if (here.some(Boolean)) context.fillRect(cell.left, AXIS - 6, cell.size, 4);
    }
    context.fillStyle = colour("muted");
    for (const at of axes.ticks(0, ranks.length - 1, width / 45, 1)) {
      if (Math.abs(middle(at) - middle(chosenAt)) > 34)
        axes.label(context, String(ranks[at]), middle(at), 11, 0, width);
    }
    Object.assign(context, { fillStyle: colour("text"), font: `bold ${FONT}` });
    axes.label(context, String(ranks[chosenAt]), middle(chosenAt), 11, 0, width);
  }

  function drawBars() {
    const { context, width } = clearCanvas(bars, BARS);
    const most = largest(totals(chosenRow), 1);
    const height = (ns) => (ns / most) * (BARS - 16);
    for (const { at, left, size } of cells(chosenRow, width)) {
      const [work, wait] = [height(chosenRow.work[at]), height(waitOf(chosenRow, at))];
      context.fillStyle = colour(at === chosenRow.slowestAt ? "bad" : "series-7");
      context.fillRect(left, BARS - work, size, work);
      context.fillStyle = colour("accent");
      context.fillRect(left, BARS - work - wait, size, wait);
    }
    context.fillStyle = colour("line");
    context.fillRect(0, 15, width, 1);
    context.fillStyle = colour("muted");
    context.fillText(time(most), 0, 7);
  }

  function describe(row, at) {
    const rank = ranks[at];
    const bound = row.isOpen.has(rank) ? "at least " : "";
    const figure = (name, ns, usual) => `${name} ${bound}${time(ns)} (median ${time(usual)})`;
    return [
      `rank ${rank} on ${hosts[at]}${states[at] && `, ${UNFINISHED[states[at]]}`}`,
      row.path.join("/"),
      figure(work, row.work[at], row.usualWork),
      hasWait && figure("waiting", waitOf(row, at), row.usualWait),
      bound
        ? row.isStopped.has(rank)
          ? "it was last in this region"
          : "a call is still open"
        : null,
    ];
  }

  function verdict(row) {
    const excess = row.work[row.slowestAt] - row.usualWork;
    const spared = row.usualWait - waitOf(row, row.slowestAt);
    const className =
      excess > Math.max(floor, mostExcess / 4) ? "worse" : spared > floor ? "" : "muted";
    const text = spared > 10 * Math.max(0, excess) ? "waits least" : `+${time(excess)}`;
    return el(
      "div",
      { className: "verdict" },
      el("span", { className }, excess > 0 || spared > 0 ? `rank ${row.slowest} ${text}` : "even"),
      row.stopped && el("small", {}, `open on ${row.stopped.text}`),
    );
  }

  function choose(row, at) {
    const before = chosenRow;
    [chosenRow, chosenAt] = [row, clamp(at, 0, ranks.length - 1)];
    for (const each of [before, row]) {
      each.element.classList.toggle("chosen", each === row);
      drawRow(each);
    }
    barsLabel.textContent = row.label;
    rankBox.value = ranks[chosenAt];
    said.say(describe(row, chosenAt));
    drawAxis();
    drawBars();
  }

  function moveRow(by) {
    choose(rows[clamp(rows.indexOf(chosenRow) + by, 0, rows.length - 1)], chosenAt);
    chosenRow.element.scrollIntoView({ block: "nearest" });
  }

  function listen(canvas, rowOf) {
    const placeAt = (x) =>
      cells(rowOf(), canvas.clientWidth).findLast((cell) => cell.left <= Math.max(0, x))?.at ?? 0;
    tooltip.follow(canvas, (x) => describe(rowOf(), placeAt(x)));
    canvas.onclick = (event) => choose(rowOf(), placeAt(event.offsetX));
  }

  function askForRank() {
    const at = ranks.indexOf(rankBox.valueAsNumber);
    if (at >= 0) choose(chosenRow, at);
    else if (rankBox.value) said.say([`The map has no rank ${rankBox.value}.`]);
  }

  const work = `${sampled ? "sampled " : ""}${hasWait ? "work" : "time"}`;
  const reveal = (row) => paths.select(row.path, { kind: row.kind, reveal: true });
  const [axis, bars, barsLabel, said] = [
    el("canvas"),
    el("canvas"),
    el("div", { className: "label" }),
    readout(""),
  ];
  const rankBox = el("input", { type: "number", min: 0, max: ranks.at(-1), oninput: askForRank });
  const map = el(
    "div",
    { className: "map" },
    el(
      "div",
      { className: "strip ruler" },
      el("small", {}, "rank"),
      axis,
      el("small", { className: "verdict" }, "slowest, against the median"),
    ),
  );
  for (const row of rows) {
    const label = el(
      "button",
      { className: "link label", tabIndex: -1, onclick: () => reveal(row) },
      ...wrappable(row.label),
    );
    tooltip.follow(label, () => [row.path.join("/")]);
    row.canvas = el("canvas");
    map.append((row.element = el("div", { className: "strip" }, label, row.canvas, verdict(row))));
    listen(row.canvas, () => row);
  }
  listen(bars, () => chosenRow);
  onKeys(map, "Heat map of ranks against paths", {
    ArrowLeft: (event) => choose(chosenRow, chosenAt - (event.shiftKey ? 20 : 1)),
    ArrowRight: (event) => choose(chosenRow, chosenAt + (event.shiftKey ? 20 : 1)),
    Home: () => choose(chosenRow, 0),
    End: () => choose(chosenRow, Infinity),
    ArrowUp: () => moveRow(-1),
    ArrowDown: () => moveRow(1),
    s: () => choose(chosenRow, chosenRow.slowestAt),
    Enter: () => reveal(chosenRow),
  });

  const key = (background, text, height = 10) =>
    el("span", {}, el("i", { style: `height: ${height}px; background: ${background}` }), text);
  const legend = el(
    "div",
    { className: "legend" },
    key(
      "linear-gradient(to right, var(--neutral), var(--bad))",
      `${work} above the median, up to ${time(mostExcess)}`,
    ),
    hasWait &&
      key(
        "linear-gradient(to right, var(--panel), var(--accent))",
        `waiting (lower half), up to ${time(mostWait)}`,
      ),
    states.includes("killed") && key("var(--bad)", "killed", 4),
    states.some((state) => state && state !== "killed") &&
      key("var(--warn)", "killed or still running", 4),
    rows.some((row) => row.stopped) && key("var(--text)", "innermost open region", 3),
  );
  const hint = present([
    rows.length < pathCount &&
      `The ${rows.length} of ${units.count(pathCount, "path")} in which the ranks differ most or stopped.`,
    ranks.length < rankCount &&
      `${units.text("count", ranks.length)} of ${units.count(rankCount, "rank")}: the slowest, the unfinished and an even spread. Choose others with --ranks.`,
    !hasWait && "Times include waiting for other ranks. The tool mpi tells it apart.",
    "Arrow keys move, S goes to the slowest rank, and Enter to the path's row.",
  ]).join(" ");
  const content = panel({
    id: "ranks",
    title: "Ranks",
    hint,
    controls: [el("label", {}, "rank ", rankBox)],
  });
  content.append(legend, map, el("div", { className: "strip columns" }, barsLabel, bars), said);
  keepDrawn(map, () => {
    rows.forEach(drawRow);
    choose(chosenRow, chosenAt);
  });
  paths.onSelect((path, about) => {
    const row = path && rows.find((each) => paths.isSelected(each.path));
    if (row && row !== chosenRow)
      choose(row, ranks.includes(about.rank) ? ranks.indexOf(about.rank) : row.slowestAt);
  });
  paths.onSearch(() =>
    rows.forEach((row) => row.element.classList.toggle("found", paths.matches(row.path))),
  );
}

if (data.panels.ranks) showHeatMap(data.panels.ranks);
