// What to fix first, above all else on the page. Each finding leads to its path.

if (data.findings.length) {
  const item = ({ kind, text, path, rank }) => {
    const node = tree.find(path.length ? path : [OUTSIDE], { rank });
    const words = text.split(/`([^`]+)`/).map((part, at) => (at % 2 ? el("code", {}, part) : part));
    const button = (text, onclick) => el("button", { className: "link", onclick }, text);
    const toLines =
      !path.length &&
      data.hasLinesOutside &&
      button("Show lines", () => document.querySelector("#footer pre").focus());
    const link =
      toLines || (node && button("Show path", () => tree.select(node, { reveal: true })));
    const missing = !node && path.length > 0 && el("small", {}, "(Its path is not on this page.)");
    return el("li", {}, el("b", {}, kind.replaceAll("_", " ")), " ", ...words, " ", link, missing);
  };
  const list = el("ol", {}, ...data.findings.map(item));
  document
    .querySelector("header")
    .after(el("section", { id: "findings" }, el("h2", {}, "What to fix first"), list));
}
