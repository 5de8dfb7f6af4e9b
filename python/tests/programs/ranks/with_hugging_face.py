"""Hugging Face's Trainer, under Accelerate, with evaluation and checkpoints."""

import sys

import torch
import torch.distributed as dist
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments

import coll  # noqa: F401


def rows(count):
    starts = torch.randint(32, (count,), generator=torch.Generator().manual_seed(count))
    tokens = (starts[:, None] + torch.arange(12)) % 32
    return [{"input_ids": row, "labels": row} for row in tokens]


def score(given):
    return {"accuracy": (given.predictions.argmax(-1)[:, :-1] == given.label_ids[:, 1:]).mean()}


def run(backend):
    if backend == "coll":
        dist.init_process_group("coll")  # The one line: Accelerate takes the group that it finds.
    arguments = TrainingArguments(
        f"{sys.argv[1]}/{backend}",
        use_cpu=True,
        max_steps=12,
        learning_rate=0.01,
        per_device_train_batch_size=4,
        gradient_accumulation_steps=2,
        logging_steps=1,
        eval_strategy="steps",
        eval_steps=6,
        save_steps=6,
        disable_tqdm=True,
        report_to=[],
    )
    torch.manual_seed(0)
    sizes = {"vocab_size": 32, "n_positions": 16, "n_embd": 32, "n_layer": 2, "n_head": 2}
    model = GPT2LMHeadModel(GPT2Config(**sizes, bos_token_id=0, eos_token_id=0))
    trainer = Trainer(
        model, arguments, train_dataset=rows(64), eval_dataset=rows(19), compute_metrics=score
    )
    trainer.train()
    assert dist.get_backend() == backend and arguments.world_size == 2
    dist.destroy_process_group()
    kept = ("loss", "eval_loss", "eval_accuracy")
    return [{key: log[key] for key in kept if key in log} for log in trainer.state.log_history]


theirs, ours = run("gloo"), run("coll")
torch.testing.assert_close(ours, theirs)
losses = [log["loss"] for log in ours if "loss" in log]
assert len(losses) == 12 and losses[-1] < 0.8 * losses[0], losses
assert sum("eval_accuracy" in log for log in ours) == 2
print("the losses match")
