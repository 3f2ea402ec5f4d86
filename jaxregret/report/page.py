"""The report: one self-contained HTML page."""

import re
from collections.abc import Sequence
from functools import partial
from importlib.resources import files
from typing import Any, NamedTuple

import jinja2
from markupsafe import Markup

from jaxregret import __version__
from jaxregret.model.conjugate import mean_price
from jaxregret.model.records import Numbers, Sizing
from jaxregret.report import decision_charts, explain
from jaxregret.report.drawing import Drawing, render
from jaxregret.report.outcome import Axis, Outcome
from jaxregret.report.sweep_charts import regret_curves

_MOST_PRICE_CHARTS = 6


class Contents(NamedTuple):
    """What a report shows besides the outcome. The last four may be absent."""

    title: str
    notes: Sequence[str]
    gain_curves: tuple[Numbers, Numbers]
    cost_curves: tuple[Numbers, Numbers]
    prices: Sequence[Numbers] | None
    audience: float | None
    sizing: Sizing | None
    segments: Sequence[dict[str, Any]]


def _svg(drawing: Drawing) -> Markup:
    """A chart to stand inside the page. Matplotlib has escaped every text in it."""
    svg = render(drawing, "svg", height=3.6, width=4.8).decode()
    return Markup(re.sub(r'<g id="[^"]*"', "<g", svg[svg.index("<svg") :]))


def cost_range(outcome: Outcome) -> tuple[float, float]:
    """The costs to draw regret over: around the turning point, and up to the present cost."""
    arm = explain.mover(outcome)
    low, high = outcome.details.gain_interval[arm]
    turn, now = outcome.details.turning_cost[arm], outcome.campaign.cost[arm]
    start = min(turn - 0.6 * (high - low), now)
    return max(start, 0) if min(turn, now) >= 0 else start, max(turn + 0.6 * (high - low), now)


def page(outcome: Outcome, contents: Contents) -> str:
    """The page's HTML."""
    post, actions = outcome.details.posterior, outcome.actions
    names = ["don't send", "send"] if outcome.is_pair else list(actions)
    mover, telling = explain.mover(outcome), explain.telling_action(outcome)
    costs, regrets = contents.cost_curves
    cost_axis = Axis("cost of sending" if outcome.is_pair else f"cost of {actions[mover]}", costs)
    gains, densities = contents.gain_curves

    def price_chart(arm: int) -> Markup:
        observed = contents.prices[arm] if contents.prices else None
        return _svg(
            lambda axes: decision_charts.prices(
                axes, observed, post.alpha_price[arm], mean_price(post)[arm]
            )
        )

    charts: dict[str, Drawing] = {
        "gain": lambda axes: decision_charts.gain_distribution(
            axes, gains, densities, outcome.details.gain_interval[1:], names[1:]
        ),
        "cost": lambda axes: regret_curves(
            axes, cost_axis, regrets, names, "regret (money per customer)"
        ),
        "tornado": partial(decision_charts.tornado, swings=outcome.swings(telling)),
    }
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {
        "money": explain.money,
        "chance": explain.chance,
        "count": "{:,.0f}".format,
        "figure": "{:,.6g}".format,
    }
    template = environment.from_string(files(__package__).joinpath("page.html").read_text("utf-8"))
    return template.render(
        contents._asdict(),
        outcome=outcome,
        names=names,
        prior_names=post._fields,
        words=explain.action_words(outcome),
        mover=mover,
        telling=telling,
        headline=explain.headline(outcome, contents.audience),
        sentences=explain.sentences(outcome, contents.audience),
        charts={name: _svg(drawing) for name, drawing in charts.items()},
        price_charts=[price_chart(arm) for arm in range(min(len(actions), _MOST_PRICE_CHARTS))],
        version=__version__,
    )
