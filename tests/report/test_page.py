import json
import os
import re
import shutil
import subprocess

import pytest

from tests.conftest import ROOT

pytest.importorskip("matplotlib")

HOSTILE = '<script>document.title="ran"</script>$x^2$'
# The page forbids scripts, so it is measured from a frame around it.
FRAME = """<iframe src="report.html" style="width: WIDTHpx; height: 900px; border: 0" onload="
  const page = this.contentDocument;
  document.getElementById('found').textContent = JSON.stringify({
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    charts: [...page.querySelectorAll('svg')].map(chart => chart.getBoundingClientRect().width),
    scripts: page.scripts.length,
    headline: page.querySelector('h1').textContent.includes('<script>'),
  })"></iframe><pre id="found"></pre>"""


@pytest.fixture
def page(run, write, tmp_path):
    table = (
        (ROOT / "examples" / "customers.csv")
        .read_text()
        .replace("offer", '"' + HOSTILE.replace('"', '""') + '"')
    )
    assert (
        run("report", write(table, "test.csv"), "--cost", 0.1, "-o", tmp_path / "report.html").code
        == 0
    )
    return tmp_path / "report.html"


def test_the_page_is_self_contained_names_stay_text_and_nothing_overflows(page, write, tmp_path):
    html = page.read_text()
    assert "<script" not in html
    assert not re.search(r"""(src|href)=["'](?!#)|url\((?!#)""", html)
    assert html.count("<svg") == 6
    for width in (375, 1200):
        check_in_chromium(write, tmp_path, width)


def check_in_chromium(write, tmp_path, width):
    browser = shutil.which("chromium") or shutil.which("chromium-browser")
    if browser is None:
        pytest.skip("Chromium is not installed")
    flags = """headless disable-gpu disable-quic no-first-run disable-background-networking
        disable-component-update disable-sync allow-file-access-from-files dump-dom""".split()
    flags += [
        f"user-data-dir={tmp_path / 'profile'}",
        *["no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0),
    ]
    frame = write(FRAME.replace("WIDTH", str(width)), "frame.html")
    dom = subprocess.run(
        [browser, *(f"--{flag}" for flag in flags), frame.as_uri()],
        capture_output=True,
        text=True,
        timeout=90,
        check=True,
    ).stdout
    found = json.loads(re.search(r'<pre id="found">(.*)</pre>', dom)[1])
    assert (found["overflow"], found["scripts"], found["headline"]) == (0, 0, True)
    assert all(300 < chart <= width for chart in found["charts"])
