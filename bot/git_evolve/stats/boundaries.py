"""Critical values that keep an error rate however often the data are looked at.

Lan and DeMets, "Discrete sequential boundaries for clinical trials", Biometrika 70 (1983), by the
numerical integration of Armitage, McPherson and Rowe (1969).
"""

import math
from functools import lru_cache

_GRID = 120
_UNREACHABLE = 8.0


@lru_cache(maxsize=4096)
def critical_value(sizes: tuple[int, ...], spent: tuple[float, ...]) -> float:
    """The z that the last of these looks must pass.

    `sizes` are the sample sizes at the looks so far. `spent` is the one-sided chance, if nothing
    has changed, of having passed the critical value at that look or an earlier one.
    """
    paths = _surviving(sizes[:-1], spent[:-1])
    step = math.sqrt(2 * (sizes[-1] - (sizes[-2] if len(sizes) > 1 else 0)))
    share = spent[-1] - (spent[-2] if len(spent) > 1 else 0)
    low, high = 0.0, _UNREACHABLE
    for _ in range(24):
        middle = (low + high) / 2
        edge = middle * math.sqrt(sizes[-1])
        crossing = sum(mass * math.erfc((edge - total) / step) / 2 for total, mass in paths)
        low, high = (middle, high) if crossing > share else (low, middle)
    return high


@lru_cache(maxsize=1024)
def _surviving(sizes: tuple[int, ...], spent: tuple[float, ...]) -> list[tuple[float, float]]:
    """Where a sum of standard normals may be if it has crossed no boundary: (value, chance)."""
    if not sizes:
        return [(0, 1)]
    earlier = _surviving(sizes[:-1], spent[:-1])
    variance = sizes[-1] - (sizes[-2] if len(sizes) > 1 else 0)
    bottom, top = (z * math.sqrt(sizes[-1]) for z in (-4, critical_value(sizes, spent)))
    width = (top - bottom) / _GRID
    scale = width / math.sqrt(2 * math.pi * variance)
    return [
        (x, scale * sum(mass * math.exp(-((x - y) ** 2) / 2 / variance) for y, mass in earlier))
        for x in (bottom + (cell + 0.5) * width for cell in range(_GRID))
    ]
