"""The folder that `fit` writes: a model, `training.json` and `report.html`."""

import hashlib
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from mvdzoo.checkpoints.storage import CONFIG, require_room, write_checkpoint
from mvdzoo.data import MultiViewDataset
from mvdzoo.files import SCRATCH_PREFIX, current, write_atomically
from mvdzoo.groups.guidance import Guidance
from mvdzoo.inference import KnownFeatures
from mvdzoo.model import MultiViewDisentangler
from mvdzoo.training.run import STATE_FOLDER, Run, make_room_for_progress

RECORD, REPORT = "training.json", "report.html"
# The second is how the first release marked its pages.
_PAGE_MARKS = (b'<meta name="generator" content="mvdzoo">', b"<title>mvdzoo report</title>")
_PAGE_HEAD = 2048  # bytes, within which both marks stand


class Fitted(NamedTuple):
    model: MultiViewDisentangler
    record: dict[str, Any]  # for training.json
    features: KnownFeatures | None = None  # of the training items, for the report
    guidance: Guidance | None = None


def require_free(folder: Path, *, report: bool, overwrite: bool) -> None:
    """Refuse a folder in which `fit` would replace something unasked."""
    if folder.exists() and not folder.is_dir():
        raise NotADirectoryError(f"{folder} is a file. Give a folder for the model.")
    make_room_for_progress(folder)
    require_room(folder, overwrite=overwrite or _holds_unfinished_runs_model(folder))
    owners: dict[str, Callable[[Path], bool]] = {RECORD: _is_our_record}
    if report:
        owners[REPORT] = is_our_page
    for name, is_ours in owners.items():
        if (path := folder / name).exists() and not is_ours(path):
            raise FileExistsError(
                f"{path} was not written by mvdzoo. Move it, or choose another folder."
            )


def finish(
    folder: Path,
    fitted: Fitted,
    *,
    run: Run,
    dataset: MultiViewDataset,
    report: bool,
    overwrite: bool,
) -> None:
    """Write the results. The progress goes last, so that a run stopped here can be resumed."""
    require_free(folder, report=report, overwrite=overwrite)  # training may have taken hours
    model, record, features, guidance = fitted
    page, results = folder / REPORT, {**record, "losses": run.history}
    files = model.checkpoint_files() | {RECORD: json.dumps(results).encode()}
    write_atomically(_note(folder, files[CONFIG]), "")
    write_checkpoint(folder, files, overwrite=True)
    model.source = folder.resolve()
    for unfinished_page in folder.glob(f"{SCRATCH_PREFIX}*.html"):
        unfinished_page.unlink()
    if report:
        from mvdzoo.report import write_report  # it is slow to import

        write_report(
            model,
            dataset,
            page,
            losses=run.history,
            held_out=record.get("held_out"),
            features=features,
            fitted_with=guidance,
        )
    elif overwrite and is_our_page(page):
        page.unlink()  # it shows the model that was replaced
    run.discard_progress()


def is_our_page(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        head = file.read(_PAGE_HEAD)
    return any(mark in head for mark in _PAGE_MARKS)


def _is_our_record(path: Path) -> bool:
    try:
        record = json.loads(path.read_bytes())
        return "losses" in record and {"seed", "processes"} <= set(record["settings"])
    except (ValueError, TypeError, KeyError):
        return False


def _holds_unfinished_runs_model(folder: Path) -> bool:
    config = current(folder, CONFIG)
    return config.is_file() and _note(folder, config.read_bytes()).exists()


def _note(folder: Path, config: bytes) -> Path:
    """The file by which a run knows a model as its own. A config has its weights' hash."""
    return folder / STATE_FOLDER / f"{hashlib.sha256(config).hexdigest()}.saved"
