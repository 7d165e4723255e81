"""What the benchmark scripts share."""

import json
import platform
import subprocess
import sys
import time
from pathlib import Path

import torch

from mvdzoo.files import write_atomically

ROOT = Path(__file__).parent.parent
RESULTS = ROOT / "benchmarks" / "results"


def read_result(name):
    path = RESULTS / f"{name}.json"
    return json.loads(path.read_text()) if path.exists() else {}


def record(name, figures):
    """Add figures to `results/<name>.json`."""
    print(json.dumps(figures), flush=True)
    merged = json.dumps(read_result(name) | figures, indent=1)
    write_atomically(RESULTS / f"{name}.json", merged + "\n")


def machine():
    return {
        "cpu": platform.machine(),
        "threads": torch.get_num_threads(),
        "torch": torch.__version__,
    }


def python(*arguments):
    """What a new Python process prints."""
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, check=True, capture_output=True).stdout


def seconds(work):
    start = time.perf_counter()
    work()
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter() - start


def race(contenders, rounds=5):
    """Each contender's best time, taking turns so that all meet the same conditions."""
    times = [{name: seconds(work) for name, work in contenders.items()} for _ in range(rounds + 1)]
    return {name: min(lap[name] for lap in times[1:]) for name in contenders}
