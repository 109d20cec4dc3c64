"""What a search minimises."""

from dataclasses import dataclass
from enum import Enum, auto

from ivbits.solvers.arrays import Floats
from ivbits.solvers.blocks.inner import Inner
from ivbits.solvers.blocks.outer import Outer
from ivbits.solvers.engine.program import Program, Role
from ivbits.solvers.model import TOLERANCE, Model
from ivbits.solvers.problem import Contrast, Evidence


class Least(Enum):
    """The quantities that can be minimised."""

    CONTRAST = auto()
    ENTROPY = auto()  # H(U)
    TOUCHED = auto()  # The share of the population that a leak touches.
    DEVIANCE = auto()  # As a fraction of the region's radius. Zero for an exact table that some model fits.


@dataclass(frozen=True, eq=False)
class Goal:
    """Minimise a quantity. Unless that is the contrast itself, a contrast given is held at or below `ceiling`.

    The `watched` contrasts are only reported, at the best point of the outer program.
    """

    least: Least
    contrast: Contrast | None = None
    ceiling: float = 0.0
    watched: tuple[Contrast, ...] = ()

    def pose(self, blocks: Outer | Inner) -> tuple[Program, Floats]:
        """Finish the program, and return it with its cost."""
        value = None if self.contrast is None else blocks.value(self.contrast)
        for contrast in self.watched if isinstance(blocks, Outer) else ():
            blocks.value(contrast)
        cost = blocks.observed.close()
        if value is not None and self.least is Least.CONTRAST:
            cost = value
        elif value is not None:
            blocks.builder.nonnegative(self.ceiling - value, Role.SHARED)
        if self.least is Least.ENTROPY:
            cost = blocks.entropy
        if self.least is Least.TOUCHED:
            cost = blocks.touched
        program = blocks.builder.build()
        return program, cost.coefficients(program.size)

    def value(self, model: Model, evidence: Evidence, exchangeable: bool) -> float:
        """Return what a witness achieves, or inf if it breaks the ceiling."""
        contrast = 0.0 if self.contrast is None else model.value(self.contrast, evidence, exchangeable)
        if self.least is Least.CONTRAST:
            return contrast
        if contrast > self.ceiling + TOLERANCE:
            return float("inf")
        if self.least is Least.TOUCHED:
            return model.touched_share(evidence, exchangeable)
        return model.entropy if self.least is Least.ENTROPY else 0.0
