"""Fits a line with DistributedDataParallel. Rank 0 saves every step, and a run goes on from what it finds.

The steps that are given as arguments first wait for a file of that name in $GATES.
"""

import os
import socket
import sys
import time
from pathlib import Path

import torch
import torch.distributed as dist

STEPS = 12
CHECKPOINT = Path("ckpt/last.pt")

dist.init_process_group("gloo")
rank, size = dist.get_rank(), dist.get_world_size()
torch.manual_seed(0)
inputs = torch.randn(STEPS, 24, 3, dtype=torch.float64)
model = torch.nn.Linear(3, 1, dtype=torch.float64)
optimizer = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9)
first = 0
if CHECKPOINT.exists():
    saved = torch.load(CHECKPOINT)
    model.load_state_dict(saved["model"])
    optimizer.load_state_dict(saved["optimizer"])
    first = saved["step"]
print(f"start {rank}/{size} on {socket.gethostname()} as {os.environ['LOCAL_RANK']} from {first}", flush=True)

parallel = torch.nn.parallel.DistributedDataParallel(model)
for step in range(first, STEPS):
    if str(step) in sys.argv and not (gate := Path(os.environ["GATES"], str(step))).exists():
        dist.barrier()
        print(f"at {step}", flush=True)
        while not gate.exists():
            time.sleep(0.05)
    batch = inputs[step, rank::size]
    optimizer.zero_grad()
    (parallel(batch) - batch.sum(1, keepdim=True)).square().mean().backward()
    optimizer.step()
    if rank == 0 and len(sys.argv) > 1:
        CHECKPOINT.parent.mkdir(exist_ok=True)
        torch.save({"model": model.state_dict(), "optimizer": optimizer.state_dict(), "step": step + 1}, "saving.pt")
        os.replace("saving.pt", CHECKPOINT)
if rank == 0:
    print(f"loss {(model(inputs[0]) - inputs[0].sum(1, keepdim=True)).square().mean():.8f}")
dist.barrier()
dist.destroy_process_group()
