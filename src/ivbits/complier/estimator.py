"""From a design to the one moment whose root is the complier effect: Σ index·(Y − τ·X), net of the controls."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ivbits.complier import jackknife, late
from ivbits.complier.anderson_rubin import Bias, Score, single
from ivbits.complier.first_stage import FirstStage, stranded
from ivbits.complier.moments import Moments, moments_of
from ivbits.complier.projection import Columns, Projection
from ivbits.core.arrays import Floats, Indices, ratio
from ivbits.inference.variance import Sample

# Covariates that tell the arm of all but this share of the smaller arm leave no one to compare.
_LEAST_MISPLACED = 0.02
_UNSEEN_EVENTS = 4  # About z², as in Wilson's interval.


class NoVariation(Exception):
    """The controls determine the instrument."""


@dataclass(frozen=True, eq=False)
class Design:
    """A linear model's rows.

    Attributes:
        responses: The outcome and the treatment. Axes (row, response).
        late: Whether an instrument with two values is weighted by its propensity score, to give the LATE.
        assignment: The controls on which that score depends, if not all.
        leak: Each row's weight in a bias of Σ leak·response, where the instrument holds some of its own treatment.
        unseen: With censoring, what a late event would add to the responses beyond its own part. Axes (row, response).
    """

    sample: Sample
    controls: Columns
    instruments: Columns
    responses: Floats
    late: bool = False
    assignment: Columns | None = None
    leak: Floats | None = None
    unseen: Floats | None = None

    def part(self, rows: Indices | None) -> "Design":
        """Return some of the rows, which are given in order, or all."""
        if rows is None or len(rows) == len(self.responses):
            return self
        columns = self.controls.part(rows), self.instruments.part(rows)
        assignment = self.assignment and self.assignment.part(rows)
        leak, unseen = (None if one is None else one[rows] for one in (self.leak, self.unseen))
        return Design(
            self.sample.part(rows), *columns, self.responses.T[:, rows].T, self.late, assignment, leak, unseen
        )

    def of(self, responses: Floats, unseen: Floats | None = None) -> "Design":
        """Return the design with other responses, which shares this one's factorisations."""
        other = replace(self, responses=responses, unseen=unseen)
        vars(other)["stage"] = self.stage
        return other

    @cached_property
    def stage(self) -> FirstStage:
        if not len(self.responses):
            raise NoVariation
        factors = self.controls.factors
        sample = self.sample.in_blocks(max(factors, key=_levels)) if factors else self.sample
        blocks = None if sample.blocks is None else sample.ways[0].unit
        if blocks is not None and stranded(blocks, self.instruments).any():
            sample = self.sample
        stage = FirstStage(Projection(sample, self.controls), self.instruments)
        if not stage.rank:
            raise NoVariation
        return stage

    @cached_property
    def residuals(self) -> Floats:
        """The responses, net of the controls."""
        return self.stage.controls.residuals(self.responses)

    @cached_property
    def arm(self) -> Floats | None:
        """Whether each row has the greater of the instrument's values, if it has just two."""
        given = [*self.instruments.factors, *self.instruments.values.T]
        if len(given) > 1 or ((greater := given[0] > given[0].min()) & (given[0] < given[0].max())).any():
            return None
        return np.asarray(greater, float)

    @cached_property
    def chance(self) -> Floats | None:
        """The propensity score, if the design is for the LATE."""
        if not self.late or self.arm is None:
            return None
        controls = self.stage.controls
        if self.assignment is not None:
            controls = Projection(controls.sample, self.assignment)
        return late.propensity(controls, self.arm)


@dataclass(frozen=True, eq=False)
class Moment:
    """A design's moment, in the rows where its instruments can be compared.

    Attributes:
        design: In those `rows`. For the LATE, its instrument is the inverse-probability weight.
        index: The one instrument that the moment uses, net of the controls.
        noise: The responses, as the variance takes them.
        response_to_unit: What a direct effect of 1 adds to the total. Of several instruments, it is their fit's.
        moments: Of several instruments, unless they are too many.
    """

    design: Design
    rows: Indices
    index: Floats
    noise: Floats
    score: Score
    response_to_unit: float
    moments: Moments | None = None

    @property
    def sample(self) -> Sample:
        return self.design.stage.sample


def moment_of(design: Design) -> Moment:
    """Return Anderson and Rubin's moment for one instrument, the LATE's for two arms, and else the jackknife's.

    Raises:
        NoVariation: If nothing is left of the instrument.
    """
    if design.chance is not None:
        return _late(design, design.chance)
    stage, responses, rows = design.stage, design.residuals, np.arange(len(design.responses))
    sample, noise = stage.sample, stage.controls.restored(responses)
    unit = stage.unit_instrument(responses)
    if stage.rank == 1:
        # The first stage is a common factor, which may be zero.
        score = score_of(sample, unit, responses, noise, design.unseen)
        if design.leak is not None:
            bias = sample.mass * design.leak @ responses
            score = replace(score, biases=(Bias(bias, np.outer(bias, bias)),))
        return Moment(design, rows, unit, noise, score, float(sample.mass @ unit**2))
    left_out = stage.controls.residuals(stage.left_out(responses))
    index, moments = left_out[:, 1], None if stage.net is None else moments_of(stage, responses, noise)
    score = score_of(sample, index, responses, noise, design.unseen)
    if not score.totals[1] > 0:
        # The first stage does no better out of sample than none at all, so nothing is rejected.
        score = replace(score, totals=np.zeros(2))
    elif not stage.nested:  # If they are nested, the clusters' totals hold each pair of rows already.
        score = jackknife.jackknifed(score, stage, left_out, noise)
    return Moment(design, rows, index, noise, score, float(sample.mass * index @ unit), moments)


def _late(design: Design, chance: Floats) -> Moment:
    assert design.arm is not None
    rows, given = np.flatnonzero((chance > 0) & (chance < 1)), design.stage
    arm, chance, count = design.arm[rows], chance[rows], design.sample.count[rows]
    in_strata = given.controls.rank == len(given.controls.effects.sizes)
    smaller = min(design.sample.count @ design.arm, design.sample.count @ (1 - design.arm))
    if not (len(rows) and (in_strata or count @ (arm != (chance > 0.5)) > _LEAST_MISPLACED * smaller)):
        raise NoVariation
    weighted = Columns((), ((arm - chance) / (chance * (1 - chance)))[:, None])
    kept = replace(design.part(rows), instruments=weighted, late=False)
    stage, unit = kept.stage, given.unit_instrument(design.residuals)[rows]
    index, sample = stage.unit_instrument(kept.residuals), stage.sample
    responses, noise = late.augmented(
        stage.controls, index, chance, kept.residuals, stage.controls.restored(kept.residuals)
    )
    score = score_of(sample, index, responses, noise, kept.unseen)
    return Moment(kept, rows, index, noise, score, float(sample.mass * index @ unit))


def score_of(
    sample: Sample, index: Floats, responses: Floats, noise: Floats, unseen: Floats | None = None
) -> Score:
    """Return the score of an index with two responses that are net of the controls."""
    score = single(
        sample.mass * index @ responses,
        sample.covariance(index[:, None] * noise),
        sample.count @ (sample.weight * index) ** 2 * sample.spread(noise),
        sample.doubt(index[:, None], responses).item(),
        sample.count.sum(),
    )
    if unseen is None:
        return score
    # A sample that lacks its few late, heavy events shows none of their variance. The allowance fades as they appear.
    squares = ((sample.weight * index)[:, None] * unseen) ** 2
    heavy = np.diag(ratio(sample.count @ squares**2, sample.count @ squares))
    return replace(
        score, variances=np.stack([*score.variances, _UNSEEN_EVENTS * heavy + score.variances[0] / 2])
    )


def _levels(factor: Indices) -> int:
    return int(np.count_nonzero(np.bincount(factor)))
