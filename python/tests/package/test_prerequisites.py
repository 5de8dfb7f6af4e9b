"""A build from source says what it lacks. These tests configure it, and compile nothing."""

import sys
from pathlib import Path

import nanobind  # type: ignore[import-untyped]
from commands import ROOT, run


def configure(folder: Path, *options: str, fails: bool = True, **environment: str) -> str:
    return run(
        *("cmake", "-S", ROOT / "python", "-B", folder / "build", "-G", "Ninja"),
        f"-DPython_EXECUTABLE={sys.executable}",
        f"-Dnanobind_ROOT={nanobind.cmake_dir()}",
        *options,
        fails=fails,
        COLL_PYTHON_CUDA="OFF",
        **environment,
    )


def test_windows_is_sent_to_wsl(tmp_path: Path) -> None:
    assert "Install it under WSL" in configure(tmp_path, "-DCMAKE_SYSTEM_NAME=Windows")


def test_a_missing_compiler_is_named(tmp_path: Path) -> None:
    assert "coll needs a C++ compiler" in configure(tmp_path, CXX=str(tmp_path / "g++"))


def test_an_old_compiler_is_named_with_its_version(tmp_path: Path) -> None:
    output = configure(tmp_path, CXX="g++", CXXFLAGS="-U__GNUC__ -D__GNUC__=11")
    assert "coll needs g++ 12 or clang 16" in output
    assert "is version 11." in output


def test_missing_python_headers_are_named(tmp_path: Path) -> None:
    output = configure(tmp_path, f"-DPython_INCLUDE_DIR={tmp_path / 'include'}")
    assert "Install python3-dev" in output


def test_missing_nanobind_is_named(tmp_path: Path) -> None:
    output = configure(tmp_path, "-DCMAKE_DISABLE_FIND_PACKAGE_nanobind=ON")
    assert "pip install nanobind" in output


def test_missing_boost_is_named(tmp_path: Path) -> None:
    hidden = "-DCMAKE_DISABLE_FIND_PACKAGE_Boost=ON", f"-DBoost_INCLUDE_DIR={tmp_path}"
    assert "Install libboost-dev" in configure(tmp_path, *hidden)


def test_the_systems_headers_serve_where_pip_fetched_none(tmp_path: Path) -> None:
    configure(tmp_path, fails=False)


def test_the_compiler_may_follow_a_launcher_such_as_ccache(tmp_path: Path) -> None:
    configure(tmp_path, fails=False, CXX="env g++")
