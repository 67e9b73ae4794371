// The timeline: zooming, moving and choosing. tracks.js draws its rows, and only those in view.

function showTimeline(recorded) {
  const [AXIS, TALLEST, SHORTEST_NS] = [22, 520, 20];
  const tracks = timelineRows(recorded);
  const ends = recorded.processes.flatMap((process) => [process.start, process.end]);
  const firsts = tracks.rows.map((row) => row.starts[0] ?? Infinity);
  const whole = { from: -largest([...ends, ...firsts].map((time) => -time)), to: largest(ends) };
  whole.to += Math.max(SHORTEST_NS, (whole.to - whole.from) / 100);
  const view = { ...whole, left: 0, right: 1 };
  view.x = (time) =>
    view.left + ((time - view.from) / (view.to - view.from)) * (view.right - view.left);
  const timeAt = (x) =>
    view.from + ((x - view.left) / (view.right - view.left)) * (view.to - view.from);
  const canvas = el("canvas");
  const sheet = el("div", {}, canvas);
  const frame = el("div", { className: "frame" }, sheet);
  const inView = el("small", { className: "span" });
  const said = readout(
    "Drag to move, and along the axis to zoom; so do Ctrl+wheel and a double click. Keys: arrows choose, Enter zooms to a slice, F finds its like, W A S D zoom and move, 0 shows all.",
  );
  let [shown, tops, cursor, drag, found, isDue] = [[], [], null, null, new Map(), false];

  function layOut() {
    shown = tracks.rows.filter((row) => row.isHeading || !row.process.folded);
    let height = AXIS;
    tops = shown.map((row) => {
      height += row.level === 0 ? 3 : 0;
      return (height += row.height) - row.height;
    });
    sheet.style.height = `${height + 2}px`;
    frame.style.height = `${Math.min(TALLEST, height + 2)}px`;
  }

  function look(node) {
    if (!paths.sought.length) return "";
    if (!found.has(node)) {
      const path = tracks.pathOf(node);
      found.set(
        node,
        paths.matches(path) || paths.matches(path.with(-1, tracks.nameOf(node)[2]))
          ? "found"
          : "faded",
      );
    }
    return found.get(node);
  }

  function drawAxis(context) {
    context.fillStyle = colour("panel");
    context.fillRect(0, 0, view.right, AXIS);
    const ticks = axes.ticks(view.from, view.to, (view.right - view.left) / 110, 1);
    const step = ticks[1] - ticks[0] || (view.to - view.from) / 10;
    context.fillStyle = colour("muted");
    for (const tick of ticks) {
      context.fillRect(Math.round(view.x(tick)), AXIS - 5, 1, 5);
      axes.label(context, tracks.moment(tick, step), view.x(tick), 9, 0, view.right);
    }
    const digits = (view.to - view.from) / 100;
    inView.textContent = `${units.text("ns", view.to - view.from)} from ${tracks.moment(view.from, digits)}`;
  }

  function drawCursor(context, { row, at }) {
    const [from, to] =
      at < 0 ? [0, view.right] : [row.starts[at], tracks.endOf(row, at)].map(view.x);
    if (at >= 0 && (to < view.left || from > view.right)) return;
    const left = Math.max(at < 0 ? 1 : view.left, from - 1);
    Object.assign(context, { strokeStyle: colour("text"), lineWidth: 2 });
    context.strokeRect(left, row.y, Math.min(view.right - 1, to + 1) - left, row.height - 1);
    context.lineWidth = 1;
  }

  function draw() {
    isDue = false;
    const height = frame.clientHeight;
    const { context, width } = clearCanvas(canvas, height);
    Object.assign(view, { left: width < 600 ? 92 : 130, right: width });
    for (
      let at = Math.max(0, axes.firstAbove(tops, frame.scrollTop) - 1);
      tops[at] < frame.scrollTop + height;
      at++
    ) {
      shown[at].y = tops[at] - frame.scrollTop;
      tracks.draw(context, shown[at], view, look);
      if (cursor?.row === shown[at]) drawCursor(context, cursor);
    }
    drawAxis(context);
    if (drag?.zooms) {
      Object.assign(context, { fillStyle: colour("accent"), globalAlpha: 0.25 });
      context.fillRect(drag.start, 0, drag.x - drag.start, height);
    }
  }

  function redraw() {
    if (!isDue) requestAnimationFrame(draw);
    isDue = true;
  }

  function show(from, to) {
    const span = clamp(to - from, SHORTEST_NS, whole.to - whole.from);
    view.from = clamp((from + to - span) / 2, whole.from, whole.to - span);
    view.to = view.from + span;
    redraw();
  }

  function zoom(factor, at = cursorTime()) {
    show(at - (at - view.from) * factor, at + (view.to - at) * factor);
  }

  const move = (part) =>
    show(...[view.from, view.to].map((time) => time + part * (view.to - view.from)));

  // The middle of what is in view of the cursor's slice, or else that of the view.
  function cursorTime() {
    const { row, at } = cursor ?? { at: -1 };
    const [from, to] =
      at < 0 ? [] : [Math.max(view.from, row.starts[at]), Math.min(view.to, tracks.endOf(row, at))];
    return from <= to ? (from + to) / 2 : (view.from + view.to) / 2;
  }

  function choose(row, at) {
    cursor = { row, at };
    said.say(tracks.describe(row, at));
    const top = tops[shown.indexOf(row)];
    frame.scrollTop = clamp(frame.scrollTop, top + row.height + 2 - frame.clientHeight, top - AXIS);
    if (at >= 0 && (row.starts[at] > view.to || tracks.endOf(row, at) < view.from)) {
      move((row.starts[at] - (view.from + view.to) / 2) / (view.to - view.from));
    }
    redraw();
  }

  function changeRow(by) {
    const row = shown[clamp(cursor ? shown.indexOf(cursor.row) + by : 1, 0, shown.length - 1)];
    choose(row, tracks.find(row, cursorTime(), Infinity));
  }

  function step(by) {
    if (!cursor) changeRow(0);
    else if (cursor.at >= 0)
      choose(cursor.row, clamp(cursor.at + by, 0, cursor.row.starts.length - 1));
  }

  // Folds or unfolds a process, or zooms to a slice.
  function enter() {
    const { row, at } = cursor ?? {};
    if (row?.isHeading) {
      row.process.folded = !row.process.folded;
      layOut();
      redraw();
    } else if (row) {
      const [from, to] = [row.starts[at], tracks.endOf(row, at)];
      const margin = (to - from || view.to - view.from) / 20;
      show(from - margin, to + margin);
    }
  }

  // A search, since a track may lack the start of a path, as for a kernel or a task.
  function searchForSlice() {
    const node = cursor?.row.nodes?.[cursor.at];
    if (node !== undefined) paths.search(tracks.pathOf(node).join("/"));
  }

  function pointAt(x, y) {
    const row = y >= AXIS && shown[axes.firstAbove(tops, y + frame.scrollTop) - 1];
    if (!row) return null;
    const at = x < view.left ? -1 : tracks.find(row, timeAt(x), timeAt(x + 3) - timeAt(x));
    return { row, at, isEmpty: at < 0 && !row.isHeading };
  }

  canvas.onpointerdown = (event) => {
    if (event.button) return;
    drag = {
      start: event.offsetX,
      x: event.offsetX,
      zooms: event.offsetY < AXIS || event.shiftKey,
      moved: false,
    };
    canvas.setPointerCapture(event.pointerId);
  };
  canvas.onpointermove = ({ offsetX }) => {
    if (!drag || !(drag.moved ||= Math.abs(offsetX - drag.start) > 3)) return;
    if (!drag.zooms) move((drag.x - offsetX) / (view.right - view.left));
    drag.x = offsetX;
    redraw();
  };
  canvas.onpointerup = (event) => {
    const point = drag && !drag.moved && pointAt(event.offsetX, event.offsetY);
    if (drag?.zooms && drag.moved)
      show(timeAt(Math.min(drag.start, drag.x)), timeAt(Math.max(drag.start, drag.x)));
    drag = null;
    if (!point || point.isEmpty) return;
    choose(point.row, point.at);
    if (point.row.isHeading) enter();
  };
  canvas.onpointercancel = () => (drag = null);
  canvas.ondblclick = () => cursor?.row.isHeading || enter();
  const onWheel = (event) => {
    const zooms = event.ctrlKey || event.metaKey;
    if (!zooms && Math.abs(event.deltaX) <= Math.abs(event.deltaY)) return; // the page scrolls
    event.preventDefault();
    if (zooms) zoom(Math.exp(clamp(event.deltaY, -60, 60) / 120), timeAt(event.offsetX));
    else move(event.deltaX / (view.right - view.left));
  };
  canvas.addEventListener("wheel", onWheel, { passive: false });
  frame.onscroll = redraw;
  tooltip.follow(canvas, (x, y) => {
    const point = !drag && pointAt(x, y);
    if (point?.isEmpty) return x < view.left && [point.row.track.title];
    return point && tracks.describe(point.row, point.at);
  });

  const [closer, further, reset] = [
    () => zoom(0.5),
    () => zoom(2),
    () => show(whole.from, whole.to),
  ];
  onKeys(frame, "Timeline", {
    ...{ w: closer, "+": closer, "=": closer, s: further, "-": further, 0: reset },
    ...{ a: () => move(-0.25), d: () => move(0.25), f: searchForSlice, Enter: enter },
    ...{
      ArrowLeft: () => step(-1),
      ArrowRight: () => step(1),
      Home: () => step(-Infinity),
      End: () => step(Infinity),
    },
    ...{
      ArrowUp: () => changeRow(-1),
      ArrowDown: () => changeRow(1),
      PageUp: () => changeRow(-20),
      PageDown: () => changeRow(20),
    },
  });
  const button = (text, label, onclick) => el("button", { "aria-label": label, onclick }, text);
  const controls = [
    inView,
    button("+", "Zoom in", closer),
    button("−", "Zoom out", further),
    button("All", "Show all", reset),
  ];
  const isCut = recorded.processes.filter((process) => process.wholeFrom > process.start);
  const events = recorded.processes.reduce((sum, process) => sum + process.events, 0);
  const hint =
    units.count(events, "event") +
    (isCut.length ? ". Events are missing where the tracks are hatched." : "");
  timelinePanel(recorded, hint, controls).append(frame, said);
  layOut();
  // Start where there is something to see: after the imports, and after what was left out.
  const begins = tracks.rows
    .filter((row) => row.nodes)
    .map((row) => Math.max(row.starts[0], row.process.wholeFrom));
  const [from, to] = [-largest(begins.map((time) => -time)), largest(ends)];
  if (to > from && from > (whole.from + to) / 2)
    show(from - (to - from) / 20, to + (to - from) / 100);
  keepDrawn(frame, draw);
  paths.onSearch(() => {
    found.clear();
    redraw();
  });
}

function timelinePanel({ leftOut, notes, command }, hint, controls) {
  const content = panel({ id: "timeline", title: "Timeline", hint, controls });
  const advice = [
    "For all events, run ",
    el("code", {}, command),
    " and open its file in Perfetto.",
  ];
  if (leftOut.length)
    content.append(el("p", { className: "left-out" }, `${leftOut.join(" ")} `, ...advice));
  content.append(...notes.map((note) => el("p", { className: "muted" }, note)));
  return content;
}

if (data.panels.timeline?.processes.length) showTimeline(data.panels.timeline);
else if (data.panels.timeline) timelinePanel(data.panels.timeline, "No events.", []);
