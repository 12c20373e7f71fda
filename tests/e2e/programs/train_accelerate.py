"""Fits a line with accelerate."""

import socket

import torch
from accelerate import Accelerator

own = Accelerator(cpu=True)
torch.manual_seed(0)
inputs, line = torch.randn(96, 3), torch.nn.Linear(3, 1)
batches = torch.utils.data.DataLoader(inputs, batch_size=4)
model, optimizer, batches = own.prepare(line, torch.optim.SGD(line.parameters(), lr=0.05), batches)
for batch in batches:
    optimizer.zero_grad()
    own.backward((model(batch) - batch.sum(1, keepdim=True)).square().mean())
    optimizer.step()
print(f"start {own.process_index}/{own.num_processes} on {socket.gethostname()} as {own.local_process_index} from 0")
if own.is_main_process:
    print(f"loss {(line(inputs) - inputs.sum(1, keepdim=True)).square().mean():.6f}")
own.wait_for_everyone()
own.end_training()
