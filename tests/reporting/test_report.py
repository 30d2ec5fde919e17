import base64
import io
import re
import shlex
import shutil

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

import trajsim
from trajsim import InputError, debug
from trajsim.cli.main import app

BROWSER = shutil.which("chromium") or shutil.which("google-chrome")
HOSTILE = "</script><img src=x onerror=window.hacked=1>"


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not BROWSER:
        pytest.skip("no Chromium")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=BROWSER)


def opened(browser, path):
    page, faults = browser.new_page(), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: faults.append(message.text))
    page.goto(path.as_uri())
    return page, faults


def test_a_report_stands_alone(scenario, tmp_path):
    options = {"predictor": "constant-velocity", "episodes": 8, "out": tmp_path / "my runs"}
    trajsim.evaluate(scenario, agent="blind", traffic=["replay", "reactive"], **options)
    trajsim.report(tmp_path / "my runs", tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert all(link.startswith("data:") for link in re.findall(r'(?:src|href)="([^"]*)', page))
    pictures = re.findall(r'base64,([^"]+)', page)
    assert len(pictures) == 3 and "Delay to others" in page and "blind + constant" in page
    assert all(np.std(Image.open(io.BytesIO(base64.b64decode(each)))) > 3 for each in pictures)
    with pytest.raises(InputError, match="html"):
        trajsim.report(tmp_path / "my runs", tmp_path / "planner.py")


def test_in_a_browser_episodes_sort_and_filter_and_a_failure_plays(browser, tmp_path):
    runs = [
        trajsim.evaluate("court", agent=agent, predictor=None, episodes=8, out=tmp_path / name)
        for agent, name in (("blind", "old one"), ("dwa", "new"))
    ]
    trajsim.report(runs, tmp_path / "report.html")
    page, faults = opened(browser, tmp_path / "report.html")

    def column(number):
        return page.locator(f"#rows td:nth-child({number + 2})").all_text_contents()

    assert sorted(column(0)) == ["new"] * 8 + ["old one"] * 8
    page.get_by_label("Run", exact=True).select_option("old one")
    page.get_by_role("button", name="Time (s)").click()
    assert list(map(float, column(8))) == pytest.approx(sorted(runs[0].episodes["time"]))
    page.get_by_label("Search").fill(id := column(1)[0])
    assert page.locator("#count").text_content() == "1 of 16"

    page.locator("#rows button").click()
    start = page.evaluate("canvas.toDataURL()")
    struck = runs[0].steps.set_index("episode").loc[id, "contact_with"].dropna().iloc[0]
    page.get_by_text(re.compile(rf"^hit: \w+ {struck}$")).wait_for()
    assert page.evaluate("canvas.toDataURL()") != start and not faults
    command = shlex.split(page.locator("#command").text_content())
    assert CliRunner().invoke(app, [*command[1:], "--png", f"{tmp_path}/it.png"]).exit_code == 0


def test_in_a_browser_users_text_stays_text(browser, tmp_path):
    def broken(observation):
        debug.text(HOSTILE)
        raise ValueError(HOSTILE)

    broken.__name__ = r"<b onload=x>$\nonsense$"
    run = trajsim.evaluate("court", agent=broken, predictor=None, episodes=2)
    trajsim.report(run, tmp_path / "report.html")
    page, faults = opened(browser, tmp_path / "report.html")
    assert HOSTILE in page.locator("#error").text_content() and not faults
    assert (
        page.evaluate("window.hacked") is None and not page.locator("[onload], [onerror]").count()
    )
