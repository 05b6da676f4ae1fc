(async () => {
  // On a touch screen, a drag must scroll the page.
  const touch = matchMedia("(hover: none)").matches;
  const config = {
    responsive: true,
    displaylogo: false,
    displayModeBar: touch ? false : "hover",
    modeBarButtons: [["resetScale2d", "toImage"]],
  };
  const plots = [...document.querySelectorAll(".plot")].map((box) => {
    const { data, layout } = JSON.parse(box.nextElementSibling.textContent);
    box.style.height = `${layout.height}px`;
    return [box, data, touch ? { ...layout, dragmode: false } : layout];
  });
  for (const plot of plots) {
    await Plotly.newPlot(...plot, config);
    await new Promise((resume) => setTimeout(resume));  // the page can be read while the rest are drawn
  }
})();
