"""What `-o` may and may not replace."""

import codecs
import csv
import os
import re
import stat
import threading
from urllib.parse import unquote

import numpy as np
import pytest
from helpers import pil, python, save
from typer.testing import CliRunner

from mvdzoo import Gallery
from mvdzoo.cli import app
from mvdzoo.files import atomic_path, write_atomically, write_together
from mvdzoo.outputs import file_name, write_table

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX links, pipes and modes")


def run(line):
    assert CliRunner().invoke(app, line.split(), catch_exceptions=False).exit_code == 0


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def inputs(model, images, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("in/a.png", "in/b.png", "elsewhere/c.png"):
        save(pil(images[0]), tmp_path / name)
    (tmp_path / "in/broken.png").write_text("not a picture")
    (tmp_path / "items.csv").write_text("id,image\na,in/a.png\nc,elsewhere/c.png\n")
    np.savez("a.npz", image=images[:5, 0].numpy())
    model.save_pretrained("m")
    model.save_pretrained("other")
    Gallery(model).save("shop.gallery")
    return tmp_path


@pytest.mark.parametrize(
    "line",
    [
        "cluster m items.csv -o items.csv",
        "cluster m items.csv -o in/../elsewhere/c.png",
        "cluster m in --skip-unreadable -o in/broken.png",
        "embed m a.npz -o a.npz",
        "embed m a.npz -o m/model.safetensors",
        "embed m a.npz -o other/model.safetensors",
        "evaluate m items.csv --train a.npz -o a.npz",
        "evaluate m . --public edge-mnist -o a.npz",
        "search m in/a.png items.csv -o in/a.png",
        "search m in/a.png items.csv -o items.csv",
        "report m a.npz -o m/README.md",
        "export m -o m/config.json",
        "generate m -o m/model.safetensors",
        "index m a.npz -o a.npz",
        "search m in/a.png shop.gallery -o shop.gallery",
        "fit a.npz -o a.npz",
        "fit a.npz --base m -o m --overwrite",
    ],
)
def test_a_result_never_replaces_an_input(inputs, line):
    before = contents(inputs)
    with pytest.raises(ValueError, match="replace the input"):
        run(line)
    assert contents(inputs) == before


@posix
@pytest.mark.parametrize("target", ["items.csv", "in/a.png", "m/config.json"])
@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_nor_through_a_link(inputs, target, link):
    link(target, "link")
    with pytest.raises(ValueError, match="replace the input"):
        run("cluster m items.csv -o link")


def test_the_default_report_replaces_no_page_of_another_program(inputs):
    (inputs / "report.html").write_text("my thesis")
    with pytest.raises(FileExistsError, match="not written by mvdzoo"):
        run("report m a.npz")


@pytest.mark.parametrize("out", ["in/clusters.csv", "m/clusters.csv"])
def test_a_result_replaces_an_earlier_one_beside_the_inputs(inputs, out):
    (inputs / out).write_text("earlier")
    run(f"cluster m in --skip-unreadable -o {out}")
    assert (inputs / out).read_text().startswith("id,")


@posix
@pytest.mark.parametrize(
    "write", [write_atomically, lambda path, raw: write_together(path.parent, {path.name: raw})]
)
def test_links_and_modes_are_kept(tmp_path, write):
    shared, link, plain = tmp_path / "shared", tmp_path / "link", tmp_path / "plain"
    link.symlink_to(shared)
    plain.touch()
    write(link, b"first")
    assert shared.stat().st_mode == plain.stat().st_mode
    shared.chmod(0o640)
    write(link, b"second")
    assert link.is_symlink()
    assert (shared.read_bytes(), stat.S_IMODE(shared.stat().st_mode)) == (b"second", 0o640)
    assert len(list(tmp_path.iterdir())) == 3


@posix
def test_a_private_file_is_private_while_it_is_written(tmp_path):
    (tmp_path / "private").touch(0o600)
    with atomic_path(tmp_path / "private") as scratch:
        assert stat.S_IMODE(scratch.stat().st_mode) == 0o600


def test_a_file_is_made_in_its_own_folder_so_that_windows_gives_it_that_acl(tmp_path):
    with atomic_path(tmp_path / "result.csv") as scratch:
        assert scratch.parent == tmp_path.resolve()


@posix
def test_a_named_pipe_is_written_into(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    received = []
    reader = threading.Thread(target=lambda: received.append(pipe.read_bytes()), daemon=True)
    reader.start()
    write_atomically(pipe, "rows")
    reader.join(10)
    assert received == [b"rows"]
    assert pipe.is_fifo()


@posix
def test_a_file_that_the_shell_holds_open_is_appended_to(tmp_path):
    with (tmp_path / "log").open("a") as log:
        print("earlier", file=log, flush=True)
        write_atomically(f"/dev/fd/{log.fileno()}", "rows")
    assert (tmp_path / "log").read_text() == "earlier\nrows"


@pytest.mark.parametrize("text", ["NUL", "com1.a", "aux .x", ".hidden", "dot.", "a:b?", "a\\b"])
def test_a_file_name_is_an_ordinary_one_on_windows_too(text):
    name = file_name(text)
    assert unquote(name) == text
    assert re.fullmatch(r"(?i)(?!nul|com1|aux|\.)[\w% .]*\w", name)


def test_ids_in_any_script_survive_a_cp1252_stdout(images, tmp_path):
    names = ["чашка.png", "杯子.png", "é☕.png"]
    for name in names:
        save(pil(images[0]), tmp_path / name)
    result = python("-m", "mvdzoo", "cluster", "edge-mnist", tmp_path, PYTHONIOENCODING="cp1252")
    assert {line.split(",")[0] for line in result.stdout.splitlines()[1:]} == set(names)


@pytest.mark.parametrize("cell", ["=1+1", "  @SUM(A1)", "\uff1d1", "\n=1"])
def test_a_table_opens_in_excel_as_the_text_that_it_holds(cell, tmp_path):
    write_table(path := tmp_path / "a.csv", ["id"], [["é"], [cell]])
    assert path.read_bytes().startswith(codecs.BOM_UTF8)
    with path.open(encoding="utf-8-sig", newline="") as file:
        assert list(csv.reader(file)) == [["id"], ["é"], [f"'{cell}"]]
    write_table(path, ["id"], [["plain"]])
    assert path.read_bytes() == b"id\nplain\n"
