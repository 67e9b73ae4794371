// The page's data, and making elements. Text reaches the page as text nodes, and never as HTML.

const data = JSON.parse(document.getElementById("data").textContent);

// A child that is null, undefined or false is left out.
const present = (children) => children.filter((child) => child != null && child !== false);

// As in el("button", { className: "link", "aria-label": "Up", onclick }, "text").
function el(tag, properties = {}, ...children) {
  const element = document.createElement(tag);
  for (const [key, value] of Object.entries(properties)) {
    if (key in element) element[key] = value;
    else if (value != null) element.setAttribute(key, value);
  }
  element.append(...present(children));
  return element;
}

// Adds a section to the page, and returns the element for its content, which has the id.
function panel({ id, title, hint = "", controls = [], wide = true }) {
  const content = el("div", { id });
  const heading = el(
    "div",
    { className: "heading" },
    el("h2", {}, title),
    el("small", {}, hint),
    ...controls,
  );
  document
    .querySelector("main")
    .append(el("section", { className: wide ? "wide" : "" }, heading, content));
  return content;
}

// A drop-down list. `chosen` gets the index of each new choice.
function dropDown(label, texts, chosen) {
  const select = el("select", {
    "aria-label": label,
    onchange: () => chosen(select.selectedIndex),
  });
  select.append(...texts.map((text) => new Option(text)));
  return select;
}

// The same as a row of buttons. Its press(index) marks one, and calls nothing.
function tabs(label, texts, chosen) {
  const group = el("div", { className: "tabs", role: "group", "aria-label": label });
  group.press = (index) =>
    [...group.children].forEach((each, at) => each.setAttribute("aria-pressed", at === index));
  texts.forEach((text, index) => {
    const onclick = () => {
      group.press(index);
      chosen(index);
    };
    group.append(el("button", { onclick }, text));
  });
  group.press(0);
  return group;
}

const FONT = "12px system-ui, sans-serif";

// Clears a canvas, and makes it as wide as its place and `height` high. Draw in CSS pixels.
function clearCanvas(canvas, height) {
  canvas.style.height = `${height}px`;
  const width = canvas.clientWidth;
  canvas.width = Math.round(width * devicePixelRatio);
  canvas.height = Math.round(height * devicePixelRatio);
  const context = canvas.getContext("2d");
  context.scale(devicePixelRatio, devicePixelRatio);
  context.font = FONT;
  context.textBaseline = "middle";
  return { context, width };
}

const clamp = (value, least, most) => Math.max(least, Math.min(most, value));
