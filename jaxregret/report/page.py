"""The report: one self-contained HTML page."""

import re
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.resources import files
from typing import NamedTuple

import jinja2
import numpy as np
from markupsafe import Markup

from jaxregret import __version__
from jaxregret.errors import chance, money
from jaxregret.model.conjugate import mean_price
from jaxregret.model.observed import Prices
from jaxregret.model.outcome import Sizing
from jaxregret.report import decision_charts
from jaxregret.report.drawing import Drawing, render
from jaxregret.report.explain import Explanation
from jaxregret.report.figures import change, percent
from jaxregret.report.policy_words import action_of, by_worth, recipients

_MOST_PRICE_CHARTS = 6


class Contents(NamedTuple):
    """What a report shows besides its sentences. The last three may be absent."""

    title: str
    notes: Sequence[str]
    drawings: Mapping[str, Drawing]
    prices: Sequence[Prices | None] | None
    sizing: Sizing | None
    verdict: str | None


def _svg(drawing: Drawing) -> Markup:
    """A chart to stand inside the page. Matplotlib has escaped every text in it."""
    svg = render(drawing, "svg", height=3.6, width=4.8).decode()
    return Markup(re.sub(r'<g id="[^"]*"', "<g", svg[svg.index("<svg") :]))


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {
        "money": money,
        "percent": percent,
        "change": change,
        "chance": chance,
        "count": "{:,.0f}".format,
        "figure": lambda value: np.format_float_positional(value, 6, fractional=False, trim="-"),
    }
    return environment.from_string(files(__package__).joinpath("page.html").read_text("utf-8"))


def page(explanation: Explanation, contents: Contents) -> str:
    """The page's HTML."""
    outcome, policy = explanation.outcome, explanation.policy
    names = decision_charts.shown_names(outcome)
    post, arms = outcome.details.posterior, len(outcome.actions.names)

    def price_chart(arm: int) -> Markup:
        observed = contents.prices[arm] if contents.prices else None
        return _svg(
            lambda axes: decision_charts.prices(
                axes, observed, post.alpha_price[arm], mean_price(post)[arm]
            )
        )

    return _template().render(
        contents._asdict(),
        outcome=outcome,
        told=explanation,
        percent=percent,
        money=explanation.money,
        words=explanation.words,
        names=names,
        parts=[(part, action_of(part, names)) for part in by_worth(policy)] if policy else [],
        recipients=list(recipients(policy, explanation.words)) if policy else [],
        is_adjusted=not np.allclose(outcome.arms, outcome.campaign.arms),
        read_back=outcome.reading.sentences() if outcome.reading else [],
        charts={name: _svg(drawing) for name, drawing in contents.drawings.items()},
        price_charts=[
            price_chart(arm)
            for arm in range(0 if outcome.has_one_price else min(arms, _MOST_PRICE_CHARTS))
        ],
        version=__version__,
    )
