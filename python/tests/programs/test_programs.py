"""Whole programs. Each in ranks/ runs under Gloo and then under coll, and compares the losses."""

from pathlib import Path

PROGRAMS = Path(__file__).parent / "ranks"
EXAMPLES = Path(__file__).parents[3] / "examples"


def test_lightning(torchrun, tmp_path):
    output = torchrun(2, PROGRAMS / "with_lightning.py", tmp_path, EXAMPLES)
    assert output.count("the losses match") == 2
    assert output.count("the bugs are named") == 2


def test_hugging_face(torchrun, tmp_path):
    assert torchrun(2, PROGRAMS / "with_hugging_face.py", tmp_path).count("the losses match") == 2


def test_fsdp2_and_pipeline(torchrun):
    assert torchrun(2, PROGRAMS / "model_parallel.py").count("the losses match") == 2


def test_restarts(torchrun, tmp_path):
    output = torchrun(2, PROGRAMS / "restarted.py", tmp_path, options=["--max-restarts=2"])
    assert output.count("the losses match after 2 restarts") == 2
