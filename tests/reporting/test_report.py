import base64
import io
import re
import shlex
from html import unescape

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

import trajsim
from trajsim import InputError
from trajsim.cli.main import app


def test_a_report_stands_alone_and_its_commands_play(scenario, tmp_path):
    options = {"predictor": "constant-velocity", "episodes": 8, "out": tmp_path / "my runs"}
    trajsim.evaluate(scenario, agent="blind", traffic=["replay", "reactive"], **options)
    trajsim.report(tmp_path / "my runs", tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert all(link.startswith("data:") for link in re.findall(r'(?:src|href)="([^"]*)', page))
    pictures = re.findall(r'base64,([^"]+)', page)
    assert len(pictures) > 6 and "Delay to others" in page and "Forecast error against" in page
    assert all(np.std(Image.open(io.BytesIO(base64.b64decode(each)))) > 3 for each in pictures)
    command = shlex.split(unescape(re.search(r'class="command">([^<]+)', page)[1]))
    assert CliRunner().invoke(app, [*command[1:], "--png", f"{tmp_path}/it.png"]).exit_code == 0


def test_users_text_stays_text(tmp_path):
    def broken(observation):
        raise ValueError("<script>alert(1)</script>")

    broken.__name__ = r"<b onload=x>$\nonsense$"
    run = trajsim.evaluate("court", agent=broken, predictor=None, episodes=2)
    trajsim.report(run, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "&lt;script&gt;alert" in page and "<script" not in page and "<b onload" not in page
    with pytest.raises(InputError, match="html"):
        trajsim.report(run, tmp_path / "planner.py")
