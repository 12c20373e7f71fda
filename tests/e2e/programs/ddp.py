"""One step of DistributedDataParallel: the gradient is the mean of the ranks' inputs."""

import sys

import torch
import torch.distributed as dist

dist.init_process_group("gloo")
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1, bias=False))
model(torch.tensor([[float(sys.argv[1]) * (dist.get_rank() + 1)]])).sum().backward()
print(f"{dist.get_world_size()} ranks, gradient {model.module.weight.grad.item()}")
dist.barrier()
