"""What `fit` and `evaluate` say of a refit, against what the served pipeline does."""

import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from agelens import Estimator
from agelens.bundle.fitted_on import PhotoDigests
from agelens.bundle.folder import FITTED_ON, Folder
from agelens.bundle.stored import freeze
from agelens.bundle.writing import Draft
from agelens_train.datasets import splits
from agelens_train.evaluation.decisions import minor_search, share_interval
from agelens_train.evaluation.seen import HELD_OUT, fitted_on
from agelens_train.fitting.fit import base_network, fit_bundle
from agelens_train.inputs import Inputs
from tests.support import run

SHIFT = 6  # years added to every label, which no base can know of


@pytest.fixture(scope="module")
def work(tmp_path_factory, research_rows):
    folder = tmp_path_factory.mktemp("honesty")
    rows = research_rows("utkface", "val").query("6 <= age <= 30").sample(180, random_state=0)
    table = pd.DataFrame({"Photo": rows["file"], "Age": rows["age"] + SHIFT, "Participant": np.arange(180) // 2})
    Image.new("RGB", (200, 200), "grey").save(folder / "blank.png")
    mine = pd.concat([table[:120], pd.DataFrame([("blank.png", 30, 999)], columns=table.columns)])
    mine.assign(Notes="").to_csv(folder / "mine.csv", index=False)
    table[120:].to_csv(folder / "others.csv", index=False)
    return folder


def train(work, *arguments):
    return run("agelens_train", *arguments, cwd=work).stdout


@pytest.fixture(scope="module")
def printed(work):
    return train(work, "fit", "mine.csv", "--out", "refit")


@pytest.fixture(scope="module")
def compared(work, printed):
    options = ("--model", "refit", "--compare", "default", "--json", "--report", "compared.html")
    return json.loads(train(work, "evaluate", "mine.csv", "others.csv", *options))


def refitted(work, base, table="mine.csv", **columns):
    rows = Inputs.read([work / table]).faces(base.stage("detector"), work / ".agelens-cache").assign(**columns)
    return rows, fit_bundle(rows, base, base_network(base), "group-lasso", work / ".agelens-cache")


def test_fit_says_and_stores_what_it_used_and_gained(work, printed):
    manifest = Folder(work / "refit").manifest
    used, figures = manifest.training_data[FITTED_ON]["mine"], manifest.metrics[HELD_OUT]
    assert 110 <= used["photos"] == figures["photos"] <= 120
    assert f"used {used['photos']} photos of {used['people']} people" in printed
    assert "Participant (as group). Ignored: Notes." in printed
    assert re.search(rf"before .* {figures['before']['mae']:.2f} .*\nafter .* {figures['mae']:.2f} ", printed)
    assert "photos like yours" in printed


def test_before_is_what_the_base_serves(work, printed):
    served = json.loads(train(work, "evaluate", "mine.csv", "--json"))["sets"]["mine"]
    before = Folder(work / "refit").manifest.metrics[HELD_OUT]["before"]
    assert before["mae"] == pytest.approx(served["mae"], abs=0.15)
    assert before["coverage"] == pytest.approx(served["coverage"], abs=0.04)


def test_adaptation_learns_shifted_labels_and_after_holds_for_new_people(work, compared):
    ours, base = compared["sets"]["others"], compared["compared"]["sets"]["others"]
    assert ours["bias"] - base["bias"] > SHIFT / 2
    assert ours["mae"] < base["mae"] - 1
    assert Folder(work / "refit").manifest.metrics[HELD_OUT]["mae"] == pytest.approx(ours["mae"], rel=0.35)


def test_the_method_that_adapts_the_base_learns_shifted_labels(work, monkeypatch):
    monkeypatch.setattr("agelens_train.fitting.heads.clearly_lower", lambda *_: False)
    rows = Inputs.read([work / "mine.csv"]).faces(Folder().stage("detector"), work / ".agelens-cache")
    draft = fit_bundle(rows, Folder(), base_network(Folder()), None, work / ".agelens-cache")
    assert draft.settings["heads"]["method"] == "adapted"
    assert draft.metrics[HELD_OUT]["change"]["mae_interval"][1] < -0.5


def test_both_bundles_are_scored_without_the_photos_that_one_was_fitted_on(work, compared):
    assert compared["fitted_on"][compared["model"]]["photos"] == {"mine": 121}
    for sets in (compared["sets"], compared["compared"]["sets"]):
        assert {name: each["photos"] for name, each in sets.items()} == {"others": 60}
    page = (work / "compared.html").read_text()
    assert "Left out 121 photos of mine" in page
    assert 'alt="Reliability of confidence, at_least"' in page  # there are no gender labels


def test_with_only_renamed_training_photos_evaluate_points_to_the_held_out_figures(work, printed, tmp_path):
    shutil.copy(pd.read_csv(work / "mine.csv")["Photo"][0], tmp_path / "renamed.jpg")
    (tmp_path / "again.csv").write_text("file,age\nrenamed.jpg,20\n")
    said = train(tmp_path, "evaluate", "again.csv", "--model", work / "refit", "--report", "report.html")
    error = f"{Folder(work / 'refit').manifest.metrics[HELD_OUT]['mae']:.2f}"
    for text in (said, (tmp_path / "report.html").read_text()):
        assert "No photo is left to score" in text
        assert error in text


def test_a_refit_of_a_refit_knows_both_sets_and_claims_nothing_on_the_base_s_photos(work, printed):
    base = Folder(work / "refit")
    others, draft = refitted(work, base, "others.csv")
    mine, again = refitted(work, base)
    assert draft.stages[FITTED_ON].holds([*others["path"], *mine["path"]]).all()
    assert not fitted_on(base, others).any()
    assert HELD_OUT in draft.metrics
    assert HELD_OUT not in again.metrics


def test_val_rows_that_only_calibrated_stay_scorable_and_a_base_without_heads_has_no_before(
    work, tmp_path, monkeypatch
):
    monkeypatch.setattr(splits, "_ENOUGH_VAL", 30)
    Draft().inherit(Folder(), ("detector", "descriptor", "quality")).write(tmp_path)
    rows, draft = refitted(
        work,
        Folder(tmp_path),
        split=lambda rows: np.where(rows.index < 40, "val", "train"),
        gender=lambda rows: rows.index % 2.0,
    )
    assert draft.stages[FITTED_ON].holds(rows["path"]).tolist() == (rows["split"] == "train").tolist()
    assert draft.metrics[HELD_OUT]["photos"] == 40
    assert "before" not in draft.metrics[HELD_OUT]


def test_the_record_holds_no_name_and_serving_never_reads_it(work, printed, tmp_path):
    bundle = shutil.copytree(work / "refit", tmp_path / "refit")
    assert not any(
        b".jpg" in file.read_bytes() for file in bundle.iterdir() if file.suffix == ".json" or FITTED_ON in file.name
    )
    (bundle / f"{FITTED_ON}.npz").unlink()
    assert Estimator(bundle).bundle.id == Folder(work / "refit").id


def test_the_record_is_small_and_exact(tmp_path):
    files = [tmp_path / str(number) for number in range(3000)]
    for file in files:
        file.write_text(file.name)
    record = PhotoDigests.of(files[:1000], PhotoDigests.of(files[500:2000]))
    assert record.holds([*files, tmp_path / "gone"]).tolist() == [True] * 2000 + [False] * 1001
    assert len(freeze(FITTED_ON, record)[1][f"{FITTED_ON}.npz"]) < 2000 * 200_000 / 35_000


def test_the_age_check_s_figures_are_the_served_verdicts(work, compared):
    estimator, table = Estimator(work / "refit"), pd.read_csv(work / "others.csv")
    checks, faces = compared["sets"]["others"]["age_check"], estimator.bundle.calibration.held_out
    teens = np.count_nonzero((faces.true_ages >= 13) & (faces.true_ages < 18)) // faces.copies
    assert list(checks) == [str(rate) for rate in (0.02, 0.05, 0.1) if rate * (teens + 1) >= 1] != []
    for rate, check in checks.items():
        found = table["Photo"].map(lambda path, rate=rate: estimator.predict(path, false_pass=float(rate)).faces)
        passed = found[found.map(bool)].map(lambda faces: faces[0].age.at_least[0].passed)
        assert check["teens_passed"] == pytest.approx(passed[table["Age"].between(13, 17)].mean(), abs=1e-4)
        assert check["adults_refused"] == pytest.approx(1 - passed[table["Age"] >= 18].mean(), abs=1e-4)
        assert check["over_30s_passed"] == pytest.approx(passed[table["Age"] >= 30].mean(), abs=1e-4)
    assert "Minors passed against adults refused" in (work / "compared.html").read_text()


def test_estimated_ages_are_not_pooled_and_judge_no_decision(work):
    table = pd.read_csv(work / "others.csv").sort_values("Age")
    for start, name in enumerate("abc"):
        table[start::12].to_csv(work / f"{name}.csv", index=False)
    sets = json.loads(train(work, "evaluate", "a.csv", "b.csv", "--estimated", "c.csv", "--json"))["sets"]
    assert sets["all with exact ages"]["photos"] == sets["a"]["photos"] + sets["b"]["photos"]
    assert ["minor_search" in sets[name] for name in "abc"] == [True, True, False]


def test_the_search_for_minors_counts_a_photo_with_no_face_both_ways():
    labels = [(3, 9), (17, 17), (17, 17), (12, 12), (10, 19), (18, 18), (20, 29), (40, 40), (50, 50), (60, 60)]
    adult = [0.0, 0.95, 0.94, np.nan, 1.0, 0.5, 0.96, np.nan, 1.0, 1.0]
    answers = pd.DataFrame(labels, columns=["low", "high"]).assign(adult=adult, unit=range(10))
    found = {name: value for name, value in minor_search(answers)["0.95"].items() if "interval" not in name}
    assert found == {
        "minors": 4,
        "adults": 5,
        "minors_missed": 1 / 4,
        "adults_flagged": 2 / 5,
        "minors_missed_faces_only": 2 / 4,
        "adults_flagged_faces_only": 1 / 5,
    }


def test_none_of_twenty_is_not_taken_for_never():
    assert share_interval(pd.Series([False] * 20), pd.Series(range(20))) == pytest.approx([0, 0.161], abs=0.001)
