"""Downloads from and uploads to the Hugging Face Hub."""

from contextlib import suppress
from pathlib import Path

from huggingface_hub import CommitOperationAdd, HfApi, hf_hub_download
from huggingface_hub.errors import EntryNotFoundError, HfHubHTTPError

from mvdzoo.checkpoints.registry import WEIGHTS_FOLDER, list_models
from mvdzoo.checkpoints.storage import CARD, CONFIG, WEIGHTS


def download_file(repo: str, name: str, revision: str | None) -> Path:
    """The cached file. Its folder is named after the commit that it came from."""
    try:
        return Path(hf_hub_download(repo, name, revision=revision))
    except (HfHubHTTPError, EntryNotFoundError) as error:
        raise FileNotFoundError(
            f"Cannot get {name} from the Hub repo {repo!r} at revision {revision or 'main'!r}, "
            f"and there is no such folder here. {' '.join(str(error).split())}"
        ) from error


def download(repo: str, revision: str | None) -> Path:
    """A folder with the checkpoint's files, all from one commit."""
    folder = download_file(repo, CONFIG, revision).parent
    download_file(repo, WEIGHTS, folder.name)
    with suppress(FileNotFoundError):  # a model needs no card
        download_file(repo, CARD, folder.name)
    return folder


def upload(folder: Path, repo: str, *, private: bool, overwrite: bool, token: str | None) -> str:
    """Upload a checkpoint in one commit, keeping a card that the repo has. Returns its URL."""
    api = HfApi(token=token)
    url = api.create_repo(repo, private=private, exist_ok=True)
    if not overwrite and api.file_exists(url.repo_id, WEIGHTS):
        raise FileExistsError(
            f"{url.repo_id} already holds a model. Choose another repo, or pass overwrite=True."
        )
    kept = {CARD} if api.file_exists(url.repo_id, CARD) else set()
    files = [path for path in sorted(folder.iterdir()) if path.name not in kept]
    additions = [CommitOperationAdd(path.name, path) for path in files]
    api.create_commit(url.repo_id, additions, commit_message="Upload mvdzoo model")
    return str(url)


def publish_zoo(namespace: str, *, private: bool = False, overwrite: bool = False) -> list[str]:
    """Upload every zoo model, with its card and pictures, to `namespace/<name>`."""
    return [
        upload(
            WEIGHTS_FOLDER / name,
            f"{namespace}/{name}",
            private=private,
            overwrite=overwrite,
            token=None,
        )
        for name in list_models()
    ]
