"""Installs from source as users do. Most tests compile the package: `tools/dev installs` runs them.

The git URL has what is committed, and not the changes in the working tree.
"""

from pathlib import Path

import pytest
from commands import ROOT, run

OLDEST = ROOT / "build" / "py-oldest"
NEWEST = ROOT / "build" / "py-newest"

PROGRAM = """
import sys

import torch
import torch.distributed as dist

if torch.__version__ < "2.16":  # Later releases find it through its entry point.
    import coll

dist.init_process_group("coll")
assert sys.modules["coll"].__file__.startswith(sys.prefix)
data = torch.tensor([dist.get_rank() + 1])
dist.all_reduce(data)
sys.stdout.write(f"The sum is {data.item()}.\\n")
dist.destroy_process_group()
"""


class Environment:
    """An empty virtual environment that sees the PyTorch in `base`."""

    def __init__(self, base: Path, folder: Path) -> None:
        self.folder = folder
        self.python = folder / "venv" / "bin" / "python"
        options = "--system-site-packages", "--without-pip"
        run(base / "bin" / "python", "-m", "venv", *options, folder / "venv")

    def install(self, *arguments: str | Path, fails: bool = False, **environment: str) -> str:
        # The compiler searches this after the folders that CMake names, and before the system's.
        hiding = self.folder / "hiding"
        for header in "boost/config.hpp", "boost/asio/io_context.hpp", "nlohmann/json.hpp":
            (hiding / header).parent.mkdir(parents=True, exist_ok=True)
            (hiding / header).write_text("#error The system's copy is hidden.\n")
        return run(
            *(self.python, "-m", "pip", "install", "--no-cache-dir"),
            *("--ignore-installed", "--no-deps", *arguments),
            fails=fails,
            CPLUS_INCLUDE_PATH=str(hiding),
            COLL_PYTHON_CUDA="OFF",
            **environment,
        )

    def check_all_reduce(self, **environment: str) -> str:
        program = self.folder / "program.py"
        program.write_text(PROGRAM)
        torchrun = self.python, "-m", "torch.distributed.run", "--standalone"
        options = "--local-addr=127.0.0.1", "--nproc-per-node=2"
        output = run(*torchrun, *options, program, fails=False, **environment)
        assert output.count("The sum is 3.") == 2, output
        return output


@pytest.fixture(scope="module")
def sdist(tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("sdist")
    manylinux = ROOT / "build" / "manylinux"
    run(manylinux / "bin" / "uv", "build", "--python", manylinux, "--sdist", "-o", folder, ROOT)
    return next(folder.glob("*.tar.gz"))


def test_a_git_url_builds_without_the_systems_boost(tmp_path: Path) -> None:
    environment = Environment(NEWEST, tmp_path)
    commit = run("git", "-C", ROOT, "rev-parse", "HEAD")
    environment.install(f"git+{ROOT.as_uri()}@{commit}")
    environment.check_all_reduce()

    # Only with the package's own types can mypy find this mistake.
    (tmp_path / "typed.py").write_text("import coll\n\nrank: int = coll.Error('').ranks\n")
    mypy = environment.python, "-m", "mypy", "--config-file=", f"--cache-dir={tmp_path / 'mypy'}"
    assert 'has type "list[int]"' in run(*mypy, tmp_path / "typed.py", fails=True)


def test_the_sdist_builds_without_the_systems_boost(tmp_path: Path, sdist: Path) -> None:
    environment = Environment(OLDEST, tmp_path)
    environment.install(sdist)
    environment.check_all_reduce()


def test_a_checkout_builds_with_ucx(tmp_path: Path) -> None:
    environment = Environment(NEWEST, tmp_path)
    environment.install(ROOT, "-C", "cmake.define.COLL_WITH_UCX=ON")
    ucx = {"COLL_TRANSPORT": "ucx", "UCX_TLS": "tcp", "UCX_NET_DEVICES": "lo"}
    output = environment.check_all_reduce(COLL_LOG="info", **ucx)
    assert "ucx by tcp" in output


def test_with_nothing_installed_pip_fetches_cmake_and_asks_for_a_compiler(
    tmp_path: Path, sdist: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.delenv("CXX", raising=False)
    output = Environment(NEWEST, tmp_path).install(sdist, fails=True, PATH="/nonexistent")
    assert "coll needs a C++ compiler" in output
