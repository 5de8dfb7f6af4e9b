"""The Lightning example, with more metrics, a resumed checkpoint, and its bug in three forms."""

import inspect
import os
import sys

import lightning
import pytest
import torch
import torch.distributed as dist
from lightning.pytorch.strategies import DDPStrategy

import coll

folder, examples = sys.argv[1:]
sys.path.insert(0, examples)
from lightning_trainer import Classifier, make_loader, train  # noqa: E402


class Recording(Classifier):
    def __init__(self, bug=False):
        super().__init__(bug)
        self.losses = []

    def on_train_batch_end(self, *_):
        self.losses.append(self.trainer.callback_metrics["train_loss"].item())

    def on_validation_epoch_end(self):
        self.log("count", 3 + self.global_rank, sync_dist=True)
        self.log("worst", float(self.global_rank), sync_dist=True, reduce_fx="max")
        self.reduced = self.trainer.strategy.reduce(torch.tensor(3 + 3 * self.global_rank))


class BugInStep(Classifier):
    def on_train_batch_end(self, *_):
        if self.trainer.is_global_zero:
            self.log("step_bug", 1.0, sync_dist=True)


class BugBeforeGoodMetric(Classifier):
    """Only the lines tell rank 0's extra reduction from rank 1's next one."""

    def on_validation_epoch_end(self):
        if self.trainer.is_global_zero:
            self.log("early_bug", 1.0, sync_dist=True)
        self.log("good", 2.0, sync_dist=True)


def run(backend):
    trainer = train(backend, f"{folder}/{backend}", Recording, False)
    assert dist.get_backend() == backend
    resumed = lightning.Trainer(
        accelerator="cpu",
        devices=2,
        strategy=DDPStrategy(process_group_backend=backend),
        max_epochs=4,
        default_root_dir=f"{folder}/{backend}",
        logger=False,
        enable_progress_bar=False,
    )
    saved = trainer.checkpoint_callback.best_model_path
    resumed.fit(model := Recording(), make_loader(256), make_loader(96), ckpt_path=saved)
    dist.destroy_process_group()
    losses = trainer.lightning_module.losses + model.losses
    return losses, model.reduced, dict(trainer.callback_metrics), dict(resumed.callback_metrics)


def names_bug(model_type, metric):
    lines, first = inspect.getsourcelines(model_type)
    line = first + next(index for index, text in enumerate(lines) if f'"{metric}"' in text)
    place = f"at {os.path.basename(inspect.getfile(model_type))}:{line}\n"
    # In the backward pass it arrives through a future, and so as a plain RuntimeError.
    with pytest.raises(RuntimeError, match=place) as raised:
        train("coll", f"{folder}/{metric}", model_type, model_type is Classifier)
    assert not isinstance(raised.value, coll.Error) or raised.value.code == "mismatch"
    dist.destroy_process_group()


theirs, ours = run("gloo"), run("coll")
torch.testing.assert_close(ours, theirs)
losses, reduced, metrics, _ = ours
assert len(losses) == 32 and losses[-1] < losses[0] / 2
assert (reduced, metrics["count"], metrics["worst"]) == (4, 3.5, 1)
print("the losses match")

names_bug(Classifier, "top_score")
names_bug(BugInStep, "step_bug")
os.environ["COLL_CHECK_LINES"] = "1"
names_bug(BugBeforeGoodMetric, "early_bug")
torch.testing.assert_close(run("coll"), theirs)
print("the bugs are named")
