"""`target`: from a test's customers to rules, and from rules to a list."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Unpack

import numpy as np

from jaxregret.api import experiments
from jaxregret.api.deciding import Split, planned_shares
from jaxregret.api.layouts import layout_of
from jaxregret.api.options import (
    Names,
    Options,
    check_audience,
    check_files,
    inputs,
    names,
    number,
    public,
    refuse_without,
    table_format,
)
from jaxregret.api.presenting import Presentable
from jaxregret.api.result import Result, decide_one, told
from jaxregret.api.results import Tabular
from jaxregret.api.rows import Rows, gather, read_ahead
from jaxregret.caller import caller, option
from jaxregret.errors import InputError, within
from jaxregret.files.opening import Data, Format, PathLike, open_table
from jaxregret.model.budget import BudgetUse
from jaxregret.model.columns import Columns
from jaxregret.model.outcome import Check
from jaxregret.model.policy import Mailing, Policy, TargetRule, Worth
from jaxregret.model.records import Prior
from jaxregret.model.rules import POSITIVE
from jaxregret.report import rows
from jaxregret.report.display import Display
from jaxregret.report.json_values import plain

if TYPE_CHECKING:
    from jaxregret.files.customer_list import CustomerList, Run
    from jaxregret.targeting.bins import Bins
    from jaxregret.targeting.choosing import Choice
    from jaxregret.targeting.study import Study
    from jaxregret.targeting.tree import Node

_ONE_ACTION = "Targeting is not shown to beat one action for all, so there is one rule."


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Targeting(Presentable, Tabular):
    """What `target` found. Figures are money per customer. It has a row a rule.

    Attributes:
        verdict: `"one_action"` where targeting does not beat that, and there is then one rule.
        value: The rules' gain over the control, on customers that they were not fitted on.
        value_over_best_action: The same over giving everyone the `best_action`.
        whole: The decision for all customers together.
        listed: The rows of the list in `apply`, if there was one.
        mailing: Their totals.
    """

    verdict: Literal["target", "one_action"]
    rules: tuple[TargetRule, ...]
    value: Worth
    value_over_best_action: Worth
    best_action: str
    budget: BudgetUse | None
    checks: tuple[Check, ...]
    whole: Result
    listed: Rows | None
    mailing: Mailing | None
    _study: "Study"
    _form: Format

    def to_dict(self) -> dict[str, Any]:
        """Exactly what `jaxregret target` prints."""
        keys = (
            "verdict rules value value_over_best_action best_action budget mailing checks".split()
        )
        return plain({key: value for key in keys if (value := getattr(self, key)) is not None})

    def apply(self, customers: Data, *, output: PathLike | None = None) -> Rows:
        """Each row of a table with its `action` and `expected_gain`. Any budget is for this list alone."""
        from jaxregret.targeting.choosing import choose

        sources, (bins, choice, *_) = check_files([*self._sources, customers], output), self._study
        with _opened(customers, self._form) as listed:
            if choice.budget:
                choice = choose(choice.tree, _sizes(listed, bins, choice.tree), choice.budget.limit)
            return _listing(listed, bins, choice, self._names, sources, output)[0]

    @property
    def _names(self) -> tuple[str, ...]:
        return self.whole._actions.names

    def _subject(self) -> tuple[Result, Policy]:
        value, over_best = self.value, self.value_over_best_action
        parts = [rule.as_part(self._names) for rule in self.rules]
        if self.mailing:
            parts = [
                part._replace(customers=size)
                for part, size in zip(parts, self.mailing.by_rule, strict=True)
            ]
        intervals = value.interval, over_best.interval
        return self.whole, Policy(
            parts,
            self._study.best,
            value.mean,
            over_best.mean,
            intervals,
            self.budget,
            self.mailing,
        )

    def _parts(self) -> Sequence[Columns]:
        return [rows.rule_columns(self.rules)]

    def _display(self) -> Display:
        words = self._explanation(None, None)
        return Display(words.headline, self.to_dicts(), [*words.checks(), *self.notes])


@contextmanager
def _opened(customers: Data, form: Format) -> Iterator["CustomerList"]:
    from jaxregret.files.customer_list import CustomerList

    with ExitStack() as stack:
        with within("the list"):
            listed = CustomerList(stack.enter_context(open_table(customers, form)))
        yield listed


def _runs(
    listed: "CustomerList", bins: Sequence["Bins"], tree: "Node", *, passing: bool
) -> Iterator["Run"]:
    from jaxregret.targeting.listing import features_in

    with within("the list"):
        yield from listed.runs({at: bins[at].feature for at in features_in(tree)}, passing=passing)


def _sizes(listed: "CustomerList", bins: Sequence["Bins"], tree: "Node") -> Mapping["Node", float]:
    from jaxregret.targeting.listing import sizes_in

    return sizes_in(tree, bins, (run[:2] for run in _runs(listed, bins, tree, passing=False)))


def _listing(
    listed: "CustomerList",
    bins: Sequence["Bins"],
    choice: "Choice",
    actions: Sequence[str],
    sources: Sequence[Path],
    output: PathLike | None,
) -> tuple[Rows, Mailing]:
    from jaxregret.targeting.listing import Lister

    lister = Lister(choice, bins, actions)

    def pieces(runs: Iterator["Run"]) -> Iterator[rows.Piece]:
        for run in runs:
            yield rows.listed_piece(
                run.passed, lister.columns(run.values, run.is_whole), run.faults
            )
        lister.require_readable()  # Before the file is in place.

    with within("the list"):
        count = listed.count
    with closing(read_ahead(_runs(listed, bins, choice.tree, passing=True))) as runs:
        fields = gather(pieces(runs), count, output)
    fields["notes"] = (*listed.table.notes, *lister.notes())
    caller().tell(fields["notes"])
    return Rows(**fields, _sources=sources), lister.mailing()


@public
def target(
    data: Data,
    *,
    features: Names | None = None,
    budget: float | None = None,
    audience: float | None = None,
    apply: Data | None = None,
    output: PathLike | None = None,
    split: Split | None = None,
    **options: Unpack[Options],
) -> Targeting:
    """Find a few rules for whom to send what, and what they are worth.

    Args:
        data: A table or a frame with a row for every customer of a test.
        features: The columns that rules may use. All must have been fixed before the test.
        budget: The most to spend, in expectation and beyond what the control would cost.
        audience: The customers whom the budget is for. The default is the list's, or the test's.
        apply: A list of customers with those features. Each row gets its action, in `listed`.
        output: Write those rows to this .csv, .parquet or .jsonl file in place of keeping them.

    The other keywords are those of `analyze`.
    """
    if not (columns := [name for name in names(features) if name.strip()]):
        raise InputError(
            f"Name the columns that rules may use with {option('features')}. They are never guessed, as a "
            "column may be an outcome of the test."
        )
    budget, audience = number(budget, POSITIVE, "budget"), check_audience(audience)
    if apply is None:
        refuse_without(option("apply"), output=output)
    elif audience is not None:
        raise InputError(
            f"The list of {option('apply')} is the audience. Drop {option('audience')}."
        )
    if budget is None:
        refuse_without(option("budget"), audience=audience)
    sources = check_files([*inputs(data, options), apply], output)
    assumptions = experiments.assumptions_of(options)
    form = table_format(options.get("decimal"), None, options.get("encoding"))._replace(
        is_shared=True
    )

    with ExitStack() as stack:
        listed = None if apply is None else stack.enter_context(_opened(apply, form))
        observed = experiments.read_test(data, options, assumptions, (), columns)
        customers, observed = observed.customers, replace(observed, customers=None)
        experiment = experiments.one_campaign(observed, assumptions)
        assert customers is not None  # Only a table of customers takes features.

        from jaxregret.batch.campaigns import take
        from jaxregret.targeting.choosing import as_tested
        from jaxregret.targeting.study import study

        def sizes_of(bins: Sequence["Bins"], tree: "Node") -> Mapping["Node", float]:
            tested = float(np.sum(observed.real.customers))
            return _sizes(listed, bins, tree) if listed else as_tested(tree, audience or tested)

        actions = observed.actions.names
        found = study(customers, take(experiment.campaigns, 0), actions, budget, sizes_of)
        del customers
        whole = decide_one(experiment, sources, planned_shares(split, observed))
        whole = replace(whole, checks=(*whole.checks, *told(found.checks)))
        notes = [_ONE_ACTION] * (len(found.rules) == 1)
        if assumptions.learned or assumptions.supplied.keys() & set(Prior._fields):
            notes.append(f"The rules take no priors, from {option('priors')} or {option('set')}.")
        if listed and listed.table.matching(own.column for own in layout_of(options, (), ()).where):
            notes.append(
                f"{option('where')} applies to the test alone, and every row of the list gets an action. "
                "Take out those whom the test does not speak for."
            )
        caller().tell(note for note in notes if not (note == _ONE_ACTION and caller().will_explain))
        listing, mailing = None, None
        if listed:
            listing, mailing = _listing(listed, found.bins, found.choice, actions, sources, output)
    return Targeting(
        verdict="one_action" if len(found.rules) == 1 else "target",
        rules=tuple(found.rules),
        value=found.value,
        value_over_best_action=found.value_over_best_action,
        best_action=actions[found.best],
        budget=found.choice.budget,
        checks=whole.checks,
        whole=whole,
        listed=listing,
        mailing=mailing,
        notes=(*whole.notes, *notes),
        _sources=sources,
        _study=found,
        _form=form,
    )
