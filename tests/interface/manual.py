"""Run the manual's examples. As a script, paste what they print and draw back into the pages.

    python tests/interface/manual.py [FOLDER] [PAGE ...]

FOLDER holds the data files that users fetch themselves. Without it, those outputs stay as they are.
With no PAGE, every page is run.
"""

import contextlib
import io
import re
import shlex
import shutil
import sys
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import matplotlib

from ivbits.cli import main

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]

_BLOCK = re.compile(
    r"^(?:<!-- (?P<mark>[a-z ]+)(?:: (?P<detail>.*?))? -->\n)?```(?P<language>\w*)\n(?P<body>(?s:.*?))^```$",
    re.M,
)


def outputs(text):
    """Return the outputs that a page shows, of the examples that need no file from elsewhere."""
    blocks = list(_BLOCK.finditer(text))
    return [
        block["body"]
        for before, block in pairwise(blocks)
        if block["mark"] == "output" and before["mark"] is None
    ]


def has_examples(text):
    return any(
        block["mark"] is None and (block["language"] == "python" or "ivbits " in block["body"])
        for block in _BLOCK.finditer(text)
    )


def run_command(arguments):
    """Run `ivbits` in this process, and return its exit code."""
    try:
        main([str(argument) for argument in arguments])
    except SystemExit as stop:
        return stop.code


def run_page(page, data=None):
    """Run a page in the current folder, and return its text with fresh outputs."""
    matplotlib.use("agg")
    names, printed = {"__name__": "__main__"}, None

    def visit(block):
        nonlocal printed
        mark, detail, body = block["mark"], block["detail"], block["body"]
        if mark == "output":
            fresh = body if printed is None else _shortened(printed, detail)
            return block[0][: block.start("body") - block.start()] + fresh + "```"
        printed = None
        if mark == "file":
            Path(detail).write_text(body, encoding="utf-8")
        elif mark == "needs" and data is not None and (data / detail).exists():
            shutil.copyfile(data / detail, detail)
            printed = _run(page, block, names)
        elif mark is None:
            printed = _run(page, block, names)
        return block[0]

    return _BLOCK.sub(visit, page.read_text(encoding="utf-8"))


def _run(page, block, names):
    with contextlib.redirect_stdout(io.StringIO()) as output:
        if block["language"] == "python":
            lines_above = block.string.count("\n", 0, block.start("body"))
            exec(compile("\n" * lines_above + block["body"], page, "exec"), names)
        elif block["language"] in ("sh", "bash", "shell"):
            for command in re.split(r"\n|&&", block["body"].replace("\\\n", " ")):
                program, *arguments = shlex.split(command, comments=True) or [""]
                if Path(program).name == "ivbits":
                    assert run_command(arguments) == 0, f"{page.name}: {command}"
    return output.getvalue()


def _shortened(text, detail):
    if detail is None:
        return text
    if detail.startswith("until "):
        shown, _ = re.split(rf"\n *{re.escape(detail.removeprefix('until '))}", text, maxsplit=1)
        return shown.rstrip() + "\n…\n"
    _, count, unit = detail.split()
    separator = {"paragraphs": "\n\n", "lines": "\n"}[unit]
    return separator.join(text.split(separator)[: int(count)]) + "\n…\n"


def refresh(pages, data):
    for page in pages:
        with TemporaryDirectory() as folder, contextlib.chdir(folder):
            text = run_page(page, data)
            for name in re.findall(r"images/([\w.-]+)\)", text):
                if Path(name).exists():
                    shutil.copyfile(name, ROOT / "docs" / "images" / name)
        if text != page.read_text(encoding="utf-8"):
            page.write_text(text, encoding="utf-8")
            print(f"Refreshed {page.relative_to(ROOT)}")


if __name__ == "__main__":
    paths = [Path(argument).resolve(strict=True) for argument in sys.argv[1:]]
    refresh([path for path in paths if path.is_file()] or PAGES, next(filter(Path.is_dir, paths), None))
