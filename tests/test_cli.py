import csv
import io
import json
import os
import signal
import subprocess
from functools import partial

import numpy as np
import psutil
import pytest
from PIL import Image

from tests.support import admiral, astronaut, both, command, run, saved, wait_until


@pytest.fixture
def album(tmp_path, photo):
    folder = tmp_path / "album"
    (folder / "trip").mkdir(parents=True)
    (folder / "a.jpg").write_bytes(photo)
    (folder / "a.png").write_bytes(saved(both(), "PNG"))
    (folder / "broken.jpg").write_bytes(photo[:5000])
    (folder / "trip" / "wall.JPG").write_bytes(saved(Image.new("RGB", (99, 99))))
    for ignored in ("notes.txt", "._a.jpg"):
        (folder / ignored).write_text("not a photo")
    return folder


def many(folder, count):
    folder.mkdir()
    versions = [saved(each) for each in (admiral(), astronaut(), both())]
    for number in range(count):
        (folder / f"{number:04}.jpg").write_bytes(versions[number % 3] if number != 5 else b"")
    return folder


def test_jsonl_has_the_answers_and_reports_bad_files(album, estimator):
    done = run("agelens", "predict", album, album / "gone.jpg", "--format", "jsonl", status=1)
    rows = {os.path.relpath(row["file"], album): row for row in map(json.loads, done.stdout.splitlines())}
    assert list(rows) == ["a.jpg", "a.png", "broken.jpg", "trip/wall.JPG", "gone.jpg"]
    assert rows["a.png"]["result"] == estimator.predict(album / "a.png").model_dump()
    assert [rows[name]["error"]["code"] for name in ("broken.jpg", "gone.jpg")] == ["unreadable_image", "file_error"]
    assert "broken.jpg" in done.stderr


def test_csv_has_a_row_for_each_face_and_each_file_without(album, tmp_path, estimator):
    run("agelens", "predict", album, "--out", tmp_path / "ages.csv", "--at-least", 21, status=1)
    rows = list(csv.DictReader(io.StringIO((tmp_path / "ages.csv").read_text())))
    assert [(row["face"], bool(row["error"])) for row in rows] == [("0", 0), ("0", 0), ("1", 0), ("", 1), ("", 0)]
    assert float(rows[0]["age"]) == estimator.predict(album / "a.jpg").faces[0].age.years
    assert float(rows[0]["at_least_21"]) > 0.99
    assert sorted(path.name for path in tmp_path.iterdir()) == ["ages.csv", "album"]


def test_odd_names_stay_text(tmp_path, photo):
    names = ["=SUM(1,2).jpg", '[red]"é\x1b[2J\n.jpg', os.fsdecode(b"latin\xe9.jpg")]
    for name in names:
        (tmp_path / name).write_bytes(photo)
    table, comma, lines = (
        run("agelens", "predict", ".", "--format", each, cwd=tmp_path).stdout for each in ("table", "csv", "jsonl")
    )
    assert len(table.splitlines()) == 4
    assert '[red]"é\\x1b[2J\\n.jpg' in table
    assert [row["file"] for row in csv.DictReader(io.StringIO(comma))] == ["./" + names[0], *names[1:]]
    assert [json.loads(line)["file"] for line in lines.splitlines()] == names


def test_annotated_copies_mirror_the_tree_and_are_not_read_again(album):
    for _ in range(2):
        run("agelens", "predict", album, "--annotate", album / "marked", status=1)
    copies = sorted(str(path.relative_to(album / "marked")) for path in (album / "marked").rglob("*.*"))
    assert copies == ["a.jpg", "a.png.jpg", "trip/wall.JPG"]
    assert (np.abs(np.asarray(Image.open(album / "marked" / "a.jpg"), int) - np.asarray(admiral())) > 100).any()


@pytest.mark.parametrize("option", [("--annotate", "."), ("--annotate", ".."), ("--out", "a.jpg")])
def test_photos_are_never_overwritten(album, photo, option):
    run("agelens", "predict", ".", *option, cwd=album, status=2)
    assert (album / "a.jpg").read_bytes() == photo


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_an_interrupted_run_resumes_to_the_same_file(tmp_path, stop):
    folder, out = many(tmp_path / "many", 300), tmp_path / "out.csv"
    arguments = ("predict", folder, "--out", out)
    # A test run in the background inherits a deaf ear to Ctrl-C.
    hearing = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    process = psutil.Popen(command("agelens", *arguments), stderr=subprocess.DEVNULL, preexec_fn=hearing)
    wait_until(lambda: out.exists() and out.stat().st_size > 4000)
    workers = process.children()
    process.send_signal(stop)
    process.wait()
    wait_until(lambda: not any(each.is_running() and each.status() != psutil.STATUS_ZOMBIE for each in workers))
    with out.open("a") as file:
        file.write("half a ro")

    assert "unfinished run" in run("agelens", *arguments, "--coverage", 0.5, status=2).stderr
    assert "Resuming" in run("agelens", *arguments, status=1).stderr
    assert out.read_text() == run("agelens", "predict", folder, "--format", "csv", status=1).stdout


def test_a_local_ray_cluster_gives_the_same_rows(tmp_path):
    pytest.importorskip("ray", reason="needs the ray extra")
    arguments = ("predict", many(tmp_path / "many", 70).name, "--format", "jsonl")
    local, spread = (
        run("agelens", *arguments, *extra, status=1, cwd=tmp_path).stdout for extra in ((), ("--ray", "local"))
    )
    assert len(local.splitlines()) == 70
    assert spread == local
