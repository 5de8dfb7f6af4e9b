"""usage: main.py PART[:CHECK]...

Checks the backend on CUDA tensors. The parts are results, streams, training and failures. Each
check has new processes, since a failed kernel leaves its process no GPU. `run pytorch` starts this.
"""

import faulthandler
import importlib
import multiprocessing
import os
import sys
import tempfile
import time
from datetime import timedelta

import torch
import torch.distributed as dist
from support import IS_STAND_IN, Rank, cuda

import coll  # noqa: F401


def run_rank(check, number, folder):
    faulthandler.dump_traceback_later(check.seconds + 10, exit=True)
    torch.set_num_threads(1)
    os.environ.update(check.environment)
    log = os.path.join(folder, f"{number}.txt")
    os.dup2(os.open(log, os.O_WRONLY | os.O_CREAT), 2)
    device = torch.device("cpu") if IS_STAND_IN else torch.device(number % cuda.device_count())
    cuda.set_device(device)
    store = dist.FileStore(os.path.join(folder, "store"), -1)
    timeout = timedelta(seconds=check.seconds)
    dist.init_process_group(
        "coll", store=store, rank=number, world_size=check.ranks, timeout=timeout
    )
    check(Rank(number, check.ranks, device, store, log))
    if dist.is_initialized():
        dist.destroy_process_group()


def passes(check):
    # A fork spares each rank the import of PyTorch. This process never uses CUDA.
    context = multiprocessing.get_context("fork")
    start = time.monotonic()
    with tempfile.TemporaryDirectory() as folder:
        ranks = [
            context.Process(target=run_rank, args=(check, number, folder))
            for number in range(check.ranks)
        ]
        for each in ranks:
            each.start()
        for each in ranks:
            each.join()
        is_good = all(each.exitcode == 0 for each in ranks)
        name, seconds = check.__name__.replace("_", " "), time.monotonic() - start
        print("passed" if is_good else "FAILED", f"in {seconds:4.1f} s: {name}")
        for number, each in enumerate([] if is_good else ranks):
            with open(os.path.join(folder, f"{number}.txt"), errors="replace") as log:
                print(f"--- rank {number} ended with status {each.exitcode}\n{log.read()}")
    sys.stdout.flush()
    return is_good


def main(parts):
    os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"  # The usual check would spoil a fork.
    if not IS_STAND_IN and not cuda.is_available():
        sys.exit(f"Skipped: PyTorch {torch.__version__} finds no GPU, or is not built for CUDA")
    where = "CPU tensors and the CPU stand-in, not a GPU" if IS_STAND_IN else "CUDA tensors"
    print(f"PyTorch {torch.__version__}, with {where}", flush=True)
    checks = []
    for part in parts:
        module, _, name = part.partition(":")
        found = vars(importlib.import_module(module)).values()
        checks += [each for each in found if hasattr(each, "ranks") and name in each.__name__]
    outcomes = [passes(each) for each in checks]
    sys.exit(0 if outcomes and all(outcomes) else 1)


if __name__ == "__main__":
    main(sys.argv[1:])
