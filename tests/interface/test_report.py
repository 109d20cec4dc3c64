import os
import re
import shutil
from dataclasses import replace
from html import unescape
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from manual import run_command

import ivbits
from ivbits.report.files import write
from ivbits.report.text.counts import counts
from ivbits.report.text.numbers import span

ORDER = ["findings", "verdict", "complier", "effect", "overturn", "design", "results", "data", "methods"]
QUIET_BROWSER = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


def text_of(path):
    return unescape(re.sub("<[^>]*>", "", path.read_text(encoding="utf-8")))


@pytest.fixture(scope="module")
def report(awkward, tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "report.html"
    awkward.to_html(path)
    return path


def test_the_page_has_everything_in_order(report, awkward):
    page = report.read_text(encoding="utf-8")
    places = [page.index(f'<section id="{name}">') for name in ORDER]
    assert places == sorted(places)
    for part in (span(awkward.bounds.interval), ">158<", "Rows left out: 7", f"ivbits {ivbits.__version__}"):
        assert part in page
    assert "ivbits.analyze(table, confounding=0.5, " in text_of(report) and "Kocaoglu" in page


def test_the_results_and_the_methods_are_ready_for_a_paper(report, awkward):
    text = text_of(report)
    assert f"with the limit}} & {span(awkward.bounds.outer)} \\\\" in text
    assert f"interval}} & {span(awkward.bounds.interval)} \\\\" in text
    assert r"95\% interval" in text and "Two-stage least squares" in text
    assert text.count("Anderson") == 2 and "Kitagawa" not in text


@pytest.mark.parametrize(("link", "doubt"), [(0, ""), (1, ", but a placebo fails")])
def test_a_verdict_does_not_hide_a_failed_placebo(link, doubt, tmp_path):
    luck, taste, noise, earlier = np.random.default_rng(0).normal(size=(4, 400))
    z = luck > 0
    x = (z + taste).round().clip(0, 2)
    rows = pd.DataFrame({"z": z, "x": x, "y": x + noise, "before": earlier + link * z})
    study = ivbits.adjust(rows, instrument="z", treatment="x", outcome="y", placebos="before", repeats=1)
    analysis = ivbits.analyze(study)
    analysis.to_html(tmp_path / "report.html")
    page = text_of(tmp_path / "report.html")
    assert f"Verdict: not falsified (p = 1){doubt}." in str(analysis)
    assert f"Verdict: not falsified (p = 1){doubt}." in page and "Placebo test, before" in page
    for text in (page, str(analysis), str(analysis.falsification)):
        assert "leaves out the placebos" in " ".join(text.split()) and "do not contradict" not in text


def test_a_stratum_of_a_few_people_stays_off_the_page():
    labels = {"town": ["large", "hamlet"], "z": [0, 1], "x": [0, 1], "y": [0, 1]}
    cells = [ivbits.example("drug").counts, [[[1, 0], [0, 0]], [[0, 1], [0, 0]]]]
    table = ivbits.Table.from_counts(cells, labels=labels)
    (grid,) = counts(table)
    assert {row[0] for row in grid.rows} == {"large"} and "too few people" in grid.caption
    assert ivbits.falsify(table, budget=0.05).reason.endswith("in a small stratum")


def test_labels_stay_text(report):
    page = report.read_text(encoding="utf-8")
    assert not any(markup in page for markup in ("<script", "<img src=x", "<b>", "\x1b"))
    assert "<script>document.title='ran'</script>" in unescape(page) and "{{ 7*7 }}" in page


@pytest.mark.parametrize(
    ("rows", "options", "expected"),
    [
        ("0,0,0,80 0,0,1,5 0,1,0,10 0,1,1,5 1,0,0,5 1,0,1,80 1,1,0,10 1,1,1,5", "-z z", "falsified (p"),
        ("0,0,0,9 1,0,0,4 1,1,1,6", "-z z --estimand risk_ratio", "unbounded"),
        ("0,0,0,9 0,1,1,2 1,0,0,4 1,1,1,6", "--no-instrument --covariates z --estimand risk", "each stratum"),
        ("0,0,0,9 1,0,1,4 1,1,1,6", "-z z --outcome-file a.csv --distribution", "in the second sample"),
    ],
    ids=["nothing fits", "no upper end", "strata and no instrument", "two samples"],
)
def test_unusual_results_have_a_page_with_their_command(trial, rows, options, expected):
    Path("a.csv").write_text("\n".join(["z,x,y,n", *rows.split()]))
    command = f"analyze a.csv -x x -y y --count n {options} --budget 0.02 --report a.html"
    assert run_command(command.split()) == 0
    page = text_of(Path("a.html"))
    assert expected in page and f"ivbits {command}" in page


def test_neither_an_old_page_nor_the_data_is_replaced(report, awkward):
    with pytest.raises(ivbits.InputError, match="overwrite=True"):
        awkward.to_html(report)
    from_that_file = replace(awkward.bounds, table=replace(awkward.table, source=report.name))
    with pytest.raises(ivbits.InputError, match="data file"):
        replace(awkward, bounds=from_that_file).to_html(report, overwrite=True)


def test_a_failed_write_leaves_the_old_file_whole(tmp_path):
    resource = pytest.importorskip("resource")
    old, limits = tmp_path / "old.html", resource.getrlimit(resource.RLIMIT_FSIZE)
    old.write_text("old")
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        with pytest.raises(ivbits.InputError, match="Cannot write"):
            write(old, b"new" * 100)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert old.read_text() == "old" and os.listdir(tmp_path) == ["old.html"]


@pytest.mark.browser
def test_the_page_works_offline_on_a_desktop_a_phone_and_paper(report):
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    assert chromium, "Chromium is not on PATH."
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=QUIET_BROWSER)
        page, requests, complaints = browser.new_context(offline=True).new_page(), [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: complaints.append(message.text))
        page.goto(report.as_uri())
        assert [url for url in requests if not url.startswith("data:")] == [report.as_uri()]
        assert complaints == [] and page.title().startswith("The effect of")
        assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 5
        assert "<script>" in page.inner_text("header")
        for media, width in (("screen", 1280), ("screen", 360), ("print", 650)):
            page.emulate_media(media=media)
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width
            assert page.locator("header .verdict").bounding_box()["y"] < 700
        assert page.pdf().startswith(b"%PDF")
        browser.close()
