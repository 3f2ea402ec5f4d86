"""From data and options to campaigns that are ready to decide. Faults come before JAX is imported."""

from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from importlib import import_module
from typing import Any

from jaxregret.api.layouts import layout_of
from jaxregret.api.options import Options, by_name, costs, for_arms, number, table_format
from jaxregret.caller import caller, meanwhile, option
from jaxregret.errors import InputError, listed, nearest, quoted, within
from jaxregret.files.exports.layout import Pricing
from jaxregret.files.opening import Data, path_of
from jaxregret.files.sources import Reading, open_source
from jaxregret.model.arrays import HostArray
from jaxregret.model.experiment import Assumptions, Experiment, Priors, resolve
from jaxregret.model.observed import Observed
from jaxregret.model.records import Arms, Campaign, Prior
from jaxregret.model.rules import COST, MARGIN, POSITIVE, SETTINGS


def _given_priors(priors: Any) -> Priors:
    """Those of Python follow the rules of a stored file."""
    from jaxregret.files.priors_file import as_json, read_priors

    if hasattr(priors, "lift"):
        priors = as_json(priors.prior, priors.lift, has_prices=getattr(priors, "has_prices", True))
    elif isinstance(priors, Prior):
        shape = priors.alpha_price if priors.rate_shape is None else priors.rate_shape
        priors = as_json(priors._replace(rate_shape=shape), None)
    with within(option("priors")):
        return read_priors(priors)


def assumptions_of(options: Options, varied: Mapping[str, float] = {}) -> Assumptions:
    """The options that say what to assume, checked."""
    supplied = {}
    for key, value in by_name(options.get("set"), "set").items():
        if key not in SETTINGS:
            raise InputError(
                f"{option('set')} cannot give {quoted(key)}.{nearest(key, SETTINGS)} It takes "
                f"{listed(SETTINGS)}."
            )
        supplied[key] = SETTINGS[key].check(value, f"{key} in {option('set')}")
    learned = None if (priors := options.get("priors")) is None else _given_priors(priors)
    return Assumptions(
        costs=costs(options.get("cost")),
        margins=for_arms(options.get("margin"), MARGIN, "margin"),
        order_costs=for_arms(options.get("order_cost"), COST, "order_cost"),
        learned=learned,
        supplied=supplied,
        price=number(options.get("price"), POSITIVE, "price"),
        varied=varied,
    )


def _reading(
    options: Options, assumptions: Assumptions, by: Sequence[str] = (), features: Sequence[str] = ()
) -> Reading:
    form = table_format(options.get("decimal"), options.get("sheet"), options.get("encoding"))
    layout = layout_of(options, by, features)
    pricing = Pricing(assumptions.price, assumptions.has_cost or bool(layout.cost_column))
    return Reading(form, assumptions.provided, layout, pricing)


def read_test(
    data: Data,
    options: Options,
    assumptions: Assumptions,
    by: Sequence[str],
    features: Sequence[str] = (),
) -> Observed:
    """One test, whole or as a campaign for each segment."""
    if isinstance(data, list | tuple):
        raise InputError(
            f"The data is a list. Give customers' rows as a data frame, and campaigns to "
            f"{caller().batch_command}."
        )
    with open_source(data, _reading(options, assumptions, by, features), many=False) as source:
        if source.is_batch and source.length != 1:
            raise InputError(
                f"The table has a row a campaign. Decide them with {caller().batch_command}."
            )
        observed = next(source.chunks)
    if observed.title is None and (path := path_of(data)) and path.is_file():
        whole = observed.whole and replace(observed.whole, title=path.name)
        return replace(observed, title=path.name, whole=whole)
    return observed


def one_campaign(observed: Observed, assumptions: Assumptions) -> Experiment:
    """A campaign that stands alone, so that any fault in it is an error."""
    experiment = resolve(observed, assumptions)
    if experiment.faults:
        raise InputError(*experiment.faults[0])
    caller().tell(experiment.notes)
    return experiment


def _of_batch(observed: Observed, assumptions: Assumptions) -> Experiment:
    """Consecutive campaigns with the same arms. An option may fit others in the batch, and not these."""
    try:
        return resolve(observed, assumptions)
    except InputError as error:
        raise InputError(*(f"Row {observed.rows[0]}: {why}" for why in error.args)) from None


def segments(observed: Observed, assumptions: Assumptions) -> Experiment:
    """One test's segments, which learn their priors from one another."""

    def fit(arms: Arms, revenue_squares: HostArray, campaigns: Campaign) -> Priors:
        from jaxregret.batch.ladder import prepare, prepare_coupled

        def prepare_whole_test() -> None:
            prepare(campaigns)
            if caller().may_report:
                import_module("jaxregret.report.page")

        # Programs are traced in turn. The shortest goes first, so that the other core has work soon.
        with ExitStack() as jobs:
            if caller().will_explain:
                jobs.enter_context(meanwhile(prepare_whole_test))
            jobs.enter_context(meanwhile(lambda: prepare_coupled(campaigns)))
            from jaxregret.analysis.learning import fit_segments

            learned = fit_segments(arms, revenue_squares)
        return learned.prior, learned.lift

    experiment = resolve(observed, assumptions, fit)
    caller().tell(experiment.notes)
    return experiment


@contextmanager
def open_campaigns(
    data: Data, options: Options, assumptions: Assumptions, *, needs_audience: bool = False
) -> Iterator[tuple[Generator[Experiment, None, None], int | None]]:
    """Any data's campaigns in runs, and their number where it is known."""
    reading = _reading(options, assumptions)._replace(needs_audience=needs_audience)
    with open_source(data, reading, many=True) as source:

        def experiments() -> Generator[Experiment, None, None]:
            experiment = None
            for observed in source.chunks:
                experiment = (_of_batch if source.is_batch else one_campaign)(observed, assumptions)
                caller().tell(experiment.notes)
                yield experiment
            if experiment is None:
                raise InputError("The data holds no campaign.")

        yield experiments(), source.length
