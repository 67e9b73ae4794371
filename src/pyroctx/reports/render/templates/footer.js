// What the terminal prints below its table.

if (data.footer.length) {
  panel({ id: "footer", title: "From the tools" }).append(
    el("pre", { tabIndex: 0 }, data.footer.join("\n")),
  );
}
