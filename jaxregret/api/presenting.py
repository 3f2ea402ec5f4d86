"""Sentences and the page, for one decision or for a policy on top of it."""

from abc import ABC, abstractmethod
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from jaxregret.api.options import check_audience, check_files, check_text, output_path
from jaxregret.caller import meanwhile, option
from jaxregret.errors import InputError
from jaxregret.files.opening import PathLike
from jaxregret.files.outputs import write_whole
from jaxregret.model.policy import Policy
from jaxregret.report.explain import Explanation

if TYPE_CHECKING:
    from jaxregret.api.result import Result


class Presentable(ABC):
    """A result that can be put into words."""

    @abstractmethod
    def _subject(self) -> tuple["Result", Policy | None]:
        """The whole test's decision, and any policy that parts its customers."""

    def explain(self, audience: float | None = None, *, currency: str | None = None) -> str:
        """The answer in plain sentences, with totals over an `audience` of so many customers."""
        return "\n".join(self._explanation(audience, currency).lines())

    def report(
        self,
        output: PathLike = "report.html",
        *,
        audience: float | None = None,
        title: str | None = None,
        currency: str | None = None,
    ) -> Path:
        """Write one self-contained page. With an `audience` it gives totals, and whether to test more."""
        path, title = output_path(output, "output"), check_text(title, "title")
        # Matplotlib loads while a first run compiles.
        with meanwhile(lambda: import_module("jaxregret.report.page")):
            whole, policy = self._subject()
            audience = _audience(policy, audience)
            check_files(whole._sources, page=path)
            # A further test is sized for one action for all, which says nothing of a policy.
            is_sized = audience is not None and (policy is None or policy.is_uniform)
            with meanwhile(lambda: whole._explained):
                sizing = whole._sizing(audience) if audience and is_sized else None
        from jaxregret.report.page import Contents, page

        explanation, observed = (
            self._explanation(audience, currency),
            whole._experiments[0].observed,
        )
        contents = Contents(
            title=title or observed.title or "Test result",
            notes=tuple(dict.fromkeys([*whole.notes, *getattr(self, "notes", ())])),
            drawings=whole._drawings(explanation.money),
            prices=observed.prices,
            sizing=None if explanation.policy_leads else sizing,
            verdict=sizing and whole._further_test(sizing, audience).verdict,
        )
        write_whole(path, page(explanation, contents).encode(errors="replace"))
        return path

    def _explanation(self, audience: float | None, currency: str | None) -> Explanation:
        whole, policy = self._subject()
        audience, currency = _audience(policy, audience), check_text(currency, "currency")
        return Explanation(whole._explained, audience, currency or "", policy)


def _audience(policy: Policy | None, audience: float | None) -> float | None:
    """A list's or a budget's own, where there is one."""
    audience = check_audience(audience)
    if policy is None or policy.audience is None:
        return audience
    if audience not in (None, policy.audience):
        raise InputError(
            f"The list or the budget is for {policy.audience:,} customers, so it takes no other "
            f"{option('audience')}."
        )
    return policy.audience
