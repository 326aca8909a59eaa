"use strict";
(() => {
  const config = { displaylogo: false, showTips: false, modeBarButtons: [["toImage", "resetScale2d"]] };
  const plots = [...document.querySelectorAll(".plot")];
  const widths = new Map();

  function draw(plot) {
    const { views, layout } = JSON.parse(plot.nextElementSibling.textContent);
    const picker = plot.parentElement.querySelector("select");
    widths.set(plot, plot.clientWidth);
    Plotly.newPlot(plot, views[picker ? picker.selectedIndex : 0], { ...layout, width: plot.clientWidth }, config);
  }

  function fit(plot) {
    if (widths.get(plot) !== plot.clientWidth) draw(plot);
  }

  // One chart at a time, nearest to the reader first, so that the page answers at once.
  let timer;
  function drawNext() {
    clearTimeout(timer);
    const distance = (plot) => Math.abs(plot.getBoundingClientRect().top - innerHeight / 3);
    const waiting = plots.filter((plot) => widths.get(plot) !== plot.clientWidth);
    document.body.dataset.drawn = !waiting.length;
    if (waiting.length) {
      timer = setTimeout(drawNext, 10);
      draw(waiting.sort((a, b) => distance(a) - distance(b))[0]);
    }
  }

  // Lists with the same choices move together.
  const pickers = [...document.querySelectorAll("select")];
  for (const picker of pickers) {
    picker.addEventListener("change", () => {
      for (const other of pickers.filter((other) => other.textContent === picker.textContent)) {
        other.selectedIndex = picker.selectedIndex;
        draw(other.closest("figure").querySelector(".plot"));
      }
    });
  }
  addEventListener("resize", () => {
    clearTimeout(timer);
    timer = setTimeout(drawNext, 150);
  });
  addEventListener("beforeprint", () => {
    document.documentElement.classList.add("printing");
    plots.forEach(fit);
  });
  addEventListener("afterprint", () => {
    document.documentElement.classList.remove("printing");
    drawNext();
  });
  drawNext();
})();
