import json
import pickle
from itertools import product

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import ivbits
from benchmarks.edges import ASIA, asia, random_model, sample
from ivbits.cli.commands import program
from ivbits.report.plots.canvas import picture

INSTRUMENT = "z -> x -> y; x <-> y"


def law(*rows):
    return pd.DataFrame(rows).groupby([name for name in rows[0] if name != "p"], as_index=False).p.sum()


BITS = [*product((0, 1), repeat=2)]
AND = law(*({"a": a, "c": c, "b": a & c, "p": 0.25} for a, c in BITS))
FRONT_DOOR = law(*({"x": x, "m": x ^ flip, "y": x, "p": 0.05 if flip else 0.45} for x, flip in BITS))
GATED = law(*({"z": z, "x": z & u, "y": u, "p": 0.25} for z, u in BITS))
XOR = law(*({"z": z, "x": z ^ u, "y": u, "p": 0.25} for z, u in BITS))


@pytest.mark.parametrize(
    ("frame", "graph", "edge"),
    [
        (AND, "a -> b <- c", "a -> b"),
        (FRONT_DOOR, "x -> m -> y; x <-> y", "y <-> x"),
        (GATED, INSTRUMENT, "x <-> y"),
    ],
)
def test_laws_that_need_one_bit(frame, graph, edge):
    found = ivbits.edge_entropy(frame, graph=graph, edge=edge, probability="p")
    assert 0.998 < found.lower <= 1 <= found.upper + 1e-9 < 1.002


def test_a_mediator_that_opens_a_collider_separates_nothing():
    found = ivbits.edge_entropy(XOR, graph=INSTRUMENT, edge="x -> y", probability="p")
    assert (found.lower, found.separation, found.witness, found.local) == (0, None, None, False)
    assert "No witness is sought" in str(found)


@pytest.mark.parametrize("name", ["asia", "lipid", "flu"])
def test_an_instruments_confounder_needs_its_common_entropy(name):
    table = ivbits.example(name)
    cells, reading = (table.joint, "probability") if table.exact else (table.counts, "count")
    frame = pd.DataFrame([(*at, cells[at]) for at in np.ndindex(cells.shape)], columns=[*"zxyp"])
    found = ivbits.edge_entropy(frame, graph=INSTRUMENT, edge="x <-> y", confounding=0.1, **{reading: "p"})
    plain = ivbits.tabulate(frame, instrument="z", treatment="x", outcome="y", **{reading: "p"})
    own, test = ivbits.common_entropy(plain), ivbits.falsify(plain, 0.1)
    assert (found.lower, found.upper) == pytest.approx((own.lower, own.upper), abs=1e-3)
    assert found.confidence_limit == pytest.approx(own.confidence_limit)
    assert (found.falsified, found.p_value) == (test.falsified, pytest.approx(test.p_value))


@pytest.mark.parametrize("seed", range(16))
def test_the_lower_bound_is_below_what_was_planted_and_the_witness_gives_the_law(seed):
    frame, graph, edge, bits = random_model(5000 + seed, other=seed % 4 == 0)
    found = ivbits.edge_entropy(frame, graph=graph, edge=edge, probability="p")
    assert found.lower <= bits + 1e-9 and not found.unexplained
    assert (found.witness is None) == (seed % 4 == 0)
    if witness := found.witness:
        (v, y), mediates = found.ends, "<" not in edge
        parents = {name: [a for a, b, both in found.edges if b == name and not both] for name in found.names}

        def chance(name, given):
            total = frame.groupby(given).p.transform("sum") if given else 1
            return frame.groupby([*given, name]).p.transform("sum") / total

        first = witness.first[:, *frame[[*witness.first_parents, v]].to_numpy().T]
        second = witness.second[:, *frame[[*witness.second_parents, y]].to_numpy().T]
        rest = [chance(name, parents[name]) for name in found.names if name != y and (mediates or name != v)]
        rebuilt = (
            witness.weights @ (first * second) * np.prod(rest, axis=0) / (chance(v, []) if mediates else 1)
        )
        assert np.abs(rebuilt - frame.p).max() < 1e-7
        assert found.upper == pytest.approx(-witness.weights @ np.log2(witness.weights))


def test_the_edge_left_out_of_asia_comes_first():
    assert not ivbits.edge_entropy(asia(), graph=ASIA, probability="p").flagged
    graph = ASIA.replace("smoking -> bronchitis", "bronchitis")
    found = ivbits.edge_entropy(sample(asia(), 10_000, 0), graph=graph, count="p")
    assert found.flagged[0] == "bronchitis <-> smoking"
    assert found.to_frame().needed.sum() == len(found.flagged)
    assert all("bronchitis" in pair or "dyspnoea" in pair for pair in found.flagged)


def test_sound_graphs_are_seldom_flagged():
    models = [random_model(7000 + seed, planted=False) for seed in range(25)]
    found = [
        ivbits.edge_entropy(sample(frame, 1000, 0), graph=graph, count="p") for frame, graph, *_ in models
    ]
    assert sum(bool(one.flagged) for one in found) <= 3


def test_copies_of_a_row_in_one_cluster_count_once():
    rows = pd.DataFrame(
        {"a": [0, 0, 1, 1] * 10 + [0, 1] * 3, "b": [0, 1, 0, 1] * 10 + [0, 1] * 3}
    ).reset_index()
    copies = pd.concat([rows] * 50)
    assert ivbits.edge_entropy(copies, graph="a; b").flagged
    assert not ivbits.edge_entropy(copies, graph="a; b", cluster="index").flagged


def test_a_graph_may_come_from_networkx_or_dagitty():
    drawn = nx.MultiDiGraph([("z", "x"), ("x", "y")])
    drawn.add_edge("y", "x", bidirected=True)
    text = 'dag {\nbb="0,0,1,1"\nx [exposure,pos="0.1,0.2"]\n"z" -> x\ny <- x\nx <-> y\n}'
    one, other = (ivbits.edge_entropy(GATED, graph=graph, probability="p") for graph in (drawn, text))
    assert set(one.edges) == set(other.edges) == {("z", "x", False), ("x", "y", False), ("x", "y", True)}
    assert "No separation tests z <-> y" in str(one)


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"graph": "z -> x -> y -> z"}, "has a cycle: .* -> .* -> "),
        ({"graph": "z -> x -> y", "edge": "y -> z"}, "has a cycle"),
        ({"graph": "z -> x -> wage"}, "'wage'"),
        ({"graph": "z -> ; x"}, "a name missing"),
        ({"graph": nx.Graph([("z", "x")])}, "must be text"),
        ({"graph": INSTRUMENT, "edge": "z -> x -> y"}, "one edge"),
        ({"graph": INSTRUMENT, "confounding": 0.1}, "Say where"),
    ],
)
def test_an_unclear_question_is_refused(asked, message):
    with pytest.raises(ivbits.InputError, match=message):
        ivbits.edge_entropy(GATED, probability="p", **asked)


def test_a_result_is_stored_drawn_and_names_no_rare_level():
    rows = sample(asia(), 3000, 1).rename(columns={"xray": "$x_$"}).replace({"smoking": {0: "no", 1: "yes"}})
    rows.iloc[-1, 1] = "pipe"
    found = ivbits.edge_entropy(
        rows, graph="smoking -> bronchitis; $x_$ -> dyspnoea", edge="bronchitis -> dyspnoea", count="p"
    )
    assert rows.p.iloc[-1] < 5 and b"pipe" not in pickle.dumps(found)
    assert str(pickle.loads(pickle.dumps(found))) == str(found)
    assert b"$x_$" in picture(ivbits.plots.graph, found, kind="svg")


def test_the_command_gives_json(tmp_path):
    AND.to_csv(tmp_path / "law.csv", index=False)
    words = ["edges", str(tmp_path / "law.csv"), "--probability", "p", "--graph", "a -> b; c", "--json"]
    found = json.loads(CliRunner().invoke(program, words, obj=words, catch_exceptions=False).output)
    assert found["edge_entropy"]["flagged"][0] == "b <-> c"
