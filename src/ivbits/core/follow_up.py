"""What results say about a time to an event."""

from dataclasses import dataclass

from ivbits.core.arrays import Floats
from ivbits.core.public import public
from ivbits.core.record import Record

CENSORED = "censored"  # The reason in `left_out`.
BY_CENSORING = "1/P(uncensored)"  # The name of the weights, if there are no others.
UNSEEN = " unseen"  # Among a study's numbers, the weight beyond 1 that an event at the horizon would have.


@public
@dataclass(frozen=True, eq=False)
class FollowUp(Record):
    """How people were followed to the horizon. It holds no one's own time.

    Attributes:
        time: The column of times.
        censored: How many left before the horizon with no event. They are not in `n`, but they set the weights.
        people: Everyone, censored or not. Axes (z, x).
        times: Equal steps from 0 to the horizon.
        risks: Each level's chance by those times, if censoring may depend on arm, treatment and covariates. Axes
            (arm, time, level). If the arms are many or one is tiny, there is one for everyone.
        kaplan_meier: The same from the arm alone: Kaplan and Meier's risk, or Aalen and Johansen's.
        cox: Whether some weights rest on Cox's model of censoring, as they may in a study.
    """

    time: str
    horizon: float
    censored: int
    people: Floats
    times: Floats
    risks: Floats
    kaplan_meier: Floats
    cox: bool = False


def pseudo_name(level: int) -> str:
    """Name the pseudo-observations of an outcome's level among a study's numbers. No column starts with a space."""
    return f" pseudo {level}"
