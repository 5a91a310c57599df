"""Random streams that cannot collide with the caller's own."""

import hashlib

import numpy as np

from .arrays import Array

Seed = int | np.random.SeedSequence | np.random.Generator | None


def generator(rng: Seed) -> np.random.Generator:
    try:
        return np.random.default_rng(rng)
    except (TypeError, ValueError):
        raise ValueError(f"rng must be a non-negative integer or a numpy Generator, got {rng!r}.") from None


def named_stream(*names: object) -> np.random.Generator:
    """A stream that depends on ``names`` alone, and so is the same in any process and any order."""
    digest = hashlib.sha256("\0".join(map(str, names)).encode()).digest()
    return np.random.Generator(np.random.SFC64(int.from_bytes(digest)))


def spawn(rng: Seed, count: int, purpose: str = "V") -> list[np.random.Generator]:
    """Independent children of ``rng``.

    People simulate U from the seed that they pass in, or from that seed's ``Generator.spawn``, and
    V = U is silently biased. Hashing a draw gives streams that neither habit can reach.
    """
    entropy = generator(rng).bytes(32).hex()
    return [named_stream(entropy, purpose, child) for child in range(count)]


def complex_normal(rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
    return rng.standard_normal(shape) + 1j * rng.standard_normal(shape)
