"""Tells scikit-build-core what the package needs at run time. pyproject.toml names this file."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any


def nanobind_backend() -> str:
    """The oldest release of nanobind's library that serves a module built with these headers."""
    import nanobind  # type: ignore[import-untyped, unused-ignore]

    header = Path(nanobind.include_dir(), "nanobind", "nb_backend.h").read_text(encoding="utf-8")
    major, minor = re.findall(r"#define NB_BACKEND_ABI_(?:MAJOR|MINOR) (\d+)", header)
    return f"nanobind-backend>={major}.{minor}"


def dynamic_metadata(settings: Mapping[str, Any], _project: object) -> dict[str, list[str]]:
    """The list in pyproject.toml, and for the abi3 wheel the library that its modules leave out."""
    is_abi3 = os.environ.get("COLL_PYTHON_ABI3") == "ON"
    return {"dependencies": settings["dependencies"] + ([nanobind_backend()] if is_abi3 else [])}


def dynamic_wheel(_settings: object) -> dict[str, bool]:
    """Keeps installers from taking the sdist's list for the list of every wheel."""
    return {"dependencies": True}
