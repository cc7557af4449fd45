"""usage: torchrun --nproc-per-node 2 train_accelerate.py"""

import torch
from accelerate import Accelerator
from torch.utils.data import DataLoader

from tiny import BATCH, examples, language_model, save_results


def main():
    accelerator = Accelerator(cpu=True)
    model = language_model()
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)
    batches = DataLoader(examples(), batch_size=BATCH, shuffle=True)
    model, optimizer, batches = accelerator.prepare(model, optimizer, batches)
    losses = []
    for batch in batches:
        loss = model(**batch).loss
        optimizer.zero_grad()
        accelerator.backward(loss)
        optimizer.step()
        losses.append(accelerator.gather(loss.detach()).mean().item())
    save_results(accelerator.process_index, losses, model)
    accelerator.end_training()


if __name__ == "__main__":
    main()
