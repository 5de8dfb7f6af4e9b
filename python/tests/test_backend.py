"""Each program in ranks/ checks its own results, and says so on every rank."""

import json
import re
from pathlib import Path


def test_calls(torchrun, tmp_path):
    trace = tmp_path / "trace.json"
    assert torchrun(3, "calls.py", COLL_TRACE=str(trace)).count("all calls are right") == 3
    events = json.loads(trace.read_text())
    sums = [event for event in events if event["name"] == "all_reduce"]
    assert {event["pid"] for event in sums} == {0, 1, 2}
    assert all(event["args"]["location"].startswith("calls.py:") for event in sums)


def test_failures(torchrun):
    assert torchrun(3, "failures.py").count("all failures are named") == 2


def test_training(torchrun):
    assert torchrun(2, "training.py").count("the weights agree") == 2


def test_ddp(torchrun):
    assert torchrun(2, "ddp.py").count("DDP agrees with Gloo") == 2


def test_manual(torchrun, tmp_path):
    text = (Path(__file__).parents[2] / "docs" / "pytorch.md").read_text()
    program = tmp_path / "manual.py"
    program.write_text(re.findall(r"```python\n(.*?)```", text, re.DOTALL)[0])
    assert torchrun(2, program).count("tensor([1., 1., 1., 1.])") == 2
