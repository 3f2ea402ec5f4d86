"""Plans from simulated, randomised logs, against the truth that made them."""

from functools import reduce

import numpy as np
import pyarrow as pa

import jaxregret as jr

STATES = [*(f"s{at}" for at in range(7)), "buyer"]
ACTIONS = ["wait", *(f"a{at}" for at in range(1, 8))]
BUYER, GOOD = 7, 4
WAITING_IS_FREE = dict(zip(ACTIONS, [0, 1, 1.5, 2, 2.5, 3, 3.5, 4], strict=True))
# The same actions where none is free, so that every plan pays.
ALL_PAID = WAITING_IS_FREE | {"wait": 0.5}


def world(rng, spread=0.0, boost=1.0, shuffling=0.0, waiting=1.0):
    """`[actions, states, states]` probabilities, of which about 7% a step lead to the buyer.

    Each action's log odds of each outcome differ from the state's with the sd `spread`. One action
    has `boost` times the odds of converting, and waiting `waiting` times. `shuffling` is a spread that
    leaves conversions alone.
    """
    usual = rng.dirichlet([4] * BUYER + [2], len(STATES))
    odds = usual * rng.lognormal(0, spread, (len(ACTIONS), *usual.shape))
    odds[GOOD, :, BUYER] *= boost
    odds[0, :, BUYER] *= waiting
    odds[:, BUYER] = np.eye(len(STATES))[BUYER]
    truth = odds / odds.sum(axis=2, keepdims=True)
    moves = truth[:, :BUYER, :BUYER]
    shuffled = moves * rng.lognormal(0, shuffling, moves.shape)
    moves[:] = shuffled * (moves.sum(axis=2) / shuffled.sum(axis=2))[..., None]
    return truth


def log_of(rng, truth, customers=500):
    """Random actions for four steps, or until a customer buys: 500 make about 1,800 rows."""
    who, state, rows = np.arange(customers), rng.integers(BUYER, size=customers), []
    for step in range(4):
        action = rng.integers(len(ACTIONS), size=len(who))
        following = rng.multinomial(1, truth[action, state]).argmax(axis=1)
        rows.append([who, np.full(len(who), step), state, action, following])
        who, state = who[following != BUYER], following[following != BUYER]
    who, step, state, action, following = np.hstack(rows)
    labels = np.take(STATES, state), np.take(ACTIONS, action), np.take(STATES, following)
    return pa.table([who, step, *labels], ["customer", "step", "state", "action", "next_state"])


def true_success(truth, state, actions):
    moves = (truth[ACTIONS.index(action)] for action in actions)
    return reduce(np.matmul, moves, np.eye(len(STATES)))[STATES.index(state), BUYER]


def trials(
    logs,
    threshold,
    *,
    spread=0.0,
    boost=1.0,
    shuffling=0.0,
    waiting=1.0,
    customers=500,
    max_steps=4,
    **options,
):
    """Each start's plan in each of these many worlds, its sequence, and that sequence's true success."""
    for seed in range(logs):
        rng = np.random.default_rng(seed)
        truth = world(rng, spread, boost, shuffling, waiting)
        log = log_of(rng, truth, customers)
        found = jr.plan(log, goal="buyer", threshold=threshold, max_steps=max_steps, **options)
        for state, plan in found.plans.items():
            actions = (plan.closest or plan).actions
            yield plan, actions, true_success(truth, state, actions)


def calibration(logs, threshold, **settings):
    """For each start: passes, success, its truth, prob_pass, really passes, and covered."""
    figures = []
    for plan, _, true in trials(logs, threshold, **{"cost": ALL_PAID} | settings):
        low, high = plan.success_interval
        passes = plan.actions is not None
        figures.append(
            (passes, plan.success, true, plan.prob_pass, true >= threshold, low <= true <= high)
        )
    return np.array(figures)


def paying(logs, threshold, **settings):
    """The shares of the starts whose plan or closest try pays: at all, for the good action, for a dud."""
    paid = [
        set(actions) - {"wait"}
        for _, actions, _ in trials(logs, threshold, cost=WAITING_IS_FREE, **settings)
    ]
    good = {ACTIONS[GOOD]}
    return np.mean([(bool(own), good <= own, bool(own - good)) for own in paid], axis=0)


def log_that_ends(rng, customers):
    """A mail converts 10% and a call 40%. Only a buyer gets a closing row."""
    action = rng.choice(["mail", "call"], customers)
    bought = rng.random(customers) < np.where(action == "mail", 0.1, 0.4)
    rows = [(who, 1, "lead", action[who]) for who in range(customers)]
    rows += [(who, 2, "buyer", None) for who in np.flatnonzero(bought)]
    return pa.table(list(zip(*rows, strict=True)), ["customer", "step", "state", "action"])


def mailed_again(rng, rates, customers, repeated=1.0):
    """Mails that convert at these `rates`, to buyers too, who then are leads again.

    All get the first mail, and the share `repeated` gets the others.
    """
    bought = rng.random((customers, len(rates))) < rates
    states = np.where(np.pad(bought, [(0, 0), (1, 0)]), "buyer", "lead")
    who, step = np.nonzero(
        (np.arange(customers) < repeated * customers)[:, None] | (np.arange(len(rates)) == 0)
    )
    columns = [who, step, states[who, step], ["mail"] * len(who), states[who, step + 1]]
    return pa.table(columns, ["customer", "step", "state", "action", "next_state"])


def plans_on_attributes(rng, effect):
    """Four attributes, each raised by one action. Only the first may matter: 20% convert, plus `effect`."""
    names = [f"x{at}" for at in range(4)]
    known = rng.integers(10, size=(4, 2000))
    converted = rng.random(2000) < 0.2 + effect * (known[0] > 5)
    before, action = rng.integers(10, size=(4, 1800)), rng.integers(4, size=1800)
    after = before + 3 * (action == np.arange(4)[:, None])
    log = pa.table(
        [*before, *after, np.char.add("raise_", np.take(names, action))],
        [*names, *(f"next_{name}" for name in names), "action"],
    )
    table = pa.table([*known, converted], [*names, "converted"])
    return jr.plan(log, customer_table=table, cost=1, threshold=0.27).plans.values()


WORLDS = {
    "Actions differ modestly": (60, 0.3, {"spread": 0.3}),
    "The same, 3 steps": (20, 0.22, {"spread": 0.3, "max_steps": 3}),
    "The same, 450 rows": (20, 0.3, {"spread": 0.3, "customers": 125}),
    "The same, 36,000 rows": (20, 0.3, {"spread": 0.3, "customers": 10_000}),
    "Actions do not differ": (20, 0.27, {}),
    "Actions differ a lot": (20, 0.4, {"spread": 1.0}),
    "They convert alike, but move customers differently": (20, 0.3, {"shuffling": 1.5}),
    "One action triples the odds": (20, 0.4, {"boost": 3.0}),
    "Modestly, and waiting is free": (40, 0.3, {"spread": 0.3, "cost": WAITING_IS_FREE}),
    "Waiting is free, and has half the odds": (40, 0.2, {"waiting": 0.5, "cost": WAITING_IS_FREE}),
    "Modestly, `--method mplan`": (20, 0.3, {"spread": 0.3, "method": "mplan"}),
}


def _calibration_rows():
    for name, (logs, threshold, settings) in WORLDS.items():
        figures = calibration(logs, threshold, **settings)
        for starts, rows in {"all": figures, "with a plan": figures[figures[:, 0] == 1]}.items():
            _, success, true, promised, passed, covered = rows.mean(axis=0)
            yield (
                name if starts == "all" else "",
                f"{len(rows)} {starts}".replace(" all", ""),
                f"{success:.3f} for {true:.3f}",
                f"{promised:.2f} for {passed:.2f}",
                f"{covered:.0%}",
            )


def _paying_rows():
    cases = {
        "No action does anything; threshold 0.6": (60, 0.6, {}),
        "The same, threshold 0.27, about what waiting achieves": (20, 0.27, {}),
        "The same, threshold 0.6, 450 rows": (20, 0.6, {"customers": 125}),
        "One action triples the odds; threshold 0.9": (20, 0.9, {"boost": 3.0}),
        "The same, threshold 0.35": (20, 0.35, {"boost": 3.0}),
    }
    for name, (logs, threshold, settings) in cases.items():
        paid, good, dud = paying(logs, threshold, **settings)
        yield (
            name,
            f"{logs * BUYER}",
            f"{paid:.0%}",
            f"{good:.0%}" if "boost" in settings else "",
            f"{dud:.0%}",
        )


def _other_rows():
    rng = np.random.default_rng(0)
    figures = calibration(30, 0.2, spread=0.3, max_steps=4, confidence=0.9)
    passed = figures[figures[:, 0] == 1, 4]
    yield (
        "`--confidence 0.9`, modest differences",
        f"{passed.mean():.0%} of {len(passed)} plans really pass",
    )

    options = {"goal": "buyer", "cost": {"mail": 0.5, "call": 4}, "threshold": 0.3, "max_steps": 1}
    plans = [jr.plan(log_that_ends(rng, 1800), **options).plans["lead"] for _ in range(10)]
    yield (
        "Non-buyers' logs just end; a mail converts 10% and a call 40%",
        f"{sum(plan.actions == ('call',) for plan in plans)} of 10 call, with success "
        f"{np.mean([plan.success for plan in plans]):.3f}",
    )

    mailings = {
        "Buyers are mailed again": ([0.15] * 3, 1),
        "Mails wear off, and a fifth of the customers get repeats": ([0.2, 0.05, 0.02], 0.2),
    }
    for name, (rates, repeated) in mailings.items():
        logs = (mailed_again(rng, rates, 1200, repeated) for _ in range(10))
        plans = [jr.plan(log, goal="buyer", cost=1, threshold=0.9).plans["lead"] for log in logs]
        success, observed = np.mean([(p.success, p.observed.success) for p in plans], axis=0)
        yield (
            f"{name}; three convert {1 - np.prod(1 - np.array(rates)):.1%}",
            f"`success` {success:.3f}, `observed` {observed:.3f}",
        )

    for name, effect in {"are noise": 0, "are noise but for one, worth 15 points": 0.15}.items():
        runs = [plans_on_attributes(rng, effect) for _ in range(20)]
        paid = [{action for plan in plans for action in plan.actions or ()} for plans in runs]
        yield (
            f"`--customer-table` whose attributes {name}",
            f"{sum(map(bool, paid))} of 20 runs pay, {sum(bool(own - {'raise_x0'}) for own in paid)} "
            "for another attribute than the first",
        )


def tables(data):
    yield (
        (
            "Simulated world",
            "Starts",
            "`success` for a true",
            "`prob_pass` for a real",
            "95% covers",
        ),
        list(_calibration_rows()),
    )
    yield (
        ("Waiting is free", "Starts", "Paid", "Pay for the good action", "Pay for a dud"),
        list(_paying_rows()),
    )
    yield ("Case", "Result"), list(_other_rows())
