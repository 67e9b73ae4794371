// What the charts, the heat map and the timeline share: axes, keys, and a line that reads them out.

const axes = {
  // About `count` round numbers from `low` to `high`.
  ticks(low, high, count, leastStep = 0) {
    const rough = Math.max(leastStep, (high - low) / Math.max(1, count));
    if (!(rough > 0 && rough < Infinity)) return [low];
    const power = 10 ** Math.floor(Math.log10(rough));
    const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough * 0.999);
    const first = Math.ceil(low / step);
    const length = Math.max(0, Math.floor(high / step + 1e-9) - first + 1);
    return Array.from({ length }, (_, at) => Number(((first + at) * step).toPrecision(15)));
  },

  // As in "1.5 GB", without the zeros that a column needs.
  text: (unit, value) =>
    value
      ? units
          .text(unit, value)
          .replace(/(\.\d*?)0+\b/, "$1")
          .replace(/\.(?!\d)/, "")
      : "0",

  // The place of the first of the rising `values` that is above `value`.
  firstAbove(values, value) {
    let [low, high] = [0, values.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (values[middle] > value) high = middle;
      else low = middle + 1;
    }
    return low;
  },

  // Centres the text on x, but keeps it between `left` and `right`.
  label(context, text, x, y, left, right) {
    const width = context.measureText(text).width;
    context.fillText(text, clamp(x - width / 2, left, right - width), y);
  },

  cross(context, x, y, size) {
    context.beginPath();
    for (const sign of [1, -1]) {
      context.moveTo(x - size, y - sign * size);
      context.lineTo(x + size, y + sign * size);
    }
    context.stroke();
  },
};

// Math.max(...values) fails for long arrays.
const largest = (values, least = -Infinity) =>
  values.reduce((most, value) => (value > most ? value : most), least);

// Lets the element take the focus, and calls actions[key] with the event.
function onKeys(element, label, actions) {
  Object.assign(element, { tabIndex: 0, role: "application", ariaLabel: label });
  element.addEventListener("keydown", (event) => {
    if (event.target !== element || event.ctrlKey || event.metaKey || event.altKey) return;
    if (!Object.hasOwn(actions, event.key)) return;
    event.preventDefault();
    actions[event.key](event);
  });
}

// Says what the cursor is on, for those with no mouse to hover. Until then it shows `hint`.
function readout(hint) {
  const line = el("p", { className: "readout muted", "aria-live": "polite" }, hint);
  line.say = (parts) => {
    line.classList.remove("muted");
    line.textContent = present(parts).join(" · ");
  };
  return line;
}

// A path's label as an element's children, so that a long one wraps at its slashes.
const wrappable = (label) => label.split(/(?<=\/)/).flatMap((part) => [part, el("wbr")]);

const UNFINISHED = {
  killed: "killed",
  running: "still running",
  unknown: "killed or still running",
};
