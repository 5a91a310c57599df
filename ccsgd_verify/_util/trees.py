"""Nested lists, tuples and dictionaries, walked at a fraction of the cost of PyTorch's pytrees."""

from collections.abc import Callable
from typing import Any


def leaves(tree: Any) -> list[Any]:
    if type(tree) is dict:
        return leaves(list(tree.values()))
    return [leaf for item in tree for leaf in leaves(item)] if isinstance(tree, list | tuple) else [tree]


def mapped(function: Callable[[Any], Any], tree: Any) -> Any:
    if type(tree) is dict:
        return {key: mapped(function, item) for key, item in tree.items()}
    return type(tree)(mapped(function, item) for item in tree) if type(tree) in (list, tuple) else function(tree)
