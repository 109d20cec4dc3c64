"""Tables too large for the pricing step, merged into ones with two outcomes, of which two treatments show theirs.

Merging raises no part of the influence, no touched share and no deviance. So a bound on the merged table is valid,
though no longer sharp. A contrast with several scores is a sum of layers, each of which is about one event.
"""

from dataclasses import replace

import numpy as np

from ivbits.core.arrays import Floats, Indices, Mask
from ivbits.core.contrast import Contrast
from ivbits.core.information import conditional_information
from ivbits.tables.model.assumptions import ModelClass, MonotoneResponse
from ivbits.tables.model.evidence import Evidence
from ivbits.tables.model.goal import Goal


def layers(goal: Goal, evidence: Evidence, allowed: ModelClass) -> list[tuple[Goal, Evidence, ModelClass]]:
    """Return merged problems whose contrasts add up to the goal's. So do those that it watches."""
    contrasts = [contrast for contrast in (goal.contrast, *goal.watched) if contrast is not None]
    treatments, outcomes = evidence.joint.shape[2:]
    scores = np.array([contrast.scores for contrast in contrasts]).reshape(-1, treatments, outcomes)
    asked = [int(x) for x in np.flatnonzero(scores.any(axis=(0, 2)))]
    strengths, telling = _telling_events(evidence.joint)
    found = []
    for pair in [asked[at : at + 2] for at in range(0, max(len(asked), 1), 2)]:
        spare = [int(x) for x in np.argsort(-strengths, kind="stable") if x not in pair]
        shown = sorted([*pair, *spare][:2])
        steps = [_steps(scores[:, x] * (x in pair), telling[x]) for x in shown]
        for layer in range(max(map(len, steps))):
            events, parts = zip(*(_step(own, layer) for own in steps), strict=True)
            level = _levels(treatments, shown, [contrast.among for contrast in contrasts])
            merged = [
                Contrast(
                    np.pad(part, ((0, level.max() + 1 - len(shown)), (0, 0))),
                    None if contrast.among is None else int(level[contrast.among]),
                )
                for contrast, part in zip(contrasts, np.stack(parts, axis=1), strict=True)
            ]
            own = None if goal.contrast is None else merged.pop(0)
            direction = allowed.response.direction(shown[0], shown[1], events[0]) * np.array_equal(*events)
            kept = replace(allowed, response=MonotoneResponse.of_two(direction))
            found.append(
                (replace(goal, contrast=own, watched=tuple(merged)), _merge(evidence, level, events), kept)
            )
    return found


def _steps(scores: Floats, otherwise: Mask) -> list[tuple[Mask, Floats]]:
    """Write scores with axes (contrast, y) as a sum of scores on nested events. Each has axes (contrast, 2)."""
    keys = [tuple(column) for column in scores.T]
    distinct = list(dict.fromkeys(keys))
    rank, values = np.array([distinct.index(key) for key in keys]), np.array(distinct)
    if len(distinct) == 1:
        return [(otherwise, np.repeat(values.T, 2, axis=1))]
    steps = [(rank > at, np.outer(rise, [0.0, 1.0])) for at, rise in enumerate(np.diff(values, axis=0))]
    return [(steps[0][0], values[:2].T), *steps[1:]]


def _step(steps: list[tuple[Mask, Floats]], layer: int) -> tuple[Mask, Floats]:
    event, scores = steps[min(layer, len(steps) - 1)]
    return event, scores * (layer < len(steps))


def _levels(treatments: int, shown: list[int], groups: list[int | None]) -> Indices:
    """Return each treatment's merged level: those shown, any that a contrast is among, and one for the rest."""
    apart = list(dict.fromkeys([*shown, *(group for group in groups if group is not None)]))
    return np.array([apart.index(x) if x in apart else len(apart) for x in range(treatments)])


def _merge(evidence: Evidence, level: Indices, events: tuple[Mask, ...]) -> Evidence:
    into = np.zeros((*evidence.joint.shape[2:], level.max() + 1, 2))
    for x, merged in enumerate(level):
        event = events[merged] if merged < len(events) else np.zeros(into.shape[1], bool)
        into[x, :, merged] = np.column_stack([~event, event])
    return replace(
        evidence,
        joint=np.tensordot(evidence.joint, into),
        counts=None if evidence.counts is None else np.tensordot(evidence.counts, into),
        possible=np.tensordot(evidence.fillable[0], into) > 0,
        lost=evidence.lost
        and replace(evidence.lost, share=_merged_share(evidence.lost.share, evidence.joint, level)),
    )


def _merged_share(share: Floats, joint: Floats, level: Indices) -> Floats:
    """Average a share with axes (v, z, x) over the treatments that are merged."""
    into, people = np.eye(level.max() + 1)[level], joint.sum(axis=3)
    return np.asarray(np.minimum((share * people) @ into / np.maximum(people @ into, 1e-300), 1.0))


def _telling_events(joint: Floats) -> tuple[Floats, Mask]:
    """Return for each treatment how much an event can tell of the instrument, and that event."""
    outcomes = joint.shape[3]
    events = np.concatenate([np.triu(np.ones((outcomes, outcomes), bool))[1:], np.eye(outcomes, dtype=bool)])
    split = np.stack([joint @ ~events.T, joint @ events.T], axis=-1).transpose(2, 3, 1, 0, 4)
    told = np.array(
        [[conditional_information(table) + _share(table) for table in tables] for tables in split]
    )
    return told.max(axis=1), events[told.argmax(axis=1)]


def _share(table: Floats) -> float:
    """Break ties in favour of events that many have and many lack."""
    return 1e-6 * float(table.sum(axis=(0, 1)).min())
