import shutil

import pytest


@pytest.fixture(autouse=True)
def blank_figures(request, monkeypatch):
    """Drawing is most of a report's time. Only a test that asks for `figures` pays for it."""
    if "figures" not in request.fixturenames:
        monkeypatch.setattr(
            "rl.verdict.report.figures.files_of", lambda *_: {"svg": b"", "pdf": b""}
        )


@pytest.fixture
def figures():
    """Figures are really drawn."""


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("there is no chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)
