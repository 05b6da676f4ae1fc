// A drag across a chart fills in the form that marks a period.
(() => {
  const form = document.getElementById("mark");
  const charts = [...document.querySelectorAll(".plot")];

  // plotly's dates have no zone, and drop their trailing zeros.
  function forInput(date, seconds) {
    const [day, time = "00:00"] = date.split(" ");
    return `${day}T${`${time.split(".")[0]}:00:00`.slice(0, seconds ? 8 : 5)}`;
  }

  function unselect(except) {
    for (const chart of charts.filter((chart) => chart.held && chart !== except)) {
      chart.held = false;
      Plotly.update(chart, { selectedpoints: null }, { selections: [] });
    }
  }

  function select(chart, selection) {
    if (!selection?.range) return;
    const ends = [...selection.range.x].sort();
    const brief = new Date(forInput(ends[1], true)) - new Date(forInput(ends[0], true)) < 600_000;
    [form.elements.start.value, form.elements.end.value] = ends.map((date) => forInput(date, brief));
    chart.held = true;
    unselect(chart);
    form.elements.state.focus();
    form.elements.state.select();
  }

  addEventListener("drawn", ({ target }) => target.on("plotly_selected", (selection) => select(target, selection)));
  addEventListener("saved", () => unselect());
})();
