// The page of `pyroctx diff`: the verdict, the largest changes each way, and every path.

{
  const [WORSE, BETTER] = [10, 5]; // bars
  const outcome = [
    ...verdictBoxes(data.verdicts),
    ...data.whole.map((text) => el("p", { className: "whole" }, text)),
  ];
  if (outcome.length) panel({ id: "verdict", title: "Verdict" }).append(...outcome);
  const choice =
    data.measures.length > 1
      ? [
          dropDown(
            "Measure",
            data.measures.map((each) => each.label),
            show,
          ),
        ]
      : [];
  const worse = panel({ id: "worse", title: "", controls: choice });
  const better = panel({ id: "better", title: "" });
  const cells = (row) =>
    row.cells.map((text) => el("td", { className: text === "FAILS" ? "worse" : "" }, text));
  if (data.rows.length)
    pathTable("With the paths inside them, the largest change first.")(
      data.rows,
      data.headings,
      cells,
    );

  function bar(row, index, { unit, worse: way }) {
    const [before, after, spread] = row.figures[index];
    const size = before === null || after === null ? 0 : after - before;
    const isNoise = spread !== null && Math.abs(size) <= spread;
    const share = before
      ? ` (${size > 0 ? "+" : ""}${((100 * size) / Math.abs(before)).toFixed(1)}%)`
      : "";
    const figures =
      row.status === "both"
        ? `${units.text(unit, before)} → ${units.text(unit, after)}`
        : row.status;
    const remark = `${figures}${isNoise ? ", within spread" : ""}`;
    return {
      row,
      size,
      remark,
      text: signed(unit, size) + share,
      tone: isNoise ? "noise" : way * size > 0 ? "bad" : "good",
    };
  }

  function fill(content, title, hint, bars, most, longest) {
    const section = content.parentElement;
    section.querySelector("h2").textContent = title;
    section.querySelector("small").textContent = hint;
    const drawn = bars.slice(0, most).filter((each) => Math.abs(each.size) >= longest / 200);
    const rest = units.count(
      bars.length - drawn.length,
      drawn.length ? "smaller change" : "very small change",
    );
    const remark = !bars.length
      ? "Nothing."
      : bars.length > drawn.length && `${drawn.length ? "And" : "Only"} ${rest}.`;
    content.replaceChildren(
      rankedBars(drawn, longest),
      ...(remark ? [el("p", { className: "muted" }, remark)] : []),
    );
  }

  function show(index) {
    const measure = data.measures[index];
    const bars = data.rows
      .map((row) => bar(row, index, measure))
      .sort((one, other) => Math.abs(other.size) - Math.abs(one.size));
    // A change that is small beside the figures gets a short bar, even if it is the largest.
    const longest = largest(
      data.rows.map((row) => (row.figures[index][0] ?? 0) / 10),
      Math.abs(bars[0].size),
    );
    const going = (way) => bars.filter((each) => way * measure.worse * each.size > 0);
    const [up, down] = measure.isSpeed
      ? ["What got slower", "What got faster"]
      : ["What grew", "What shrank"];
    fill(worse, up, `By ${measure.label}. ${measure.hint}`, going(1), WORSE, longest);
    fill(better, down, `By ${measure.label}, to the same scale.`, going(-1), BETTER, longest);
  }

  if (data.measures.length && data.rows.length) show(0);
  else {
    better.parentElement.remove();
    fill(worse, "What got slower", "", [], 0, 0);
    worse.textContent = data.rows.length
      ? "The runs share no figure to compare."
      : "No path to compare.";
  }
}
