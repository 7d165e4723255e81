"""The photo models' speed, start and memory. Run it on an idle machine.

python benchmarks/photo_speed.py rates DATA WORK
python benchmarks/photo_speed.py start DATA WORK RELEASED    # a checkout of commit 46e236b
"""

import compileall
import json
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import typer

app = typer.Typer()
MODELS = ("photos", "photos-small")
# What makes torch's own kernels, oneDNN and MKL each keep to AVX2.
AVX2 = {
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
}


@app.command(hidden=True)
def contest(data: Path, work: Path, pictures: int):
    """Print pictures a second from JPEG files, and each model's cosines with its float32 codes."""
    import photo_tasks as tasks
    import torch
    from common import race

    paths = list(tasks.Sets(data, work).test)
    paths = paths[:: len(paths) // pictures][:pictures]
    models = {name: partial(tasks.Model(name).codes, paths) for name in MODELS}

    def in_float32(job, *arguments):
        os.environ["MVDZOO_FLOAT32"] = "1"
        result = job(*arguments)
        del os.environ["MVDZOO_FLOAT32"]
        return result

    script = partial(in_float32, tasks.Script("dinov2").codes, paths)
    times = race(models | {"script": script}, rounds=3)
    figures = {name: {"rate": round(pictures / time, 2)} for name, time in times.items()}
    for name, codes in models.items():
        cosines = torch.cosine_similarity(codes(), in_float32(codes))
        figures[name]["cosine"] = [round(float(x), 4) for x in (cosines.mean(), cosines.min())]
    print(json.dumps(figures))


@app.command()
def rates(data: Path, work: Path, pictures: int = 30):
    """Against the DINOv2 script in float32: by default, and with both kept to AVX2."""
    from common import machine, record

    command = [sys.executable, __file__, "contest", data, work, str(pictures)]
    figures = {
        name: json.loads(subprocess.check_output(command, env=os.environ | settings))
        for name, settings in (("default", {}), ("AVX2", AVX2))
    }
    record("photo_speed", {"rates": figures, "pictures": pictures, "machine": machine()})


def run(folder, *arguments):
    """Seconds and peak megabytes of a command of the package in `folder`."""
    command, began = [sys.executable, "-m", "mvdzoo", *arguments], time.perf_counter()
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen(command, cwd=folder, **quiet)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, command
    return time.perf_counter() - began, usage.ru_maxrss / 1024


@app.command()
def start(data: Path, work: Path, released: Path, rounds: int = 4):
    """One photo through `mvdzoo search photos`, from a new process, in a gallery of its own."""
    photo = min(work.resolve().glob("grocery/catalogue/*"), default=None)
    if photo is None:
        raise typer.BadParameter(f"Unpack {data / 'grocery.zip'} into {work}.")
    folders = {"now": Path(__file__).parent.parent, "released": released}
    with tempfile.TemporaryDirectory() as scratch:
        galleries = {name: Path(scratch, f"{name}.gallery") for name in folders}
        for name, folder in folders.items():
            compileall.compile_dir(folder / "mvdzoo", quiet=1)  # as pip does when it installs
            run(folder, "index", "photos", photo, "-o", galleries[name])
        laps = [
            {
                name: run(at, "search", "photos", photo, galleries[name])
                for name, at in folders.items()
            }
            for _ in range(rounds)
        ]
    from common import record  # only now: a child's peak starts at its parent's size

    best = {name: min(lap[name] for lap in laps) for name in folders}
    record("photo_speed", {"start": {k: [round(t, 2), round(mb)] for k, (t, mb) in best.items()}})


if __name__ == "__main__":
    app()
