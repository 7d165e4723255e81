"""Uploading the zoo."""

from mvdzoo.checkpoints.cards import CARD, CARDS_FOLDER, stamped, zoo_card
from mvdzoo.checkpoints.hub import upload
from mvdzoo.checkpoints.registry import WEIGHTS_FOLDER, list_models


def publish_zoo(namespace: str, *, private: bool = False, overwrite: bool = False) -> list[str]:
    """Upload every zoo model, with its card and pictures, to `namespace/<name>`."""
    urls = []
    for name in list_models():
        files = {path.name: path.read_bytes() for path in (WEIGHTS_FOLDER / name).iterdir()}
        files |= {f"{name}/{p.name}": p.read_bytes() for p in CARDS_FOLDER.glob(f"{name}/*")}
        files[CARD] = stamped(zoo_card(name).read_text("utf-8")).encode()
        repo = f"{namespace}/{name}"
        urls.append(upload(files, repo, private=private, overwrite=overwrite, token=None))
    return urls
