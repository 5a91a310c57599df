"""Imports point one way."""

import ast
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import ccsgd_verify

PACKAGE = Path(ccsgd_verify.__file__).parent


def imports():
    """What each module imports of ours when it loads."""
    graph = {}
    for source in PACKAGE.rglob("*.py"):
        parts = source.relative_to(PACKAGE.parent).with_suffix("").parts
        nodes = [
            node for node in ast.parse(source.read_bytes()).body if isinstance(node, ast.ImportFrom) and node.level
        ]
        graph[".".join(parts)] = {resolve_name("." * n.level + (n.module or ""), ".".join(parts[:-1])) for n in nodes}
    return graph


def layers_under(layer):
    inside = [imported for module, imported in imports().items() if module.split(".")[1] == layer]
    return {module.split(".")[1] for module in set().union(*inside)} - {layer}


def test_no_module_imports_in_a_circle():
    assert len(list(TopologicalSorter(imports()).static_order())) > 50


def test_layers_import_only_downwards():
    assert layers_under("method") == layers_under("stats") == set()
    assert layers_under("problems") == {"method"}
    assert layers_under("checks") == {"method", "problems", "results", "stats"}
    assert layers_under("report") <= {"results"}
