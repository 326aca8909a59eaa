"use strict";
(() => {
  const all = (selector, within = document) => [...within.querySelectorAll(selector)];
  const config = { displayModeBar: false, showTips: false, doubleClick: "autosize" };
  const calendars = JSON.parse(document.getElementById("calendars").textContent);
  const ends = calendars.flatMap((dates) => [...dates.slice(0, 1), ...dates.slice(-1)]).sort();
  const plots = all(".plot"), [from, to] = all(".zoom input"), reset = document.getElementById("reset");
  const drawnFor = new Map();
  let span = null, timer; // The dates that every chart over time shows, or null for all of them

  // Charts

  const picked = (plot) => plot.parentElement.querySelector("select")?.selectedIndex ?? 0;
  const isDated = (plot) => plot.classList.contains("dated");
  const stateOf = (plot) => [plot.clientWidth, picked(plot), isDated(plot) && span].join();
  const isStale = (plot) => drawnFor.get(plot) !== stateOf(plot);

  // A series is cut to the span, so that the other axis fits what is in view. figures.py packs it.
  function unpacked({ packed, ...trace }) {
    if (!packed) return trace;
    const x = calendars[packed.calendar], { buffer } = Uint8Array.from(atob(packed.y), (c) => c.charCodeAt());
    const y = packed.step
      ? Array.from(new Int16Array(buffer), (count) => (count === -32768 ? NaN : count * packed.step))
      : Array.from(new Float32Array(buffer));
    const before = (date) => x.filter((own) => own < date).length;
    const cut = span ? [Math.max(before(span[0]) - 1, 0), before(span[1]) + 1] : [];
    return { ...trace, x: x.slice(...cut), y: y.slice(...cut) };
  }

  function draw(plot) {
    const { views, layout } = JSON.parse(plot.nextElementSibling.textContent);
    const traces = views[picked(plot)].map(unpacked), width = plot.clientWidth;
    drawnFor.set(plot, stateOf(plot));
    traces.forEach((trace, place) => (trace.visible = plot.data?.[place]?.visible ?? trace.visible)); // As clicked
    if (isDated(plot) && ends[0] < ends.at(-1)) layout.xaxis.range = [...(span ?? [ends[0], ends.at(-1)])];
    for (const trace of traces.filter(({ type, x }) => type === "heatmap" && (width - 110) / x.length < 32)) {
      Object.assign(trace, { texttemplate: "", showscale: true }); // No room for a figure in each cell
    }
    if (width < 500 && layout.yaxis2?.side !== "right") layout.margin.r = 12;
    Plotly.newPlot(plot, traces, { ...layout, width }, config);
    if (!isDated(plot)) return;
    plot.on("plotly_relayout", (change) => {
      if (change["xaxis.autorange"]) zoom(null);
      else if (Object.keys(change).some((key) => key.startsWith("xaxis.range"))) zoom(plot.layout.xaxis.range);
    });
  }

  // One chart at a time, nearest to the reader first, so that the page answers at once.
  function drawNext() {
    const distance = (plot) => Math.abs(plot.getBoundingClientRect().top - innerHeight / 3);
    const [nearest] = plots.filter(isStale).sort((a, b) => distance(a) - distance(b));
    if (!nearest) return void (document.body.dataset.drawn = true);
    redraw();
    draw(nearest);
  }

  function redraw(delay = 10) {
    document.body.dataset.drawn = false;
    clearTimeout(timer);
    timer = setTimeout(drawNext, delay);
  }

  function zoom(dates) {
    span = dates && dates.map(String).sort();
    [from.value, to.value] = span ? span.map((date) => date.slice(0, 10)) : [from.min, to.max];
    reset.hidden = !span;
    redraw();
  }

  // Tables

  // A table that is too wide becomes a list, with each figure under its header.
  function fit(table) {
    table.classList.remove("stacked");
    if (table.offsetWidth <= table.parentElement.clientWidth) return;
    const headers = all("th", table).map((header) => header.textContent);
    for (const cell of all("td:not([data-header])", table)) cell.dataset.header = headers[cell.cellIndex];
    table.classList.add("stacked");
  }

  function sortBy(header) {
    const table = header.closest("table"), sign = header.ariaSort === "descending" ? 1 : -1;
    const order = new Intl.Collator("en", { numeric: true }).compare;
    const rows = all("tbody tr", table).map((row) => {
      const text = row.cells[header.cellIndex].textContent;
      return { row, text, value: Number(text.replace(/[,%]/g, "")) };
    });
    rows.sort((a, b) => (a.text === "-") - (b.text === "-") || sign * (a.value - b.value || order(a.text, b.text)));
    table.tBodies[0].replaceChildren();
    for (const { row } of rows) table.tBodies[0].append(row);
    for (const other of all("th", table)) other.ariaSort = null;
    header.ariaSort = sign > 0 ? "ascending" : "descending";
  }

  function layOut(delay) {
    all("table").forEach(fit);
    redraw(delay);
  }

  for (const button of all("th button")) button.onclick = () => sortBy(button.parentElement);
  for (const picker of all("select")) {
    const alike = all("select").filter((other) => other.textContent === picker.textContent); // These move together.
    picker.onchange = () => {
      for (const other of alike) other.selectedIndex = picker.selectedIndex;
      redraw();
    };
  }
  // plotly would take a swipe for a zoom. A tap still shows the figures.
  for (const plot of plots) plot.addEventListener("touchstart", (event) => event.stopPropagation(), true);
  if (from) {
    const isWhole = (input) => input.value && input.checkValidity();
    from.onchange = to.onchange = () => isWhole(from) && isWhole(to) && zoom([from.value, `${to.value} 23:59`]);
    reset.onclick = () => zoom(null);
  }
  addEventListener("resize", () => layOut(150));
  addEventListener("pageshow", () => redraw());
  addEventListener("beforeprint", () => {
    document.documentElement.classList.add("printing");
    layOut();
    plots.filter(isStale).forEach(draw);
  });
  addEventListener("afterprint", () => {
    document.documentElement.classList.remove("printing");
    layOut();
  });
  layOut(0);
})();
