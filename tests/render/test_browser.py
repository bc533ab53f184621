"""Layout and interaction tests of the HTML page, in Chromium and Firefox.

Each test waits for a state of the page, and the drivers' timeouts are disabled where they can be.
Only pytest's timeout applies, so the results do not depend on the machine's load.
"""

import json
import math
import shutil
from pathlib import Path

import pytest
from helpers import EXAMPLE_PATH
from pages import (
    INJECTION_STRINGS,
    PAGE_COMMAND_BUILDERS,
    REVIEW_ARGUMENTS,
    REVIEW_DIRECTORY,
    generate_line_chart,
    write_table_with_partial_group,
)

from fcaudit.base import formatting
from fcaudit.render.formats.html.page_sections import PageSection

pytestmark = pytest.mark.xdist_group("browser")
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
FIREFOX = shutil.which("firefox-esr") or shutil.which("firefox")
GECKODRIVER = shutil.which("geckodriver")
NO_PLAYWRIGHT_TIMEOUT = 0
WEBDRIVER_TIMEOUT_MILLISECONDS = 86_400_000
# Evaluates to the axis labels that extend outside their chart or overlap another label.
ILLEGIBLE_LABELS_JS = """[...document.querySelectorAll(".line-chart")].flatMap((chart) => {
    const chartBox = chart.getBoundingClientRect();
    const labels = [...chart.querySelectorAll(".axes span")].map((element) => {
        const range = document.createRange();
        range.selectNodeContents(element);
        return {text: element.textContent, box: range.getBoundingClientRect()};
    }).filter(({box}) => box.width);
    const isClipped = (box) => box.left < chartBox.left - 1 || box.right > chartBox.right + 1
        || box.bottom > chartBox.bottom + 1;
    const intersects = (first, second) => first !== second
        && Math.min(first.right, second.right) - Math.max(first.left, second.left) > 1
        && Math.min(first.bottom, second.bottom) - Math.max(first.top, second.top) > 1;
    return labels
        .filter(({box}) => isClipped(box) || labels.some((other) => intersects(box, other.box)))
        .map(({text}) => text);
})"""
# Evaluates to a pair for each chart: its elements from Python, and those from line_chart.js.
REDRAWN_CHARTS_JS = """[...document.querySelectorAll("main .line-chart")].map((original, index) => {
    const listElements = (root) => [root, ...root.querySelectorAll(":not(.readout)")].map(
        (element) => [
            element.tagName,
            element.getAttribute("class"),
            element.getAttribute("d"),
            element.childElementCount ? "" : element.textContent,
            [...element.style].sort().map((name) =>
                [name, element.style.getPropertyValue(name).replace(/\\.0$/, "")]),
        ]);
    const redrawn = document.querySelector("#details .line-chart");
    drawLineChart(redrawn, charts[index], parameters);
    return [listElements(original), listElements(redrawn)];
})"""
# Evaluates to the tag names of the elements that extend past the right edge of the viewport.
OVERFLOWING_TAGS_JS = """[...document.querySelectorAll("body *")].filter((element) =>
    element.getBoundingClientRect().right > document.documentElement.clientWidth + 1
).map((element) => element.tagName)"""
# Evaluates to the numbers, and the words of table headers, that are split across lines.
WRAPPED_WORDS_JS = """(() => {
    const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
    const words = [];
    while (walker.nextNode()) {
        const node = walker.currentNode;
        if (node.parentElement.closest("script")) continue;
        const isHeader = node.parentElement.closest("th:not(.breakable)");
        for (const match of node.data.matchAll(isHeader ? /\\w+/g : /\\d[\\d,.]*\\d%?/g)) {
            const range = document.createRange();
            range.setStart(node, match.index);
            range.setEnd(node, match.index + match[0].length);
            const tops = [...range.getClientRects()].map((box) => box.top);
            if (new Set(tops).size > 1) words.push(match[0]);
        }
    }
    return words;
})()"""
# Evaluates to the mean RGB value (0 to 255) of the page background and of a chart label.
BRIGHTNESS_JS = """(() => {
    const getBrightness = (colour) =>
        colour.match(/\\d+/g).slice(0, 3).reduce((sum, channel) => sum + Number(channel), 0) / 3;
    const pageStyle = getComputedStyle(document.documentElement);
    const labelStyle = getComputedStyle(document.querySelector(".y-axis span"));
    return [pageStyle.backgroundColor, labelStyle.color].map(getBrightness);
})()"""


@pytest.fixture(scope="module")
def chromium():
    if CHROMIUM is None:
        pytest.skip("needs Chromium")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        flags = ["--disable-gpu", "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND"]
        instance = playwright.chromium.launch(
            executable_path=CHROMIUM,
            args=flags,
            chromium_sandbox=False,
            timeout=NO_PLAYWRIGHT_TIMEOUT,
        )
        yield instance
        instance.close()


@pytest.fixture
def browser(chromium):
    """Yield Chromium, and close the pages that the test opened."""
    yield chromium
    for context in chromium.contexts:
        context.close()


def write_page(cli, name):
    """Run the command that PAGE_COMMAND_BUILDERS has for `name`, and return the page's URL."""
    return write_command_page(cli, PAGE_COMMAND_BUILDERS[name](cli))


def write_command_page(cli, command):
    """Run `command`, and return the URL of its page."""
    assert cli(f"{command} --output page.html").status in (0, 1)
    return Path("page.html").resolve().as_uri()


def open_page(browser, url, **options):
    """Load `url`. Return the page and a log of its requests, console output, errors and alerts."""
    page = browser.new_page(**options)
    page.set_default_timeout(NO_PLAYWRIGHT_TIMEOUT)
    events = []
    page.on("request", lambda request: events.append(request.url))
    for event_name in ("console", "pageerror", "dialog"):
        page.on(event_name, lambda event: events.append(str(event)))
    page.on("dialog", lambda dialog: dialog.dismiss())
    page.goto(url)  # Returns after the load event, so the page's scripts have run.
    if page.locator("#filters").count() and options.get("java_script_enabled", True):
        page.wait_for_selector("#filters")  # The embedded data has been decompressed.
    return page, events


def open_details(page, button_selector):
    """Click the first match of `button_selector`, and wait until the details dialog is open."""
    page.locator(button_selector).first.click()
    page.wait_for_selector("#details[open]")


def assert_legible(page):
    """Assert that `page` has no illegible axis label, and does not overflow horizontally."""
    assert (page.evaluate(ILLEGIBLE_LABELS_JS), page.evaluate(OVERFLOWING_TAGS_JS)) == ([], [])


@pytest.fixture
def generated_page_url(cli, monkeypatch):
    """Return the URL of a page that contains only generated line charts."""
    sections = [PageSection("series", "Charts", [*map(generate_line_chart, range(80))], [])]
    monkeypatch.setattr(
        "fcaudit.render.formats.html.page.build_page_sections", lambda *_, **__: sections
    )
    return write_page(cli, "example")


def test_script_and_python_draw_identical_charts(browser, generated_page_url):
    page, _ = open_page(browser, generated_page_url)
    chart_pairs = page.evaluate(REDRAWN_CHARTS_JS)
    assert len(chart_pairs) == 80
    for expected, actual in chart_pairs:
        assert actual == expected


def test_generated_charts_are_legible_at_each_width(browser, generated_page_url):
    page, events = open_page(browser, generated_page_url)
    for width in (320, 375, 710, 740, 1280):
        page.set_viewport_size({"width": width, "height": 800})
        assert_legible(page)
    assert events == [generated_page_url]


def test_readout_follows_pointer_after_resize(cli, browser):
    page, _ = open_page(browser, write_page(cli, "example"))
    chart = page.locator("main .line-chart").first
    for width in (1280, 375):
        page.set_viewport_size({"width": width, "height": 800})
        plot_width = chart.locator(".plot").bounding_box()["width"]
        assert 0.6 * width < plot_width < width
        for x, expected in ((1, "2026-01-05"), (plot_width - 1, "2026-12-28")):
            chart.locator(".plot").hover(position={"x": x, "y": 50})
            assert chart.locator(".readout").inner_text().startswith(f"{expected} · Actual ")
            assert chart.locator(".cursor").is_visible()


@pytest.mark.parametrize("name", PAGE_COMMAND_BUILDERS)
def test_page_is_self_contained_and_legible_on_screen_and_in_print(cli, browser, name):
    url = write_page(cli, name)
    page, events = open_page(browser, url)
    for width in (1280, 375):
        page.set_viewport_size({"width": width, "height": 800})
        assert_legible(page)
    assert events == [url]
    page.emulate_media(color_scheme="dark")
    background_brightness, text_brightness = page.evaluate(BRIGHTNESS_JS)
    assert background_brightness < 50 < 160 < text_brightness

    page.set_viewport_size({"width": 718, "height": 1000})  # A4 minus the margins.
    page.emulate_media(media="print")
    background_brightness, text_brightness = page.evaluate(BRIGHTNESS_JS)
    assert text_brightness < 110 < 240 < background_brightness
    assert_legible(page)
    assert page.locator(".plot .stroke:not(.dashed)").first.is_visible()
    assert not page.locator(".readout").first.is_visible()


def test_page_without_javascript_shows_static_content(cli, browser):
    page, _ = open_page(browser, write_page(cli, "example"), java_script_enabled=False)
    assert "new was 26 units off" in page.locator(".lead").inner_text()
    assert page.locator(".plot .stroke").first.is_visible()
    assert page.locator("#explorer-fallback").is_visible()
    assert not page.locator("#search").is_visible()


def test_search_filters_entries_and_click_opens_details(cli, browser):
    page, events = open_page(browser, write_page(cli, "example"))
    page.fill("#search", "dairy")
    assert page.locator("#entries td button").first.inner_text() == "category Dairy"
    assert page.inner_text("#count") == "15 of 25."
    page.fill("#search", "dai-022")
    assert page.locator("#entries td.number").all_inner_texts()[:2] == ["97", "87.8%"]
    open_details(page, "#entries td button")
    plot = page.locator("#details .plot")
    plot.hover(position={"x": plot.bounding_box()["width"] * 25 / 51, "y": 50})  # Week 26 of 52.
    assert page.inner_text("#details .readout") == (
        "2026-06-29 · Actual 0 · new 1.8 · current 1.4 · planner 1.8"
    )
    rows = [row.split() for row in page.locator("#details-values tbody tr").all_inner_texts()]
    assert (len(rows), rows[2]) == (52, ["2026-01-19", "5", "2.4", "1.9", "2.4", "0"])
    marker_count = page.locator("#details .triangle-down").count()
    assert marker_count == sum(row[-1] == "1" for row in rows) == 2
    assert (page.evaluate(ILLEGIBLE_LABELS_JS), events[1:]) == ([], [])


def test_header_click_sorts_by_value_and_row_click_opens_details(cli, browser):
    page, _ = open_page(browser, write_page(cli, "example"))
    model_table = page.locator("table.sortable").first
    for expected in (["planner", "new", "current"], ["current", "new", "planner"]):
        model_table.get_by_role("button", name="Bias").click()
        assert model_table.locator("td:first-child").all_inner_texts() == expected
    page.select_option("#kind", label="series")
    page.locator("#entries").get_by_role("button", name="Name").click()
    assert page.locator("#entries td button").first.inner_text() == "BAK-001"
    open_details(page, "[data-row-dimension=series] td button")
    assert page.inner_text("#details-title") == "DAI-021"


def test_markup_in_names_is_rendered_as_text(cli, browser):
    page, events = open_page(browser, write_page(cli, "injection strings"))
    assert set(INJECTION_STRINGS) <= set(page.locator("td").all_text_contents())
    page.fill("#search", INJECTION_STRINGS[0])
    page.locator("#entries td button").first.click()  # The group of that name.
    assert INJECTION_STRINGS[0] in page.inner_text("#narrowed-title")
    open_details(page, "#entries td button")
    page.locator("#details .plot svg").hover()
    assert INJECTION_STRINGS[0] in page.inner_text("#details-title")
    assert (page.locator("img").count(), page.locator("script").count(), events[1:]) == (0, 3, [])


def get_narrowed_figures(page):
    """Return the texts of the accuracy, WAPE and bias tiles of the narrowed `page`."""
    return page.locator("#narrowed .tiles b").all_inner_texts()[:3]


def format_expected_figures(record):
    """Return the texts of the accuracy, WAPE and bias of `record`, as the command formats them."""
    percentages = (max(100 - record["wape"], 0), record["wape"])
    return [*map(formatting.format_percent, percentages), formatting.format_bias(record["bias"])]


@pytest.mark.parametrize("group", ["desk north", "category jam"])
def test_narrowed_review_equals_command_with_where(cli, browser, group):
    page, events = open_page(browser, write_page(cli, "review"))
    condition = group.replace(" ", "=")
    report = json.loads(cli(f"review {REVIEW_ARGUMENTS} --where {condition} --format json").out)
    records = [
        row for row in report["sections"]["scorecard"] if row["lag"] == 1 and not row["slice"]
    ]
    records += [score | {"window": "all"} for score in report["scores"] if not score["slice"]]
    assert len(records) == 8
    page.select_option("#group", label=group)
    for record in records:
        window_index = ["all", "latest", "last_3", "year_to_date"].index(record["window"])
        page.select_option("#window", index=window_index)
        page.select_option("#model", label=record["model"])
        assert get_narrowed_figures(page) == format_expected_figures(record)
    assert "the target of 80.0%" in page.inner_text("#narrowed")
    assert page.locator(".verdict:visible, table.sortable:visible, .findings:visible").count() == 0
    assert events[1:] == []


@pytest.mark.parametrize(
    ("name", "group", "model"),
    [("example", "category Dairy", "planner"), ("24 models", "sku S1", "model 21")],
)
def test_narrowed_score_equals_command_with_where(cli, browser, name, group, model):
    page, _ = open_page(browser, write_page(cli, name))
    command = PAGE_COMMAND_BUILDERS[name](cli).replace("--metric all", "")
    report = json.loads(cli(f"{command} --where {group.replace(' ', '=')} --format json").out)
    score = next(row for row in report["scores"] if row["model"] == model and not row["slice"])
    page.select_option("#group", label=group)
    page.select_option("#model", label=model)
    assert get_narrowed_figures(page) == format_expected_figures(score)


def test_narrowed_page_shows_no_figure_for_average_of_series(cli, browser):
    cli(f"score {EXAMPLE_PATH} --average series -o page.html")
    page, _ = open_page(browser, Path("page.html").resolve().as_uri())
    page.select_option("#group", label="category Dairy")
    assert get_narrowed_figures(page) == []
    assert "cannot recompute --average series" in page.inner_text("#narrowed-note")


def test_group_with_a_partial_model_has_no_figures_and_says_why(cli, browser):
    write_table_with_partial_group()
    page, events = open_page(browser, write_command_page(cli, "score t.csv"))
    page.select_option("#group", label="desk south")
    assert "must be scored on other rows" in page.inner_text("#narrowed-note")
    assert "%" not in page.inner_text("#narrowed") + page.inner_text("main")
    page.select_option("#group", label="desk north")
    page.select_option("#model", label="oak")
    scores = cli("score t.csv --where desk=north --format json").json["scores"]
    score = next(row for row in scores if row["model"] == "oak" and not row["slice"])
    assert get_narrowed_figures(page) == format_expected_figures(score)
    assert (page.locator("#entries tbody tr:visible").count(), events[1:]) == (8, [])


def test_chase_tables_show_all_rows_and_open_series(cli, browser):
    rows = "".join(
        f"p{index},{'north' if index % 2 else 'south'},2026-0{month},100,{110 + index + month}\n"
        for index in range(31)
        for month in range(1, 8)
    )
    Path("t.csv").write_text(f"sku,desk,month,actual,forecast\n{rows}")
    page, events = open_page(browser, write_command_page(cli, "review t.csv --id sku --by desk"))
    worklist, exceptions = page.locator("table[data-topic=chase]").all()
    desks = worklist.locator("tbody tr:visible td[data-label=desk]").all_inner_texts()
    assert sorted(desks) == ["north"] * 5 + ["south"] * 5
    for table, row_count in ((worklist, 20), (exceptions, 31)):
        assert table.locator("tbody tr:visible").count() == 10
        page.get_by_role("button", name=f"Show all {row_count}").click()
        assert table.locator("tbody tr:visible").count() == row_count
    open_details(page, "table[data-topic=chase] td button:text-is('p29')")
    assert (page.inner_text("#details-title"), events[1:]) == ("p29", [])


def test_each_of_40_models_has_a_bar_and_a_trend(cli, browser):
    models = [f"model {index}" for index in range(40)]
    forecasts = ",".join(str(101 + index) for index in range(40))
    rows = "".join(f"{sku},2026-0{month},100,{forecasts}\n" for sku in "ab" for month in (1, 2, 3))
    Path("t.csv").write_text(f"sku,month,actual,{','.join(models)}\n{rows}")
    page, events = open_page(browser, write_command_page(cli, "score t.csv"))
    bars = page.locator(".bar-chart").first
    assert bars.locator("span:not([class])").all_inner_texts() == models
    assert bars.locator(".number").all_inner_texts() == [f"{wape}.0%" for wape in range(1, 41)]
    page.set_viewport_size({"width": 360, "height": 740})
    assert_legible(page)
    page.select_option("#model", label="model 39")
    assert get_narrowed_figures(page) == ["60.0%", "40.0%", "40% over"]
    page.locator("#narrowed .plot").hover()
    assert (page.inner_text("#narrowed .readout"), events[1:]) == ("2026-02 · model 39 60.0%", [])


def test_page_without_series_narrows_and_lists_no_series(cli, browser):
    url = write_command_page(cli, f"review {REVIEW_ARGUMENTS} --no-series")
    page, events = open_page(browser, url)
    assert "no list of series" in page.inner_text("#embedded-data")
    assert page.locator("[data-topic=chase] td button").count() == 0
    page.fill("#search", "P03")
    assert page.inner_text("#count") == "Nothing matches."
    page.select_option("#group", label="desk north")
    assert get_narrowed_figures(page) == ["57.8%", "42.2%", "41% over"]
    assert "This page has no list of series." in page.inner_text("#explorer-scope")
    assert (page.locator("#entries tbody tr").count(), events[1:]) == (0, [])


def test_tradeoff_table_opens_on_request(cli, browser):
    sources = f"{REVIEW_DIRECTORY}/forecasts.csv --actuals-from {REVIEW_DIRECTORY}/sales.csv"
    page, _ = open_page(browser, write_command_page(cli, f"simulate {sources} --lead-time 1"))
    assert page.locator(".folded tbody tr:visible").count() == 0
    page.click(".folded summary")
    assert page.locator(".folded tbody tr:visible").count() > 10


def test_drill_down_and_back_keep_controls_and_figures_consistent(cli, browser):
    page, events = open_page(browser, write_page(cli, "review"))
    page.locator("[data-topic=scorecard]").get_by_role("button", name="desk north").first.click()
    descriptions = page.locator("#entries td .note").all_inner_texts()
    assert len(descriptions) == 12
    assert all("desk north" in description for description in descriptions)
    planner_figures = get_narrowed_figures(page)
    page.select_option("#model", label="system")
    assert get_narrowed_figures(page) != planner_figures
    open_details(page, "#entries td button")
    windows = page.locator("#details-metrics b").all_inner_texts()
    assert [window.split(" (")[0] for window in windows] == ["Latest period", "All periods"]

    page.go_back()
    page.wait_for_selector("#details", state="hidden")
    page.go_back()
    page.wait_for_selector("#narrowed-title:has-text('planner')")
    assert page.locator("#model option:checked").inner_text() == "planner"
    assert get_narrowed_figures(page) == planner_figures
    page.reload()
    page.wait_for_selector("#filters")
    assert get_narrowed_figures(page) == planner_figures
    open_details(page, "#entries td button")
    page.get_by_role("button", name="Close").click()
    while page.evaluate("history.state.details !== null"):
        page.wait_for_timeout(10)
    page.go_back()
    page.wait_for_selector(".verdict")
    assert page.locator("#group option:checked").inner_text() == "Everything"
    assert set(events) == {page.url}


def test_search_for_group_name_lists_only_its_series(cli, browser):
    products = "".join(f"P2{index},Desk {index % 3},Food\n" for index in range(9))
    Path("p.csv").write_text(f"sku,Desk,Business Unit\n{products}Q,Desk 21,Home\n")
    rows = "".join(f"P2{index},{index + 5},9\n" for index in range(9))
    Path("t.csv").write_text(f"sku,actual,f\n{rows}Q,4,5\n")
    cli("score t.csv --attributes p.csv -o page.html")
    page, _ = open_page(browser, Path("page.html").resolve().as_uri())
    page.fill("#search", "Desk 2")
    names = page.locator("#entries td button").all_inner_texts()
    assert sorted(names) == ["Desk 2", "P22", "P25", "P28"]
    page.fill("#search", "Business Unit Food")
    assert page.inner_text("#count") == "10 of 10."


def test_numbers_do_not_wrap_at_360_pixels_or_in_print(cli, browser):
    for name in ("review", "injection strings"):
        page, _ = open_page(browser, write_page(cli, name), viewport={"width": 360, "height": 740})
        assert page.evaluate(WRAPPED_WORDS_JS) == []
        page.emulate_media(media="print")
        page.set_viewport_size({"width": 718, "height": 1000})
        assert page.evaluate(WRAPPED_WORDS_JS) == []
        page.emulate_media(media="screen")
        page.set_viewport_size({"width": 360, "height": 740})
        page.select_option("#group", index=1)
        assert_legible(page)
        open_details(page, "#entries td button")
        assert page.evaluate(WRAPPED_WORDS_JS) == []
    assert page.locator("#details .stroke.dashed").count() == 2  # The 10% and 90% quantiles.


def test_legend_isolates_line_and_menu_does_not_cover_heading(cli, browser):
    page, _ = open_page(browser, write_page(cli, "review"), viewport={"width": 760, "height": 700})
    page.locator("nav a[href='#time']").click()
    menu = page.locator("nav").bounding_box()
    assert page.locator("#time").bounding_box()["y"] >= menu["y"] + menu["height"]
    chart = page.locator("main .line-chart").first
    item = chart.get_by_role("button", name="system")
    item.click()
    assert chart.locator(".stroke:not(.dimmed)").get_attribute("style") == item.get_attribute(
        "style"
    )
    item.click()
    assert chart.locator(".dimmed").count() == 0


@pytest.mark.skipif(not (FIREFOX and GECKODRIVER), reason="needs Firefox and geckodriver")
def test_page_in_firefox_fits_viewport_and_opens_details(cli):
    from selenium import webdriver
    from selenium.webdriver.support.wait import WebDriverWait

    options = webdriver.FirefoxOptions()
    options.binary_location = FIREFOX
    options.add_argument("--headless")
    options.set_preference("network.dns.disabled", True)
    options.set_preference("layout.css.prefers-color-scheme.content-override", 0)  # Dark.
    options.timeouts = dict.fromkeys(("pageLoad", "script"), WEBDRIVER_TIMEOUT_MILLISECONDS)
    with webdriver.Firefox(options, webdriver.FirefoxService(GECKODRIVER)) as firefox:
        firefox.command_executor.client_config.timeout = None

        def wait_for_element(selector):
            return WebDriverWait(firefox, math.inf).until(
                lambda driver: driver.find_element("css selector", selector)
            )

        for name in ("review", "injection strings", "example"):
            firefox.set_window_size(390, 800)
            firefox.get(write_page(cli, name))
            assert firefox.execute_script(f"return {ILLEGIBLE_LABELS_JS}") == []
            assert firefox.execute_script(f"return {OVERFLOWING_TAGS_JS}") == []
            background_brightness, text_brightness = firefox.execute_script(
                f"return {BRIGHTNESS_JS}"
            )
            assert background_brightness < 50 < 160 < text_brightness
        wait_for_element("#filters:not([hidden])")
        wait_for_element("#search").send_keys("dai-022")
        wait_for_element("#entries td button").click()
        wait_for_element("#details[open] .stroke")
        assert wait_for_element("#details-values tbody tr").text == "2026-01-05 0 2.9 1.8 2.9 0"
