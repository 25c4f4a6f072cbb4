import pytest

from rl.verdict.report import build_report, write_report
from tests.report.hostile import HOSTILE, hostile_pair
from tests.report.suites import write_suite


@pytest.fixture(scope="module")
def address(browser, tmp_path_factory):
    root = tmp_path_factory.mktemp("page")
    return write_report(build_report(hostile_pair(root)), root).as_uri()


@pytest.fixture(params=[(1280, 720), (390, 844)], ids=["laptop", "phone"])
def page(request, browser, address):
    """Whatever a test does with it, nothing may run, fail, or be fetched."""
    width, height = request.param
    page = browser.new_page(viewport={"width": width, "height": height}, offline=True)
    page.set_default_timeout(10_000)
    requests, complaints = [], []
    page.on("request", lambda sent: requests.append(sent.url))
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", complaints.append)
    page.goto(address)
    yield page
    assert page.evaluate("window.ran") is None
    assert [url for url in requests if not url.startswith("data:")] == [address]
    assert complaints == []
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    page.close()


def first_ids(page):
    return [text.split()[0] for text in page.locator(".opener b").all_text_contents()]


def test_the_verdict_and_its_plot_come_first_and_problems_sort_filter_and_open(page):
    plot = page.locator("#verdict img").first.bounding_box()
    assert page.locator("h1").bounding_box()["y"] < plot["y"]
    assert plot["height"] > 200
    assert plot["y"] + plot["height"] <= page.viewport_size["height"]
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")

    assert not page.locator("#problems table").is_visible()
    page.click("#problems > summary")
    assert len(first_ids(page)) == 15
    page.click("#more")
    assert first_ids(page)[-3:] == ["p6", "p7", "p8"]
    page.click("#problems th.name")
    assert first_ids(page)[8:11] == ["p8", "p9", "p10"]
    page.click("#problems th.name")
    assert first_ids(page)[0] == "p59"
    page.get_by_role("button", name="Base only 3").click()
    assert first_ids(page) == ["p8", "p7", "p6"]
    page.get_by_role("button", name="Open 6").click()
    page.fill("#search", "P4 ")
    assert first_ids(page) == ["p4"]

    page.locator(".opener").press("Enter")
    base, trained = page.locator(".side.base"), page.locator(".side.trained")
    assert base.bounding_box()["y"] == trained.bounding_box()["y"]
    shown = HOSTILE.replace("\ud83d", "?")
    assert shown in base.locator(".wrong pre").first.text_content()
    assert trained.locator(".right pre").first.text_content().startswith("after")
    assert page.locator("#problems img, #problems script").count() == 0


def test_a_suites_table_and_panels_are_on_the_first_screen(browser, figures, tmp_path, monkeypatch):
    # Only the panels are looked at, and not each benchmark's own figures.
    monkeypatch.setattr("rl.verdict.report.figures.draw", lambda _: {"svg": b""})
    report = build_report([write_suite(tmp_path, ["Qwen2.5-7B", "Qwen2.5-7B + <b>GRPO"])])
    address = write_report(report, tmp_path).as_uri()
    for width, height in [(1280, 720), (390, 844)]:
        page = browser.new_page(viewport={"width": width, "height": height}, offline=True)
        page.goto(address)
        for part in ("#suite table", "#suite img"):
            box = page.locator(part).bounding_box()
            assert box["height"] > 150 and box["y"] + box["height"] <= height
            assert box["x"] + box["width"] <= width
        assert page.locator("#suite td", has_text="+ <b>GRPO").count() == 5
        page.get_by_role("link", name="MATH-500").click()
        assert page.locator(".models").inner_text() == "Qwen2.5-7B + <b>GRPO against Qwen2.5-7B"
        page.close()
