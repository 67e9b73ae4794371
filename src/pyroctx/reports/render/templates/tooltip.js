// The one tooltip. It wraps its text, and stays inside the window.

const tooltip = {
  element: document.getElementById("tooltip"),

  // Beside a mouse event, or any { clientX, clientY }. A line is a text or an element.
  show({ clientX, clientY }, ...lines) {
    const { element } = tooltip;
    element.replaceChildren(...present(lines).map((line) => el("div", {}, line)));
    element.hidden = false;
    const { width, height } = element.getBoundingClientRect();
    const room = document.documentElement;
    const below = clientY + 18 + height < room.clientHeight;
    element.style.left = `${clamp(clientX + 12, 8, room.clientWidth - width - 8)}px`;
    element.style.top = `${Math.max(8, below ? clientY + 18 : clientY - height - 12)}px`;
  },

  hide() {
    tooltip.element.hidden = true;
  },

  // `linesAt(x, y, event)` gives the lines for a point in the element, or nothing.
  follow(element, linesAt) {
    element.addEventListener("mousemove", (event) => {
      const { left, top } = element.getBoundingClientRect();
      const lines = linesAt(event.clientX - left, event.clientY - top, event);
      if (lines) tooltip.show(event, ...lines);
      else tooltip.hide();
    });
    element.addEventListener("mouseleave", tooltip.hide);
    element.addEventListener("blur", tooltip.hide);
  },
};

addEventListener("wheel", tooltip.hide, { passive: true });
addEventListener("keydown", (event) => event.key === "Escape" && tooltip.hide());
