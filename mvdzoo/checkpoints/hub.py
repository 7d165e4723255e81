"""Downloads from and uploads to the Hugging Face Hub."""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import cast

from huggingface_hub import CommitOperationAdd, HfApi, hf_hub_download
from huggingface_hub.errors import (
    EntryNotFoundError,
    RepositoryNotFoundError,
    RevisionNotFoundError,
)

from mvdzoo.checkpoints.cards import CARD, is_generated, read_card
from mvdzoo.checkpoints.storage import CONFIG, WEIGHTS, require_hash

_NOT_FOUND = (EntryNotFoundError, RepositoryNotFoundError, RevisionNotFoundError)


def download_file(repo: str, name: str, revision: str | None, sha256: str | None = None) -> Path:
    """The cached file. Its folder is named after the commit that it came from."""
    return _checked(
        repo, name, revision, lambda path: require_hash(path, sha256) if sha256 else None
    )


def _checked(repo: str, name: str, revision: str | None, check: Callable[[Path], object]) -> Path:
    """The client trusts its cache, so a file that fails `check` is fetched once more, by force."""

    def fetch(force: bool) -> Path:
        with _failing_as(f"Cannot get {name} from the Hub repo {repo!r} at {revision or 'main'!r}"):
            path = Path(hf_hub_download(repo, name, revision=revision, force_download=force))
        check(path)
        return path

    try:
        return fetch(force=False)
    except ValueError:
        return fetch(force=True)


def download(repo: str, revision: str | None) -> Path:
    """A folder with the checkpoint's files, all from one commit."""
    try:
        config = _checked(repo, CONFIG, revision, _weights_hash)
    except FileNotFoundError as error:
        raise FileNotFoundError(f"There is no folder {repo!r} here. {error}") from error
    folder = config.parent
    download_file(repo, WEIGHTS, folder.name, _weights_hash(config))
    with suppress(FileNotFoundError):  # a model needs no card
        download_file(repo, CARD, folder.name)
    return folder


def _weights_hash(config: Path) -> str | None:
    try:
        return cast(str | None, json.loads(config.read_bytes()).get("weights_sha256"))
    except (ValueError, AttributeError) as error:
        raise ValueError(f"{config} cannot be used: {error}.") from error


def upload(
    files: Mapping[str, bytes], repo: str, *, private: bool, overwrite: bool, token: str | None
) -> str:
    """Upload a checkpoint in one commit, keeping a card that someone wrote. Returns its URL."""
    api, failure = HfApi(token=token), f"The upload to the Hub repo {repo!r} failed"
    with _failing_as(failure):
        url = api.create_repo(repo, private=private, exist_ok=True)
        found = api.model_info(url.repo_id)
    if private and not found.private:  # create_repo leaves a repo that exists as it is
        raise PermissionError(
            f"{url.repo_id} is public, so nothing was uploaded. "
            "Make it private, choose another repo, or pass private=False to publish."
        )
    names = {file.rfilename for file in found.siblings or ()}
    if not overwrite and names & {CONFIG, WEIGHTS}:
        raise FileExistsError(
            f"{url.repo_id} already holds a model. Choose another repo, or pass overwrite=True."
        )
    with _failing_as(failure):
        if CARD in names:
            card = read_card(Path(api.hf_hub_download(url.repo_id, CARD, revision=found.sha)))
            if not is_generated(card or ""):
                files = {name: content for name, content in files.items() if name != CARD}
        additions = [CommitOperationAdd(name, content) for name, content in files.items()]
        api.create_commit(url.repo_id, additions, commit_message="Upload mvdzoo model")
    return str(url)


@contextmanager
def _failing_as(what: str) -> Iterator[None]:
    """One line for whatever the client raises. It passes on the errors of its transports."""
    try:
        yield
    except Exception as error:
        # The client wraps a refusal or a dropped connection in errors that do not name it.
        causes = dict.fromkeys(str(cause) for cause in (error, error.__cause__) if cause)
        kind = FileNotFoundError if isinstance(error, _NOT_FOUND) else OSError
        raise kind(" ".join(f"{what}: {' '.join(causes)}".split())) from error
