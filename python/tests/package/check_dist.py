"""The packages in build/dist. `tools/dev python` runs these tests with the wheel installed."""

import re
import sys
import tarfile
import zipfile
from email import message_from_bytes
from pathlib import Path

from commands import ROOT, run

(WHEEL,) = (ROOT / "build" / "dist").glob("*.whl")
(SDIST,) = (ROOT / "build" / "dist").glob("*.tar.gz")
RELEASE = SDIST.name.removesuffix(".tar.gz")


def unpacked_module(folder: Path) -> str:
    with zipfile.ZipFile(WHEEL) as wheel:
        return wheel.extract("coll/_native.abi3.so", folder)


def test_one_wheel_serves_every_python() -> None:
    assert WHEEL.name == f"{RELEASE}-cp310-abi3-manylinux_2_28_x86_64.whl"


def test_the_wheel_has_the_sources_the_stubs_and_one_module() -> None:
    sources = {
        str(file.relative_to(ROOT / "python"))
        for file in (ROOT / "python" / "coll").rglob("*")
        if file.is_file() and file.suffix != ".pyc"
    }
    with zipfile.ZipFile(WHEEL) as wheel:
        shipped = {name for name in wheel.namelist() if not re.search(r"dist-info/|/$", name)}
    assert shipped == {*sources, "coll/_native.abi3.so"}


def test_only_the_wheel_requires_nanobinds_library() -> None:
    with zipfile.ZipFile(WHEEL) as wheel:
        metadata = message_from_bytes(wheel.read(f"{RELEASE}.dist-info/METADATA"))
    torch, backend = metadata.get_all("Requires-Dist", [])
    assert re.fullmatch(r"nanobind-backend>=\d+\.\d+", backend)

    with tarfile.open(SDIST) as sdist:
        file = sdist.extractfile(f"{RELEASE}/PKG-INFO")
        assert file is not None
        metadata = message_from_bytes(file.read())
    assert metadata.get_all("Requires-Dist") == [torch]
    assert metadata.get_all("Dynamic") == ["Requires-Dist"]


def test_the_module_searches_no_folder_of_the_build_machine(tmp_path: Path) -> None:
    entries = run("readelf", "--dynamic", unpacked_module(tmp_path))
    assert "(NEEDED)" in entries
    assert not re.search(r"\((RPATH|RUNPATH)\)", entries)


def test_the_module_loads_with_the_runtime_of_gxx_7(tmp_path: Path) -> None:
    runtime = ROOT / "build" / "manylinux" / "libstdc++-7" / "lib" / "libstdc++.so.6"
    folder = str(Path(unpacked_module(tmp_path)).parent)
    program = "import _native; print(open('/proc/self/maps').read())"
    mapped = run(sys.executable, "-c", program, PYTHONPATH=folder, LD_PRELOAD=str(runtime))
    assert set(re.findall(r"libstdc\+\+\.so\S*", mapped)) == {runtime.resolve().name}


def test_the_newest_pytorch_finds_the_backend_with_no_import() -> None:
    program = "import torch.distributed as dist; assert dist.is_backend_available('coll')"
    run(sys.executable, "-c", program)
