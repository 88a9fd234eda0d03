"""No command replaces an input, or a file that agelens did not write."""

import pytest

from tests.support import astronaut, run, saved


@pytest.fixture
def home(tmp_path, photo):
    for name in ("P/IMG_1.jpg", "P/best/IMG_1.jpg", "other/IMG_1.jpg", "upload", "family/gran.jpg"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(photo)
    (tmp_path / "labels.csv").write_text("file,age\nP/IMG_1.jpg,78\n")
    (tmp_path / "larr-errors.png").write_bytes(saved(astronaut(), "PNG"))
    (tmp_path / "new.csv.lock").write_text("mine")
    return tmp_path


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def refused(folder, module, command):
    before = contents(folder)
    message = run(module, *command.split(), cwd=folder, status=2).stderr
    assert contents(folder) == before
    assert len(message.splitlines()) == 1
    return message


@pytest.mark.parametrize(
    ("module", "command"),
    [
        ("agelens", "predict P --annotate P/best"),
        ("agelens", "predict P --annotate other"),
        ("agelens", "predict upload --out upload"),
        ("agelens", "predict P --out labels.csv"),
        ("agelens", "predict P --out new.csv"),
        ("agelens", "progress P/IMG_1.jpg --age 30 --family family --out family/gran.jpg"),
        ("agelens", "progress P/IMG_1.jpg --age 30 --out other/IMG_1.jpg"),
        ("agelens_train", "evaluate labels.csv --report labels.csv"),
        ("agelens_train", "evaluate labels.csv --report P/IMG_1.jpg"),
        ("agelens_train", "reproduce larr labels.csv --figures ."),
    ],
)
def test_a_user_s_file_is_kept(home, module, command):
    assert "would be overwritten" in refused(home, module, command)


@pytest.mark.parametrize(
    ("module", "command"),
    [
        ("agelens", "predict P --out r.csv --annotate marked"),
        ("agelens", "predict P --out r.jsonl"),
        ("agelens", "predict P --out r.json"),
        ("agelens", "predict P --out r.txt"),
        ("agelens", "progress upload --age 30 --out young.png"),
        ("agelens", "progress upload --age 30 --out young.jpg"),
        ("agelens_train", "evaluate labels.csv --report report.html"),
    ],
)
def test_a_rerun_replaces_our_own_output(home, module, command):
    run(module, *command.split(), cwd=home)
    first = contents(home)
    run(module, *command.split(), cwd=home)
    assert contents(home) == first


def test_our_own_output_is_kept_when_it_is_an_input(home):
    run("agelens", "predict", "other", "--annotate", "marked", cwd=home)
    (home / "other" / "link.jpg").symlink_to(home / "marked" / "IMG_1.jpg")
    assert "is an input" in refused(home, "agelens", "predict other --annotate marked")
    run("agelens", "progress", "upload", "--age", 30, "--out", "family/young.png", cwd=home)
    assert "is an input" in refused(home, "agelens", "progress upload --age 9 --family family --out family/young.png")


def test_a_mistyped_input_keeps_the_earlier_rows(home):
    run("agelens", "predict", "P", "--out", "r.csv", cwd=home)
    (home / "empty").mkdir()
    assert "does not exist" in refused(home, "agelens", "predict Q --out r.csv")
    assert "No photos" in refused(home, "agelens", "predict empty --out r.csv")


def test_rows_with_a_user_s_own_column_are_kept(home):
    run("agelens", "predict", "P", "--out", "r.csv", cwd=home)
    (home / "r.csv").write_bytes((home / "r.csv").read_bytes().replace(b"\r\n", b",notes\r\n"))
    assert "did not write it" in refused(home, "agelens", "predict P --out r.csv")


def test_a_replaced_output_stays_private(home):
    arguments = ("predict", "other", "--annotate", "marked")
    run("agelens", *arguments, cwd=home)
    (home / "marked" / "IMG_1.jpg").chmod(0o600)
    run("agelens", *arguments, cwd=home)
    assert (home / "marked" / "IMG_1.jpg").stat().st_mode & 0o777 == 0o600


def test_each_photo_gets_a_copy_of_its_own(tmp_path, photo):
    (tmp_path / "P" / "marked").mkdir(parents=True)
    for name in ("a.jpg", "a.png", "a.png.jpg", "marked/mine.jpg", "a"):
        (tmp_path / "P" / name).write_bytes(photo)
    rows = run("agelens", "predict", "P", "--annotate", "P/marked", "--format", "jsonl", cwd=tmp_path).stdout
    assert len(rows.splitlines()) == 4
    assert {path.name for path in (tmp_path / "P" / "marked").glob("a.*")} == {"a.jpg", "a.png.jpg", "a.png.jpg.jpg"}
    assert "would share" in refused(tmp_path, "agelens", "predict P/a P/a.jpg --annotate elsewhere")
