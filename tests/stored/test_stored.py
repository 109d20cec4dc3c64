"""Each release wrote two files here: a dictionary of results, pickled, and their `to_dict()`."""

import gzip
import io
import json
import pickle
from pathlib import Path

import pytest

import ivbits

HERE = Path(__file__).parent
RELEASES = ("0.1.0", "0.2.0")
AS_JSON = {
    name: value
    for release in RELEASES
    for name, value in json.loads(gzip.decompress((HERE / f"results-{release}.json.gz").read_bytes())).items()
}


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    path, found = tmp_path_factory.mktemp("stored") / "results.pickle", {}
    for release in RELEASES:
        path.write_bytes(gzip.decompress((HERE / f"results-{release}.pickle.gz").read_bytes()))
        results = ivbits.load(path)
        assert not results.keys() & found.keys()
        found |= results
    return found


def kept(old, new):
    """Return what `new` has under the keys of `old`."""
    if isinstance(old, dict):
        return {key: kept(value, new[key]) for key, value in old.items() if key != "ivbits_version"}
    return [kept(*pair) for pair in zip(old, new, strict=True)] if isinstance(old, list) else new


@pytest.mark.parametrize("name", AS_JSON)
def test_a_released_result_opens_whole(stored, name):
    found = stored[name]
    assert kept(AS_JSON[name], found.to_dict()) == kept(AS_JSON[name], AS_JSON[name])
    assert len(str(found)) > 100 and len(found.to_frame())


@pytest.mark.parametrize(
    "name, outcome",
    [("analysis", "cholesterol_fell"), ("study analysis", "before"), ("continuous analysis", "amount")],
)
def test_a_released_analysis_still_makes_its_report(stored, name, outcome, tmp_path):
    stored[name].to_html(tmp_path / "report.html")
    assert outcome in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_a_released_verdict_keeps_the_order_that_it_assumed(stored):
    assert stored["ordered"].falsified and "moving z along 0, 1" in " ".join(str(stored["ordered"]).split())


def test_what_is_not_a_result_opens_too(stored):
    assert stored["bins"] == [ivbits.Cuts([1, 2]), ivbits.Quantiles(3), ivbits.InformativeCuts(2)]
    assert stored["yardsticks"]["v"] == pytest.approx(1, abs=0.02) and stored["yardsticks"].notes == ()
    assert stored["model"].effect == pytest.approx(ivbits.simulate.valid(rng=0).effect)


def test_results_pickle_under_public_names(stored):
    homes = set()

    class Watching(pickle.Unpickler):
        def find_class(self, module, name):
            homes.add(module)
            return super().find_class(module, name)

    fresh = [ivbits.analyze(ivbits.example("lipid"), 0.1, influence=0.3, budget=0.05)]
    fresh += [value for name, value in stored.items() if name != "model"]
    again = Watching(io.BytesIO(pickle.dumps(fresh))).load()
    assert {home for home in homes if home.startswith("ivbits")} == {"ivbits"}
    assert list(map(str, again)) == list(map(str, fresh))


def test_a_file_that_is_no_pickle_is_refused(tmp_path):
    (tmp_path / "empty").touch()
    for name in ("empty", "absent"):
        with pytest.raises(ivbits.InputError, match=name):
            ivbits.load(tmp_path / name)
