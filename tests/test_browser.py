import shutil
import subprocess
from itertools import combinations

import pytest
from playwright.sync_api import sync_playwright

OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-quic", "--disable-sync"]
# The box of each label of each plot, and of the plot.
BOXES = """() => [...document.querySelectorAll("figure svg")].map(plot =>
    [plot, ...plot.querySelectorAll("text")].map(part =>
        [part.getBoundingClientRect().toJSON(), part.textContent.slice(0, 40), part.hasAttribute("transform")]))"""


@pytest.fixture
def report(jostle, recording):
    """Opens the report of a recording, and in the end requires that it raised no error and fetched nothing."""
    faults = []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE).new_page()
        page.set_default_timeout(120_000)
        page.on("console", lambda message: faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("request", lambda request: request.url.startswith(("file:", "data:")) or faults.append(request.url))

        def open_report(name):
            run = recording(name)
            jostle("report", run)
            page.goto((run / "report.html").as_uri())
            return page

        yield open_report
    assert faults == []


def test_the_timeline_zooms_from_the_whole_run_to_one_interval(report):
    page = report("deadline")
    timeline, canvas = page.locator(".timeline"), page.locator("canvas")

    def in_view():
        return float(timeline.get_attribute("data-to")) - float(timeline.get_attribute("data-from"))

    whole, picture = in_view(), canvas.evaluate("canvas => canvas.toDataURL()")
    assert whole > 2e8
    canvas.dispatch_event("wheel", {"deltaY": -100, "clientX": 600})
    assert in_view() == pytest.approx(0.7 * whole)
    assert canvas.evaluate("canvas => canvas.toDataURL()") != picture

    # The slowest job then fills the middle half, and runs for the last 200 us of that.
    page.locator(".worst button").first.click()
    assert 4e6 < in_view() < 6e6
    box = canvas.bounding_box()
    readings = set()
    for step in range(70, 86):
        canvas.hover(position={"x": box["width"] * step / 100, "y": 36})
        readings.add(page.locator("output").text_content())
    assert any(reading.startswith(("control running: 200", "control running: 199")) for reading in readings), readings

    for _ in range(10):
        page.get_by_role("button", name="Zoom in").click()
    assert in_view() == pytest.approx(100)
    page.get_by_role("button", name="Whole trial").click()
    assert in_view() == whole


@pytest.mark.parametrize("name", ["deadline", "timeslice", "blocks"])
def test_no_label_is_clipped_or_overlaps_another(report, name):
    plots = report(name).evaluate(BOXES)
    assert len(plots) >= 2
    for (frame, *_), *labels in plots:
        labels = [label for label in labels if label[1]]
        assert len(labels) >= 4
        for box, text, _ in labels:
            assert frame["left"] - 1 <= box["left"] and box["right"] <= frame["right"] + 1, text
            assert frame["top"] - 1 <= box["top"] and box["bottom"] <= frame["bottom"] + 1, text
        for (a, text, _), (b, other, _) in combinations([label for label in labels if not label[2]], 2):
            across = min(a["right"], b["right"]) - max(a["left"], b["left"])
            assert across < 1 or min(a["bottom"], b["bottom"]) - max(a["top"], b["top"]) < 4, (text, other)


def test_a_pdf_is_a_column_wide_and_has_real_text(jostle, recording, tmp_path):
    jostle("report", recording("deadline"), "--figures", "paper")
    text = subprocess.check_output(["pdftotext", "-bbox", tmp_path / "paper/point-0-tail-0.pdf", "-"], text=True)
    assert '<page width="240.0' in text
    assert all(f">{word}</word>" in text for word in ["deadline", "contended", "alone", "(ms)"])
