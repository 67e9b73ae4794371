// The charts that the tools' readers have drawn, such as memory over time.

data.panels.charts.forEach((chart, index, charts) => {
  const wide = index === charts.length - 1 && index % 2 === 0;
  plot(panel({ id: `chart-${index}`, title: chart.title, hint: chart.caption, wide }), {
    ...chart,
    x: {
      text: (seconds) => units.text("ns", 1e9 * seconds),
      tick: (seconds) => axes.text("ns", 1e9 * seconds),
    },
    y: {
      text: (value) => units.text(chart.unit, value),
      tick: (value) => axes.text(chart.unit, value),
    },
  });
});
