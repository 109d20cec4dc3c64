"""The cost, and any ceiling on a contrast, with which a goal finishes a program."""

from ivbits.core.arrays import Floats
from ivbits.optimize.program import Program, RowType
from ivbits.tables.entropy.blocks.inner import Inner
from ivbits.tables.entropy.blocks.outer import Outer
from ivbits.tables.model.goal import Goal, Least


def pose(goal: Goal, blocks: Outer | Inner) -> tuple[Program, Floats]:
    """Finish the program, and return it with its cost."""
    value = None if goal.contrast is None else blocks.value(goal.contrast)
    for contrast in goal.watched if isinstance(blocks, Outer) else ():
        blocks.value(contrast)
    cost = blocks.observed.close()
    if value is not None and goal.least is Least.CONTRAST:
        cost = value
    elif value is not None:
        blocks.builder.nonnegative(goal.ceiling - value, RowType.SHARED)
    if goal.least is Least.ENTROPY:
        cost = blocks.entropy
    if goal.least is Least.TOUCHED:
        cost = blocks.touched
    program = blocks.builder.build()
    return program, cost.coefficients(program.size)
