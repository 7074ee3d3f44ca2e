import ast
import inspect
from importlib import import_module

import pytest


@pytest.mark.parametrize(
    "suffix", ["", ".admin", ".arrays", ".gram", ".licenses", ".parallel", ".services"]
)
def test_type_checkers_see_the_names_that_load_on_first_use(suffix):
    package = import_module(f"sgetools{suffix}")
    declared = {
        alias.name: getattr(import_module(node.module), alias.name)
        for node in ast.walk(ast.parse(inspect.getsource(package)))
        if isinstance(node, ast.ImportFrom)
        for alias in node.names
        if alias.asname
    }
    assert declared == {name: getattr(package, name) for name in package.__all__}
