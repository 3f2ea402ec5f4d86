import json
import os
import re
import shutil
import subprocess

import numpy as np
import pytest

import jaxregret as jr
from tests.conftest import ROOT

pytest.importorskip("matplotlib")

HOSTILE = '<script>document.title="ran"</script>$x^2$'
# The page forbids scripts, so it is measured from a frame around it.
FRAME = """<iframe src="report.html" style="width: WIDTHpx; height: 900px; border: 0" onload="
  const page = this.contentDocument;
  document.getElementById('found').textContent = JSON.stringify({
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    charts: [...page.querySelectorAll('svg')].map(chart => chart.getBoundingClientRect().width),
    tables: [...page.querySelectorAll('.scroll')].map(box => box.scrollWidth - box.clientWidth),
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
        run(
            "report",
            write(table, "test.csv"),
            "--cost",
            0.1,
            "--title",
            HOSTILE,
            "--currency",
            "<i>",
            "-o",
            tmp_path / "report.html",
        ).code
        == 0
    )
    return tmp_path / "report.html"


def test_the_page_is_self_contained_names_stay_text_and_nothing_overflows(page, write, tmp_path):
    html = page.read_text()
    assert "<script" not in html
    assert not re.search(r"""(src|href)=["'](?!#)|url\((?!#)""", html)
    assert html.count("<svg") == 6
    assert "<i>" not in html
    text = re.sub(r"<[^>]*>", " ", html[html.index("<body") : html.index("<h2>Appendix")])
    assert not re.search(r"alpha|beta|rate_shape|\de-\d|numerical", text)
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
    assert found["tables"][:2] == [0, 0]
    assert all(300 < chart <= width for chart in found["charts"])


@pytest.mark.parametrize(("name", "has_boxes"), [("Größe ½", False), ("優待", True)])
def test_a_png_says_when_its_font_lacks_letters(run, write, tmp_path, name, has_boxes):
    arms = [{"name": own, "n": 900, "conversions": [9] * 40} for own in ("control", name)]
    line = "sweep", write({"arms": arms}), "--vary", "unit_cost=0,1", "--plot"
    assert ("show as boxes" in run(*line, tmp_path / "chart.png").err) == has_boxes
    assert "boxes" not in run(*line, tmp_path / "chart.svg").err


def test_the_lifts_and_their_intervals_follow_the_usual_formulas():
    """Katz's interval for a ratio of rates, and the delta method for a ratio of means."""
    rng = np.random.default_rng(0)
    prices = [rng.gamma(3, scale, count) for scale, count in ((20, 400), (26, 420))]
    test = {"n_control": 9000, "n_test": 10_000, "unit_cost": 0}
    result = jr.analyze(
        test | {"conversions_control": list(prices[0]), "conversions_test": list(prices[1])}
    )
    rate, order, revenue, _ = result.metrics["send"]
    of_rate = 1 / 400 - 1 / 9000 + 1 / 420 - 1 / 10_000
    of_price = sum(own.var() / own.mean() ** 2 / len(own) for own in prices)
    for metric, ratio, variance in (
        (rate, 0.042 / (400 / 9000), of_rate),
        (order, prices[1].mean() / prices[0].mean(), of_price),
        (revenue, 0.9 * prices[1].sum() / prices[0].sum(), of_rate + of_price),
    ):
        ends = ratio * np.exp(np.array([-1.96, 1.96]) * variance**0.5) - 1
        assert [metric.lift, *metric.interval] == pytest.approx([ratio - 1, *ends], abs=0.003)
    assert "That comes from larger orders" in result.explain()


@pytest.mark.parametrize(
    ("buyers", "price", "words"),
    [
        (1300, 50, "That comes from more buyers, as the size of orders shows no clear change."),
        (1080, 60, "That comes from larger orders, and perhaps from more buyers."),
        (1300, 40, "It has more buyers but smaller orders."),
        (1080, 54, "cannot say whether that lies in the number of buyers or in the size of orders"),
        (1020, 51, 'higher with "mail", which could be chance.'),
    ],
)
def test_the_cause_of_a_lift_is_named_only_as_far_as_it_is_known(buyers, price, words):
    """With prices of shape 1, each factor's 95% interval reaches about 9%, and revenue's 13%."""
    arms = [
        {"name": "control", "n": 50_000, "conversions": {"buyers": 1000, "revenue": 50_000}},
        {
            "name": "mail",
            "n": 50_000,
            "cost": 0,
            "conversions": {"buyers": buyers, "revenue": buyers * price},
        },
    ]
    priors = {"alpha": 1, "beta": 50, "alpha_price": 1, "beta_price": 50}
    assert words in jr.analyze({"arms": arms} | priors).explain()


def test_repeat_orders_count_as_spend_per_buyer():
    pd, ids = pytest.importorskip("pandas"), np.arange(4000)
    people = {"customer_id": ids, "arm": np.where(ids % 2, "mail", "control")}
    buyers = np.concatenate([ids[:800], ids[1:800:2]])  # Mailed buyers order twice.
    orders = {"customer_id": buyers, "revenue": 20.0 + buyers // 2 % 7}
    found = jr.analyze(pd.DataFrame(people), orders=pd.DataFrame(orders))
    assert found.metrics["mail"].revenue_per_buyer.lift == pytest.approx(1)
    assert "That comes from a higher spend per buyer, as" in found.explain()
