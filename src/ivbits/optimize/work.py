"""Budgets that count work and not seconds, so that an answer never depends on the machine's speed."""

import math

from ivbits.core.progress import advance


class Work:
    """An allowance, in units of about one tiny linear program.

    Attributes:
        left: No new step is begun once this is gone.
        most: A step that has begun, such as one large linear program, may overdraw the allowance up to this.
    """

    def __init__(self, allowance: float, most: float = math.inf) -> None:
        self.left, self.most = min(allowance, most), most
        self._whole: Work | None = None
        self._price = 1.0

    @property
    def spent(self) -> bool:
        return min(self.left, self.most) <= 0

    def spend(self, units: float) -> None:
        self._charge(units, units)

    def part(self, fraction: float) -> "Work":
        """Set aside a fraction of what is left. What the part spends, the whole spends too."""
        return self.apart(max(self.left, 0.0) * fraction)

    def apart(self, allowance: float, price: float = 1.0) -> "Work":
        """Return a part with its own allowance, in units that each count as `price` against `most`."""
        part = Work(allowance, self.most / price)
        part._whole, part._price = self, price
        return part

    def _charge(self, units: float, cost: float) -> None:
        self.left -= units
        self.most -= cost
        if self._whole is not None:
            self._whole._charge(units * min(self._price, 1.0), cost * self._price)
        else:
            advance(cost)
