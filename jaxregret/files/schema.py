"""The JSON forms of one campaign."""

import re
from typing import Annotated, Any

from pydantic import (
    BaseModel,
    ConfigDict,
    Discriminator,
    Field,
    GetCoreSchemaHandler,
    Tag,
    TypeAdapter,
)
from pydantic_core import CoreSchema, core_schema

from jaxregret.model import rules
from jaxregret.model.rules import MOST_ARMS, Rule

_PERCENTAGE = r"[0-9]+(\.[0-9]+)? ?%"


class Follows:
    """Annotates a number with a `Rule`, whose words become the error."""

    def __init__(self, rule: Rule) -> None:
        self.rule = rule

    def __get_pydantic_core_schema__(
        self, source: Any, handler: GetCoreSchemaHandler
    ) -> CoreSchema:
        rule = self.rule
        low: dict[str, Any] = {"gt" if rule.exclusive else "ge": rule.low}
        schema: CoreSchema = core_schema.float_schema(
            strict=True, allow_inf_nan=False, le=rule.high, **low
        )
        if rule.whole:
            whole = core_schema.int_schema(ge=int(rule.low), le=int(rule.high), strict=False)
            schema = core_schema.chain_schema([schema, whole])
        return core_schema.custom_error_schema(schema, "rule", custom_error_message=rule.words)

    def __get_pydantic_json_schema__(self, schema: CoreSchema, handler: Any) -> dict[str, Any]:
        return {
            "type": "integer" if self.rule.whole else "number",
            "exclusiveMinimum" if self.rule.exclusive else "minimum": self.rule.low,
            "maximum": self.rule.high,
        }


Count = Annotated[float, Follows(rules.COUNT)]
Amount = Annotated[float, Follows(rules.AMOUNT)]
Positive = Annotated[float, Follows(rules.POSITIVE)]
Money = Annotated[float, Follows(rules.COST)]
Percentage = Annotated[str, Field(pattern=f"^{_PERCENTAGE}$")]
Margin = Annotated[
    Annotated[float, Follows(rules.MARGIN), Tag("<share>")]
    | Annotated[Percentage, Tag("<percentage>")],
    Discriminator(
        lambda value: "<percentage>" if re.fullmatch(_PERCENTAGE, str(value)) else "<share>"
    ),
]


class Strict(BaseModel):
    """An object with no unknown key. Its validator is built on first use, to start quickly."""

    model_config = ConfigDict(extra="forbid", defer_build=True)


class UncertainCost(Strict):
    """A cost that is normal, and independent of revenue."""

    mean: Money
    sd: Amount


Cost = Annotated[
    Annotated[Money, Tag("<known>")] | Annotated[UncertainCost, Tag("<uncertain>")],
    Discriminator(lambda value: "<uncertain>" if isinstance(value, dict) else "<known>"),
]


class Totals(Strict):
    """The buyers' prices, added up."""

    buyers: Count
    revenue: Amount = Field(description="With the option price, it may be left out of every arm.")
    revenue_squares: Annotated[float, Follows(rules.SQUARES)] | None = Field(
        None,
        description="The sum of the squared prices. Without it or alpha_price, a shape of 1 is assumed.",
    )


Conversions = Annotated[
    Annotated[list[Amount], Field(fail_fast=True), Tag("<prices>")]
    | Annotated[Totals, Tag("<summary>")],
    Discriminator(
        lambda value: {list: "<prices>", dict: "<summary>"}.get(type(value)),
        custom_error_type="rule",
        custom_error_message='a list of prices, or {"buyers": ..., "revenue": ...}',
    ),
    Field(description="Each buyer's price, or their summary."),
]


class Settings(Strict):
    """What both forms share. Priors that are left out come from the pooled arms."""

    name: str | None = None
    audience: Count | None = Field(None, description="The customers to decide for, under a budget.")
    margin: Margin | None = Field(
        None, description="The share of revenue that is profit; default 1."
    )
    alpha: Positive | None = Field(None, description="The conversion rate is Beta(alpha, beta).")
    beta: Positive | None = Field(None, description="The conversion rate is Beta(alpha, beta).")
    alpha_price: Positive | None = Field(None, description="The shape of the prices' Gamma law.")
    beta_price: Positive | None = Field(
        None, description="The prices' rate is Gamma(rate_shape, beta_price)."
    )
    rate_shape: Positive | None = Field(
        None, description="Default alpha_price, where beta_price is given."
    )


class Pair(Settings):
    """A test of sending against not sending."""

    n_control: Count = Field(description="Customers who were sent nothing.")
    conversions_control: Conversions
    n_test: Count = Field(description="Customers who were sent the campaign.")
    conversions_test: Conversions
    unit_cost: Cost = Field(description="The cost of sending to one customer.")
    order_cost: Money | None = Field(None, description="The same as order_cost_test.")
    order_cost_test: Money | None = Field(None, description="The cost of each order after sending.")
    order_cost_control: Money | None = Field(None, description="The cost of each other order.")
    margin_test: Margin | None = Field(
        None, description="The margin after sending; default margin."
    )
    margin_control: Margin | None = Field(None, description="The control's; default margin.")


class Arm(Strict):
    """One action, and the group that it was tested on."""

    name: str
    n: Count = Field(description="Customers.")
    conversions: Conversions
    cost: Cost | None = Field(None, description="Per customer; default 0.")
    order_cost: Money | None = Field(None, description="Per order, as for a voucher; default 0.")
    margin: Margin | None = Field(None, description="The arm's own, as for a discount.")


class NamedArms(Settings):
    """A test of several actions."""

    arms: list[Arm] = Field(
        description="The first is the control.",
        json_schema_extra={"minItems": 2, "maxItems": MOST_ARMS},
    )


def input_schema() -> dict[str, Any]:
    """The JSON Schema of an input file."""
    dialect = {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "jaxregret input",
    }
    return dialect | TypeAdapter(Pair | NamedArms).json_schema()
