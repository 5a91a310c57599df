"""Random streams that cannot collide with the caller's own."""

import hashlib

import numpy as np
from numpy.random.bit_generator import ISeedSequence

from .arrays import Array

Seed = int | np.random.SeedSequence | np.random.Generator | None

SEED_WORDS = 3  # of 64 bits, from which SFC64 starts


def generator(rng: Seed) -> np.random.Generator:
    """The ``rng`` argument as a Generator. One that is given is used, and not copied."""
    try:
        return np.random.default_rng(rng)
    except (TypeError, ValueError):
        raise ValueError(f"rng must be a non-negative integer or a numpy Generator, got {rng!r}.") from None


def named_stream(*names: object) -> np.random.Generator:
    """A stream that depends on ``names`` alone, and so is the same in any process and any order."""
    digest = hashlib.sha256("\0".join(map(str, names)).encode()).digest()
    return np.random.Generator(np.random.SFC64(int.from_bytes(digest)))


def spawn(rng: Seed, count: int, purpose: str = "V") -> list[np.random.Generator]:
    """``count`` independent children of ``rng``, none of which depends on how many there are.

    People simulate U from the seed that they pass in, or from that seed's ``Generator.spawn``, and
    V = U is silently biased. Hashing a draw gives streams that neither habit can reach.
    """
    entropy = generator(rng).bytes(32).hex()
    first = named_stream(entropy, purpose, 0)
    if count == 1:
        return [first]
    digest = hashlib.shake_256(f"{entropy} {purpose}".encode()).digest(8 * SEED_WORDS * (count - 1))
    seeds = np.frombuffer(digest, "<u8").astype(np.uint64).reshape(-1, SEED_WORDS)
    return [first, *(np.random.Generator(np.random.SFC64(_HashedSeed(words))) for words in seeds)]  # type: ignore[arg-type]


class _HashedSeed(ISeedSequence):
    """Words that are random already. NumPy's SeedSequence would hash them again, at ten times the cost of a stream."""

    def __init__(self, words: Array) -> None:
        self.words = words

    def generate_state(self, n_words: int, dtype: object = None) -> Array:
        return self.words


def complex_normal(rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
    return rng.standard_normal(shape) + 1j * rng.standard_normal(shape)
