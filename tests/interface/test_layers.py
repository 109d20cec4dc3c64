import ast
from pathlib import Path

import ivbits

PACKAGE = Path(ivbits.__file__).parent
LAYERS = "cli report api studies tables complier results inference data optimize core errors".split()  # noqa: SIM905
# What a result needs to print itself and to make its report, each imported when it is called.
CALLS_UP = {
    ("core/public.py", "ivbits.report.text"),
    ("results/analysis.py", "ivbits.api.analyze"),
    ("studies/answers.py", "ivbits.api.monotonicity"),
    ("tables/comparisons.py", "ivbits.api.complier_effect"),
    ("tables/fit.py", "ivbits.api.monotonicity"),
    ("results/analysis.py", "ivbits.report.page"),
}


def imports():
    for layer in LAYERS:
        for path in (PACKAGE / layer).rglob("*.py"):
            for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
                if isinstance(node, ast.ImportFrom):
                    yield layer, path.relative_to(PACKAGE).as_posix(), node


def test_imports_run_down_the_layers():
    upward = {
        (file, node.module)
        for layer, file, node in imports()
        for above in LAYERS[: LAYERS.index(layer)]
        if node.module.startswith(f"ivbits.{above}")
    }
    assert upward == CALLS_UP


def test_no_private_name_is_imported():
    names = [
        (file, part)
        for _, file, node in imports()
        for one in node.names
        for part in f"{node.module}.{one.name}".split(".")
    ]
    assert [(file, part) for file, part in names if part.startswith("_") and not part.startswith("__")] == []
