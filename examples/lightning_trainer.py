"""A Lightning Trainer on coll, with validation, synchronised metrics and a checkpoint.

    pip install lightning torchmetrics
    python examples/lightning_trainer.py
    python examples/lightning_trainer.py --bug

With --bug, rank 0 alone logs a metric that all ranks must reduce. Under Gloo the job then hangs.
Under coll it stops at once, with an error that names the line.
"""

import argparse
import tempfile

import lightning
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.strategies import DDPStrategy
from torch import Tensor, nn
from torch.utils.data import DataLoader, TensorDataset
from torchmetrics.classification import MulticlassAccuracy, MulticlassAUROC

import coll  # noqa: F401


class Classifier(lightning.LightningModule):
    def __init__(self, bug: bool = False) -> None:
        super().__init__()
        self.bug = bug
        self.layers = nn.Sequential(nn.Linear(16, 64), nn.ReLU(), nn.Linear(64, 4))
        self.accuracy = MulticlassAccuracy(4)
        self.auroc = MulticlassAUROC(4)

    def training_step(self, batch: list[Tensor]) -> Tensor:
        x, y = batch
        loss = nn.functional.cross_entropy(self.layers(x), y)
        self.log("train_loss", loss, sync_dist=True)
        return loss

    def validation_step(self, batch: list[Tensor]) -> None:
        x, y = batch
        scores = self.layers(x)
        self.accuracy.update(scores, y)
        self.auroc.update(scores, y)
        self.log_dict({"accuracy": self.accuracy, "auroc": self.auroc})
        self.log("val_loss", nn.functional.cross_entropy(scores, y), sync_dist=True)
        if self.bug and self.trainer.is_global_zero:
            self.log("top_score", scores.max(), sync_dist=True)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), lr=0.02)


def make_loader(rows: int) -> DataLoader[tuple[Tensor, ...]]:
    x = torch.randn(rows, 16)
    return DataLoader(TensorDataset(x, x[:, :4].argmax(1)), batch_size=16)


def train(backend: str, folder: str, model_type: type[Classifier], bug: bool) -> lightning.Trainer:
    torch.manual_seed(0)
    trainer = lightning.Trainer(
        accelerator="cpu",
        devices=2,
        strategy=DDPStrategy(process_group_backend=backend),  # The one line that chooses coll.
        max_epochs=3,
        callbacks=[ModelCheckpoint(folder, monitor="val_loss")],
        logger=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )
    trainer.fit(model_type(bug), make_loader(256), make_loader(96))
    return trainer


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--backend", default="coll")
    parser.add_argument("--bug", action="store_true")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        trainer = train(given.backend, folder, Classifier, given.bug)
    if trainer.is_global_zero:
        print({name: round(value.item(), 4) for name, value in trainer.callback_metrics.items()})


if __name__ == "__main__":
    main()
