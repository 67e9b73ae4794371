// The timeline's rows: unpacking them, drawing one, and finding what stands at a time.
// A row is a process's heading, one level of a track's slices, its instants, or a counter.

function timelineRows({ processes, names, nodes, details }) {
  const [HEADING, SLICES, COUNTER] = [22, 17, 34];
  const nameOf = (node) => names[nodes[node][1]];

  function pathOf(node) {
    const path = [];
    for (; node >= 0; node = nodes[node][0]) path.unshift(nameOf(node)[0]);
    return path;
  }

  const rows = processes.flatMap((process) => [
    { process, isHeading: true, height: HEADING, starts: [] },
    ...process.tracks.flatMap((track) =>
      track.rows.map((row, level) => {
        let time = 0;
        const starts = Float64Array.from(row.steps, (step) => (time += step));
        return { ...row, process, track, level, starts, height: row.values ? COUNTER : SLICES };
      }),
    ),
  ]);

  // Time since the run's start, with as many digits as tell apart what is `step` apart.
  function moment(ns, step) {
    const [unit, size] = Object.entries({ s: 1e9, ms: 1e6, us: 1e3 }).find(
      ([, each]) => Math.abs(ns) >= each,
    ) ?? ["ns", 1];
    return ns
      ? `${(ns / size).toFixed(clamp(Math.ceil(Math.log10(size / Math.max(1, step)) - 1e-6), 0, 9))} ${unit}`
      : "0";
  }

  // The places of what is in view, with the one before, which may reach into it.
  const visible = (row, view) => [
    Math.max(0, axes.firstAbove(row.starts, view.from) - 1),
    axes.firstAbove(row.starts, view.to),
  ];

  // Kernels are thin, and would vanish in the pale colours that suit a box of the graph.
  function ownColour(node) {
    const [name, kind] = nameOf(node);
    return kind === "gpu"
      ? `color-mix(in srgb, ${nameColour(name, kind)} 65%, ${seriesColour(5)})`
      : nameColour(name, kind);
  }

  // `look(node)` is "found", "faded" or "", by the search.
  function drawSlices(context, row, view, look) {
    const [top, height] = [row.y, row.height - 1];
    const fill = (node) =>
      look(node) === "found" ? colour("accent") : look(node) ? colour("neutral") : ownColour(node);
    // Slices thinner than a pixel share one, which is as strong as they fill it. So gaps still show.
    let thin = { x: -1, filled: 0, node: 0 };
    const flush = () => {
      if (thin.x < 0) return;
      context.globalAlpha =
        look(thin.node) === "found" ? 1 : clamp(0.35 + 0.65 * thin.filled, 0, 1);
      context.fillStyle = fill(thin.node);
      context.fillRect(thin.x, top, 1, height);
      context.globalAlpha = 1;
    };
    const [first, last] = visible(row, view);
    const named = [];
    for (let at = first; at < last; at++) {
      const node = row.nodes[at];
      const left = Math.max(view.left, view.x(row.starts[at]));
      const width = Math.min(view.right, view.x(row.starts[at] + row.lengths[at])) - left;
      const isOpen = row.open && at === row.starts.length - 1;
      if (width < 0) continue;
      if (width < 1 && !isOpen) {
        if (Math.floor(left) !== thin.x) {
          flush();
          thin = { x: Math.floor(left), filled: 0, node };
        }
        thin.filled += width;
        if (look(node) === "found") thin.node = node;
        continue;
      }
      context.fillStyle = fill(node);
      context.fillRect(left, top, width - (width > 3) / 2, height);
      if (isOpen) {
        context.strokeStyle = colour("bad");
        context.strokeRect(
          Math.min(left, left + width - 4) + 0.5,
          top + 0.5,
          Math.max(4, width) - 1,
          height - 1,
        );
      }
      if (width < 24) continue;
      const [, kind, name] = nameOf(node);
      named.push({
        node,
        left,
        text: isOpen ? `${name} (open)` : name,
        width: width - 6,
        keepStart: kind === "gpu",
      });
    }
    flush();
    fitLabels(context, named).forEach((text, at) => {
      context.fillStyle = colour(look(named[at].node) === "found" ? "panel" : "text");
      context.fillText(text, named[at].left + 3, top + height / 2 + 1);
    });
  }

  function drawInstants(context, row, view, look) {
    const [first, last] = visible(row, view);
    for (let at = first, drawn = -1; at < last; at++) {
      const x = Math.round(view.x(row.starts[at]));
      if (x < view.left || x === drawn) continue;
      context.fillStyle = colour(look(row.nodes[at]) === "found" ? "accent" : "muted");
      context.fillRect((drawn = x) - 1, row.y + 2, 2, row.height - 5);
      const room = Math.min(view.right, view.x(row.starts[at + 1] ?? Infinity)) - x - 8;
      if (room > 24)
        context.fillText(
          fitLabel(context, nameOf(row.nodes[at])[2], room),
          x + 4,
          row.y + row.height / 2,
        );
    }
  }

  // Each pixel shows the highest value in it.
  function drawCounter(context, row, view) {
    row.most ??= largest(row.values, 0);
    row.least ??= -largest(
      row.values.map((value) => -value),
      0,
    );
    const highest = new Float64Array(Math.ceil(view.right) + 1).fill(-Infinity);
    const [first, last] = visible(row, view);
    for (let at = first; at < last; at++) {
      const until = Math.min(view.right, view.x(row.starts[at + 1] ?? row.process.end));
      for (let x = Math.floor(Math.max(view.left, view.x(row.starts[at]))); x <= until; x++)
        highest[x] = Math.max(highest[x], row.values[at]);
    }
    Object.assign(context, { fillStyle: seriesColour(0), globalAlpha: 0.55 });
    highest.forEach((value, x) => {
      const height = Math.max(
        1,
        ((value - row.least) / (row.most - row.least || 1)) * (row.height - 4),
      );
      if (value > -Infinity) context.fillRect(x, row.y + row.height - 1 - height, 1, height);
    });
    Object.assign(context, { fillStyle: colour("text"), globalAlpha: 1 });
    context.fillText(`up to ${units.text(row.unit, row.most)}`, view.left + 3, row.y + 9);
  }

  function drawHeading(context, { process, y, height }, view) {
    context.fillStyle = colour("hover");
    context.fillRect(0, y + 1, view.right, height - 2);
    const fate = UNFINISHED[process.state] ? `: ${UNFINISHED[process.state]}` : "";
    Object.assign(context, {
      fillStyle: colour(fate && process.state !== "running" ? "bad" : "text"),
      font: `bold ${FONT}`,
    });
    const room = view.right - 34 - context.measureText(fate).width;
    context.fillText(
      `${process.folded ? "▸" : "▾"} ${fitLabel(context, process.title, room, true)}${fate}`,
      3,
      y + height / 2 + 1,
    );
    context.font = FONT;
    if (fate && process.state !== "running" && process.end >= view.from && process.end <= view.to) {
      Object.assign(context, { strokeStyle: colour("bad"), lineWidth: 2 });
      axes.cross(context, Math.min(view.x(process.end), view.right - 6), y + height / 2, 4);
      context.lineWidth = 1;
    }
  }

  // Over the stretch from which events were left out.
  function hatch(context, { process, y, height }, view) {
    const [left, right] = [
      Math.max(view.left, view.x(process.start)),
      Math.min(view.right, view.x(process.wholeFrom)),
    ];
    Object.assign(context, { strokeStyle: colour("muted"), globalAlpha: 0.35 });
    context.beginPath();
    for (let x = left; x + height / 2 < right; x += 12) {
      context.moveTo(x, y + height);
      context.lineTo(x + height / 2, y);
    }
    context.stroke();
    context.globalAlpha = 1;
  }

  function draw(context, row, view, look) {
    if (row.isHeading) return drawHeading(context, row, view);
    if (row.level === 0) {
      context.fillStyle = colour("line");
      context.fillRect(0, row.y - 1, view.right, 1);
      context.fillStyle = colour("muted");
      context.fillText(fitLabel(context, row.track.title, view.left - 6), 3, row.y + 9);
    }
    (row.values ? drawCounter : row.instants ? drawInstants : drawSlices)(context, row, view, look);
    hatch(context, row, view);
  }

  const endOf = (row, at) =>
    row.values ? (row.starts[at + 1] ?? row.process.end) : row.starts[at] + row.lengths[at];

  // The place of what stands at the time, or within `slack` of it, or -1.
  function find(row, time, slack) {
    const after = axes.firstAbove(row.starts, time);
    const behind = after > 0 ? time - endOf(row, after - 1) : Infinity;
    const ahead = (row.starts[after] ?? Infinity) - time;
    const nearest = Math.min(behind, ahead);
    return nearest < Infinity && nearest <= slack ? after - (behind <= ahead) : -1;
  }

  function describe(row, at) {
    const { process } = row;
    if (row.isHeading) {
      const fate = UNFINISHED[process.state];
      return [
        process.title,
        `${fate ? `${fate}, last seen` : "finished"} at ${moment(process.end, 1e6)}`,
      ];
    }
    const where = `${row.track.title} of ${process.title}`;
    const start = moment(row.starts[at], Math.min(1e6, (row.lengths?.[at] || 1e5) / 10));
    if (row.values) return [units.text(row.unit, row.values[at]), `from ${start}`, where];
    const length = `${row.open && at === row.starts.length - 1 ? "open for at least " : ""}${units.text("ns", row.lengths[at])}`;
    const when = row.instants ? `at ${start}` : `${length}, from ${start}`;
    return [
      pathOf(row.nodes[at]).join("/"),
      `${nameOf(row.nodes[at])[1]}, ${when}`,
      where,
      ...details[row.details?.[at] ?? 0],
    ];
  }

  return { rows, pathOf, nameOf, moment, draw, endOf, find, describe };
}
