"""The test of a limit keeps its level when the learners' bias is all that is allowed for."""

import math

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtri

import ivbits
from ivbits.studies.lower_bounds import Request
from ivbits.studies.method import Goal, Rule
from ivbits.studies.problem import StudyProblem

ROWS = 2000


# At 0.23, a bias that is only added in squares gives its worst rate, which is 6.9%.
@pytest.mark.parametrize("allowance", [0.0, 0.23, 4.0])
def test_the_worst_laws_upper_twentieth_begins_at_a_p_value_of_a_twentieth(allowance, monkeypatch):
    frame = pd.DataFrame(np.random.default_rng(0).integers(2, size=(ROWS, 3)), columns=[*"zxy"])
    problem = StudyProblem(
        ivbits.adjust(frame, instrument="z", treatment="x", outcome="y", covariates=[]), ivbits.Assumptions()
    )
    # The scores have variance 1. Their mean has the whole of the bias, and twice the variance that they show.
    scores = np.resize([-1.0, 1.0], ROWS) + (math.sqrt(allowance) + math.sqrt(2) * ndtri(0.95)) / math.sqrt(
        ROWS
    )
    rule = Rule(lambda rows, repeat: scores, allowance=allowance)
    method = type("Fixed", (), {"lower_bound": lambda *_: rule})()
    monkeypatch.setattr(problem, "tests", lambda limit, _: [Request(method, Goal(), limit)])
    assert problem.p_value(problem.limit) == pytest.approx(0.05, abs=0.0005)
