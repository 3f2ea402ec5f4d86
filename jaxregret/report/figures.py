"""Figures as people write them: a few digits, and no exponent."""

from dataclasses import dataclass

from jaxregret.errors import money
from jaxregret.model.metrics import Metric

_NEGLIGIBLE = 1e-3  # Of the money that is at stake.


def percent(share: float) -> str:
    """A share, to three digits at most."""
    text = money(100 * share)
    return f"{text.rstrip('0').rstrip('.') if '.' in text else text}%"


def change(lift: float) -> str:
    """A lift, with its sign."""
    return f"{lift:+,.{0 if abs(lift) >= 0.0995 else 1}%}".replace("-0.0%", "+0.0%")


def lift_of(metric: Metric) -> str:
    """A metric's lift and interval, or nothing."""
    if metric.lift is None or metric.interval is None:
        return "" if metric.lift is None else change(metric.lift)
    return f"{change(metric.lift)}, from {' to '.join(map(change, metric.interval))}"


@dataclass(frozen=True)
class Money:
    """Writes amounts in a currency. A sign such as `$` goes before them, and a code such as `EUR` after."""

    currency: str = ""

    def __call__(self, amount: float, digits: int = 3) -> str:
        """One amount."""
        text = money(amount, digits)
        if self.currency and len(text.partition(".")[2]) == 1:  # Whole cents.
            text = f"{amount:,.2f}"
        if self.currency[-1:].isalpha() or self.currency.endswith("."):
            return f"{text} {self.currency}"
        return f"{'-' * text.startswith('-')}{self.currency}{text.removeprefix('-')}"

    @property
    def unit(self) -> str:
        """For a chart's axis."""
        return self.currency or "money"

    def between(self, interval: tuple[float, float]) -> str:
        """An interval."""
        return " to ".join(map(self, interval))

    def loss(self, regret: float, at_stake: float) -> str:
        """A regret, unless it is negligible."""
        return "next to nothing" if regret <= _NEGLIGIBLE * at_stake else self(regret)

    def told_apart(self, first: float, second: float) -> tuple[str, str]:
        """Two amounts, with as many more digits as it takes to show that they differ."""
        differing = (n for n in range(3, 10) if money(first, n) != money(second, n))
        digits = next(differing, 3)
        return self(first, digits), self(second, digits)
