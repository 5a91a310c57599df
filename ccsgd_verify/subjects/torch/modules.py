"""What is done with any module, however it is written: it is copied, and its output is taken apart by rows."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, cast

import torch
from torch import Tensor
from torch.nn import Module
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten

from ..._util.arrays import Array
from ..._util.text import describe_error


def copy_of(module: Module) -> Module:
    """A deep copy. PyTorch refuses to copy a stored activation, so those are copied without their history."""
    stored = (leaf for layer in module.modules() for leaf in tree_leaves(vars(layer)))
    detached = {id(leaf): leaf.detach().clone() for leaf in stored if isinstance(leaf, Tensor) and not leaf.is_leaf}
    try:
        return copy.deepcopy(module, detached)
    except Exception as error:
        raise ValueError(
            f"The model is examined on a copy, but copy.deepcopy raised {describe_error(error, verbatim=True)}. Keep "
            "that object outside the module, or give corrected_loss check_bias=False."
        ) from error


def as_array(value: Any) -> Array:
    """A tensor on any device as a NumPy array. Anything else, such as a table, stays as it is."""
    return cast(Array, value.numpy(force=True) if isinstance(value, Tensor) else value)


def is_transformed() -> bool:
    """Whether this runs inside ``torch.func.grad`` or ``vmap``, where tensors are wrapped and hooks do not apply."""
    return bool(torch._C._are_functorch_transforms_active())


@dataclass(frozen=True)
class Output:
    """What a module returned: one tensor, or a tuple or dictionary of them.

    ``by_row`` are the parts that have an entry for each row, by their places among ``leaves``. The other parts, such as
    a learned variance, hold for all rows.
    """

    leaves: list[Any]
    structure: Any
    places: list[int]

    @classmethod
    def of(cls, output: Any, rows: Sequence[int]) -> Self:
        """``rows`` is the shape of the input's leading axes, which may be one for draws and one for rows."""
        leaves, structure = tree_flatten(output)
        places = [
            k for k, leaf in enumerate(leaves) if torch.is_tensor(leaf) and leaf.shape[: len(rows)] == tuple(rows)
        ]
        return cls(leaves, structure, places)

    @property
    def by_row(self) -> list[Tensor]:
        return [self.leaves[place] for place in self.places]

    def with_rows(self, parts: Sequence[Tensor]) -> Self:
        """The same with other values for ``by_row``."""
        others = dict(zip(self.places, parts, strict=True))
        return replace(self, leaves=[others.get(place, leaf) for place, leaf in enumerate(self.leaves)])

    def of_rows(self, index: Any) -> Self:
        """What the module would have returned for some of the rows."""
        return self.with_rows([part[index] for part in self.by_row])

    def whole(self) -> Any:
        """As the loss takes it."""
        return tree_unflatten(self.leaves, self.structure)

    def columns(self) -> Array:
        """``by_row`` side by side."""
        return as_array(torch.hstack([part.reshape(len(part), -1) for part in self.by_row]))
