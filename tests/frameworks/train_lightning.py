"""usage: python train_lightning.py STRATEGY"""

import sys

import lightning
import torch
from torch.utils.data import DataLoader

from tiny import BATCH, examples, language_model, save_results


class Module(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.model = language_model()
        self.losses = []

    def training_step(self, batch):
        loss = self.model(**batch).loss
        self.losses.append(self.all_gather(loss.detach()).mean().item())
        return loss

    def configure_optimizers(self):
        return torch.optim.AdamW(self.parameters(), lr=0.01)

    def on_train_end(self):
        save_results(self.global_rank, self.losses, self.model)


def main():
    lightning.seed_everything(0)
    trainer = lightning.Trainer(accelerator="cpu", devices=2, strategy=sys.argv[1], max_epochs=1)
    trainer.fit(Module(), DataLoader(examples(), batch_size=BATCH))


if __name__ == "__main__":
    main()
