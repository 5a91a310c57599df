"""What a check of a problem works with, once the noise of its case is chosen."""

from dataclasses import dataclass

import numpy as np

from ..method.noise.base import Noise
from ..pilot.pilot import Pilot
from .check import CheckContext
from .effort import Effort


@dataclass(frozen=True)
class Setting:
    """``noise`` is the problem's own or a random Ω, and ``rng`` is the case's stream."""

    pilot: Pilot
    effort: Effort
    rng: np.random.Generator
    noise: Noise

    @staticmethod
    def of(context: CheckContext[Pilot], noise: Noise) -> "Setting":
        return Setting(context.pilot, context.effort, context.rng, noise)

    @property
    def evidence(self) -> dict[str, str]:
        """Each result names the noise that it is about."""
        return {"noise": self.pilot.noise_in_words(self.noise)}

    def scope(self, thetas: str) -> str:
        return self.pilot.scope(thetas, self.noise)
