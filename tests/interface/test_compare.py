import json
import pickle
import shutil
import subprocess
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest

import ivbits
from ivbits.report.latex import escaped

HOSTILE = ["<b>50%_{of} $x & #1\\input", '[a]~^|"`--*', "βλΩ é ł 中 ≥ 😀\x1b\n"]


@pytest.fixture(scope="module")
def results():
    lipid = ivbits.example("lipid")
    return {
        "late": ivbits.complier_effect(lipid),
        "ate": ivbits.bounds(lipid),
        "limit": ivbits.bounds(lipid, 0.5),
        "all": ivbits.analyze(lipid, 0.5),
    }


@pytest.fixture(scope="module")
def hostile():
    z, luck, noise = np.random.default_rng(0).normal(size=(3, 200))
    rows = pd.DataFrame(dict(zip(HOSTILE[:2], (z + luck, noise - z), strict=True))).assign(z=z)
    effect = ivbits.complier_effect(
        ivbits.adjust(rows, instrument="z", treatment=HOSTILE[0], outcome=HOSTILE[1])
    )
    return ivbits.compare(dict.fromkeys(HOSTILE, effect))


def test_each_result_has_a_column_and_like_figures_share_a_row(results):
    frame = ivbits.compare(results).to_frame()
    assert list(frame) == list(results)
    assert frame.index.is_unique
    for name, row in {
        "late": "Compliers (LATE)",
        "ate": "Everyone (ATE)",
        "limit": "Everyone (ATE), with the limit",
    }.items():
        cells = frame.loc[f"{row}, 95% interval"]
        assert set(cells.index[cells != ""]) == {name, "all"}
        for one in name, "all":
            (lower, upper), truth = json.loads(cells[one]), results[name].interval
            assert truth[0] - 0.01 < lower <= truth[0] + 1e-6
            assert truth[1] - 1e-6 <= upper < truth[1] + 0.01


def test_a_limit_is_keyed_in_the_notes(results):
    table = ivbits.compare([results["ate"], results["limit"]])
    letter = table.rows["Everyone (ATE), with the limit, assumes"][1].split()[-1]
    assert table.names == ("(1)", "(2)")
    assert f"({letter}) a confounder with an entropy of at most 0.5 bits" in table.notes[0]
    assert letter not in table.rows["Everyone (ATE), assumes"][0]


def test_other_levels_get_rows_of_their_own(results):
    rows = ivbits.compare([results["late"], ivbits.complier_effect(ivbits.example("lipid"), alpha=0.1)]).rows
    assert rows["Compliers (LATE), 90% interval"][0] == rows["Compliers (LATE), 95% interval"][1] == ""


def test_a_falsified_result_is_marked_in_every_form():
    table = ivbits.compare([ivbits.bounds(ivbits.example("lipid"), 0.001)])
    for text in str(table), table.to_latex(), table.to_html(), table.to_frame().to_csv():
        assert "FALSIFIED" in text


def test_it_is_stored_and_is_json(results):
    table = ivbits.compare(results)
    assert pickle.loads(pickle.dumps(table)).to_latex() == table.to_latex()
    assert json.loads(json.dumps(table.to_dict()))["rows"]["People"] == ["337"] * 4


@pytest.mark.parametrize("given", [{}, [], "abc", [1], None, {1: None, "1": None}])
def test_anything_else_is_refused(given):
    with pytest.raises(ivbits.InputError):
        ivbits.compare(given)


def test_users_text_adds_no_markup_to_html(hostile):
    tags, texts, parser = set(), [], HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.add(tag), texts.append
    parser.feed(hostile.to_html())
    assert tags == {"table", "thead", "tbody", "tr", "th", "td", "p"}
    assert texts.count(HOSTILE[0]) == 4


def test_users_text_adds_no_markup_to_latex():
    assert escaped("5% a_b & {$x} #\\input") == r"5\% a\_b \& \{\$x\} \#\textbackslash{}input"
    assert escaped("[-0.5, ∞] a-1 a--b βλΩ é") == r"[$-$0.5, $\infty$] a-1 a{-}-b $\beta$$\lambda$$\Omega$ é"


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="It needs pdflatex.")
def test_the_latex_compiles_with_no_package(results, hostile, tmp_path):
    letters = escaped(" ".join(map(chr, [*range(0x400), *range(0x2000, 0x2300)])))
    body = "\n\n".join([hostile.to_latex(), ivbits.compare(results).to_latex(), letters])
    (tmp_path / "a.tex").write_text(
        rf"\documentclass{{article}}\begin{{document}}{body}\end{{document}}", "utf-8"
    )
    command = ["pdflatex", "-halt-on-error", "-interaction=batchmode", "a.tex"]
    assert subprocess.run(command, cwd=tmp_path, check=False, capture_output=True).returncode == 0
