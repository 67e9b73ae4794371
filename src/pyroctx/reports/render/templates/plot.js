// A chart of lines, with marks.
//
// lines: [{ label, series: [{ name, x, y }] }]. The first `coloured` get a colour, the others grey.
// marks, alerts: [{ label, x, y, text }]. rule: { y, text }, a level to compare with.
// x, y: { text(value), tick(value), log, ticks, least }, of which only `text` is needed.

function plot(parent, { title, lines, x, y, marks = [], alerts = [], rule = null, coloured = 8 }) {
  const [HEIGHT, TOP, BOTTOM, RIGHT] = [250, 20, 22, 10];
  const DASHES = [[], [2, 3], [7, 4], [8, 3, 2, 3]];
  const names = [...new Set(lines.flatMap((line) => line.series.map((each) => each.name)))];
  const all = lines.flatMap((line, place) => line.series.map((each) => ({ ...each, line, place })));
  const hiddenNames = new Set();
  const shown = () => all.filter((each) => each.x.length && !hiddenNames.has(each.name));
  const canvas = el("canvas");
  const said = readout("Arrow keys: left and right follow a line, up and down change it.");
  let [toX, toY, cursor] = [null, null, null]; // the cursor is a series and a place in it

  function scale(axis, values, from, to) {
    const bend = axis.log ? Math.log : (value) => value;
    let high = largest(values, axis.least);
    let low = -largest(
      values.map((value) => -value),
      axis.log ? -Infinity : 0,
    );
    if (axis.ticks) [low, high] = [Math.min(...axis.ticks), Math.max(...axis.ticks)];
    if (!(high > low)) high = axis.log ? 2 * low : low + 1;
    const position = (value) =>
      from + ((bend(value) - bend(low)) / (bend(high) - bend(low))) * (to - from);
    const usual = () =>
      axis.log
        ? logTicks(low, high)
        : axes.ticks(low, high, Math.abs(to - from) / (from > to ? 40 : 80));
    return Object.assign(position, { ticks: axis.ticks ?? usual() });
  }

  function logTicks(low, high) {
    const ticks = [];
    for (let power = Math.floor(Math.log10(low)); 10 ** power <= high; power++) {
      ticks.push(...(high / low > 200 ? [1] : [1, 2, 5]).map((factor) => factor * 10 ** power));
    }
    const inside = ticks.filter((tick) => tick >= low && tick <= high);
    return inside.length > 1 ? inside : axes.ticks(low, high, 4);
  }

  function drawAxes(context, width) {
    const noted = [...marks, ...alerts];
    const values = (key) => [
      ...shown().flatMap((each) => each[key]),
      ...noted.map((mark) => mark[key]),
    ];
    toY = scale(y, values("y"), HEIGHT - BOTTOM, TOP);
    const texts = toY.ticks.map(y.tick ?? y.text);
    const left =
      8 +
      largest(
        texts.map((text) => context.measureText(text).width),
        0,
      );
    toX = scale(x, values("x"), left + 4, width - RIGHT);
    toY.ticks.forEach((tick, at) => {
      context.fillStyle = colour("line");
      context.fillRect(left, Math.round(toY(tick)), width - left, 1);
      context.fillStyle = colour("muted");
      context.fillText(texts[at], left - 6 - context.measureText(texts[at]).width, toY(tick));
    });
    let free = -Infinity;
    for (const tick of toX.ticks) {
      const text = fitLabel(context, (x.tick ?? x.text)(tick), 120);
      const half = context.measureText(text).width / 2;
      context.fillRect(Math.round(toX(tick)), HEIGHT - BOTTOM, 1, 4);
      if (Math.min(toX(tick), width - half) - half < free) continue;
      axes.label(context, text, toX(tick), HEIGHT - 9, 0, width);
      free = toX(tick) + half + 6;
    }
    if (!rule) return;
    context.fillStyle = colour("warn");
    for (let at = left; at < width; at += 8) context.fillRect(at, Math.round(toY(rule.y)), 4, 1);
    context.fillText(rule.text, left + 4, toY(rule.y) + 9);
  }

  function drawSeries(context, series) {
    const isChosen = cursor?.series.line === series.line;
    const isColoured = series.place < coloured;
    context.strokeStyle = context.fillStyle = isColoured
      ? seriesColour(series.place)
      : colour(isChosen ? "text" : "muted");
    context.globalAlpha = isColoured || isChosen ? 1 : lines.length > 100 ? 0.15 : 0.4;
    context.lineWidth = isChosen ? 3 : isColoured ? 1.7 : 1;
    context.setLineDash(DASHES[names.indexOf(series.name) % DASHES.length]);
    context.beginPath();
    series.x.forEach((value, at) => context.lineTo(toX(value), toY(series.y[at])));
    context.stroke();
    if (x.ticks || series.x[0] === series.x.at(-1)) {
      series.x.forEach((value, at) =>
        context.fillRect(toX(value) - 2, toY(series.y[at]) - 2, 5, 5),
      );
    }
  }

  function drawMarks(context, width) {
    context.lineWidth = 2;
    context.strokeStyle = colour("bad");
    for (const each of alerts) axes.cross(context, toX(each.x), toY(each.y), 5);
    context.strokeStyle = colour("text");
    for (const each of marks)
      context.stroke(new Path2D(`M${toX(each.x) - 4},${toY(each.y)}a4,4 0 1,0 0,-0.01`));
    const taken = [];
    for (const each of [...groups.slice(0, 3).map((group) => group[0]), ...marks.slice(0, 3)]) {
      const text = fitLabel(context, each.text, Math.min(220, width / 2), true);
      const length = context.measureText(text).width;
      const left = clamp(toX(each.x) - length, 60, width - length);
      const isFree = (top) =>
        taken.every(
          (box) => Math.abs(box.top - top) > 13 || box.left > left + length || box.right < left,
        );
      const top = [toY(each.y) - 13, toY(each.y) + 14].find(
        (place) => isFree(place) && place < HEIGHT - BOTTOM,
      );
      if (top === undefined) continue;
      taken.push({ left, right: left + length, top });
      Object.assign(context, { lineWidth: 3, lineJoin: "round", strokeStyle: colour("panel") });
      context.fillStyle = colour(marks.includes(each) ? "text" : "bad");
      context.strokeText(text, left, top);
      context.fillText(text, left, top);
    }
  }

  function draw() {
    const { context, width } = clearCanvas(canvas, HEIGHT);
    drawAxes(context, width);
    const lastChosen = (one, other) =>
      (one.line === cursor?.series.line) - (other.line === cursor?.series.line);
    for (const series of shown().reverse().sort(lastChosen)) drawSeries(context, series);
    context.globalAlpha = 1;
    context.setLineDash([]);
    drawMarks(context, width);
    if (!cursor) return;
    context.fillStyle = colour("accent");
    context.fillRect(toX(cursor.series.x[cursor.at]), TOP, 1, HEIGHT - TOP - BOTTOM);
    context.fillRect(
      toX(cursor.series.x[cursor.at]) - 3,
      toY(cursor.series.y[cursor.at]) - 3,
      7,
      7,
    );
  }

  const describe = ({ series, at }) => [
    series.line.title ?? series.line.label,
    `${series.name} ${y.text(series.y[at])} at ${x.text(series.x[at])}`,
  ];

  // The point nearest to the mouse, of the line that passes nearest to it.
  function pointAt(left, top) {
    let [best, least] = [null, 40];
    for (const series of shown()) {
      const xs = series.x.map(toX);
      const after = Math.min(axes.firstAbove(xs, left), xs.length - 1);
      const before = Math.max(0, after - 1);
      const part = clamp((left - xs[before]) / (xs[after] - xs[before] || 1), 0, 1);
      const level = toY(series.y[before]) * (1 - part) + toY(series.y[after]) * part;
      const distance = Math.hypot(left - clamp(left, xs[0], xs.at(-1)), top - level);
      if (distance < least) [best, least] = [{ series, at: part < 0.5 ? before : after }, distance];
    }
    return best;
  }

  function moveTo(point) {
    if (!point?.series) return;
    cursor = { series: point.series, at: clamp(point.at, 0, point.series.x.length - 1) };
    said.say(describe(cursor));
    draw();
  }

  const step = (by) =>
    moveTo({
      series: cursor?.series ?? shown()[0],
      at: cursor ? cursor.at + by : Math.max(0, by - 1),
    });

  function changeLine(by) {
    const choices = shown();
    const series =
      choices[clamp(cursor ? choices.indexOf(cursor.series) + by : 0, 0, choices.length - 1)];
    moveTo({
      series,
      at: cursor && series ? axes.firstAbove(series.x, cursor.series.x[cursor.at]) - 1 : 0,
    });
  }

  function chooseLine(label) {
    const series = shown().find((each) => each.line.label === label);
    moveTo({ series, at: series?.y.indexOf(largest(series.y)) });
  }

  function legend() {
    const keys = lines.slice(0, coloured).map((line, place) => {
      const swatch = el("i", { style: `border-top: 3px solid var(--series-${place % 8})` });
      return el(
        "button",
        { title: line.title ?? line.label, onclick: () => chooseLine(line.label) },
        swatch,
        line.label,
      );
    });
    const toggles = (names.length > 1 ? names.slice(0, DASHES.length) : []).map((name, at) => {
      const swatch = el("i", {
        style: `border-top: 2px ${["solid", "dotted", "dashed", "dashed"][at]}`,
      });
      const onchange = (event) => {
        hiddenNames[event.target.checked ? "delete" : "add"](name);
        cursor = null;
        draw();
      };
      return el(
        "label",
        {},
        el("input", { type: "checkbox", checked: true, onchange }),
        swatch,
        name,
      );
    });
    const grey =
      lines.length > coloured &&
      el(
        "span",
        { className: "muted" },
        `${units.text("count", lines.length - coloured)} more in grey`,
      );
    return el("div", { className: "legend" }, ...keys, grey, ...toggles);
  }

  // Alerts that read alike share a line. The rarest stands first: it is likely to be the cause.
  const byText = new Map();
  for (const each of alerts) byText.get(each.text)?.push(each) ?? byText.set(each.text, [each]);
  const groups = [...byText.values()].sort(
    (one, other) => one.length - other.length || one[0].x - other[0].x,
  );

  function listed(group, className) {
    const who = group
      .slice(0, 3)
      .map((each) => each.label)
      .join("; ");
    const more = group.length > 3 ? ` and ${units.text("count", group.length - 3)} more` : "";
    const [first, last] = [
      -largest(group.map((each) => -each.x)),
      largest(group.map((each) => each.x)),
    ].map(x.text);
    return el(
      "li",
      { className },
      `${who}${more}, at ${first === last ? first : `${first} to ${last}`}: ${group[0].text}`,
    );
  }

  onKeys(canvas, title, {
    ArrowLeft: (event) => step(event.shiftKey ? -10 : -1),
    ArrowRight: (event) => step(event.shiftKey ? 10 : 1),
    Home: () => step(-Infinity),
    End: () => step(Infinity),
    ArrowUp: () => changeLine(-1),
    ArrowDown: () => changeLine(1),
  });
  canvas.onclick = (event) => moveTo(pointAt(event.offsetX, event.offsetY));
  tooltip.follow(canvas, (left, top) => {
    const mark = [...alerts, ...marks].find(
      (each) => Math.hypot(toX(each.x) - left, toY(each.y) - top) < 7,
    );
    const point = !mark && pointAt(left, top);
    return mark
      ? [mark.label, mark.text, `${y.text(mark.y)} at ${x.text(mark.x)}`]
      : point && describe(point);
  });
  const items = [
    ...groups.map((group) => listed(group, "alert")),
    ...marks.map((mark) => listed([mark], "mark")),
  ];
  parent.append(
    canvas,
    legend(),
    ...(items.length ? [el("ul", { className: "marks" }, ...items)] : []),
    said,
  );
  keepDrawn(canvas, draw);
}
