"""Exports from the command to the answer: the read-back, totals, conversions, caps and checks."""

import csv
import html
import json
import shlex

import numpy as np
import pytest

import jaxregret as jr
from tests.cli.test_decide import HILLSTROM
from tests.conftest import ROOT

pd = pytest.importorskip("pandas")
pytestmark = pytest.mark.usefixtures("small_tables")

TOTALS = "variant,visitors,conversions,revenue\nA,1500,30,2250\nB,1400,40,2880\n"
BATCH = "n_control buyers_control revenue_control n_test buyers_test revenue_test unit_cost".split()


def customers(*cells, header="arm,revenue"):
    """Each cell is a row's labels, and how many rows have each amount."""
    rows = [
        f"{labels},{x}" for labels, counts in cells for x, n in counts.items() for _ in range(n)
    ]
    return "\n".join([header, *rows])


def test_the_read_back_is_the_same_everywhere(run, write, tmp_path):
    assigned = pd.DataFrame(
        {"Contact ID": range(90), "user_group": ["control", "mail", "<u>"] * 30}
    )
    orders = pd.DataFrame(
        {
            "Contact ID": [*range(12), 99],
            "total": np.arange(13) + 10.5,
            "state": ["ok"] * 11 + ["lost", "ok"],
            "currency": ["SEK"] + ["EUR"] * 12,
        }
    )
    files = [
        write(frame.to_csv(index=False), f"{at}.csv") for at, frame in enumerate([assigned, orders])
    ]
    flags = [
        files[0],
        "--orders",
        files[1],
        *shlex.split("--unpaid state=lost --exchange SEK=0.1 --cap 20"),
    ]
    printed = run(*flags, "--details")
    result = jr.analyze(
        assigned, orders=orders, unpaid={"state": "lost"}, exchange={"SEK": 0.1}, cap=20
    )
    assert result.to_dict() == printed.json
    reading = printed.json["reading"]
    assert reading["arms"]["control"] == {
        "customers": 30,
        "buyers": 4,
        "revenue": 1.05 + 13.5 + 16.5 + 19.5,
    }
    assert [entry["revenue"] for entry in reading["left_out"]] == [21.5, 22.5]

    run("report", *flags, "-o", tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert "<u>" not in page
    assert result.notes[0] == "Read 90 rows, each a customer, and 13 rows of orders."
    for sentence in result.notes[:9]:
        assert sentence in printed.err
        assert sentence in html.unescape(page)


@pytest.mark.parametrize("form", ["table", "json"])
def test_totals_without_the_spread_give_the_chance_at_other_shapes(run, write, form):
    arms = [("A", 1500, 30, 2250), ("B", 1400, 40, 2880)]
    listed = [
        {"name": name, "n": n, "conversions": {"buyers": k, "revenue": t}} for name, n, k, t in arms
    ]
    path = write(TOTALS, "totals.csv") if form == "table" else write({"arms": listed})
    [row] = run("batch", path, "--details").rows
    rng = np.random.default_rng(0)
    for shape, key in [(1, "prob_best_B"), (0.25, "prob_at_shape_0.25"), (4, "prob_at_shape_4")]:
        # The model's posterior under the default priors of docs/model.md.
        control, test = (
            rng.beta(1 + k, 2830 / 70 + n - k, 10**6)
            * (5130 / 70 + t)
            / rng.gamma(1 + shape * (1 + k), size=10**6)
            for _, n, k, t in arms
        )
        assert row[key] == pytest.approx(np.mean(test > control), abs=0.002)
    assert row["checks"] == "assumed_spread"
    assert f"{row['prob_at_shape_0.25']:.0%} if they vary by 200%" in run(path).err


def test_the_price_of_a_conversion_decides(run, write):
    path = write(customers(("control", {0: 950, 1: 50}), ("mail", {0: 930, 1: 70})), "flags.csv")
    assert run(path, "--cost", 0.1).refused("--price")
    assert [run(path, "--cost", 0.1, "--price", x).json["best_action"] for x in (2, 50)] == [
        "control",
        "mail",
    ]


def test_starbucks_conversions(run, public_data):
    found = run(public_data / "starbucks.csv", "--price", 10, "--cost", 0.15, "--details").json
    plain_gain = 10 * (721 / 42364 - 319 / 42170) - 0.15
    assert found["expected_gain"]["Yes"] == pytest.approx(plain_gain, abs=3e-4)


def test_figures_as_people_write_them(run):
    def explained(margin, cost, audience):
        return run(
            HILLSTROM, "--explain", "--margin", margin, "--cost", cost, "--audience", audience
        )

    assert explained("40%", "$0.10", "1,000,000") == explained(0.4, 0.1, 10**6)
    assert explained(0.4, 0.1, 10**6).code == explained("120%", 0.1, 5).code == 0
    assert explained(40, 0.1, 5).refused("--margin is 40", "40%")
    assert explained(0.4, "0,10", 5).refused('"0,10"')
    assert explained(0.4, "10%", 5).refused('"10%"')


def test_one_large_order_points_to_the_cap(run, write):
    cells = ("control", {0: 960, 50: 40}), ("mail", {0: 970, 50: 29, 5000: 1})
    path = write(customers(*cells), "whale.csv")
    plain, capped = run(path), run(path, "--cap", "99.9%")
    assert (plain.json["best_action"], capped.json["best_action"]) == ("mail", "control")
    assert '--cap "99.9%"' in plain.err
    assert "removed 4,950.00 from 1 customer" in capped.err


@pytest.mark.parametrize(("openers", "is_flagged"), [(100, False), (400, True)])
def test_segments_have_their_counts_and_an_outcome_is_flagged(run, write, openers, is_flagged):
    cells = [
        ("control,yes", {0: 100, 20: 9}),
        ("control,no", {0: 400, 30: 8}),
        ("mail,yes", {0: openers, 25: 12}),
        ("mail,no", {0: 400, 30: 7}),
    ]
    path = write(customers(*cells, header="arm,opened,revenue"), "opened.csv")
    result = run(path, "--by", "opened", "--set", "alpha=1")
    row = result.rows[1]
    counts = [
        row[f"{what}_{arm}"] for what in ("customers", "buyers") for arm in ("control", "mail")
    ]
    assert counts == [109, openers + 12, 9, 12]
    assert ("uneven_segments" in row["checks"]) == ("outcome" in result.err) == is_flagged


def test_a_batch_has_the_checks_of_each_campaign_alone(run, write):
    pair = json.loads(HILLSTROM.read_text())
    campaigns = [pair, pair | {"beta_price": 1e6}, pair | {"n_test": 0, "conversions_test": []}]
    rows = run("batch", write("\n".join(map(json.dumps, campaigns)), "batch.jsonl")).rows
    alone = [[check for check, _ in jr.analyze(campaign).checks] for campaign in campaigns]
    assert [row["checks"] for row in rows] == list(map(", ".join, alone))
    assert (alone[0], "prior_conflict" in alone[1], "prior_decides" in alone[2]) == ([], True, True)


def test_a_batch_in_a_workbook_with_a_merged_margin(run, tmp_path):
    book = pytest.importorskip("openpyxl").Workbook()
    for row in ([*BATCH, "margin"], *[[900, 30, 2400, 900, 45, 3700, 0.3, 0.4]] * 2):
        book.active.append(row)
    book.active.merge_cells("H2:H3")
    book.save(tmp_path / "batch.xlsx")
    first, second = run("batch", tmp_path / "batch.xlsx").rows
    assert first["expected_gain"] == second["expected_gain"] < 0.4 * 1300 / 900


def test_arms_that_are_reordered_or_whose_columns_would_clash(run, write, tmp_path):
    arms = [
        {"name": name, "n": 5000, "conversions": [80.5] * buyers}
        for name, buyers in [("control", 500), ("price", 560), ("low_price", 580)]
    ]
    lines = [json.dumps({"arms": own}) for own in (arms, [arms[0], arms[2], arms[1]])]
    path = write("\n".join(lines), "long_lines.json")
    assert run("batch", path, "--details", "-o", tmp_path / "out.csv").code == 0
    rows = list(csv.DictReader((tmp_path / "out.csv").read_text().splitlines()))
    alone = jr.analyze({"arms": arms})
    for row in rows:
        assert float(row["gain_low_price"]) == pytest.approx(alone.expected_gain["low_price"])
        assert float(row["gain_low:price"]) == pytest.approx(alone.gain_interval["price"][0])
    assert len(rows) == 2


def test_priors_from_a_history_of_conversions(run, write):
    history = pd.read_csv(ROOT / "examples" / "campaigns.csv")[
        [name for name in BATCH if "revenue" not in name]
    ]
    stored = run("priors", write(history.to_csv(index=False), "history.csv")).json
    assert (stored["format_version"], stored["alpha_price"]) == (2, None)
    mixed = history.assign(currency=["EUR", "SEK"] * 30)
    with pytest.raises(jr.InputError, match="several currencies"):
        jr.learn_priors(mixed)
    pooled_rate = history.buyers_control.sum() / history.n_control.sum()
    assert stored["alpha"] / (stored["alpha"] + stored["beta"]) == pytest.approx(
        pooled_rate, rel=0.2
    )
    used = run(write(TOTALS, "totals.csv"), "--priors", write(stored), "--details").json["prior"]
    assert (used["alpha"], used["beta_price"]) == pytest.approx((stored["alpha"], 5130 / 70))


@pytest.mark.parametrize(
    "times",
    [
        ["2024-03-04 10:42:00 AM", "2024-03-04 12:19:00 PM", "2024-03-04 01:56:00 PM"],
        ["2024-03-04T11:42:00+01:00", "2024-03-04T07:19:00-05:00", "2024-03-04T13:56:00Z"],
        ["3/14/2024 12:42 AM", "3/14/2024 9:19 am", "3/14/2024 1:56 PM"],
    ],
)
def test_a_logs_steps_are_in_the_order_of_their_times(run, write, times):
    def paths(times, id="{}".format):
        steps = list(zip(times, ["cold,mail", "warm,call", "buyer,"], strict=True))
        rows = [f"{id(at)},{time},{step}" for at in range(6) for time, step in steps[::-1]]
        return run(
            "plan", write("\n".join(["customer,time,state,action", *rows]), "log.csv"), "--paths"
        )

    assert paths(times).json == paths([1, 2, 3]).json != paths([2, 1, 3]).json
    assert paths(times, lambda at: at or "NULL").refused("no usable customer id")
