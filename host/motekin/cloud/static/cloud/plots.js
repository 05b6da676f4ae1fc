// Draws each plot from its URL, and draws it again while it is in view and its figure changes.
(() => {
  // On a touch screen, a drag must scroll the page.
  const touch = matchMedia("(pointer: coarse)").matches;
  const config = { responsive: true, displayModeBar: false };

  // A saved form may have changed a figure, so it cuts the pause short.
  function pause(ms) {
    return new Promise((resume) => {
      const signal = AbortSignal.timeout(ms);
      signal.onabort = resume;
      addEventListener("saved", () => setTimeout(resume), { signal });
    });
  }

  function inView(box) {
    const { top, bottom } = box.getBoundingClientRect();
    return !document.hidden && bottom > 0 && top < innerHeight;
  }

  async function draw(box, text) {
    const { data, layout, note } = JSON.parse(text);
    const first = !box.data;
    const height = box.clientHeight;
    await Plotly.react(box, data, { ...layout, height, uirevision: 1, dragmode: !touch && (layout.dragmode ?? "zoom") }, config);
    box.nextElementSibling.textContent = note;
    if (!first) return;
    box.dispatchEvent(new Event("drawn", { bubbles: true }));
    box.on("plotly_click", ({ points: [point] }) => point.customdata && location.assign(point.customdata));
    // A new figure brings a new range, which would undo a person's zoom.
    box.on("plotly_relayout", (change) => {
      if (!("selections" in change)) box.held = "xaxis.range[0]" in change || "yaxis.range[0]" in change;
    });
  }

  async function follow(box) {
    let drawn;
    for (;;) {
      if (!drawn || (inView(box) && !box.held && !box.matches(":active"))) {
        // The page itself says so when the server is away.
        const response = await fetch(box.dataset.figure, { redirect: "error" }).catch(() => null);
        const text = response?.ok && (await response.text().catch(() => null));
        if (text && text !== drawn) await draw(box, (drawn = text));
      }
      await pause(4000);
    }
  }

  document.querySelectorAll(".plot").forEach(follow);
})();
