"""Computes on this rank's GPU, and prints what CUDA and the kernel say that the rank was given.

With `reduce` the ranks also sum over NCCL. With `hold` each keeps the GPU until it is ended.
"""

import json
import os
import sys
import time

import torch
import torch.distributed as dist

seen = {
    "rank": int(os.environ["PLAUNCH_RANK"]),
    "visible": torch.cuda.device_count(),
    "cpus": sorted(os.sched_getaffinity(0)),
}
if seen["visible"]:
    device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
    torch.cuda.set_device(device)
    card = torch.cuda.get_device_properties(device)
    seen["uuid"] = f"GPU-{card.uuid}"
    seen["pci"] = f"{card.pci_domain_id:04x}:{card.pci_bus_id:02x}:{card.pci_device_id:02x}.0"
    total = torch.arange(1001, device=device).sum()
    if "reduce" in sys.argv:
        dist.init_process_group("nccl", device_id=device)
        dist.all_reduce(total)
        dist.destroy_process_group()
    seen["sum"] = total.item()
print(json.dumps(seen), flush=True)
while "hold" in sys.argv:
    time.sleep(1)
