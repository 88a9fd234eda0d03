import csv
import json
import os
import pty
import socket
import subprocess
import sys
import tracemalloc
from contextlib import suppress
from functools import cache

import av
import cv2
import numpy as np
import pytest

from agelens import AgelensError, Estimator, Limits
from agelens.video.reading import opened
from agelens.video.stills import MOST_STILLS
from bench.filming import film, frames_of, looped
from tests.support import SHARED, admiral, astronaut, command, run

RATE = 10


@cache
def head(who):
    crop = {"a": astronaut().crop((150, 30, 300, 210)), "b": admiral().crop((135, 50, 395, 362))}[who]
    return np.asarray(crop.resize((120, 144)))


def scene(*people, wall=90):
    frame = np.full((240, 480, 3), wall, np.uint8)
    for who, left in people:
        frame[40:184, left : left + 120] = head(who)
    return frame


def still(seconds, *people, **options):
    return [scene(*people, **options)] * round(seconds * RATE)


def spans(tracks):
    return [(track.start, track.end) for track in tracks]


def until_the_error(tracks):
    finished = []
    with pytest.raises(AgelensError, match="damaged or cut short") as error:
        finished.extend(tracks)
    assert error.value.code == "unreadable_video"
    return finished


def rough(frames):
    """With grain, so that a file's bytes are spread evenly over its seconds."""
    random = np.random.default_rng(0)
    return (cv2.add(frame, random.integers(0, 12, frame.shape, np.uint8)) for frame in frames)


@pytest.fixture(scope="module")
def two_shots(tmp_path_factory):
    return film(tmp_path_factory.mktemp("videos") / "two.mp4", still(1, ("a", 100)) + still(1, ("b", 100)))


@pytest.fixture(scope="module")
def clips():
    if not (folder := SHARED / "data" / "clips").is_dir():
        pytest.skip("needs the clips in ../shared/data")
    return folder


@pytest.mark.parametrize("ending", ["mp4", "mov", "mkv", "webm"])
def test_a_still_face_gets_the_answer_of_its_photo_and_no_more_certainty(checking, tmp_path, ending):
    video = film(tmp_path / f"clip.{ending}", still(3, ("a", 100)))
    (track,) = checking.track(video, false_pass=0.05)
    ages = [checking.predict(frame).faces[0].age for frame in list(frames_of(video))[::2]]
    assert (track.track, track.start, track.end, track.frames) == (0, 0, 2.8, 15)
    assert min(age.years for age in ages) - 0.5 <= track.age.years <= max(age.years for age in ages) + 0.5
    assert track.age.high - track.age.low >= 0.97 * min(age.high - age.low for age in ages)
    assert track.age.at_least[0].passed is not None


def halved_wall(frame):
    frame[:, 240:] = 250
    return frame


SCRIPTS = {
    "another face in the same place": (lambda: still(1, ("a", 100)) + still(1, ("b", 100)), [(0, 0.8), (1, 1.8)]),
    "a cut away and back": (
        lambda: still(1, ("a", 100)) + still(0.4, ("b", 100)) + still(1, ("a", 100)),
        [(0, 0.8), (1, 1.2), (1.4, 2.2)],
    ),
    "a cut to another room": (
        lambda: still(1, ("a", 100), wall=200) + [halved_wall(scene(("a", 100), wall=20))] * RATE,
        [(0, 0.8), (1, 1.8)],
    ),
    "a cut after which two have changed places": (
        lambda: still(1, ("a", 100), ("b", 300)) + still(1, ("b", 100), ("a", 300)),
        [(0, 0.8), (0, 0.8), (1, 1.8), (1, 1.8)],
    ),
    "a long gap": (lambda: still(1, ("a", 100)) + still(2) + still(1, ("a", 100)), [(0, 0.8), (3, 3.8)]),
    "a short gap": (lambda: still(1, ("a", 100)) + still(0.6) + still(1, ("a", 100)), [(0, 2.4)]),
    "a flash": (
        lambda: [*still(1, ("a", 100)), cv2.convertScaleAbs(scene(("a", 100)), alpha=1.5), *still(1, ("a", 100))],
        [(0, 2)],
    ),
    "a quick walk": (lambda: [scene(("a", left)) for left in range(0, 360, 30)], [(0, 1)]),
    "one leaves and one stays": (lambda: still(1, ("a", 0), ("b", 300)) + still(3, ("b", 300)), [(0, 0.8), (0, 3.8)]),
    "nobody": (lambda: still(1), []),
}


@pytest.mark.parametrize("name", SCRIPTS)
def test_each_appearance_is_one_track(estimator, tmp_path, name):
    frames, expected = SCRIPTS[name]
    assert spans(estimator.track(film(tmp_path / "clip.mp4", frames()))) == expected


def test_people_who_cross_keep_their_own_answers(estimator, tmp_path):
    frames = [scene(("a", step), ("b", 360 - step)) for step in range(0, 361, 12)]
    tracks = list(estimator.track(film(tmp_path / "clip.mp4", frames)))
    alone = sorted(face.age.years for face in estimator.predict(frames[0]).faces)
    assert spans(tracks) == [(0, 3), (0, 3)]
    assert sorted(track.age.years for track in tracks) == pytest.approx(alone, abs=(alone[1] - alone[0]) / 3)


@pytest.mark.parametrize(("rotation", "mirrored"), [(90, False), (180, False), (-90, False), (0, True), (90, True)])
def test_a_phones_rotation_is_applied(tmp_path, rotation, mirrored):
    upright = scene(("a", 20))
    stored = np.rot90(upright[:, ::-1] if mirrored else upright, -rotation // 90)
    with opened(film(tmp_path / "phone.mov", [stored], rotation=rotation, mirrored=mirrored), 10**6) as video:
        (frame,) = video.frames()
        assert np.abs(frame.pixels().astype(int) - upright).mean() < 3


def test_wide_pixels_are_made_square(estimator, tmp_path):
    squeezed = cv2.resize(scene(("b", 100)), (240, 240), interpolation=cv2.INTER_AREA)
    assert spans(estimator.track(film(tmp_path / "wide.mp4", [squeezed] * 3, pixel_aspect=2))) == [(0, 0.2)]


@pytest.mark.parametrize("ending", ["mp4", "mkv"])
def test_times_are_true_at_a_varying_frame_rate(estimator, tmp_path, ending):
    times = [0, 0.1, 0.2, 0.3, 4, 7.5, 7.6, 9.25]
    video = film(tmp_path / f"screen.{ending}", still(0.5, ("a", 100)) + still(0.3, ("b", 100)), times=times)
    assert spans(estimator.track(video)) == [(0, 4), (7.5, 9.25)]


@pytest.mark.parametrize(
    ("name", "options", "end"),
    [
        ("longer sound.mkv", {"sound": 5}, 1.8),
        ("longer sound.mp4", {"sound": 5}, 1.8),
        ("no stated length.webm", {"live": "1"}, 1.8),
        ("no times.avi", {}, 1.8),
        ("trimmed.mp4", {"times": [step / RATE for step in range(-13, 7)]}, 0.6),
        ("fragments.mp4", {"movflags": "frag_keyframe+empty_moov"}, 1.8),
    ],
)
def test_sound_files_of_every_make_are_not_called_damaged(estimator, tmp_path, name, options, end):
    (track,) = estimator.track(film(tmp_path / name, still(2, ("a", 100)), **options))
    assert track.end == pytest.approx(end, abs=0.11)


def test_a_name_and_a_title_in_latin_1_do_not_matter(estimator, tmp_path, two_shots):
    odd = tmp_path / os.fsdecode(b"caf\xe9 %d.jpg")
    odd.write_bytes(two_shots.read_bytes().replace(b"VideoHandler", b"Vid\xe9oHandler").replace(b"Lavf", b"L\xe4vf"))
    assert list(estimator.track(odd)) == list(estimator.track(two_shots))


@pytest.mark.parametrize("damage", ["cut short", "zeros to the end", "zeros in the middle"])
@pytest.mark.parametrize("ending", ["mp4", "mkv", "webm"])
def test_a_damaged_video_is_an_error_that_keeps_the_finished_tracks(estimator, tmp_path, ending, damage):
    options = {"movflags": "faststart"} if ending == "mp4" else {}
    video = film(tmp_path / f"clip.{ending}", rough(still(1, ("a", 100)) + still(5, ("b", 100))), **options)
    data = bytearray(video.read_bytes())
    start = len(data) // 2
    stop = start + len(data) // 5 if damage == "zeros in the middle" else len(data)
    data[start:stop] = b"" if damage == "cut short" else bytes(stop - start)
    video.write_bytes(data)
    first, second = spans(until_the_error(estimator.track(video)))
    assert (first, second[0]) == ((0, 0.8), 1)
    assert second[1] < 4


def test_broken_bytes_give_tracks_or_a_clear_error(estimator, tmp_path, two_shots):
    random, codes = np.random.default_rng(0), set()
    for _ in range(25):
        data = np.frombuffer(two_shots.read_bytes(), np.uint8).copy()
        data[-random.integers(1, 900, 6)] = random.integers(0, 256, 6)  # in the index, which comes last
        (tmp_path / "broken.mp4").write_bytes(data.tobytes())
        try:
            list(estimator.track(tmp_path / "broken.mp4"))
        except AgelensError as error:
            codes.add(error.code)
    assert "unreadable_video" in codes <= {"unreadable_video", "not_a_video", "too_large"}


def test_only_local_video_files_are_opened(estimator, tmp_path, two_shots, photo):
    (tmp_path / "real.mp4").write_bytes(two_shots.read_bytes())
    os.mkfifo(tmp_path / "pipe.mp4")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/real.mp4"
        playlist = f"#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\n{url}\n#EXT-X-ENDLIST\n".encode()
        files = {
            "list.m3u8": playlist,
            "list.mp4": playlist,
            "joined.mp4": b"ffconcat version 1.0\nfile real.mp4\n",
            "photo.jpg": photo,
        }
        for name, data in files.items():
            (tmp_path / name).write_bytes(data)
        admiral().save(tmp_path / "photo.heic")
        for source in (url, b"bytes", tmp_path, *(tmp_path / name for name in (*files, "pipe.mp4", "photo.heic"))):
            with pytest.raises(AgelensError) as refusal:
                estimator.track(source)
            assert refusal.value.code == "not_a_video", source
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_limits_and_options_are_checked_at_the_call(estimator, two_shots):
    with pytest.raises(AgelensError, match="megapixels"):
        Estimator(estimator.bundle, Limits(max_pixels=1000)).track(two_shots)
    with pytest.raises(AgelensError, match="fps"):
        estimator.track(two_shots, fps=0)
    assert [track.frames for track in estimator.track(two_shots, fps=60)] == [RATE, RATE]


def test_a_long_track_takes_no_more_memory_or_describing_than_a_short_one(estimator, tmp_path, monkeypatch):
    counting, described, peaks = Estimator(estimator.bundle), [], []
    monkeypatch.setattr(counting, "assess", lambda *face: described.append(1) or estimator.assess(*face))
    clip = film(tmp_path / "clip.mp4", still(4, ("a", 100)))
    for times in (2, 16):
        video = looped(clip, times, tmp_path / "long.mp4")
        tracemalloc.start()
        (track,) = counting.track(video)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert track.frames == 20 * times
    assert len(described) <= 2 * MOST_STILLS
    assert peaks[1] < 1.2 * peaks[0]


def test_each_research_clip_has_one_track(estimator, clips):
    """again.mkv also shows a skull on a shirt."""
    for clip in (*clips.glob("*.mpg"), *clips.glob("*.mkv")):
        (track,) = estimator.track(clip)
        assert track.frames >= 0.9 * 5 * track.end > 7, clip


def test_the_skull_on_a_shirt_is_not_reported(estimator, clips):
    for frame in list(frames_of(clips / "again.mkv"))[::3]:
        (face,) = estimator.predict(frame).faces
        assert face.box.y < 120


def test_the_backs_of_heads_have_no_tracks(estimator, clips):
    """Some people show a small profile as they leave, which a good detector may find."""
    tracks = estimator.track(clips / "one-by-one-person-detection.mp4", fps=1)
    assert sum(track.frames for track in tracks) <= 3


def test_cuts_between_speakers_in_one_chair_end_their_tracks(estimator, clips, tmp_path):
    speakers = [list(frames_of(clip))[20:30] for clip in sorted(clips.glob("*.mpg"))]
    order = [0, 1, 0, 2, 0, 3, 0, 4, 0, 5, 1, 2, 1, 3, 1, 4, 1, 5, 2, 3, 2, 4, 2, 5, 3, 4, 3, 5, 4, 5]  # every pair
    video = film(tmp_path / "cuts.mp4", (frame for who in order for frame in speakers[who]), rate=25)
    assert [track.start for track in estimator.track(video)] == pytest.approx(0.4 * np.arange(len(order)))


@pytest.mark.parametrize("name", ["rows.txt", "rows.csv", "rows.json", "rows.jsonl"])
def test_the_command_writes_a_row_a_track_and_may_replace_them(checking, checking_folder, two_shots, tmp_path, name):
    for _ in range(2):
        run("agelens", "track", two_shots, "--out", tmp_path / name, "--model", checking_folder, "--false-pass", 0.05)
    text, tracks = (tmp_path / name).read_text(), list(checking.track(two_shots, false_pass=0.05))
    if name == "rows.csv":
        rows = [(float(row["end"]), float(row["age"]), row["passed_18"]) for row in csv.DictReader(text.splitlines())]
        assert rows == [(track.end, track.age.years, str(track.age.at_least[0].passed).lower()) for track in tracks]
    elif name == "rows.txt":
        assert text.splitlines()[2].split()[:5] == ["1", "1.00", "1.80", "5", str(tracks[1].age.years)]
    else:
        rows = json.loads(text) if name == "rows.json" else list(map(json.loads, text.splitlines()))
        assert rows == [track.model_dump() for track in tracks]


@pytest.mark.parametrize("ending", ["mp4", "mov", "mkv", "webm"])
def test_the_annotated_copy_is_upright_and_keeps_the_times(tmp_path, ending):
    frames, times = still(0.4, ("a", 100)) + still(0.2), [0, 0.1, 0.2, 0.5, 2, 2.1]
    video = film(tmp_path / "phone.mp4", (np.rot90(frame, -1) for frame in frames), times=times, rotation=90)
    for _ in range(2):
        run("agelens", "track", video, "--annotate", copy := tmp_path / f"marked.{ending}")
    drawn = [(np.abs(new.astype(int) - old) > 100).any() for new, old in zip(frames_of(copy), frames, strict=True)]
    assert drawn == [True] * 4 + [False] * 2
    with av.open(copy) as container:
        assert [frame.time for frame in container.decode(video=0)] == pytest.approx(times, abs=0.002)


def test_the_command_keeps_the_rows_and_the_copy_of_a_damaged_video(tmp_path):
    video = film(tmp_path / "clip.mkv", rough(still(1, ("a", 100)) + still(3)))
    video.write_bytes(video.read_bytes()[: video.stat().st_size // 2])
    done = run("agelens", "track", video, "--out", "rows.json", "--annotate", "copy.mp4", cwd=tmp_path, status=1)
    assert "damaged or cut short" in done.stderr
    assert [row["end"] for row in json.loads((tmp_path / "rows.json").read_text())] == [0.8]
    assert len(list(frames_of(tmp_path / "copy.mp4"))) > RATE


@pytest.mark.parametrize(
    "arguments",
    [
        ("clip.mp4", "--annotate", "clip.mp4"),
        ("clip.mp4", "--annotate", "other.mp4"),
        ("clip.mp4", "--annotate", "new.gif"),
        ("clip.mp4", "--out", "new.mp4"),
        ("clip.mp4", "--out", "notes.csv"),
        ("notes.csv", "--out", "rows.csv"),
    ],
)
def test_the_command_overwrites_nothing_when_it_refuses(two_shots, tmp_path, arguments):
    rows = b"track,start,end,frames,age,age_low,gender,gender_confidence\r\n"
    files = {
        "clip.mp4": two_shots.read_bytes(),
        "other.mp4": two_shots.read_bytes(),
        "notes.csv": b"a,b",
        "rows.csv": rows,
    }
    for name, data in files.items():
        (tmp_path / name).write_bytes(data)
    run("agelens", "track", *arguments, cwd=tmp_path, status=2)
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == files


def test_a_terminal_shows_a_bar_and_the_rows(two_shots):
    ours, theirs = pty.openpty()
    subprocess.run(command("agelens", "track", two_shots), stdout=theirs, stderr=theirs, check=True, timeout=120,
                   env=os.environ | {"TERM": "xterm"})  # fmt: skip
    os.close(theirs)
    shown = b""
    with os.fdopen(ours, "rb", buffering=0) as terminal, suppress(OSError):
        while part := terminal.read(4096):
            shown += part
    assert all(text in shown for text in (b"100%", b"0.80", b"1.80"))


def test_without_the_extra_the_command_names_it(two_shots):
    program = "import sys; sys.modules['av'] = None; from agelens.cli.main import main; main()"
    done = subprocess.run([sys.executable, "-c", program, "track", two_shots], capture_output=True, text=True)
    assert (done.returncode, "`video` extra" in done.stderr, "Traceback" in done.stderr) == (2, True, False)


def test_predict_names_the_command_for_a_video_and_counts_those_in_a_folder(two_shots, tmp_path, photo):
    for name in ("a.mp4", "b.MOV", ".hidden.mp4"):
        (tmp_path / name).write_bytes(two_shots.read_bytes())
    (tmp_path / "c.jpg").write_bytes(photo)
    assert "2 videos were skipped. `agelens track`" in run("agelens", "predict", tmp_path).stderr
    os.truncate(tmp_path / "b.MOV", 2**27)
    assert run("agelens", "predict", "a.mp4", "b.MOV", cwd=tmp_path, status=1).stderr.count("`agelens track`") == 2
