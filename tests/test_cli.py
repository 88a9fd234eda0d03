import csv
import io
import json
import os
import resource
import signal
import subprocess
from functools import partial

import numpy as np
import psutil
import pytest
from PIL import Image

from agelens import Limits, __version__
from agelens.vision.decode.colour import profile_for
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


@pytest.mark.parametrize(("stop", "format"), [(signal.SIGKILL, "csv"), (signal.SIGINT, "json")])
def test_an_interrupted_run_resumes_to_the_same_file(tmp_path, stop, format):
    folder, out = many(tmp_path / "many", 300), tmp_path / f"out.{format}"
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
    resumed, whole = (
        run("agelens", *arguments, status=1),
        run("agelens", "predict", folder, "--format", format, status=1),
    )
    assert "Resuming" in resumed.stderr
    assert out.read_text() == whole.stdout
    assert resumed.stderr.partition("300 files:")[1:] == ("300 files:", whole.stderr.partition("300 files:")[2])


def test_a_local_ray_cluster_gives_the_same_rows(tmp_path):
    pytest.importorskip("ray", reason="needs the ray extra")
    arguments = ("predict", many(tmp_path / "many", 70).name, "--format", "jsonl")
    local, spread = (
        run("agelens", *arguments, *extra, status=1, cwd=tmp_path).stdout for extra in ((), ("--ray", "local"))
    )
    assert len(local.splitlines()) == 70
    assert spread == local


def test_the_summary_counts_what_the_rows_hold(album):
    done = run("agelens", "predict", album, "--format", "csv", "--max-faces", 1, status=1)
    rows = list(csv.DictReader(io.StringIO(done.stdout)))
    assert list(rows[0])[-3:] == ["flags", "error", "omitted"]
    assert [row["omitted"] for row in rows] == ["0", "1", "", "0"]
    assert "4 files: 1 with no face, 1 with omitted faces, 1 unreadable." in done.stderr
    for band, female, male, _ in map(str.split, done.stderr.splitlines()[-7:]):
        low, high = map(int, band.replace("all", "0+").replace("+", "-200").split("-"))
        inside = [row["gender"] for row in rows if row["age"] and low <= float(row["age"]) < high + 1]
        assert (int(female), int(male)) == (inside.count("female"), inside.count("male"))
    assert "1 omitted" in run("agelens", "predict", album / "a.png", "--max-faces", 1).stdout


def test_max_faces_can_be_raised(tmp_path):
    face = np.asarray(astronaut().crop((140, 30, 310, 200)).resize((80, 80)))
    Image.fromarray(np.tile(face, (15, 14, 1))).save(crowd := tmp_path / "crowd.png")
    answer = json.loads(run("agelens", "predict", crowd, "--max-faces", 1000, "--format", "jsonl").stdout)["result"]
    assert len(answer["faces"]) > 200
    assert [Limits().most_faces(asked) for asked in (None, 5, 1000)] == [200, 5, 1000]
    assert [Limits(max_faces=200).most_faces(asked) for asked in (None, 5, 1000)] == [200, 5, 200]


def test_the_ending_of_out_never_misleads(album, tmp_path):
    for name in ("r.json", "r.jsonl"):
        run("agelens", "predict", album, "--out", tmp_path / name, status=1)
    rows = list(map(json.loads, (tmp_path / "r.jsonl").read_text().splitlines()))
    assert json.loads((tmp_path / "r.json").read_text()) == rows
    assert ".parquet" in run("agelens", "predict", album, "--out", tmp_path / "r.parquet", status=2).stderr
    assert not (tmp_path / "r.parquet").exists()


def test_a_full_disk_for_copies_leaves_the_rows_right(album):
    def full():
        resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))

    arguments = ("predict", album, "--format", "csv")
    done = run("agelens", *arguments, "--annotate", album.parent / "marked", status=2, preexec_fn=full)
    assert "2 of the annotated copies" in done.stderr
    assert done.stdout == run("agelens", *arguments, status=1).stdout
    assert [path.name for path in (album.parent / "marked").rglob("*.*")] == ["wall.JPG"]


def test_a_pipe_is_read_if_it_has_a_writer_and_never_waited_for(tmp_path, photo):
    os.mkfifo(tmp_path / "pipe.jpg")
    arguments = command("agelens", "predict", tmp_path, "/dev/stdin", "--format", "json")
    idle, fed = json.loads(subprocess.run(arguments, input=photo, capture_output=True, timeout=100).stdout)
    assert (idle["error"]["code"], len(fed["result"]["faces"])) == ("empty_image", 1)


DEADLY = """
import os, signal, sys

def die(event, arguments):
    if event == "open" and str(arguments[0]).endswith(".jpg"):
        name = os.path.basename(arguments[0])
        if name == "0007.jpg" or (name == "0002.jpg" and not os.path.exists(once := arguments[0] + ".died")):
            if name == "0002.jpg":
                os.mkdir(once)
            os.kill(os.getpid(), signal.SIGKILL)

sys.addaudithook(die)
"""


@pytest.mark.parametrize("ray", [(), ("--ray", "local")], ids=["cores", "ray"])
def test_a_run_outlives_its_workers_and_names_the_file_that_kills_them(tmp_path, ray):
    if ray:
        pytest.importorskip("ray", reason="needs the ray extra")
    arguments = ("predict", many(tmp_path / "many", 10), "--format", "json")
    expected = json.loads(run("agelens", *arguments, status=1).stdout)
    (tmp_path / "sitecustomize.py").write_text(DEADLY)
    path = os.pathsep.join([str(tmp_path), *os.environ.get("PYTHONPATH", "").split(os.pathsep)])
    rows = json.loads(run("agelens", *arguments, *ray, status=1, env=os.environ | {"PYTHONPATH": path}).stdout)
    assert (tmp_path / "many" / "0002.jpg.died").exists()
    assert "died" in rows[7]["error"]["detail"]
    assert rows[:7] + rows[8:] == expected[:7] + expected[8:]


@pytest.mark.parametrize(
    ("arguments", "made"),
    [
        ("progress wide.png --age 70 --out old.png", "old.png"),
        ("progress wide.png --age 70 --out old.jpg", "old.jpg"),
        ("predict wide.png --annotate marked", "marked/wide.png.jpg"),
    ],
)
def test_a_picture_keeps_its_colour_profile_and_is_still_known_as_ours(tmp_path, arguments, made):
    profile = profile_for(12)[4:] + np.random.default_rng(0).bytes(70_000)
    profile = (len(profile) + 4).to_bytes(4) + profile
    astronaut().save(tmp_path / "wide.png", icc_profile=profile)
    for _ in range(2):
        run("agelens", *arguments.split(), cwd=tmp_path)
    picture = Image.open(tmp_path / made)
    assert picture.info["icc_profile"] == profile
    assert np.abs(np.asarray(picture, int) - astronaut())[300:].mean() < (1e-9 if made == "old.png" else 4)


@pytest.mark.parametrize("module", ["agelens", "agelens_train"])
def test_version(module):
    assert run(module, "--version").stdout == f"agelens {__version__}\n"
