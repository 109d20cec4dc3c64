import ast
from graphlib import TopologicalSorter
from pathlib import Path

import ivbits

PACKAGE = Path(ivbits.__file__).parent
LAYERS = "cli api report graphs studies tables complier results inference data optimize core errors".split()  # noqa: SIM905
FILES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in PACKAGE.rglob("*.py")
}


def imports(module):
    """Yield each name that a module imports, in functions and for types too, with the module that holds it."""
    for node in ast.walk(ast.parse(FILES[module].read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom):
            for one in node.names:
                name = f"{node.module}.{one.name}"
                yield name, name if name in FILES else node.module


def layer(module):
    return next((at for at, name in enumerate(LAYERS) if f"{module}.".startswith(f"ivbits.{name}.")), None)


def test_imports_run_down_the_layers():
    upward = [
        (module, other)
        for module in FILES
        for _, other in imports(module)
        if None not in (layer(module), layer(other)) and layer(other) < layer(module)
    ]
    assert upward == []


def test_no_file_is_on_a_circle_of_imports():
    order = TopologicalSorter({module: {other for _, other in imports(module)} for module in FILES})
    assert set(order.static_order()) >= set(FILES)


def test_no_private_name_is_imported():
    parts = [(module, part) for module in FILES for name, _ in imports(module) for part in name.split(".")]
    assert [(module, part) for module, part in parts if part[0] == "_" and part[:2] != "__"] == []
