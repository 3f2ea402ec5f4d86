import pytest
from scipy import stats

from tests.compiling import no_compiling
from tests.conftest import ROOT

PLANS = ROOT / "tests" / "reference" / "plans"
pytest.importorskip("duckdb")
pytestmark = pytest.mark.usefixtures("small_tables")


def test_the_papers_worked_example(run):
    plan = run("plan", PLANS / "two_steps.json", "--method", "mplan", "--trace").json["plans"]["s0"]
    assert (plan["actions"], plan["cost"], plan["success"]) == (["a1", "a2"], 3, 0.6)
    assert [(queue[0]["actions"], queue[0]["f"]) for queue in plan["trace"][1:]] == [
        (["a1"], 1.6),
        (["a2"], 2.6),
        (["a1", "a2"], 3.4),
    ]
    hopeless = run("plan", PLANS / "two_steps.json", "--threshold", 0.9, "--frontier").json[
        "plans"
    ]["s0"]
    assert (hopeless["actions"], hopeless["success"]) == (None, 0.6)
    assert [(point["cost"], point["success"]) for point in hopeless["frontier"]] == [
        (0, 0),
        (1, 0.4),
        (3, 0.6),
    ]


def test_mplan_is_not_always_cheapest_and_the_mdp_is_no_planner(run):
    chosen = [
        run("plan", PLANS / "email_or_call.json", "--method", method).json["plans"]["s0"]["actions"]
        for method in ("mplan", "exact")
    ]
    assert chosen == [["call"], ["email"]]
    plan = run("plan", PLANS / "sequence_beats_mdp.json").json["plans"]["S0"]
    assert (plan["actions"], plan["utility"], plan["adaptive"]) == (["a2", "a1"], 2, {"utility": 3})


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('"next": "s3"', '"next": "s33"', 'state "s33" is unknown'),
        (', "a2": 2', "", '"a2" has no cost'),
        ('"s1", "probability": 0.5', '"s1", "probability": 0.4', '"a1" in "s0" add up to 0.9'),
        ('"max_steps": 2', '"max_steps": 50', "Lower --max-steps"),
        ('"a1": 1', '"a1": -1', "costs.a1 is -1"),
    ],
)
def test_a_bad_model_is_refused(run, write, old, new, words):
    assert run("plan", write((PLANS / "two_steps.json").read_text().replace(old, new))).refused(
        words
    )


def log(outcomes):
    steps = [f"lead,{action},{state}" for action, state, count in outcomes for _ in range(count)]
    return "customer,step,state,action,next_state\n" + "".join(
        f"{at},1,{step}\n" for at, step in enumerate(steps)
    )


def test_the_counts_uncertainty_and_pruning(run, write):
    mails = [("mail", "won", 4), ("mail", "lead", 6)]
    options = ["--goal", "won", "--cost", 5, "--threshold", 0.35, "--max-steps", 1]
    # With one action nothing is pooled. The prior is one step, of which half stays put.
    plan = run("plan", write(log(mails), "log.csv"), *options).json["plans"]["lead"]
    posterior = stats.beta(4 + 0.2, 6 + 0.8)
    assert plan["success"] == pytest.approx(posterior.mean(), abs=0.03)
    assert plan["success_interval"] == pytest.approx(posterior.interval(0.95), abs=0.05)
    assert plan["prob_pass"] == pytest.approx(posterior.sf(0.35), abs=0.08)
    wilson = stats.binomtest(4, 10).proportion_ci(method="wilson")
    assert plan["observed"] == {
        "customers": [10],
        "success_by_step": [0.4],
        "success": 0.4,
        "success_interval": pytest.approx(list(wilson)),
    }

    path = write(log([*mails, ("call", "won", 50), ("call", "lead", 50)]), "log.csv")
    command = ["plan", path, *options, "--cost", "mail=1"]
    papers = run(*command, "--method", "mplan").json["plans"]["lead"]
    assert (papers["actions"], papers["success"]) == (["mail"], 0.4)
    assert 0.4 < run(*command).json["plans"]["lead"]["success"] < 0.5
    sure = run(*command, "--confidence", 0.95).json["plans"]["lead"]
    assert (sure["actions"], sure["runners_up"][0]["actions"]) == (["call"], ["mail"])
    assert run(*command, "--prune-edges").json["plans"]["lead"]["actions"] == ["call"]
    assert run(*command[:4], *command[6:]).refused('no cost for "call"')


@pytest.mark.parametrize(
    ("journeys", "success", "words"),
    [
        ({"lead,mail won,": 20, "lead,mail": 80}, 0.2, "count as failures"),
        ({"lead,mail won,mail": 20, "lead,mail": 80}, 0.2, "count as failures"),
        ({"lead,mail won,": 20, "lead,mail lead,mail": 80}, 0.2, "are left out"),
        ({"lead,mail won,": 20, "lead,mail lead,": 80, "lead,mail": 1}, 0.2, "are left out"),
        ({"lead,mail won,": 20, "lead,mail lead,": 40, "lead,mail": 40}, None, "--last-action"),
        ({"lead,mail won,": 20, "lead,mail": 40, "lead,mail lead,mail": 40}, None, "--last-action"),
    ],
    ids=[
        "closed for buyers",
        "buyers mailed",
        "two rows each",
        "one pending",
        "many pending",
        "cut off",
    ],
)
def test_a_last_action_that_no_row_follows(run, write, journeys, success, words):
    customers = [journey for journey, count in journeys.items() for _ in range(count)]
    rows = [
        f"{who},{step},{row}\n"
        for who, journey in enumerate(customers)
        for step, row in enumerate(journey.split())
    ]
    path = write("".join(["customer,step,state,action\n", *rows]), "log.csv")
    command = ["plan", path, "--goal", "won", "--cost", 1, "--threshold", 0.1, "--max-steps", 1]
    found = run(*command)
    assert words in found.err
    if success is None:
        assert found.refused(words)
        actions = sum(row.endswith("lead,mail\n") for row in rows)
        for answer, share in {"failed": 20 / actions, "unknown": 20 / 60}.items():
            plan = run(*command, "--last-action", answer).json["plans"]["lead"]
            assert plan["success"] == pytest.approx(share, abs=0.015)
    else:
        assert found.json["plans"]["lead"]["success"] == pytest.approx(success, abs=0.015)


def test_paths_follow_the_dates_and_not_the_rows(run, write):
    rows = "".join(
        f"{who},2024-02-01,b,y\n{who},2024-03-01,c,\n{who},2024-01-15,a,x\n" for who in range(5)
    )
    found = run("plan", write(f"customer,date,state,action\n{rows}", "log.csv"), "--paths").json[
        "paths"
    ]
    assert [("".join(entry["path"]), entry["support"]) for entry in found] == [
        ("axb", 5),
        ("axbyc", 5),
        ("byc", 5),
    ]
    assert run(
        "plan", write("customer,date,state,action\n1,01/02/2024,a,x\n", "log.csv"), "--paths"
    ).refused("day or the month")


def test_segments_from_a_customer_table(run, write):
    customers = "id,visits,converted\n" + "".join(
        f"{at},{at % 10},{'yes' if at % 10 > 4 and at % 50 > 9 else 'no'}\n" for at in range(1000)
    )
    steps = "".join(f"{at},1,2,mail\n{at},2,{8 if at % 2 else 3},\n" for at in range(40))
    found = run(
        "plan",
        write(f"customer,step,visits,action\n{steps}", "log.csv"),
        "--customer-table",
        write(customers, "customers.csv"),
        "--cost",
        2,
        "--threshold",
        0.5,
        "--max-segments",
        2,
    ).json["plans"]
    [plan] = found.values()
    assert (plan["rule"], plan["actions"], plan["size"], plan["total_cost"]) == (
        "visits <= 4",
        ["mail", "mail"],
        500,
        2000,
    )
    assert plan["expected_conversions"] == pytest.approx(500 * 0.75 * 0.8, rel=0.03)


def test_a_log_may_name_the_segments_of_a_tree(run, write):
    customers = "visits,converted\n" + "1,no\n" * 100 + "9,yes\n" * 100
    steps = "state,action,next_state\n" + "segment_1,mail,segment_2\n" * 50
    options = ["--customer-table", write(customers, "customers.csv"), "--cost", 2]
    plans = run("plan", write(steps, "log.csv"), *options, "--threshold", 0.5).json["plans"]
    assert (plans["segment_1"]["rule"], plans["segment_1"]["actions"]) == ("visits <= 1", ["mail"])


def test_a_segment_counts_only_those_who_have_not_converted(run, write):
    rates = {"lead": 20, "won": 70}
    customers = [
        f"{state},{int(at < rate)}\n" for state, rate in rates.items() for at in range(100)
    ]
    table = write("".join(["state,converted\n", *customers]), "customers.csv")
    path = write(log([("mail", "won", 200)]), "log.csv")
    options = ["--customer-table", table, "--cost", 2, "--threshold", 0.5]
    plan = run("plan", path, *options).json["plans"]["lead"]
    assert (plan["size"], plan["total_cost"]) == (80, 160)
    assert plan["expected_conversions"] == pytest.approx(80 * 0.7, rel=0.04)


def test_the_coupon_log(run, public_data):
    options = "--goal redeemer --cost A=3 --cost B=1 --cost C=1 --threshold 0.25 --max-steps 4"
    command = ["plan", public_data / "coupon_campaign_log.csv", *options.split()]
    papers = run(*command, "--method", "mplan").json["plans"]
    assert {state: "".join(plan["actions"]) for state, plan in papers.items()} == {
        "none": "CAAA",
        "low": "ACAA",
        "mid": "BACA",
        "high": "AA",
    }
    # A converts 99 of 540 high spenders, and B and C under 5%.
    high = run(*command).json["plans"]["high"]
    assert high["actions"][0] == "A"
    assert high["success_interval"][0] < high["success"] < high["success_interval"][1]


def test_another_number_of_rows_compiles_nothing_new(run, write):
    lines = (ROOT / "examples" / "log.csv").read_text().splitlines()
    costs = ("--cost", "mail=0.5", "--cost", "call=4", "--cost", "offer=3")
    options = ("--goal", "buyer", *costs, "--threshold", 0.5, "--max-steps", 4)
    whole = run("plan", write("\n".join(lines), "log.csv"), *options).json
    with no_compiling():
        part = run("plan", write("\n".join(lines[:500]), "log.csv"), *options).json
    assert part["plans"].keys() == whole["plans"].keys()
