"""A table's bounds need no compiling, and what does compile says so."""

import os
import subprocess
import sys

_MODULE = """
from ivbits.optimize.compiled import compiled

@compiled
def double(value):
    return 2 * value

@compiled
def triple(value):
    return 3 * value
"""
# The module is given a name within the package, and standard error poses as a terminal or not.
_SCRIPT = """
import importlib.util, sys
sys.stderr.isatty = lambda: {terminal}
spec = importlib.util.spec_from_file_location("ivbits.loops", "loops.py")
sys.modules[spec.name] = loops = importlib.util.module_from_spec(spec)
spec.loader.exec_module(loops)
assert loops.double(1) + loops.triple(1) == 5
"""


def said(script, folder, cache="cache"):
    environment = os.environ | {"NUMBA_CACHE_DIR": os.fspath(folder / cache)}
    command = [sys.executable, "-c", script]
    return subprocess.run(
        command, cwd=folder, env=environment, check=True, capture_output=True, text=True
    ).stderr


def test_compiling_is_announced_once_and_only_in_a_terminal(tmp_path):
    (tmp_path / "loops.py").write_text(_MODULE)
    first = said(_SCRIPT.format(terminal=True), tmp_path)
    assert "compiling" in first and first.count("\n") == 1
    assert said(_SCRIPT.format(terminal=True), tmp_path) == ""
    assert said(_SCRIPT.format(terminal=False), tmp_path, "another") == ""


def test_a_table_needs_no_compiler(tmp_path):
    script = """
import sys, ivbits
table = ivbits.simulate.valid(levels=4, confounding=(0.1, 0.5), rng=0).table
assert ivbits.bounds(table, 0.6, budget=0.05).attained
assert "numba" not in sys.modules
"""
    assert said(script, tmp_path) == ""
