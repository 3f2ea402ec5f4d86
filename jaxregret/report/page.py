"""The report: one self-contained HTML page."""

import re
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

import jinja2
from markupsafe import Markup

from jaxregret import __version__
from jaxregret.errors import chance
from jaxregret.model.conjugate import mean_price
from jaxregret.model.observed import Prices
from jaxregret.model.outcome import Outcome, Sizing, may_be_sooner
from jaxregret.report import decision_charts, explain
from jaxregret.report.drawing import Drawing, render

_MOST_PRICE_CHARTS = 6


class Contents(NamedTuple):
    """What a report shows besides the outcome. The last four may be absent."""

    title: str
    notes: Sequence[str]
    drawings: Mapping[str, Drawing]
    prices: Sequence[Prices | None] | None
    audience: float | None
    sizing: Sizing | None
    segments: Sequence[dict[str, Any]]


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
        "money": explain.money,
        "chance": chance,
        "count": "{:,.0f}".format,
        "figure": "{:,.6g}".format,
    }
    return environment.from_string(files(__package__).joinpath("page.html").read_text("utf-8"))


def page(outcome: Outcome, contents: Contents) -> str:
    """The page's HTML."""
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
        may_be_sooner=may_be_sooner(outcome.checks),
        read_back=outcome.reading.sentences() if outcome.reading else [],
        names=decision_charts.shown_names(outcome),
        prior_names=post._fields,
        words=explain.action_words(outcome),
        sentences=explain.sentences(outcome, contents.audience),
        charts={name: _svg(drawing) for name, drawing in contents.drawings.items()},
        price_charts=[price_chart(arm) for arm in range(min(arms, _MOST_PRICE_CHARTS))],
        version=__version__,
    )
