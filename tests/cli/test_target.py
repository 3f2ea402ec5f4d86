"""`target`, its list, budgets, and the sentences on a policy."""

import numpy as np
import pytest
from scipy.optimize import linprog

import jaxregret as jr
from tests.conftest import ROOT

pd = pytest.importorskip("pandas")
pytestmark = pytest.mark.usefixtures("small_tables")

MAILING, AUDIENCE, CAMPAIGNS = (
    ROOT / "examples" / f"{name}.csv" for name in ("mailing", "audience", "campaigns")
)
GIVEN = {"features": "recency,history,channel", "margin": 0.4, "cost": 0.7}
FLAGS = "--features", GIVEN["features"], "--margin", 0.4, "--cost", 0.7


@pytest.fixture(scope="module")
def found():
    return jr.target(MAILING, **GIVEN)


def is_moved(table):
    """The rule that `examples/simulate.py` plants. It is worth 0.1 of a sale of 75."""
    return (table.recency <= 6) & (table.channel != "shop")


def test_the_planted_rule_is_found_whatever_the_rows_order(found):
    [rule] = [rule for rule in found.rules if rule.action == "letter"]
    assert rule.rule == "recency <= 6 and channel is phone or web"
    assert rule.interval[0] < 0.1 * 75 * 0.4 - 0.7 < rule.interval[1]
    assert found.value.interval[0] < 0.35 * 2.3 < found.value.interval[1]
    assert sum(rule.share for rule in found.rules) == pytest.approx(1)
    shuffled = pd.read_csv(MAILING).sample(frac=1, random_state=0)
    assert jr.target(shuffled, **GIVEN).to_dict() == found.to_dict()


def test_without_a_difference_there_is_one_rule_with_the_plain_gain(run):
    result = run("target", MAILING, "--features", "history", *FLAGS[2:])
    [rule], table = result.json["rules"], pd.read_csv(MAILING)
    assert (rule["rule"], rule["action"], "one rule" in result.err) == ("everyone", "letter", True)
    gain = 0.4 * table.groupby("group").spend.mean().diff().iloc[1] - 0.7
    assert result.json["value"]["mean"] == pytest.approx(gain, abs=0.02)
    assert result.json["value_over_best_action"] == {"mean": 0, "interval": [0, 0]}


def test_a_changed_split_makes_no_gain():
    """Later customers buy more and were mailed more often, and the letter does nothing."""
    rng = np.random.default_rng(0)
    wave = rng.integers(2, size=20_000)
    arm = np.where(rng.random(len(wave)) < 0.2 + 0.6 * wave, "mail", "control")
    spend = 50.0 * (rng.random(len(wave)) < 0.02 + 0.1 * wave)
    table = pd.DataFrame(
        {"arm": arm, "wave": wave, "age": wave + rng.random(len(wave)), "spend": spend}
    )
    [rule] = jr.target(table, features="age", cost=0.1).rules
    low, high = rule.options["mail"].interval
    assert low < -0.1 < high < 1


def test_the_list_keeps_its_rows_and_says_what_was_new_or_damaged(run, write, tmp_path, found):
    rows = ["=1+1,2,web,x", "007,2,Fax,y", "c,,web,", "d,soon,WEB ,", "e,9,,", "f,2,web,too,many"]
    path, output = (
        write("\n".join(["name,Recency,channel,action", *rows]), "list.csv"),
        tmp_path / "out.csv",
    )
    result = run("target", MAILING, *FLAGS, "--apply", path, "-o", output)
    listed = pd.read_csv(output, dtype={"name": str})
    assert (result.code, "1 row has no answer" in result.err) == (1, True)
    assert listed.name.tolist() == ["'=1+1", "007", *"cdef"]
    assert listed.input_action[0] == "x"
    assert listed.action.fillna("").tolist() == [*["letter"] * 4, "control", ""]
    assert listed.status.str[:18].tolist() == [
        "ok",
        "channel has a labe",
        *["recency is missing"] * 2,
        "channel is missing",
        "row 6: The row is ",
    ]
    # Without a recency, the gain is that of everyone.
    everyone = sum(rule.share * rule.options["letter"].gain for rule in found.rules)
    assert listed.expected_gain[2] == pytest.approx(everyone)
    assert run("target", MAILING, *FLAGS, "--apply", write("a,b\n1,2", "other.csv")).refused(
        'no column "recency"'
    )
    assert run("target", MAILING, *FLAGS, "--apply", path, "-o", path).refused("is an input")


def test_flags_match_in_any_spelling_and_numbered_labels_can_be_new():
    table = pd.read_csv(MAILING)
    luck = np.random.default_rng(0).integers(2, size=len(table))
    table["store"] = np.where(is_moved(table), 20, 10) + 20 * luck
    table["member"] = is_moved(table)
    by_store = jr.target(table, **GIVEN | {"features": "store"})
    assert {rule.rule for rule in by_store.rules} == {"store is 10 or 30", "store is 20 or 40"}
    listed = by_store.apply(pd.DataFrame({"store": [40, 30, 15]})).to_dicts()
    assert [row["action"] for row in listed[:2]] == ["letter", "control"]
    assert "has a label that the test did not" in listed[2]["status"]

    by_flag = jr.target(table, **GIVEN | {"features": "member"})
    for cells in ([1, 0], ["Yes", "no"], [True, False], [1.0, 0.0]):
        listed = by_flag.apply(pd.DataFrame({"member": cells})).to_pandas()
        assert listed[["action", "status"]].to_numpy().tolist() == [
            ["letter", "ok"],
            ["control", "ok"],
        ]
    with pytest.raises(jr.InputError, match="In 50 of the list's 50 rows"):
        by_flag.apply(pd.DataFrame({"member": ["oui"] * 50}))


def test_the_headline_on_a_list_gives_that_lists_own_totals():
    audience = pd.read_csv(AUDIENCE)
    result = jr.target(MAILING, **GIVEN, apply=audience[audience.recency > 5])
    listed = result.listed.to_pandas()
    sent, gain = (listed.action == "letter").sum(), listed.expected_gain.sum()
    assert sent == is_moved(audience[audience.recency > 5]).sum()
    assert f'"letter" for {sent} and' in result.explain()
    assert f"earn {gain:,.0f} more" in result.explain().splitlines()[0]


def test_a_list_in_another_unit_or_from_a_later_day_is_not_mailed_whole(found):
    audience = pd.read_csv(AUDIENCE)
    with pytest.raises(jr.InputError, match="outside the test's range of 1 to 12"):
        found.apply(audience.assign(recency=30 * audience.recency))
    in_years = found.apply(audience.assign(recency=1 + audience.recency // 12, channel="web"))
    assert any("covers 100% of the list" in note for note in in_years.notes)

    def dated(table, today):
        return table.assign(last=pd.Timestamp(today) - pd.to_timedelta(30 * table.recency, "D"))

    by_date = jr.target(dated(pd.read_csv(MAILING), "2026-03-01"), **GIVEN | {"features": "last"})
    with pytest.raises(jr.InputError, match="goes stale"):
        by_date.apply(dated(audience, "2026-12-01"))


def test_nobody_on_a_list_is_mailed_twice(found):
    audience = pd.read_csv(AUDIENCE)
    with pytest.raises(jr.InputError, match="500 of its 2,500 rows repeat a customer"):
        found.apply(pd.concat([audience, audience.head(500)]))
    assert len(found.apply(audience.assign(account_id=audience.index // 4))) == len(audience)


def test_a_large_segment_without_a_buyer_fires_a_check():
    table = pd.read_csv(MAILING)[:3000]
    table["lapsed"] = (table.spend == 0) & (table.recency > 9)
    for result in (
        jr.target(table, features="lapsed"),
        jr.analyze(table, by="lapsed", set={"alpha": 1}),
    ):
        assert "segment_without_buyers" in dict(result.checks)


def test_a_budget_is_kept_by_the_list_and_spread_over_it():
    result = jr.target(MAILING, **GIVEN, budget=200, apply=AUDIENCE)
    listed = result.listed.to_pandas().astype({"recency": int})
    sent = listed[listed.action == "letter"]
    assert len(sent) == int(200 / 0.7)
    assert is_moved(sent).all()
    assert np.mean(sent.index < 1000) == pytest.approx(0.5, abs=0.05)
    gain = sent.expected_gain.iloc[0]
    assert result.budget == pytest.approx((200, 2000, 200, 200 / 0.7 * gain, gain / 0.7))
    assert result.apply(AUDIENCE).to_dicts() == result.listed.to_dicts()


@pytest.mark.parametrize(
    ("features", "words"),
    [
        ("spend", "read as the revenue"),
        ("voucher", "outcome"),
        ("basket", "tells who bought"),
        ("days_since_order", "tells who bought"),
        ("lifetime_spend", "likely includes that"),
        ("visited", "differs between the arms"),
        ("", "never guessed"),
    ],
)
def test_an_outcome_is_no_feature(features, words):
    table, luck = pd.read_csv(MAILING), np.random.default_rng(0).random(12_000)
    table["basket"] = np.where(table.spend > 0, np.where(luck < 0.5, "small", "large"), None)
    table["days_since_order"] = np.where(table.spend > 0, 30, 365) * luck
    table["lifetime_spend"] = table.history - 20 + table.spend + 20 * (table.history < 20)
    table["visited"] = luck < np.where(table.group == "letter", 0.2, 0.15)
    with pytest.raises(jr.InputError, match=words):
        jr.target(table, features=features)


def test_a_feature_that_changes_between_a_customers_rows_is_refused():
    table = pd.read_csv(MAILING)
    with pytest.raises(jr.InputError, match='disagree in "channel"'):
        jr.target(pd.concat([table, table[table.spend > 0].assign(channel="app")]), **GIVEN)


def test_a_batchs_budget_is_the_linear_programs_optimum(run, write):
    table = pd.read_csv(CAMPAIGNS).assign(audience=lambda table: 10.0 * table.n_test)
    table["unit_cost"] = np.linspace(0.01, 0.1, len(table))
    table.loc[3, "audience"] = np.nan
    result = run("batch", write(table.to_csv(index=False), "batch.csv"), "--budget", 50_000)
    rows = pd.DataFrame(result.rows).drop(index=3)
    assert (result.code, "audience is missing" in result.rows[3]["status"]) == (1, True)
    spend = (table.audience * table.unit_cost).drop(index=3)
    solved = linprog(
        -rows.expected_gain * rows.audience, A_ub=[spend], b_ub=[50_000], bounds=(0, 1)
    )
    assert rows.share_send.tolist() == pytest.approx(solved.x)
    assert [rows.total_gain.sum(), rows.spend.sum()] == pytest.approx([-solved.fun, 50_000])
    assert rows.marginal_value.iloc[0] == pytest.approx(-solved.ineqlin.marginals[0])
    assert run("batch", CAMPAIGNS, "--budget", 5).refused('no column "audience"')
    assert run(MAILING, "--budget", 5).refused("--by")


FOR_EVERYONE = 'If everyone must get the same action, the best is "control".'


def test_the_headline_is_the_best_policy_where_the_whole_test_says_no(tmp_path):
    segments = jr.analyze(MAILING, by="recency:2", margin=0.4, cost=1.6)
    recent, _ = segments.to_dicts()
    share = (recent["customers_control"] + recent["customers_letter"]) / 12_000
    headline, *rest = segments.explain(10**6, currency="$").splitlines()
    assert "pool the segments" in rest[rest.index(FOR_EVERYONE) + 1]
    assert segments.whole.best_action == "control"
    assert headline.startswith(f'Choose "letter" for {share:.1%} of customers')
    assert f"${share * recent['gain_letter'] * 1e6:,.0f} over 1,000,000" in headline
    assert "act now" not in segments.report(tmp_path / "page.html", audience=10**6).read_text()


def test_starbucks(public_data):
    features = [f"V{at}" for at in range(1, 8)]
    result = jr.target(public_data / "starbucks.csv", features=features, price=10, cost=0.15)
    assert result.whole.expected_gain["Yes"] < -0.05
    assert result.value.mean >= 0.015
