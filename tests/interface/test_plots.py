import math
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib.figure import Figure

import ivbits
from ivbits import plots
from ivbits.report.plots.canvas import picture
from ivbits.results.sensitivity import Point

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def drawn(plot, *results):
    ax = Figure(layout="constrained").subplots()
    assert plot(*results, ax=ax) is ax
    ax.figure.draw_without_rendering()
    handles, labels = ax.get_legend_handles_labels()
    return ax, {label.split(",")[0]: handle for label, handle in zip(labels, handles, strict=True)}


def words(plot, *results):
    return " ".join(" ".join(ElementTree.fromstring(picture(plot, *results, kind="svg")).itertext()).split())


def test_the_curve_marks_what_the_result_holds(awkward):
    least = replace(awkward.common_entropy, confidence_limit=0.1)
    found = replace(awkward.sensitivity, least_confounding=least)
    ax, marks = drawn(plots.confounding_curve, found)
    assert marks["Breakdown point"].get_xdata()[0] == found.breakdown
    assert marks["Assumed"].get_xdata()[0] == 0.5
    assert marks["Ruled out"].get_width() == 0.1
    assert {"95% band", "Bounds on the identified set", "The paper's Theorem 4.2", "Entropy of far"} <= {
        *marks
    }
    (shares,) = ax.child_axes
    ticks = {tick.get_text(): tick.get_position()[0] for tick in shares.get_xticklabels()}
    assert ticks["10%"] == pytest.approx(-0.1 * math.log2(0.1) - 0.9 * math.log2(0.9))


def test_labels_stay_text(awkward):
    text = words(plots.confounding_curve, awkward.sensitivity)
    assert r"cost in $ or \badcommand{ $" in text and "$x$ </svg>" in text and "against $a$" in text


@pytest.mark.parametrize(("kind", "start"), [("png", b"\x89PNG"), ("svg", b"<?xml"), ("pdf", b"%PDF")])
def test_each_format_is_the_same_every_time(awkward, kind, start):
    first, second = (picture(plots.ladder, awkward.bounds, awkward.classical, kind=kind) for _ in range(2))
    assert first == second and first.startswith(start)


def test_the_ladder_runs_from_no_assumptions_to_the_interval(awkward):
    ax, _ = drawn(plots.ladder, awkward.bounds, awkward.classical)
    bars = [tuple(line.get_xdata()) for line in ax.lines[:-1]]
    assert bars[0][1] - bars[0][0] == pytest.approx(1)
    assert bars[2] == pytest.approx((0.3913, 0.7792), abs=1e-3)
    assert bars[-2:] == [awkward.bounds.outer, awkward.bounds.interval]
    with pytest.raises(ivbits.InputError, match="different quantities"):
        plots.ladder(awkward.bounds, ivbits.classical(awkward.table, control="$a$", estimand="risk_ratio"))


@pytest.mark.parametrize("sign", [1, -1])
def test_the_map_puts_its_contour_where_the_sign_is_lost(awkward, sign):
    def point(theta, phi):
        pair = None if theta + phi == 0 else tuple(sorted((sign * (0.55 - theta - 2 * phi), sign * 0.9)))
        return Point(theta, phi, pair, pair, None)

    grid = tuple(point(theta, phi) for theta in np.linspace(0, 1, 6) for phi in np.linspace(0, 0.4, 5))
    ax, marks = drawn(plots.limit_map, replace(awkward.sensitivity, grid=grid, threshold=0.0))
    contour = ax.collections[-1].get_paths()[0].vertices
    assert len(contour) and contour @ [1, 2] == pytest.approx(0.55)
    dots = marks["Shown above 0" if sign == 1 else "Shown below 0"].get_xydata()
    assert len(dots) == 5 and (dots @ [1, 2] < 0.55).all() and "Ruled out" in marks


def test_a_plot_says_what_its_result_lacks(awkward):
    with pytest.raises(ivbits.InputError, match="grid=True"):
        plots.limit_map(awkward.sensitivity)
    with pytest.raises(ivbits.InputError, match="with_curves"):
        plots.confounding_curve(replace(awkward.sensitivity, confounding_curve=()))


def test_the_ranking_shows_each_candidate_and_why_noise_is_not_recommended():
    rows = ivbits.simulate.candidates(confounding=(0.1, 0.3), rng=0).rows(20_000, rng=0)
    rows["$noise$"] = np.random.default_rng(0).integers(2, size=len(rows))
    found = ivbits.rank(rows, candidates=["z1", "$noise$"], treatment="x", outcome="y", budget=0.05)
    text = words(plots.ranking, found)
    assert "z1 $noise$" in text and "no link to the treatment" in text


def test_the_trade_off_shows_every_run_and_the_estimate():
    search = ivbits.latent_search(ivbits.example("drug"), grid=5, threshold=0.01)
    ax, marks = drawn(plots.trade_off, search)
    assert ax.lines[0].get_xdata().tolist() == search.entropy.tolist()
    assert marks["Estimate"].get_xdata()[0] == search.estimate
