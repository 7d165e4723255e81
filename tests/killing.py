"""Kill a job at each of its file operations in turn. Run as a script, since it forks."""

import itertools
import json
import os
import shutil
import signal
import sys
import traceback
from dataclasses import replace
from pathlib import Path

import torch
from helpers import TINY

import mvdzoo.report
from mvdzoo import MultiViewDisentangler
from mvdzoo.files import write_atomically
from mvdzoo.training import fit

CHANGES = {"os.rename", "os.remove", "os.mkdir", "os.rmdir", "os.chmod", "os.chown", "os.truncate"}


def killed(job, folder, stop):
    """Whether `job` was still running at its `stop`-th change of a file."""
    operations = itertools.count()

    def watch(event, arguments):
        writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
        if (writes or event in CHANGES) and next(operations) == stop:
            try:
                if writes and arguments[2] & os.O_TRUNC:  # as if it got no further than opening
                    os.open(arguments[0], arguments[2])
            finally:
                os.kill(os.getpid(), signal.SIGKILL)

    if not (child := os.fork()):
        sys.addaudithook(watch)
        try:
            job(folder)
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status in (0, -signal.SIGKILL)
    return bool(status)


def model_in(folder):
    try:
        return MultiViewDisentangler.from_pretrained(folder).checkpoint_files()
    except FileNotFoundError:
        return None


def files_in(folder):
    return {p.name: p.is_dir() or p.read_bytes() for p in folder.iterdir()}


def stops_survived(job, start, folder):
    def reset():
        shutil.rmtree(folder, ignore_errors=True)
        shutil.copytree(start, folder)

    reset()
    job(folder)
    old, new, finished = model_in(start), model_in(folder), files_in(folder)
    assert old != new
    for stop in itertools.count():
        reset()
        if not killed(job, folder, stop):
            break
        assert model_in(folder) in (old, new), stop
        try:
            job(folder)
        except FileExistsError:  # right only if the kill came after the results were complete
            assert ".training" not in files_in(folder), stop
        assert files_in(folder) == finished, stop
    return stop


def main(root):
    def short_report(model, data, path, **options):
        write_atomically(path, f'<meta name="generator" content="mvdzoo">{model.fingerprint()}')

    mvdzoo.report.write_report = short_report
    pictures = torch.rand(12, 1, 16, 16, generator=torch.Generator().manual_seed(0))
    recipe = replace(TINY.scaled(0.05), stages=("contrastive", "partition", "head", "projection"))

    def train(out, k=2, **options):
        return fit(pictures, k, recipe=recipe, out=out, device="cpu", progress=False, **options)

    (empty := root / "empty").mkdir()
    train(used := root / "used", 3)
    model = train(None)
    jobs = {
        "save": (model.save_pretrained, empty),
        "save over": (lambda out: model.save_pretrained(out, overwrite=True), used),
        "fit": (train, empty),
    }
    print(json.dumps({name: stops_survived(*job, root / "out") for name, job in jobs.items()}))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
