"""Files as people save them give the clean file's table, or a message that names the cause."""

import gzip
import io
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import duckdb
import openpyxl
import pandas as pd
import polars as pl
import pyreadstat
import pytest

from ivbits import InputError, tabulate
from ivbits.data.readers import database, delimited, reading, readstat

ROLES = {"instrument": "z", "treatment": "arm", "outcome": "y", "bins": {"y": [1.5]}}
CLEAN = "z,arm,y\n1,café,0.5\n1,None,1.5\n2,café,2.25\n2,café,2.25\n2,None,NA\n10,None,3\n"
COUNTS = [[[1, 0], [1, 0]], [[0, 0], [0, 2]], [[0, 1], [0, 0]]]
FRAME = pd.read_csv(io.StringIO(CLEAN), keep_default_na=False, na_values="NA")
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")


def saved(folder, content, name="study.csv"):
    path = folder / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def assert_clean(table):
    assert table.counts.tolist() == COUNTS
    assert (table.instrument.levels, table.treatment.levels) == ((1, 2, 10), ("None", "café"))
    assert table.left_out == {"missing y": 1}


VARIANTS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons and decimal commas": SEMICOLONS,
    "semicolons and decimal points": CLEAN.replace(",", ";"),
    "spaces": CLEAN.replace(",", " "),
    "aligned": "".join(" ".join(f"{cell:>6}" for cell in line.split(",")) + "\n" for line in CLEAN.split()),
    "spaces and tabs": CLEAN.replace(",", " ").replace(" N", "\tN"),
    "spaces under a title": "Trial, first wave\n" + CLEAN.replace(",", " "),
    "row names from R": '"z" "arm" "y"\n'
    + "".join(f'"{at}" {line.replace(",", " ")}\n' for at, line in enumerate(CLEAN.split()[1:], 7)),
    "mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "windows": SEMICOLONS.replace("\n", "\r\n").encode("cp1252"),
    "old mac": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 3),
    "no last line end": CLEAN.rstrip(),
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
    "title": 'The "z" study, 2020\n\n,,\n' + CLEAN,
    "empty rows": CLEAN.replace("\n2", "\n,,\n\n2") + ",,\n",
    "ragged empty rows": CLEAN + "  \n,,,,,\n,\n",
    "trailing separators": CLEAN.replace("\n", ",\n").replace("y,", "y"),
    "spaces and case": CLEAN.replace("z,arm,y", " Z ,ARM, y").replace("2,café", " 2 , café ", 1),
    "case of a value": CLEAN.replace("café", "CAFÉ", 1),
    "decomposed accent": CLEAN.replace("é", "e\u0301", 1),
    "padded quotes": CLEAN.replace(",café", ',   "café"', 1),
    "spellings of one": CLEAN.replace("1,café", "1.0,café").replace("1,None", '"1,0",None'),
    "a decimal comma": CLEAN.replace("0.5", '"0,5"'),
    "a true minus sign": CLEAN.replace("é", "e\u0301").replace("0.5", "−22.75"),
    "thousands commas": CLEAN.replace("2.25", '"1,586.05"'),
    "thousands points": SEMICOLONS.replace("2,25", "1.586,05"),
    "thousands spaces": SEMICOLONS.replace("2,25", "1\u00a0586,05"),
    "dot for missing": CLEAN.replace("NA", "."),
    "empty for missing": CLEAN.replace("NA", ""),
    "nan for missing": CLEAN.replace("NA", "NaN"),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_file_as_saved_gives_the_clean_table(tmp_path, variant):
    assert_clean(tabulate(saved(tmp_path, VARIANTS[variant]), **ROLES))


@pytest.mark.skipif(sys.platform != "linux", reason="Only there can a file with no name be opened again.")
@pytest.mark.parametrize("ending", ["SIGTERM", "SIGHUP", "SIGKILL"])
def test_a_run_that_is_ended_leaves_no_copy(tmp_path, ending):
    # Piped, packed and under a title, the rows are copied three times.
    script = (
        "import os, signal, sys, ivbits\n"
        "from ivbits.data.readers.source import Source\n"
        "signal.signal(signal.SIGHUP, signal.SIG_DFL)\n"  # The tests may run under nohup.
        "Source.fetch = lambda *_: os.kill(os.getpid(), signal.Signals[sys.argv[1]])\n"
        "ivbits.tabulate('-', treatment='arm', outcome='z')"
    )
    ended = subprocess.run(
        [sys.executable, "-c", script, ending],
        input=gzip.compress(VARIANTS["title"].encode()),
        env=os.environ | {"TMPDIR": str(tmp_path)},
    )
    assert ended.returncode == -signal.Signals[ending]
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("nameless", [True, False])
def test_a_packed_file_of_any_type_is_read_and_its_copy_removed(tmp_path, monkeypatch, nameless):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    if not nameless:
        monkeypatch.setattr(reading, "_OPEN_FILES", tmp_path / "absent")
    for suffix, write in WRITERS.items():
        write(path := tmp_path / f"study{suffix}")
        assert_clean(tabulate(saved(tmp_path, gzip.compress(path.read_bytes()), f"{path.name}.gz"), **ROLES))
    assert not list(scratch.iterdir())


def test_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(CLEAN.encode("utf-16")))))
    table = tabulate("-", **ROLES)
    assert_clean(table)
    assert table.source == "standard input"


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
def test_one_accent_among_many_rows_is_read_right(tmp_path, encoding):
    for word in ("ñ", "£5", "µg", "Größe", "“x”", "±", "Ø", "€"):
        content = ("x;y\n" + "a;0\n" * 3000 + f"{word};1\n" + "a;1\n" * 3000).encode(encoding)
        levels = tabulate(saved(tmp_path, content), treatment="x", outcome="y").treatment.levels
        assert set(levels) == {"a", word}


def test_utf_8_is_never_taken_for_windows_1252(tmp_path):
    table = tabulate(saved(tmp_path, "x,y\n0,−169.34\n1,5.5\n"), treatment="x", outcome="y")
    assert table.outcome.levels == (-169.34, 5.5)


def test_many_cores_do_not_exhaust_the_memory_limit(tmp_path, monkeypatch):
    monkeypatch.setitem(database._SETTINGS, "threads", 64)
    with database.connect("study.csv") as connection:
        ((limit,),) = connection.sql("SELECT current_setting('memory_limit')").fetchall()
    assert limit.endswith("GiB")
    assert float(limit.split()[0]) * 2**30 > 64 * 125e6


def test_an_encoding_can_be_named(tmp_path):
    assert_clean(tabulate(saved(tmp_path, CLEAN.encode("mac-roman")), encoding="mac-roman", **ROLES))


def test_an_encoding_that_shows_only_after_the_sample_is_asked_for(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "_SAMPLE_BYTES", 10)
    with pytest.raises(InputError, match="Give its encoding"):
        tabulate(saved(tmp_path, CLEAN.encode("cp1252")), **ROLES)


def test_a_row_with_data_only_in_other_columns_is_reported(tmp_path):
    path = saved(tmp_path, "id,x,y\n1,0,0\n2,1,1\n3,,\n,,\n")
    assert tabulate(path, treatment="x", outcome="y").left_out == {"missing x": 1}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("\n \n", "is empty"),
        ("z,arm,y\n", "no rows to count"),
        (CLEAN[:-5], "Line 7 .* has 2 fields.* cut short"),
        (CLEAN + '1,None,"2', "Line 8 .* quote"),
        (CLEAN.replace("0.5", "0,5"), "Line 2 .* has 4 fields.* decimal comma"),
        (CLEAN.replace("0.5", '"1,234"'), "'1,234' on line 2.* decimal mark"),
        (SEMICOLONS.replace("0,5", "1.234"), "'1.234' on line 2.* decimal mark"),
        ("Title\n\n" + CLEAN.replace("0.5", "5 kg"), "'5 kg' on line 4.* must be numbers"),
        (CLEAN.replace("0.5", "inf"), "'inf' on line 2.* finite"),
        (CLEAN.replace("10,", "?,"), r"'\?' on line 7, which looks like a code"),
        (CLEAN.replace("arm", "arms"), "no column 'arm'. Did you mean 'arms'"),
        (CLEAN.replace("arm", "arms").replace(",", " "), "no column 'arm'. Did you mean 'arms'"),
        (CLEAN.replace("arm", "arm given").replace(",", "\t"), "no column 'arm'"),
        (CLEAN.replace(",", " ").replace("None", "no drug"), "Line 3 .* has 4 fields"),
        ("z,arm,y,y\n1,1,1,1\n", "Columns 3 and 4 are both named 'y'"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], "cut short"),
        (bytes(range(256)), "not text"),
    ],
)
def test_a_bad_text_file_is_refused_with_the_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        tabulate(saved(tmp_path, content), **ROLES)


@pytest.mark.parametrize(("decimal", "above"), [(".", 1), (",", 0)])
def test_the_decimal_mark_settles_an_ambiguous_number(tmp_path, decimal, above):
    path = saved(tmp_path, 'x,y\n0,"1,234"\n1,7\n')
    table = tabulate(path, treatment="x", outcome="y", bins={"y": [100]}, decimal=decimal)
    assert table.counts[0, 0, 1] == above
    assert (1234 if above else 1.234) in tabulate(
        path, treatment="x", outcome="y", decimal=decimal
    ).outcome.levels


def test_absent_files_and_folders(tmp_path):
    for path in (tmp_path / "absent.csv", tmp_path):
        with pytest.raises(InputError, match="Cannot read"):
            tabulate(path, **ROLES)


WRITERS = {
    ".parquet": lambda path: FRAME.to_parquet(path),
    ".xlsx": lambda path: FRAME.to_excel(path, index=False),
    ".dta": lambda path: pyreadstat.write_dta(FRAME, path),
    ".sav": lambda path: pyreadstat.write_sav(FRAME, path),
    ".xpt": lambda path: pyreadstat.write_xport(FRAME, path),
}


@pytest.mark.parametrize("suffix", WRITERS)
def test_other_formats_whole_cut_short_and_wrongly_typed(tmp_path, suffix):
    path = tmp_path / f"study{suffix}"
    WRITERS[suffix](path)
    table = tabulate(path, **ROLES)
    assert_clean(table)
    assert table.source == path.name
    whole = path.read_bytes()
    for broken in (whole[:-70], whole[: len(whole) // 3], CLEAN.encode()):
        with pytest.raises(InputError, match="cut short or of another type"):
            tabulate(saved(tmp_path, broken, path.name), **ROLES)
    with pytest.raises(InputError):
        tabulate(saved(tmp_path, whole), **ROLES)


def test_sheets_are_found_by_their_columns_or_their_name(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    book.create_sheet("Empty")
    for title, rows in (
        ("Pilot", [[0, 1.23456789e-7], [1, 2]]),
        ("Main", [[True, 1], [False, "oops"], [True, 2]]),
    ):
        sheet = book.create_sheet(title)
        for line, row in enumerate([["A title"], [], ["x", "y"], *rows], 3):
            for position, cell in enumerate(row, 2):
                sheet.cell(line, position, cell)
    book.save(path := tmp_path / "study.XLSX")
    first = tabulate(path, treatment="x", outcome="y")
    assert first.outcome.levels == (1.23456789e-7, 2)
    assert first.notes == ("Only the sheet 'Pilot' was read. The same columns are in 'Main'.",)
    with pytest.raises(InputError, match="'oops' on line 7"):
        tabulate(path, treatment="x", outcome="y", sheet="main")
    with pytest.raises(InputError, match=r"no sheet named 'Final'.*'Pilot', 'Main'"):
        tabulate(path, treatment="x", outcome="y", sheet="Final")


@pytest.mark.parametrize("suffix", [".dta", ".sav"])
def test_value_labels_keep_the_order_of_their_codes_and_own_missing_codes_are_missing(tmp_path, suffix):
    path = tmp_path / f"study{suffix}"
    labels = {"x": {1: "surgery", 2: "placebo", 8: "Refused"}, "y": {0: "same", 1: "same"}}
    rows = pd.DataFrame({"x": [2, 1, 3, 8, "a" if suffix == ".dta" else 9], "y": [0, 1, 1, 0, 0]})
    if suffix == ".dta":
        pyreadstat.write_dta(rows, path, variable_value_labels=labels, missing_user_values={"x": ["a"]})
    else:
        pyreadstat.write_sav(rows, path, variable_value_labels=labels, missing_ranges={"x": [9]})
    table = tabulate(path, treatment="x", outcome="y", missing="refused")
    assert (table.treatment.levels, table.treatment.codes) == (("surgery", "placebo", 3), (1, 2, 3))
    assert table.outcome.levels == ("same (0)", "same (1)")
    assert table.left_out == {"missing x": 2}
    binned = {"treatment": "x", "outcome": "y", "bins": {"x": [1]}}
    with pytest.raises(InputError, match="labelled 'Refused'"):
        tabulate(path, **binned)
    assert "'placebo') are binned" in tabulate(path, **binned, missing="refused").notes[0]


def test_statas_single_precision_falls_on_the_typed_side_of_a_cut(tmp_path):
    pd.DataFrame({"x": [0.1, 0.3], "y": [0.1, 0.2]}, dtype="float32").to_stata(path := tmp_path / "a.dta")
    table = tabulate(path, treatment="x", outcome="y", bins={"y": [0.1]})
    assert table.treatment.levels == (0.1, 0.3)
    assert table.counts.tolist() == [[[1, 0], [0, 1]]]


def test_parquet_keeps_the_order_of_categories(tmp_path):
    order, values = ["severe", "mild", "absent"], ["absent", "mild", "severe"]
    pd.DataFrame({"x": [0, 1, 1], "y": pd.Categorical(values, order, True)}).to_parquet(
        tmp_path / "a.parquet"
    )
    pl.DataFrame({"x": [0, 1, 1], "y": pl.Series(values, dtype=pl.Enum(order))}).write_parquet(
        tmp_path / "b.pq"
    )
    for name in ("a.parquet", "b.pq"):
        assert tabulate(tmp_path / name, treatment="x", outcome="y").outcome.levels == tuple(order)


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_names_and_paths_stay_plain_text(tmp_path, suffix):
    names = {"z": "*", "arm": "a\"b'); DROP VIEW cells; --", "y": "^y.[0]$"}
    folder = tmp_path / "z=5"
    folder.mkdir()
    for stem, rows in (("it's [a]*?", FRAME), ("it's abc", FRAME.head(3)), ("it's [a]bc", FRAME.head(3))):
        write = (
            rows.rename(columns=names).to_csv if suffix == ".csv" else rows.rename(columns=names).to_parquet
        )
        write(folder / f"{stem}{suffix}", index=False)
    roles = {"instrument": names["z"], "treatment": names["arm"], "outcome": names["y"]}
    table = tabulate(folder / f"it's [a]*?{suffix}", **roles, bins={names["y"]: [1.5]})
    assert table.counts.tolist() == COUNTS


def test_a_small_csv_file_imports_nothing_heavy(tmp_path):
    script = (
        "import sys, ivbits\n"
        "ivbits.tabulate(sys.argv[1], instrument='z', treatment='arm', outcome='y', bins={'y': 'q2'})\n"
        "print(sorted({'pandas', 'pyarrow', 'scipy', 'numba'} & set(sys.modules)))"
    )
    assert (
        subprocess.check_output([sys.executable, "-c", script, saved(tmp_path, CLEAN)], text=True).strip()
        == "[]"
    )


def test_an_identifier_is_refused_from_the_first_rows():
    endless = duckdb.sql(
        "SELECT range AS id, range % 2 AS y, 'p' || range AS person FROM range(1000000000000)"
    )
    with pytest.raises(InputError, match=r"'id' .* identifier"):
        tabulate(endless, treatment="id", outcome="y")
    with pytest.raises(InputError, match=r"'person' has more than 200 levels.* identifier"):
        tabulate(endless, treatment="person", outcome="y")


def test_an_interrupted_count_is_a_keyboard_interrupt(tmp_path, monkeypatch):
    def interrupted(relation):
        raise RuntimeError("Query interrupted")  # What DuckDB raises on Ctrl-C.

    monkeypatch.setattr(duckdb.DuckDBPyRelation, "fetchall", interrupted)
    with pytest.raises(KeyboardInterrupt):
        tabulate(saved(tmp_path, CLEAN), **ROLES)


def test_sas_data_with_and_without_a_catalog(tmp_path, monkeypatch):
    # Written by ReadStat 1.1.8 from x = 2, 1, 1, missing (format "labels0.") and y = 0, 1, 0, 1.
    packed = Path(__file__).with_name("four_rows.sas7bdat.gz")
    table = tabulate(packed, treatment="x", outcome="y")
    assert (table.counts.tolist(), table.left_out) == ([[[1, 1], [1, 0]]], {"missing x": 1})
    # No Python library writes catalogs, so the reader's answer is supplied.
    catalog = SimpleNamespace(value_labels={"LABELS0": {1.0: "surgery", 2.0: "placebo"}})
    monkeypatch.setitem(readstat._TYPES, ".sas7bcat", ("", lambda path, encoding: (None, catalog), {}))
    saved(tmp_path, "", "formats.sas7bcat")
    path = saved(tmp_path, gzip.decompress(packed.read_bytes()), "study.sas7bdat")
    assert tabulate(path, treatment="x", outcome="y").treatment.levels == ("surgery", "placebo")


def test_true_numbers_ignore_the_decimal_mark_and_a_sheets_text_has_no_usual_one(tmp_path):
    mixed = pd.DataFrame({"x": [0, 1], "y": [1.073, "2.500"]})
    mixed.to_excel(path := tmp_path / "study.xlsx")
    decimals = duckdb.sql("FROM (VALUES (0, 1.073), (1, 2500.000), (1, NULL)) AS rows(x, y)")
    for data in (mixed, path, decimals):
        assert tabulate(data, treatment="x", outcome="y", decimal=",").outcome.levels == (1.073, 2500)
    mixed.assign(y=["666", "1.073"]).to_excel(path)
    for bins in (None, {"y": [700]}):
        with pytest.raises(InputError, match=r"'1\.073' on line 3.* decimal mark"):
            tabulate(path, treatment="x", outcome="y", bins=bins)
