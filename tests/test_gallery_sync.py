import itertools
import os
import shutil
import signal
from collections import Counter

import numpy as np
import pytest
import torch
from helpers import ROOT, pil, python, save
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from torch.nn import functional as F
from torch.testing import assert_close
from typer.testing import CliRunner

from mvdzoo import Gallery
from mvdzoo.cli import app
from mvdzoo.gallery import gallery as gallery_module
from mvdzoo.gallery import syncing
from mvdzoo.gallery.store import Store
from mvdzoo.gallery.syncing import Counts
from mvdzoo.views import picture

posix = pytest.mark.skipif(os.name != "posix", reason="it needs fork or links")


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


@pytest.fixture
def put(images, tmp_path):
    """Saves the pictures from row `start` on under these names, and gives their top folder."""

    def put(names, start=0):
        for row, name in enumerate(names.split(), start):
            save(pil(images[row]), tmp_path / name)
        return tmp_path / names.partition("/")[0]

    return put


@pytest.fixture
def decoded(monkeypatch):
    names, read = [], picture.read_picture
    monkeypatch.setattr(
        picture, "read_picture", lambda x, size: names.append(os.path.basename(x)) or read(x, size)
    )
    return names


@pytest.fixture
def gallery(model, tmp_path):
    return Gallery.open(tmp_path / "shop.gallery", model)


PRODUCTS = " ".join(
    f"shop/{x}_{view}.png" for x in ("mug", "pan", "jar") for view in ("image", "edge")
)


def test_sync_encodes_only_what_is_new_or_changed(gallery, put, decoded, images):
    shop = put("shop/a.png shop/b.png shop/c.png shop/d.png")
    assert gallery.sync(shop) == Counts(added=4)
    decoded.clear()
    (shop / "a.png").touch()
    (shop / "b.png").rename(shop / "e.png")
    (shop / "c.png").unlink()
    put("shop/d.png shop/f.png", 10)
    assert gallery.sync(shop) == Counts(added=1, replaced=1, moved=1, unchanged=1, gone=1)
    assert gallery.sync(shop) == Counts(unchanged=4)
    assert decoded == ["d.png", "f.png"]
    assert gallery.search(images[[0, 1, 10, 11]], 1)[1] == [[f"{x}.png"] for x in "aedf"]


def test_a_renamed_folder_is_the_same_source(gallery, put, decoded, tmp_path):
    gallery.sync(shop := put("shop/a.png shop/b.png shop/c.png shop/d.png"))
    store = shop.rename(tmp_path / "store")
    (store / "d.png").unlink()
    put("store/c.png", 9)
    assert gallery.sync(store) == Counts(replaced=1, moved=2, gone=1)
    assert (decoded[4:], gallery["a.png"].files["image"]) == (["c.png"], store / "a.png")


def test_equal_names_from_other_sources_are_all_kept(gallery, put, tmp_path, images, caplog):
    folders = [put(f"{x}/DCIM/IMG.png", row) / "DCIM" for row, x in enumerate("abc")]
    for start in (3, 5):
        np.savez(file := tmp_path / f"{start}.npz", image=images[start : start + 2, 0].numpy())
        folders.append(file)
    for source in folders * 2:
        gallery.sync(source)
    assert gallery.ids == ["IMG.png", "DCIM/IMG.png", "DCIM (2)/IMG.png", "0", "1", "5", "6"]
    assert "both are kept" in caplog.text
    assert gallery.search(images[:7], 1)[1] == [[name] for name in gallery.ids]
    assert gallery.sync(shutil.copytree(folders[0], tmp_path / "copy")) == Counts(unchanged=1)


def test_an_item_keeps_its_id_as_its_folder_grows(gallery, put):
    gallery.sync(put("shop/mugs/x.png shop/mugs/y.png") / "mugs")
    gallery.sync(put("shop/mugs/x_edge.png shop/mugs/y_edge.png", 2))
    gallery.sync(put("shop/pans/x.png shop/pans/x_edge.png", 4))
    assert sorted(gallery.ids) == ["pans/x", "x.png", "y.png"]
    assert sorted(gallery["x.png"].files) == ["edge", "image"]
    assert gallery["x.png"].columns == {"label": "mugs"}


def test_a_folder_of_changed_photos_makes_no_new_products(gallery, put, images, tmp_path):
    gallery.sync(put(PRODUCTS))
    changed = put("new/mug_edge.png new/pan_edge.png", 10)
    with pytest.raises(ValueError, match=r"mug_edge.png \(of mug\).*--update"):
        gallery.sync(changed)
    assert gallery.sync(changed, update=True) == Counts(replaced=2)
    assert gallery.sync(changed) == Counts(unchanged=2)
    assert sorted(gallery.ids) == ["jar", "mug", "pan"]
    assert gallery["mug"].files == {
        "image": tmp_path / "shop/mug_image.png",
        "edge": changed / "mug_edge.png",
    }
    for query in ({"image": images[:1]}, {"edge": images[10:11]}):
        similarities, ids = gallery.search(query, 1)
        assert (round(similarities.item(), 4), ids) == (1, [["mug"]])
    assert gallery.sync(put("other/jar_edge.png", 20), update=False) == Counts(added=1)


def test_one_photo_of_an_item_changes_and_the_others_stay(gallery, put, images):
    gallery.add(shop := put(PRODUCTS))
    put("shop/mug_edge.png", 10)
    assert gallery.add(shop / "mug_edge.png") == Counts(replaced=1)
    gallery.add({"edge": images[11:12]}, "pan", update=True)
    gallery.add({"edge": images[12:13]}, "jar")
    assert [sorted(gallery[x].files) for x in ("mug", "pan", "jar")] == [
        ["edge", "image"],
        ["image"],
        [],
    ]
    assert gallery.search({"edge": images[10:13]}, 1)[1] == [["mug"], ["pan"], ["jar"]]


def test_a_manifests_ids_replace_and_its_cells_change_without_encoding(gallery, put, decoded):
    shop = put("shop/1.png shop/2.png shop/3.png")
    (table := shop / "items.csv").write_text("sku,image,price\na,1.png,5\nb,2.png,6\n")
    gallery.sync(table)
    table.write_text("sku,image,price\na,1.png,7\n")
    assert gallery.sync(table) == Counts(replaced=1, gone=1)
    assert (gallery.ids, gallery["a"].columns, len(decoded)) == (["a"], {"price": "7"}, 2)
    (shop / "more.csv").write_text("sku,image\na,3.png\n")
    assert gallery.sync(shop / "more.csv") == Counts(replaced=1)
    assert gallery.sync(shop) == Counts(added=2, unchanged=1)


def test_a_version_1_gallery_adopts_its_folder(put, tmp_path):
    path = shutil.copy(ROOT / "tests/gallery_1/named.gallery", tmp_path)
    gallery, shop = Gallery.load(path), put("shop/0.png shop/1.png")
    assert gallery.sync(shop) == Counts(unchanged=2)
    assert (len(gallery), gallery["1.png"].files) == (5, {"image": shop / "1.png"})


def test_index_removes_only_when_asked_and_never_a_whole_missing_source(put, tmp_path):
    line = "index", "edge-mnist", (shop := put("shop/a.png shop/b.png")), "-o", tmp_path / "g"
    run(*line)
    (shop / "a.png").unlink()
    assert "1 of them are gone" in run(*line)
    assert "holds 1 items: 0 added, 0 replaced, 1 unchanged, 1 removed" in run(*line, "--prune")
    for unmount in ((shop / "b.png").unlink, shop.rmdir):
        unmount()
        with pytest.raises((ValueError, FileNotFoundError)):
            run(*line, "--prune")
    assert Gallery.load(tmp_path / "g").ids == ["b.png"]


@posix
def test_items_behind_a_link_to_an_unmounted_disk_stay(gallery, put, tmp_path):
    shop, disk = put("shop/a.png"), put("disk/b.png", 1)
    (shop / "more").symlink_to(disk)
    gallery.sync(shop)
    disk.rename(tmp_path / "unmounted")
    assert (gallery.sync(shop), len(gallery)) == (Counts(unchanged=1), 2)


def test_skipping_unreadable_files_decodes_each_once(gallery, put, decoded, model, tmp_path):
    shop = put(PRODUCTS)
    for name in ("pan_edge", "jar_edge", "jar_image"):
        (shop / f"{name}.png").write_text(name)
    Image.open(shop / "mug_image.png").resize((90, 70)).save(shop / "mug_image.png")
    assert gallery.sync(shop, skip_unreadable=True) == Counts(added=2, skipped=1)
    assert Counter(decoded) == Counter(os.listdir(shop))
    code = model.encode_consistent({v: [shop / f"mug_{v}.png"] for v in ("image", "edge")})
    assert_close(gallery["mug"].code, F.normalize(code)[0], atol=3e-5, rtol=0)
    assert gallery.sync(shop, skip_unreadable=True) == Counts(unchanged=2, skipped=1)


def test_searching_from_the_command_line(put, tmp_path):
    shop, path = put("shop/cats/a.png shop/cats/b.png shop/dogs/c.png"), tmp_path / "g"
    run("index", "edge-mnist", shop, "-o", path)
    found = run("search", "edge-mnist", shop / "cats/a.png", path, "--where", "label=dogs")
    assert [line.split(",")[2] for line in found.splitlines()] == ["id", "dogs/c.png"]
    assert len(run("search", "edge-mnist", path, "--id", "cats/a.png").splitlines()) == 3


@pytest.mark.parametrize("command", ["cluster", "embed", "report"])
def test_no_other_command_writes_over_a_gallery(gallery, put, tmp_path, command):
    shutil.copy(ROOT / "tests/gallery_1/named.gallery", tmp_path / "old")
    for path in (shutil.copy(tmp_path / "shop.gallery", tmp_path / "new"), tmp_path / "old"):
        with pytest.raises(FileExistsError, match="is a gallery"):
            run(command, "edge-mnist", put("shop/a.png"), "-o", path)


def test_embed_writes_the_same_codes_as_parquet(put, tmp_path):
    from pyarrow.parquet import read_table

    for name in ("codes.npz", "codes.parquet"):
        run("embed", "edge-mnist", put(PRODUCTS), "-o", tmp_path / name)
    arrays, table = np.load(tmp_path / "codes.npz"), read_table(tmp_path / "codes.parquet")
    assert table.column_names == ["id", "consistent", "specific_image", "specific_edge"]
    for column, name in zip(table.columns, arrays, strict=True):
        assert column.to_pylist() == arrays[name].tolist()


WATCHED = """
import os, sys
from mvdzoo.cli import main
from mvdzoo.views import picture
read, log = picture.read_picture, open(f"{sys.argv[1]}.{os.environ['RANK']}", "w", 1)
picture.read_picture = lambda path, size: print(path, file=log) or read(path, size)
main()
"""


@posix
@pytest.mark.parametrize("command", ["index", "embed"])
def test_two_processes_share_the_work_and_give_the_same(put, tmp_path, command):
    shop = put(" ".join(f"shop/{row}.png" for row in range(21)))
    (tmp_path / "watched.py").write_text(WATCHED)
    launch = (
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--local-addr=127.0.0.1",
        "--nproc-per-node=2",
    )
    python(*launch, "watched.py", command, "edge-mnist", shop, "-o", "two", cwd=tmp_path)
    run(command, "edge-mnist", shop, "-o", tmp_path / "one")
    shares = [(tmp_path / f"{command}.{rank}").read_text().splitlines() for rank in (0, 1)]
    assert list(map(len, shares)) == [11, 10]
    assert len({*shares[0], *shares[1]}) == 21

    def codes(path):
        if command == "embed":
            return dict(zip(np.load(path)["ids"], np.load(path)["consistent"], strict=True))
        return {name: gallery[name].code for gallery in [Gallery.load(path)] for name in gallery}

    one, two = codes(tmp_path / "one"), codes(tmp_path / "two")
    assert list(one) == list(two)
    assert_close(one, two, atol=1e-4, rtol=0)


def killed_sync(path, model, folder, stop):
    """Sync in a process that saves after each item, and dies at its `stop`-th SQL statement."""
    if child := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    try:
        torch.set_num_threads(1)
        gallery, statements, execute = Gallery.load(path, model), itertools.count(), Store.run
        gallery_module._COMMIT_SECONDS = -1
        syncing._FIRST_PIECE = syncing._LARGEST_PIECE = 1

        def run_or_die(store, statement, *values):
            if store.path and statement.startswith("INSERT") and next(statements) == stop:
                execute(store, "PRAGMA cache_size = 0")  # so that the file is half written
                execute(store, statement, *values)
                os.kill(os.getpid(), signal.SIGKILL)
            return execute(store, statement, *values)

        Store.run = run_or_die
        gallery.sync(folder)
        os._exit(0)
    finally:
        os._exit(1)


@posix
def test_a_killed_run_keeps_its_work_and_the_next_finishes_it(
    gallery, put, model, decoded, tmp_path
):
    shop = put(" ".join(f"shop/{row}.png" for row in range(6)))
    assert killed_sync(tmp_path / "shop.gallery", model, shop, 13) == -signal.SIGKILL
    assert gallery.sync(shop) == Counts(added=2, unchanged=4)
    assert decoded == ["4.png", "5.png"]


ACTIONS = ["write", "write", "delete", "move", "add", "remove", "sync", "kill", "save", "reopen"]


@posix
@given(
    steps=st.lists(st.tuples(st.sampled_from(ACTIONS), st.integers(0, 4)), min_size=8, max_size=16)
)
def test_it_holds_what_a_plain_dict_does(model, images, tmp_path_factory, steps):
    root = tmp_path_factory.mktemp("case")
    path, shop = root / "g", save(pil(images[99]), root / "shop/kept.png").parent
    gallery, files, held, saved = Gallery.open(path, model), {"kept.png": 99}, {}, {}
    codes = F.normalize(model.encode_consistent(images[:101]))
    for row, (action, number) in enumerate(steps):
        name, other = f"{'abcde'[number]}.png", f"{'bcdea'[number]}.png"
        synced = {key: x for key, x in held.items() if key.isdigit()} | files
        if action == "write":
            save(pil(images[row]), shop / name)
            files[name] = row
        elif action == "delete" and name in files:
            (shop / name).unlink()
            del files[name]
        elif action == "move" and name in files:
            (shop / name).replace(shop / other)
            files[other] = files.pop(name)
        elif action == "add":
            gallery.add(images[row : row + 1], [number])
            held[str(number)] = row
        elif action == "remove" and held:
            gallery.remove(leaving := sorted(held)[number % len(held)])
            del held[leaving]
        elif action in ("sync", "kill"):
            if action == "kill":
                gallery.save(path)
                assert killed_sync(path, model, shop, 2 * number) in (0, -signal.SIGKILL)
                for key in (gallery := Gallery.load(path, model)):
                    assert (codes @ gallery[key].code).argmax() in (held.get(key), synced.get(key))
            gallery.sync(shop)
            held, saved = dict(synced), dict(synced)
        elif action == "save":
            gallery.save(path)
            saved = dict(held)
        elif action == "reopen":
            gallery, held = Gallery.load(path, model), dict(saved)
        assert (sorted(gallery.ids), len(gallery)) == (sorted(held), len(held))
        similarities, (ids,) = gallery.search(images[100:101], top=99)
        expected = {key: (codes[100] @ codes[x]).item() for key, x in held.items()}
        assert dict(zip(ids, similarities[0].tolist(), strict=True)) == pytest.approx(
            expected, abs=1e-4
        )
