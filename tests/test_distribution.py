"""The package as users get it: a wheel, a git URL, torch.hub, the README and the examples."""

import re
import shutil
import sysconfig

import pytest
from helpers import ROOT, python

from mvdzoo import list_models

# With -S, Python skips the editable install's path file but can still be given the libraries.
LIBRARIES = sysconfig.get_path("purelib")


def demo_runs_from(source, tmp_path):
    options = ("--no-deps", "--no-build-isolation", "--no-index", "--target", tmp_path / "site")
    python("-m", "pip", "install", *options, source)
    path = f"import sys; sys.path[:0] = [{str(tmp_path / 'site')!r}, {LIBRARIES!r}]\n"
    script = path + "import mvdzoo.cli; print(mvdzoo.__file__); mvdzoo.cli.main()"
    output = python("-S", "-c", script, "demo", cwd=tmp_path, HF_HUB_OFFLINE=1).stdout
    assert output.startswith(str(tmp_path))
    assert float(re.search(r"accuracy ([\d.]+)%", output)[1]) > 98
    return (tmp_path / "generated.png").is_file()


def test_the_wheel_runs_the_demo_offline(tmp_path):
    python("-m", "build", "--no-isolation", "--outdir", tmp_path, ROOT)
    assert demo_runs_from(next(tmp_path.glob("*.whl")), tmp_path)


@pytest.mark.skipif(not (shutil.which("git") and (ROOT / ".git").exists()), reason="needs a clone")
def test_a_git_url_runs_the_demo_offline(tmp_path):
    assert demo_runs_from(f"git+{ROOT.as_uri()}", tmp_path)


def test_torch_hub_needs_no_install(tmp_path):
    script = f"""
import sys; sys.path.append({LIBRARIES!r})
import importlib.util, torch
assert importlib.util.find_spec("mvdzoo") is None
model = torch.hub.load({str(ROOT)!r}, "edge_mnist", source="local")
print(model.cluster(255 - (255 * model.generate([7], seed=0)["image"]).byte()).item())
sys.path.append({str(ROOT)!r})
import hubconf
print(*[n for n, value in vars(hubconf).items() if callable(value) and not n.startswith("_")])
"""
    printed = python("-S", "-c", script, cwd=tmp_path, PYTHONPATH="").stdout.split()
    assert printed == ["7", *(name.replace("-", "_") for name in list_models())]


def test_the_readmes_code_runs(tmp_path):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.DOTALL)
    assert "7, 2, 1" in python("-c", "\n".join(blocks), cwd=tmp_path).stdout


def test_the_digits_example_runs(tmp_path):
    printed = python(ROOT / "examples/digits.py", cwd=tmp_path).stdout
    assert "[7, 2, 1, 0, 4, 1, 4, 9, 5, 9]" in printed
    assert (tmp_path / "styles.png").is_file()


@pytest.mark.backbone
@pytest.mark.public_data
def test_the_photos_example_runs(tmp_path, data_root):
    options = ("--objects", 4, "--effort", 0.05)
    output = python(ROOT / "examples/products.py", data_root, *options, cwd=tmp_path).stdout
    assert "found the right object for 4 of 4" in output
    assert (tmp_path / "run/report.html").is_file()
