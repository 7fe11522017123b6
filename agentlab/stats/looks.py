"""Allow for looking at results while tasks are still being added, and say when more tasks would change nothing.

With no effect, z·√t wanders like Brownian motion as the share t of the plan grows from 0 to 1. A bound that it leaves
in only 5% of such walks (2.24) holds however often one looks: O'Brien and Fleming's, taken continuously.
"""

from dataclasses import dataclass
from functools import cache
from math import pi
from typing import Any

import numpy as np
from scipy import special

from agentlab.stats.intervals import ALPHA, bisect

SMALLEST_P = 1e-100  # below it, quantiles lose their precision
# A finished plan has used all of ALPHA. All its extensions together may add this much.
EXTENSIONS_ALPHA = 0.005
PLANNED_POWER = 0.8
HOPELESS = 0.12  # the chance of a verdict below which an arm is given up


@dataclass(frozen=True)
class Looks:
    share: float | None = None  # of the planned trials that are in; None: there was one look, at the end
    extensions: int = 0  # how often the plan grew after its results could be seen

    def adjust(self, p: float) -> float:
        """The p of a single look, as one that allows for all of them."""
        if np.isnan(p):
            return p
        if self.share is not None:
            p = float(leaving(z_score(p) * np.sqrt(self.share)))
        return min(1.0, p * self._penalty)

    def level(self, alpha: float = ALPHA) -> float:
        """The p that a single look must be below, for the adjusted one to be below alpha."""
        alpha /= self._penalty
        if self.share is None:
            return alpha
        return 2 * float(special.ndtr(-bound(alpha) / np.sqrt(self.share))) if self.share else 0.0

    @property
    def _penalty(self) -> float:
        """Extension k gets the share 6 / (πk)² of what all may add, and these shares sum to 1."""
        return ALPHA / (EXTENSIONS_ALPHA * 6 / (pi * self.extensions) ** 2) if self.extensions else 1.0


def z_score(p: Any) -> Any:
    return -special.ndtri(np.maximum(p, SMALLEST_P) / 2)


def leaving(limit: Any) -> Any:
    """The chance that a Brownian motion leaves ±limit before time 1."""
    limit, terms = np.maximum(limit, 0.2), np.arange(24)  # it is 1 long before that
    series = special.ndtr(-np.multiply.outer(limit, 2 * terms + 1)) @ (-1.0) ** terms
    return np.minimum(1.0, 4 * series)


@cache
def bound(alpha: float) -> float:
    return bisect(lambda limit: leaving(limit) < alpha, 0.2, 40, 50)


def chance_of_verdict(z: Any, share: Any, alpha: float, drift: Any = None) -> Any:
    """That z·√t ends above the bound. By default the rest of the tasks have the effect that the plan can detect."""
    drift = bound(alpha) + special.ndtri(PLANNED_POWER) if drift is None else drift
    rest = np.maximum(1 - share, 1e-12)
    return special.ndtr((z * np.sqrt(share) + drift * rest - bound(alpha)) / np.sqrt(rest))
