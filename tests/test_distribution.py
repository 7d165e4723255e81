"""The package as users get it: a wheel, a git URL, torch.hub, the README and the examples."""

import re
import runpy
import shutil
import subprocess
import sysconfig
from dataclasses import replace
from importlib import metadata
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT, pil, python, save
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from PIL import Image

from mvdzoo import list_models
from mvdzoo.checkpoints.storage import sha256_of
from mvdzoo.data import public
from mvdzoo.data.public import pose_files
from mvdzoo.training.recipe import tomllib

# With -S, Python skips the editable install's path file but can still be given the libraries.
LIBRARIES = sysconfig.get_path("purelib")
needs_clone = pytest.mark.skipif(
    not (shutil.which("git") and (ROOT / ".git").exists()), reason="needs a clone"
)


@pytest.fixture
def git_as_on_windows(monkeypatch):
    settings = {"COUNT": "1", "KEY_0": "core.autocrlf", "VALUE_0": "true"}
    for name, value in settings.items():
        monkeypatch.setenv(f"GIT_CONFIG_{name}", value)


def hiding_all_but(wanted):
    """Code that hides whatever installing only these packages or modules would not bring."""
    owners = metadata.packages_distributions()
    brought, waiting = set(), [(owners.get(name, [name])[0], "") for name in wanted]
    while waiting:
        name, extra = waiting.pop()
        if (canonicalize_name(name), extra) not in brought:
            brought.add((canonicalize_name(name), extra))
            for need in map(Requirement, metadata.requires(name) or ()):
                if not need.marker or need.marker.evaluate({"extra": extra}):
                    waiting += [(need.name, extra) for extra in ("", *need.extras)]
    names = {"mvdzoo", *(name for name, _ in brought)}
    hidden = [m for m, owner in owners.items() if not names & {*map(canonicalize_name, owner)}]
    return f"""
from importlib.machinery import PathFinder
find = PathFinder.find_spec
PathFinder.find_spec = lambda name, *a: None if name in {hidden} else find(name, *a)
"""


def demo_runs_from(source, tmp_path):
    options = ("--no-deps", "--no-build-isolation", "--no-index", "--target", tmp_path / "site")
    python("-m", "pip", "install", *options, source)
    path = f"import sys; sys.path[:0] = [{str(tmp_path / 'site')!r}, {LIBRARIES!r}]\n"
    script = path + "import mvdzoo.cli; print(mvdzoo.__file__); mvdzoo.cli.main()"
    output = python("-S", "-c", script, "demo", cwd=tmp_path, HF_HUB_OFFLINE=1).stdout
    assert output.startswith(str(tmp_path))
    assert float(re.search(r"accuracy ([\d.]+)%", output)[1]) > 98
    assert (tmp_path / "generated.png").is_file()
    card = "print(model.card)"
    printed = python(
        "-S", "-c", path + readme_code()[0] + card, cwd=tmp_path, HF_HUB_OFFLINE=1
    ).stdout
    return "[7, 2, 1, 0" in printed and "# edge-mnist" in printed


def test_the_wheel_runs_the_demo_offline(tmp_path):
    python("-m", "build", "--no-isolation", "--outdir", tmp_path, ROOT)
    assert demo_runs_from(next(tmp_path.glob("*.whl")), tmp_path)


@needs_clone
def test_a_git_url_runs_the_demo_offline(git_as_on_windows, tmp_path):
    assert demo_runs_from(f"git+{ROOT.as_uri()}", tmp_path)


@needs_clone
def test_torch_hub_needs_only_what_it_declares(git_as_on_windows, images, tmp_path):
    subprocess.run(["git", "clone", "--quiet", ROOT, tmp_path / "clone"], check=True)
    save(pil(255 - images[0]).resize((200, 150)), tmp_path / "seven.jpg")
    declared = runpy.run_path(str(ROOT / "hubconf.py"))["dependencies"]
    script = f"""
import sys; sys.path.append({LIBRARIES!r})
{hiding_all_but(declared)}
import importlib.util, torch
assert importlib.util.find_spec("mvdzoo") is None
def load(name, **options):
    return torch.hub.load("clone", name, source="local", **options)
print(load("edge_mnist", pretrained=True).cluster("seven.jpg").item())
assert not torch.equal(*(load("coil_20", pretrained=p).projection.weight for p in (True, False)))
try:
    load("eth_80")
except RuntimeError as error:
    print(str(error).split()[-1])
sys.path.append("clone")
import hubconf
print(*[n for n, value in vars(hubconf).items() if callable(value) and not n.startswith("_")])
"""
    printed = python("-S", "-c", script, cwd=tmp_path, PYTHONPATH="").stdout.split()
    assert printed == [
        "7",
        "timm",
        "from_pretrained",
        "Text",
        *(name.replace("-", "_") for name in list_models()),
    ]


def test_a_plain_install_needs_no_extra_and_names_a_missing_one(images, tmp_path):
    np.savez(tmp_path / "a.npz", image=images[:24, 0].numpy())
    needs = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["dependencies"]
    plain = [r.name for r in map(Requirement, needs) if not r.marker or r.marker.evaluate()]
    script = f"""
import sys
{hiding_all_but(plain)}
import mvdzoo.cli
for line in (
    "fit a.npz -o run -k 2 --effort 0.01",
    "cluster run a.npz --n-clusters 3",
    "export run -o run.onnx",
):
    try:
        sys.argv[1:] = line.split()
        mvdzoo.cli.main()
    except SystemExit as stop:
        print("exit", stop.code)
from mvdzoo.report import plot_losses
try:
    plot_losses({{"stage": [1.0]}})
except ModuleNotFoundError as error:
    print("exit", error)
"""
    exits = re.findall("^exit (.*)", python("-c", script, cwd=tmp_path).stdout, re.MULTILINE)
    assert exits[:2] == ["0", "0"]
    assert ".[onnx]" in exits[2]
    assert ".[plots]" in exits[3]
    assert (tmp_path / "run/report.html").is_file()


def test_downloads_must_match_their_checksums(images, tmp_path, monkeypatch):
    save(pil(images[0]), tmp_path / "pictures/obj1__0.png")
    archive = Path(shutil.make_archive(tmp_path / "served", "zip", tmp_path / "pictures"))
    monkeypatch.setattr(public, "CACHE", tmp_path / "cache")

    def download(sha256):
        source = replace(public._POSE_SETS["coil-20"], download=(archive.as_uri(), sha256))
        monkeypatch.setitem(public._POSE_SETS, "coil-20", source)
        return public.pose_files("coil-20")

    with pytest.raises(OSError, match="invalid hash"):
        download(public._POSE_SETS["coil-20"].download[1])
    assert not list(public.CACHE.iterdir())
    assert len(download(sha256_of(archive))) == 1


def test_faiss_is_not_used_because_its_openmp_clashes_with_torchs_on_macos():
    files = [ROOT / "pyproject.toml", *ROOT.glob("mvdzoo/**/*.py")]
    assert not [file for file in files if re.search(rb'(import |from |")faiss', file.read_bytes())]


def readme_code():
    return re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.DOTALL)


def test_the_readmes_digits_run(tmp_path):
    assert "7, 2, 1, 0, 4, 1, 4, 9, 5, 9" in python("-c", readme_code()[0], cwd=tmp_path).stdout
    assert (tmp_path / "threes.png").is_file()


@pytest.mark.backbone
@pytest.mark.public_data
def test_the_readmes_photos_run(tmp_path, data_root):
    files = {(name, angle): path for path, name, _, angle in pose_files("coil-100", data_root)}
    (tmp_path / "catalogue").mkdir()
    for number in range(1, 9):
        for view, angle in (("front", 0), ("back", 180)):
            shutil.copy(files[f"obj{number}", angle], tmp_path / f"catalogue/{number}_{view}.png")
    Image.open(files["obj5", 30]).save(tmp_path / "phone.jpg")
    script = readme_code()[1] + "print(ids[0][0], found[0][0], len(groups.unique()))"
    assert python("-c", script, cwd=tmp_path).stdout == "5 4 8\n"  # object 4 is the tomato


@pytest.mark.backbone
def test_the_readmes_fit_runs(images, tmp_path):
    for number, digit in enumerate(images[:4]):
        for view, picture in (("photo", digit), ("sketch", 255 - digit)):
            save(pil(picture).resize((64, 64)), tmp_path / f"pairs/{view}/{number}.png")
    printed = python("-c", readme_code()[2] + "print(*model.view_names)", cwd=tmp_path).stdout
    assert printed == "photo sketch\n"
    assert (tmp_path / "run/report.html").is_file()


def test_the_digits_example_runs(tmp_path):
    printed = python(ROOT / "examples/digits.py", cwd=tmp_path).stdout
    assert "[7, 2, 1, 0, 4, 1, 4, 9, 5, 9]" in printed
    assert (tmp_path / "styles.png").is_file()


@pytest.mark.backbone
@pytest.mark.public_data
def test_the_photos_example_runs(tmp_path, data_root):
    output = python(ROOT / "examples/products.py", data_root, "--objects", 4, cwd=tmp_path).stdout
    assert "found the right object for 4 of 4" in output
    assert "items per group: [3, 3, 3, 3]" in output
    assert "the most suspect back is that of 02-1" in output
