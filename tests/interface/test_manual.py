import ast
import doctest
import importlib
import inspect
import re

import pytest
from manual import PAGES, ROOT, has_examples, outputs, run_page

import ivbits
from ivbits.cli.commands import program

SOURCE = ROOT / "src"
WITH_EXAMPLES = [
    ".".join(path.relative_to(SOURCE).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted(SOURCE.rglob("*.py"))
    if ">>>" in path.read_text(encoding="utf-8")
]


def quoted_words(page):
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    return {word for code in re.findall(r"`+([^`]+)`+", text) for word in re.findall(r"[\w-]+", code)}


def check(shown, printed):
    """The words must be the same. Figures may differ a little, since searches do from one platform to another."""
    number = re.compile(r"-?\d[\d,]*\.?\d*(?:e-?\d+)?")
    assert number.sub(" # ", shown).split() == number.sub(" # ", printed).split()
    old, new = ([float(one.replace(",", "")) for one in number.findall(text)] for text in (shown, printed))
    assert new == pytest.approx(old, rel=0.05, abs=0.01)


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if has_examples(page.read_text(encoding="utf-8"))],
    ids=lambda page: page.name,
)
def test_the_page_prints_what_it_shows(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shown = outputs(page.read_text(encoding="utf-8"))
    assert shown, "A page with examples shows the output of at least one."
    for pair in zip(shown, outputs(run_page(page)), strict=True):
        check(*pair)


@pytest.mark.parametrize("stale", ["Not falsified, in [0.280, 0.850]", "Falsified, in [0.380, 0.850]"])
def test_a_stale_word_or_figure_fails(stale):
    check("Falsified, in\n[0.281, 0.850]", "Falsified, in [0.280, 0.850]")
    with pytest.raises(AssertionError):
        check(stale, "Falsified, in [0.280, 0.850]")


def test_a_broken_example_fails(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("```sh\ntrue && .venv/bin/ivbits bounds \\\n  --example absent\n```\n")
    with pytest.raises(AssertionError, match="absent"):
        run_page(page)


@pytest.mark.parametrize("module", WITH_EXAMPLES)
def test_docstring_examples(module):
    # Public classes take the package's name as their module, which hides them from doctest's own search.
    source, runner = importlib.import_module(module), doctest.DocTestRunner()
    for node in ast.walk(ast.parse(inspect.getsource(source))):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and (
            text := ast.get_docstring(node)
        ):
            runner.run(doctest.DocTestParser().get_doctest(text, dict(vars(source)), module, None, 0))
    failed, attempted = runner.summarize(verbose=False)
    assert attempted and not failed


def test_the_reference_names_every_public_name_and_option():
    reference = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    assert sorted(re.findall(r"^::: ivbits\.(\w+)$", reference, re.M)) == ivbits.__all__
    options = [one.opts[-1] for command in program.commands.values() for one in command.params[1:]]
    assert {*program.commands, *options} <= quoted_words("cli.md")


def test_the_reference_defines_every_key_of_the_json(awkward):
    def keys(value):
        if isinstance(value, dict):
            inner = [item for key, item in value.items() if key not in ("left_out", "yardsticks")]
            return {*value} | keys(inner)
        return {key for item in value for key in keys(item)} if isinstance(value, list) else set()

    assert keys(awkward.to_dict()) <= quoted_words("json.md")


def test_every_picture_is_shown():
    shown = {name for page in PAGES for name in re.findall(r"images/([\w.-]+)\)", page.read_text("utf-8"))}
    assert {picture.name for picture in (ROOT / "docs" / "images").iterdir()} == shown
