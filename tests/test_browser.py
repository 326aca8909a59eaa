"""Pages in a browser, at three widths: no error, no network, no injection, and nothing cut."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
from playwright.sync_api import sync_playwright
from reports import BOLD, SCRIPT, held, hostile_run, small_sweep

import bfx

WIDTHS = (390, 900, 1200)
# Whatever sticks out of the page or of its own box, and labels of a chart that run into each other
CUT = """() => {
  const all = (selector, within = document) => [...within.querySelectorAll(selector)];
  const box = (node) => node.getBoundingClientRect();
  const cut = all("html, nav, article, .scroll, td").filter((one) => one.scrollWidth > one.clientWidth + 1);
  for (const plot of all(".plot")) {
    const labels = all(".legendtext, .heatmap-label text, .xtitle, .ytitle, .ytick text", plot);
    const edge = box(plot);
    const meet = (a, b) => Math.min(a.right, b.right) > Math.max(a.left, b.left) + 1
      && Math.min(a.bottom, b.bottom) > Math.max(a.top, b.top) + 4;
    cut.push(...labels.filter((one) => box(one).left < edge.left - 1 || box(one).right > edge.right + 1
      || labels.some((other) => other !== one && meet(box(one), box(other)))));
  }
  return cut.map((node) => node.textContent.slice(0, 60));
}"""
RANGES = (
    "[...new Set([...document.querySelectorAll('.dated')].map((plot) => plot.layout.xaxis.range.join()))]"
)


@pytest.fixture(scope="module")
def run():
    return hostile_run()


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not installed.")
    with sync_playwright() as playwright:
        flags = ["--disable-background-networking", "--disable-component-update"]
        yield playwright.chromium.launch(executable_path=chromium, args=flags)


@pytest.fixture
def open_page(browser, tmp_path):
    """Opens HTML as a file. Afterwards every chart must be drawn, with nothing logged, fetched or run."""
    page = browser.new_page(offline=True, has_touch=True, viewport={"width": WIDTHS[0], "height": 750})
    complaints, file = [], tmp_path / "page.html"
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", lambda error: complaints.append(str(error)))
    page.on(
        "request", lambda sent: sent.url.startswith(("data:", file.as_uri())) or complaints.append(sent.url)
    )

    def opened(html):
        file.write_text(html, encoding="utf-8")
        page.goto(file.as_uri())
        return page

    yield opened
    drawn(page)
    assert page.locator(".plot").count() == page.locator(".plot:has(.trace, .hm)").count() > 0
    assert page.evaluate("window.injected") is None
    assert page.locator("main img, main b, .modebar").count() == 0
    assert complaints == []
    page.close()


def drawn(page):
    """Resizing and scrolling take effect on the next frame."""
    page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")
    page.wait_for_selector("body[data-drawn=true]", timeout=120_000)


def at_each_width(page):
    for width in WIDTHS:
        page.set_viewport_size({"width": width, "height": 750})
        drawn(page)
        assert page.evaluate(CUT) == [], width
        yield width


def figure(page, title):
    return page.locator(f"figure:has(h3:text-is('{title}'))")


def middle_of(page, title):
    plot = figure(page, title).locator(".nsewdrag").first
    plot.evaluate("(node) => node.scrollIntoView({block: 'center'})")
    box = plot.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def test_a_run(run, open_page):
    page = open_page(run.to_html())
    weights = run.positions.pivot(index="date", columns="asset", values="weight").fillna(0)

    def assert_the_chart_is_the_picked_name():
        drawn(page)
        shown = figure(page, "One name").locator(".plot").evaluate("(plot) => plot.data.at(-2).y")
        np.testing.assert_allclose(shown, weights[page.input_value("select")], atol=1e-4)

    page.select_option("select", label="C")  # Before the charts are drawn, since coming back draws them anew
    page.goto("about:blank")
    page.go_back()
    assert_the_chart_is_the_picked_name()
    for _, name in zip(at_each_width(page), ("A", BOLD, SCRIPT), strict=True):
        assert figure(page, "The controls that decide").locator("td:last-child:visible").count() == 2
        assert "-" in figure(page, "Returns by month").locator("table").inner_text()
        page.select_option("select", label=name)
        assert_the_chart_is_the_picked_name()

    cards = page.locator("article")
    assert cards.locator("h2").all_inner_texts() == [
        "Did it make money after costs?",
        "Was sigma calibrated?",
        "Did sigma help?",
    ]
    assert run.manifest["verdict_sentence"] in cards.last.inner_text()
    assert "SYNTHETIC" in page.locator(".synthetic").inner_text()
    assert page.evaluate("document.querySelector('.answers').getBoundingClientRect().bottom + scrollY < 750")
    assert page.title() == page.locator("h1").inner_text() == SCRIPT
    assert BOLD in figure(page, "Factors").locator(".ytick text").all_text_contents()
    assert SCRIPT in figure(page, "Data warnings").inner_text()

    gains = figure(page, "Gain over each control")
    gains.locator(".plot").evaluate("(plot) => Plotly.Fx.hover(plot, [{curveNumber: 0, pointNumber: 0}])")
    gain, low, high = run.controls[["sharpe_gain", "ci_low", "ci_high"]].iloc[0]
    assert gains.locator(".hovertext").text_content() == f"{gain:+z.2f} ({low:+z.2f} to {high:+z.2f})"


def test_charts_over_time_zoom_together_and_a_swipe_scrolls(run, open_page):
    named = replace(run, manifest=run.manifest | {"label": BOLD})
    page = open_page(bfx.compare(named, held(40, -5, last_move=1.4)).to_html())
    touch = page.context.new_cdp_session(page)
    for _ in at_each_width(page):
        assert BOLD in page.locator(".legendtext").all_text_contents()
        (whole,) = page.evaluate(RANGES)
        x, y = middle_of(page, "Equity")
        page.mouse.move(x, y)
        page.mouse.down()
        page.mouse.move(x + 60, y, steps=3)
        page.mouse.up()
        page.wait_for_selector("#reset:visible")
        drawn(page)
        (zoomed,) = page.evaluate(RANGES)
        assert zoomed[:10] == page.input_value("[aria-label=From]") > whole[:10]
        page.mouse.dblclick(*middle_of(page, "Drawdown"), delay=20)
        page.wait_for_selector("#reset", state="hidden")
        drawn(page)
        assert page.evaluate(RANGES) == [whole]

        x, y = middle_of(page, "Equity")
        top = page.evaluate("scrollY")
        for step, kind in enumerate(["touchStart", *["touchMove"] * 4, "touchEnd"]):
            points = [{"x": x + 8 * step, "y": y + 20 * step}] * (kind != "touchEnd")
            touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
        drawn(page)
        assert page.evaluate("scrollY") < top
        assert page.evaluate(RANGES) == [whole]

    page.fill("[aria-label=From]", "2020-09-01")
    drawn(page)
    assert [dates[:10] for dates in page.evaluate(RANGES)] == ["2020-09-01"]
    page.click("#reset")


def test_a_sweep_sorts_and_prints(open_page):
    sweep = small_sweep()
    page = open_page(sweep.to_html())
    count = "window.undrawn = document.querySelectorAll('.plot:empty').length"
    page.evaluate(f"addEventListener('beforeprint', () => {count})")
    assert page.pdf().startswith(b"%PDF")
    assert page.evaluate("window.undrawn") == 0
    table = figure(page, "Settings and results")
    for _, rising in zip(at_each_width(page), (False, True, False), strict=True):
        table.get_by_role("button", name="Sharpe").click()
        shown = table.locator("td:nth-child(5)").all_text_contents()
        known = sweep.sweep["sharpe"].dropna().sort_values(ascending=rising)
        assert shown == [f"{value:z.2f}" for value in known] + ["-"] * 4


def test_three_bars_draw(open_page):
    assert "Too little to tell" in open_page(held(3, 1).to_html()).locator("article").first.inner_text()
