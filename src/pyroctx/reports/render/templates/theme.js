// Light and dark, and the colours for drawing.

const theme = { dark: false, colours: new Map(), listeners: [] };

function setTheme(dark) {
  theme.dark = dark;
  theme.colours.clear();
  document.documentElement.dataset.theme = dark ? "dark" : "light";
  document.getElementById("theme").textContent = dark ? "Light mode" : "Dark mode";
  for (const listener of theme.listeners) listener();
}

// A colour of shell.css, as in colour("muted").
function colour(name) {
  if (!theme.colours.has(name)) {
    theme.colours.set(
      name,
      getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim(),
    );
  }
  return theme.colours.get(name);
}

const seriesColour = (index) => colour(`series-${index % 8}`);

// A box's colour, on which colour("text") can be read. A name has the same one everywhere.
// What ran on a device is blue or green, and all else is warm.
function nameColour(name, kind) {
  let hash = 7;
  for (let at = 0; at < name.length; at++) hash = (hash * 31 + name.charCodeAt(at)) % 9973;
  const hue = (kind === "gpu" ? 165 : 8) + (hash % 36);
  return theme.dark
    ? `hsl(${hue}, 48%, ${26 + (hash % 9)}%)`
    : `hsl(${hue}, 80%, ${72 + (hash % 11)}%)`;
}

// Calls `draw` now, and again when the element's width or the theme changes.
function keepDrawn(element, draw) {
  let width = element.clientWidth;
  // Drawing changes heights, which an observer's own callback must not do.
  new ResizeObserver(() => {
    if (width !== (width = element.clientWidth)) requestAnimationFrame(() => draw());
  }).observe(element);
  theme.listeners.push(draw);
  draw();
}

{
  const system = matchMedia("(prefers-color-scheme: dark)");
  system.onchange = () => setTheme(system.matches);
  document.getElementById("theme").onclick = () => setTheme(!theme.dark);
  setTheme(system.matches);
}
