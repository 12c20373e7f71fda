"""Fits a line with Lightning, on two hosts with two devices each."""

import socket

import lightning
import torch


class Line(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(3, 1)

    def training_step(self, batch, _=None):
        return (self.layer(batch) - batch.sum(1, keepdim=True)).square().mean()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.05)


torch.manual_seed(0)
inputs, model = torch.randn(96, 3), Line()
quiet = dict(logger=False, enable_checkpointing=False, enable_progress_bar=False, enable_model_summary=False)
trainer = lightning.Trainer(accelerator="cpu", devices=2, num_nodes=2, strategy="ddp", max_epochs=2, **quiet)
trainer.fit(model, torch.utils.data.DataLoader(inputs, batch_size=4))
print(f"start {trainer.global_rank}/{trainer.world_size} on {socket.gethostname()} as {trainer.local_rank} from 0")
if trainer.is_global_zero:
    print(f"loss {model.training_step(inputs):.6f}")
