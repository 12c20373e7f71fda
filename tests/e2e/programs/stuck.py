#!/usr/bin/python3
"""Rank 1 waits in another function than the rest. As under PyTorch, the process has a thread and a new name."""

import os
import threading
import time
from pathlib import Path


def load():
    time.sleep(1000)


def step():
    time.sleep(1000)


Path("/proc/self/comm").write_text("pt_main_thread")
threading.Thread(target=load, daemon=True).start()
print("up", flush=True)
load() if os.environ["RANK"] == "1" else step()
