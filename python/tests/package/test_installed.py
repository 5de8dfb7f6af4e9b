"""The installed package, however it was built."""

import ast
import importlib
import importlib.metadata
from pathlib import Path

import pytest
from commands import run

PACKAGE = Path(str(importlib.metadata.distribution("coll").locate_file("coll")))
MODULES = {file.name.partition(".")[0]: file for file in PACKAGE.glob("*.so")}


def declared(body: list[ast.stmt]) -> dict[str, ast.stmt]:
    """The public classes, functions and variables in a stub, or in one of its classes."""
    names: dict[str, ast.stmt] = {}
    for node in body:
        if isinstance(node, ast.ClassDef | ast.FunctionDef):
            names[node.name] = node
        elif isinstance(node, ast.AnnAssign):
            names[ast.unparse(node.target)] = node
    return {name: node for name, node in names.items() if not name.startswith("_")}


def defined(owner: object) -> set[str]:
    return {name for name in vars(owner) if not name.startswith("_")}


def test_the_package_is_marked_as_typed() -> None:
    assert (PACKAGE / "py.typed").exists()


@pytest.mark.parametrize("name", sorted({"_native", *MODULES}))
def test_a_stub_declares_what_its_module_defines(name: str) -> None:
    module = importlib.import_module(f"coll.{name}")
    stub = declared(ast.parse((PACKAGE / f"{name}.pyi").read_text()).body)
    assert set(stub) == defined(module)
    for member, node in stub.items():
        if isinstance(node, ast.ClassDef):
            assert set(declared(node.body)) == defined(getattr(module, member)), member


@pytest.mark.parametrize("name", sorted({"_native", *MODULES}))
def test_a_module_exports_only_its_entry(name: str) -> None:
    symbols = run("nm", "--dynamic", "--defined-only", "--format=just-symbols", MODULES[name])
    assert symbols == f"PyInit_{name}"
