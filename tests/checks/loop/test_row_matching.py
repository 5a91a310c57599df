"""The rows that a model saw are recognised under any rescaling, and never by accident."""

import numpy as np
import pytest

from ccsgd_verify.checks.loop.equal_rows import distinct_rows
from ccsgd_verify.checks.loop.training.row_matching import match_rows


def known_rows(dim, rng):
    rows = rng.standard_normal((3000, dim)) * np.geomspace(1, 300, dim) + 50
    return np.column_stack([rows, np.ones(3000), rng.random(3000) < 0.005]) if dim > 1 else rows


@pytest.mark.parametrize("dim", [1, 3, 40])
@pytest.mark.parametrize("share", [1, 0.5, 0.1])
@pytest.mark.parametrize("scaling", ["standardised", "min-max"])
def test_rescaled_rows_in_single_precision_are_recognised(dim, share, scaling):
    rng = np.random.default_rng(dim)
    known = known_rows(dim, rng)
    chosen = rng.permutation(3000)[: int(3000 * share)]
    rows = known[chosen].astype(np.float32)
    origin, unit = (rows.mean(0), rows.std(0)) if scaling == "standardised" else (rows.min(0), np.ptp(rows, axis=0))
    match = match_rows(((rows - origin) / (unit + 1e-8)).astype(float), known)
    assert match.certain.mean() > 0.5
    np.testing.assert_array_equal(match.positions[match.certain], chosen[match.certain])
    np.testing.assert_allclose(match.map.matrix.diagonal()[:dim], 1 / unit[:dim], rtol=1e-4)


@pytest.mark.parametrize("dim", [1, 3])
@pytest.mark.parametrize("change", [np.log1p, lambda rows: rows + 0.05 * np.sin(np.arange(3000))[:, None]])
def test_rows_that_were_changed_otherwise_are_not(dim, change):
    known = np.abs(known_rows(dim, np.random.default_rng(0)))
    assert match_rows(change(known), known) is None


def test_rows_that_differ_only_in_signs_or_order_are_distinct():
    rows = np.random.default_rng(0).choice([-2, -1, -0.0, 0, 1, 2], (3000, 5))
    _, first = np.unique(rows + 0.0, axis=0, return_index=True)
    np.testing.assert_array_equal(distinct_rows(rows), np.sort(first))
