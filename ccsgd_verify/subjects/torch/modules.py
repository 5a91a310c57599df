"""What is done with any module, however it is written: it is copied, and its output is taken apart by rows."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from types import CellType, FunctionType, MethodType
from typing import Any, Self, cast

import torch
from torch import Tensor
from torch.nn import Module
from torch.utils._pytree import tree_flatten, tree_leaves, tree_map_only, tree_unflatten

from ..._util.arrays import Array
from ..._util.text import describe_error

Loss = Callable[..., Tensor]


def copy_of(original: Any, copies: dict[int, Any] | None = None) -> Any:
    """A deep copy of a module or a loss, whose functions close over copies of modules too.

    ``copies`` is the memo of ``deepcopy``. Two calls that share it copy a module once.
    """
    try:
        return _copied(original, {} if copies is None else copies)
    except Exception as error:
        raise ValueError(
            f"The model is examined on a copy, but copy.deepcopy raised {describe_error(error)}. Keep "
            "that object outside the module, or give corrected_loss check_bias=False."
        ) from error


def _copied(original: Any, copies: dict[int, Any]) -> Any:
    """What is no module, and can hold none as a closure or a method does, is shared."""
    if id(original) in copies:
        return copies[id(original)]
    if isinstance(original, FunctionType) and original.__closure__:
        return _closure_copied(original, copies)
    if isinstance(original, MethodType):
        return MethodType(original.__func__, _copied(original.__self__, copies))
    if not isinstance(original, Module):
        return original
    for leaf in tree_leaves([vars(layer) for layer in original.modules()]):
        if isinstance(leaf, Tensor) and not leaf.is_leaf:  # PyTorch refuses to copy a stored activation's history
            copies[id(leaf)] = leaf.detach().clone()
    module = copy.deepcopy(original, copies)
    for layer in module.modules():
        for name, held in vars(layer).items():
            if any(isinstance(leaf, FunctionType) for leaf in tree_leaves(held)):
                vars(layer)[name] = tree_map_only(FunctionType, lambda function: _copied(function, copies), held)
    return module


def _closure_copied(function: FunctionType, copies: dict[int, Any]) -> FunctionType:
    """``deepcopy`` would share it, and with it a ``self`` that it uses."""
    originals = function.__closure__ or ()
    cells = tuple(CellType() for _ in originals)
    other = FunctionType(function.__code__, function.__globals__, None, function.__defaults__, cells)
    other.__kwdefaults__, copies[id(function)] = function.__kwdefaults__, other
    for cell, original in zip(cells, originals, strict=True):
        if original != CellType():  # which is empty
            cell.cell_contents = _copied(original.cell_contents, copies)
    return other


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

    def row_losses(self, loss: Loss, responses: Sequence[Tensor]) -> Tensor:
        """The loss may average over its batch, so each row is a batch of its own."""

        def one_loss(parts: list[Tensor], y: list[Tensor]) -> Tensor:
            one_row = self.with_rows([part[None] for part in parts]).whole()
            return loss(one_row, *(response[None] for response in y)).mean()

        def unless_masked(row: int) -> Tensor:
            """The mean over no entries is NaN whatever the output, and such a row adds nothing to a batch."""
            parts, y = ([tensor[row] for tensor in tensors] for tensors in (self.by_row, responses))
            value = one_loss(parts, y)
            is_masked = value.isnan() and one_loss(list(map(torch.ones_like, parts)), y).isnan()
            return torch.zeros_like(value) if is_masked else value

        try:
            return torch.vmap(one_loss)(self.by_row, responses)
        except RuntimeError:  # vmap takes no mask, and no branch on a value
            return torch.stack([unless_masked(row) for row in range(len(self.by_row[0]))])
