"""Reading a test as `analyze` does, without deciding it. That needs no JAX."""

import re

import numpy as np
import pytest

from jaxregret.errors import InputError

PLAIN = "user_id,arm,revenue"


def read(data, by=(), **options):
    from jaxregret.api import experiments

    assumptions = experiments.assumptions_of(options)
    observed = experiments.read_test(data, options, assumptions, by)
    return observed if by else experiments.one_campaign(observed, assumptions).observed


def totals(data, **options):
    """The arms' customers, buyers and revenue."""
    return np.squeeze(read(data, **options).real).round(6).tolist()


def questions(data, **options):
    with pytest.raises(InputError) as raised:
        read(data, **options)
    return raised.value.args


def idle(pattern="{id},{arm},0", count=20):
    """Customers who bought nothing, in each of two arms."""
    return [
        pattern.format(id=1000 * at + row, arm=arm)
        for at, arm in enumerate(["control", "mail"], 1)
        for row in range(count)
    ]


def asks(data, *patterns, **options):
    """Exactly these questions are asked."""
    asked = questions(data, **options)
    assert len(asked) == len(patterns), asked
    for pattern in patterns:
        assert any(re.search(pattern, question) for question in asked), asked
    return True


def left_out(data, **options):
    return [tuple(entry) for entry in read(data, **options).reading.left_out]
