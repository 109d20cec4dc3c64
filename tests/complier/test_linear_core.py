"""The linear model's figures against pyfixest's, and its algebra against dense matrices."""

import numpy as np
import pandas as pd
import pyfixest
import pytest
from scipy.linalg import fractional_matrix_power
from scipy.stats import ncx2

import ivbits
from ivbits import InputError, complier_effect
from ivbits.complier import first_stage, fixed_effects
from ivbits.complier.projection import Columns, Projection
from ivbits.inference.variance import Sample

pytestmark = pytest.mark.filterwarnings("ignore:::pyfixest")


@pytest.fixture(scope="module")
def rows():
    rng, size = np.random.default_rng(0), 900
    frame = pd.DataFrame(
        {name: rng.integers(levels, size=size) for name, levels in {"a": 300, "b": 9, "q": 4}.items()}
    )
    v, z, other, hidden, first, second = rng.normal(size=(6, size))
    x = z + 0.5 * other + 0.4 * frame.q + v + hidden + first * (1 + (z > 0)) + frame.a % 3
    y = 0.5 * x + v**2 + hidden + second + frame.b
    state, kind = frame.a // 10, frame.b.map(dict(enumerate("rstrstrst")))
    return frame.assign(
        v=v,
        z=z,
        other=other,
        x=x,
        y=y,
        state=state,
        kind=kind,
        code=pd.Categorical(frame.q),
        w=rng.lognormal(size=size),
    )


def assert_like_pyfixest(found, rows, formula, weight=None, cluster=()):
    options = {"weights": weight, "vcov": {"CRV1": "+".join(cluster)} if cluster else "hetero"}
    outcome, rest = formula.split("~", 1)
    controls, *fixed, last = rest.split("|")
    (treatment, instruments), fixed = map(str.strip, last.split("~")), "".join(f"|{one}" for one in fixed)
    peers = [
        (found.two_stage, formula, treatment),
        (found.ols, f"{outcome}~{treatment}+{controls}{fixed}", treatment),
    ]
    if lone := instruments == "z":
        peers += [(found.first_stage, f"{treatment}~{instruments}+{controls}{fixed}", instruments)]
        peers += [(found.reduced_form, f"{outcome}~{instruments}+{controls}{fixed}", instruments)]
    for ours, text, slope in peers:
        theirs = pyfixest.feols(text, rows, **options)
        assert ours.value == pytest.approx(theirs.coef()[slope], rel=1e-6, abs=1e-6)
        assert ours.error == pytest.approx(theirs.se()[slope], rel=0.002)
    if lone:
        assert found.first_stage_f == pytest.approx((found.first_stage.value / found.first_stage.error) ** 2)


@pytest.mark.parametrize(
    "formula, weight, cluster",
    [
        ("y ~ v | x ~ z", None, ()),
        ("y ~ v + I(v**2) + kind | a | x ~ z", None, ()),
        ("y ~ v | a + b | x ~ z", "w", ("state",)),
        ("y ~ v | a + b + state | x ~ z", None, ("state", "b")),
        ("y ~ v * other | state^q | x ~ z", "w", ()),
        ("y ~ i(kind, v, ref='r') + i(q) | state | x ~ z + other", None, ("a",)),
        ("y ~ 1 | b | x ~ i(q, ref=0) + z:v", None, ()),
        ("y ~ v | b | x ~ C(q):C(kind)", "w", ()),
        ("y ~ v * code + i(code, other, ref=1) | x ~ z", None, ()),
        ("y ~ v | x ~ code", None, ()),
    ],
)
def test_a_formula_gives_pyfixests_figures(rows, formula, weight, cluster):
    found = complier_effect(ivbits.adjust(rows, formula=formula, weight=weight, cluster=cluster))
    assert_like_pyfixest(found, rows, formula, weight, cluster)
    assert found.weighted and found.learners == ()


def test_learners_leave_the_linear_figures_alone(rows):
    holed = rows.assign(v=rows.v.where(rows.index % 7 > 0))
    roles = {"instrument": "z", "treatment": "x", "outcome": "y", "covariates": ["v", "kind"], "repeats": 1}
    found = complier_effect(ivbits.adjust(holed, **roles, fixed_effects="state", weight="w"))
    assert "splines" in found.learners and found.estimate != pytest.approx(found.two_stage.value)
    assert_like_pyfixest(found, holed, "y ~ v + kind | state | x ~ z", "w")


@pytest.mark.parametrize("cluster", [None, "state"])
def test_the_effective_f_and_its_critical_value(rows, cluster):
    formula = "y ~ v | b | x ~ z + other + q"
    found = complier_effect(ivbits.adjust(rows, formula=formula, cluster=cluster))
    theirs = pyfixest.feols(formula, rows, vcov={"CRV1": cluster} if cluster else "hetero")
    theirs.IV_Diag()
    # pyfixest takes the fixed effects out of the instruments' cross-product, but not the covariates.
    assert found.first_stage_f == pytest.approx(theirs._eff_F, rel=0.01)
    first = pyfixest.feols("x ~ z + other + q + v | b", rows, vcov={"CRV1": cluster} if cluster else "hetero")
    net = np.column_stack([pyfixest.feols(f"{name} ~ v | b", rows).resid() for name in ("z", "other", "q")])
    values = np.linalg.eigvals(first._vcov[:3, :3] @ net.T @ net).real
    assert found.first_stage_f == pytest.approx(np.sum((net @ first.coef()[:3]) ** 2) / values.sum())
    degrees = values.sum() ** 2 * 21 / (values @ values + 20 * values.sum() * values.max())
    assert found.critical_f == pytest.approx(ncx2.ppf(0.95, degrees, 10 * degrees) / degrees, rel=1e-4)
    # Montiel Olea and Pflueger's Table 1.
    assert complier_effect(ivbits.example("lipid")).critical_f == pytest.approx(23.1, abs=0.02)


@pytest.mark.parametrize("cluster", [None, "state"])
def test_a_sketch_of_many_levels_agrees_with_their_columns(rows, cluster, monkeypatch):
    judged = rows.assign(z=rows.index % 100, x=rows.x + 2 * np.sin(rows.index % 100))
    study = ivbits.adjust(judged, formula="y ~ v + other | b | x ~ C(z)", cluster=cluster)
    explicit = complier_effect(study, like="v")
    monkeypatch.setattr(first_stage, "_MOST_WORK", 0)
    sketched = complier_effect(study, like="v")
    assert sketched.instruments == () and sketched.rank == explicit.rank == 99
    assert (sketched.estimate, sketched.first_stage_f) == pytest.approx(
        (explicit.estimate, explicit.first_stage_f)
    )
    assert (*sketched.interval, sketched.critical_f) == pytest.approx(
        (*explicit.interval, explicit.critical_f), rel=0.01
    )


@pytest.mark.parametrize("clustered, outlier", [(False, 0), (True, 0), (True, 3000)])
def test_the_variance_takes_hc2s_and_cr2s_residuals(rows, clustered, outlier):
    """An outlier gives its cluster a leverage within 0.0001 of 1."""
    some = rows[:200].assign(v=rows.v + outlier * (rows.index == 7))
    weight, factors = some.w.to_numpy(), (some.state.to_numpy(), some.b.to_numpy())
    columns, clusters = Columns(factors, some[["v"]].to_numpy()), (factors[0] // 2,) * clustered
    projection = Projection(Sample(weight, np.ones(200), clusters), columns)
    scaled = columns.dense() * weight[:, None] ** 0.5
    left = np.eye(200) - scaled @ np.linalg.pinv(scaled)
    blocks = left * (np.equal.outer(*clusters * 2) if clustered else np.eye(200))
    root = fractional_matrix_power(np.linalg.pinv(blocks, 1e-9, hermitian=True), 0.5).real
    expected = root @ left @ (some.y * weight**0.5) / weight**0.5
    found = projection.restored(projection.residuals(some[["y"]].to_numpy()))
    assert found[:, 0] == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("limit", ["leverage._MOST_STEPS", "late._MOST_STEPS"])
def test_what_does_not_converge_is_refused(rows, limit, monkeypatch):
    arms = rows.assign(z=rows.z + rows.other > 0, other=1 * (rows.other > 0))
    roles = {"instrument": "z", "treatment": "x", "outcome": "y", "covariates": "other", "cluster": "state"}
    assert np.isfinite(complier_effect(ivbits.adjust(arms, **roles)).interval).all()
    monkeypatch.setattr(f"ivbits.complier.{limit}", 1)
    with pytest.raises(InputError, match=r"cannot be computed|does not converge"):
        complier_effect(ivbits.adjust(arms, **roles))


def test_effects_too_many_to_factorise_are_absorbed_too(rows, monkeypatch):
    study = ivbits.adjust(rows, formula="y ~ v | a + b + q | x ~ z")
    exact = complier_effect(study)
    monkeypatch.setattr(fixed_effects, "_MOST_FACTORISED", 0)
    iterated = complier_effect(study)
    assert iterated.two_stage.value == pytest.approx(exact.two_stage.value, rel=1e-9)
    assert iterated.interval == pytest.approx(exact.interval, rel=0.01)


def test_nearly_collinear_controls_keep_their_digits(rows):
    dated = rows.assign(year=2000 + 5 * rows.v)
    raw, centred = (
        complier_effect(ivbits.adjust(dated, formula=f"y ~ {name} + {name}^2 + {name}^3 | x ~ z"))
        for name in ("year", "v")
    )
    assert raw.estimate == pytest.approx(centred.estimate, rel=1e-6)


def test_a_formula_reads_r_and_quoted_names(rows, tmp_path):
    rows.rename(columns={"v": "v 1", "y": "log.y"}).assign(big=np.exp(rows.y)).to_csv(
        path := tmp_path / "a.csv"
    )
    plain = complier_effect(ivbits.adjust(rows, formula="y ~ v + I(v**2) | kind^q | x ~ z"))
    for formula in (
        "log.y ~ `v 1` + I(`v 1`^2) | kind^q | x ~ z",
        "log(big) ~ poly(`v 1`, 2) + i(kind, i.q) | x ~ z",
    ):
        assert complier_effect(ivbits.adjust(path, formula=formula)).interval == pytest.approx(plain.interval)


def test_a_term_with_no_value_costs_its_row_and_says_so(rows):
    study = ivbits.adjust(rows, formula="y ~ log(v) | x ~ z")
    assert study.description.left_out == {"missing log(v)": (rows.v <= 0).sum()}


def test_nothing_in_the_data_is_evaluated(rows, tmp_path):
    code = f"open({str(tmp_path / 'ran')!r}, 'w')"
    hostile = rows.assign(kind=rows.kind.replace("r", code), **{code: 1.0})
    found = complier_effect(ivbits.adjust(hostile, formula="y ~ i(kind, v) + kind:other | kind^q | x ~ z"))
    assert found.rank == 1 and not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "formula, message",
    [
        ("y ~ v | x + other ~ z + q", "one treatment, but it has x and other"),
        ("y + v ~ 1 | x ~ z", "one outcome"),
        ("y ~ 1 | poly(x, 2) ~ z + q", "one treatment"),
        ("y ~ x + v | b", "must have the form"),
        ("y ~ v | x ~ 1", "no instrument"),
        ("y ~ v | b[v] | x ~ z", "varying slopes"),
        ("y ~ csw(v, q) | x ~ z", "several models"),
        ("y ~ l(v) | x ~ z", "lags"),
        ("y ~ v - 1 | x ~ z", "intercept"),
        ("y ~ . | x ~ z", "all other columns"),
        ("y ~ v | a:b | x ~ z", "with \\^"),
        ("y ~ i(q, ref=7) | x ~ z", "no level 7"),
        ("y ~ wobble(v) | x ~ z", "wobble"),
        ("y ~ log(vv) | x ~ z", "no column 'vv'"),
        ("y - v ~ 1 | x ~ z", "operator in 'y - v'"),
        ("y ~ w^(1/2) | x ~ z", "Put arithmetic in I"),
        ("y ~ I(code == 1) | x ~ z", "never varies"),
        ("y ~ (v | x ~ z", "cannot be read"),
    ],
)
def test_what_a_formula_cannot_do_is_refused_by_name(rows, formula, message):
    with pytest.raises(InputError, match=message):
        ivbits.adjust(rows, formula=formula)


def workers(rng, periods, moving):
    worker = np.arange(6000) // periods
    firm = np.where(
        rng.random(6000) < moving, rng.integers(80, size=6000), rng.integers(80, size=6000)[worker]
    )
    return pd.DataFrame({"worker": worker, "firm": firm, "y": rng.normal(size=6000)})


@pytest.mark.parametrize("periods", [2, 6, 30])
def test_approximate_leverages_see_that_few_rows_join_two_effects(periods, monkeypatch):
    rows = workers(rng := np.random.default_rng(0), periods, 0.04)
    rows["z"] = rng.normal(size=80)[rows.firm] + rng.normal(size=6000)[rows.worker] / 2 > 0
    study = ivbits.adjust(
        rows.assign(x=rows.z & (rng.random(6000) < 0.8)), formula="y ~ 1 | worker + firm | x ~ z"
    )
    exact = np.ptp(complier_effect(study).intention_to_treat.interval)
    monkeypatch.setattr(fixed_effects, "_MOST_DENSE_ENTRIES", 0)
    assert np.ptp(complier_effect(study).intention_to_treat.interval) == pytest.approx(exact, rel=0.04)


@pytest.mark.parametrize("cluster", ["worker", "firm"])
def test_a_strong_instrument_in_a_panel_is_no_leniency(cluster):
    rows = workers(rng := np.random.default_rng(0), 2, 0.04).assign(z=rng.normal(size=6000))
    rows["x"] = rows.z + rng.normal(size=6000) / 3
    found = complier_effect(ivbits.adjust(rows, formula="y ~ 1 | worker | x ~ z", cluster=cluster))
    assert found.judges is None and found.estimate == pytest.approx(found.two_stage.value)


def test_a_negative_two_way_variance_leaves_a_comparison_unbounded():
    """The outcomes cancel within each cluster of either way, and not within their cells."""
    first, second, z, _ = np.indices((6, 6, 2, 5)).reshape(4, -1)
    x = z * (np.arange(len(z)) % 5 > 0)
    rows = pd.DataFrame(
        {"a": first, "b": second, "z": z, "x": x, "y": x * (1.5 + (-1.0) ** (first + second))}
    )
    study = ivbits.adjust(rows, instrument="z", treatment="x", outcome="y", cluster=["a", "b"])
    found = ivbits.complier_effect(study)
    assert found.adherence.as_treated.interval == (-np.inf, np.inf)
    assert "every value" in str(found)
