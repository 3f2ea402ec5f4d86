"""From a tree to actions: the best for each leaf, or what a budget pays for."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from jaxregret.model.arrays import HostArray
from jaxregret.model.budget import BudgetUse, allocate
from jaxregret.targeting.tree import Node


class Choice(NamedTuple):
    """For every node of the tree, the share of its customers who get each action."""

    tree: Node
    shares: Mapping[Node, HostArray]
    sizes: Mapping[Node, float]
    budget: BudgetUse | None


def as_tested(tree: Node, audience: float) -> dict[Node, float]:
    """The leaves' sizes in an audience that is like the test's customers."""
    return {leaf: audience * leaf.customers / tree.customers for leaf in tree.leaves()}


def choose(tree: Node, sizes: Mapping[Node, float], budget: float | None) -> Choice:
    """`sizes` are the audience's customers who end at each node."""
    nodes = list(tree.nodes())
    gain, spend = np.array([[node.gain, node.spend] for node in nodes]).swapaxes(0, 1)
    if budget is None:
        shares, use = np.eye(gain.shape[1])[gain.argmax(axis=1)], None
    else:
        shares, use = allocate(
            gain, spend, np.array([1.0 * sizes.get(node, 0) for node in nodes]), budget
        )
    return Choice(tree, dict(zip(nodes, shares, strict=True)), sizes, use)


def simplest(choice: Choice) -> Choice:
    """The same without the splits that change nobody's action."""
    sizes: dict[Node, float] = {}

    def merged(node: Node) -> Node:
        if node.split and len({tuple(choice.shares[leaf]) for leaf in node.leaves()}) > 1:
            first, second = map(merged, node.split.children)
            new = replace(node, split=node.split._replace(children=(first, second)))
            sizes[new] = choice.sizes.get(node, 0)
        else:
            new = replace(node, split=None)
            sizes[new] = sum(choice.sizes.get(own, 0) for own in node.nodes())
        return new

    return choose(merged(choice.tree), sizes, choice.budget and choice.budget.limit)
