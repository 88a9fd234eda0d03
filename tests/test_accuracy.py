"""The shipped bundle on the test rows, against floors and against what its manifest says."""

import json

import pytest

from agelens.bundle.folder import Folder
from tests.support import run


@pytest.fixture(scope="module")
def measured(research_rows, tmp_path_factory):
    folder, names = tmp_path_factory.mktemp("accuracy"), ("appa", "utkface", "fgnet", "wider")
    for name in names:
        research_rows(name, "test").to_csv(folder / f"{name}.csv", index=False)
    return json.loads(
        run("agelens_train", "evaluate", *(f"{name}.csv" for name in names), "--json", cwd=folder).stdout
    )["sets"]


def test_floors(measured):
    utkface, fgnet, wider = (measured[name] for name in ("utkface", "fgnet", "wider"))
    assert measured["appa"]["mae"] <= 5.8
    assert utkface["mae"] <= 4.6  # its labels are estimates, and give way to true ages
    assert fgnet["mae"] <= 4.3
    assert min(measured["appa"]["coverage"], fgnet["coverage"]) >= 0.84
    assert utkface["gender_accuracy"] >= 0.94
    assert min(utkface["found"], fgnet["found"]) >= 0.99
    assert 0.88 <= utkface["coverage"] <= 0.93
    assert utkface["by_age"]["0-2"]["mae"] < 1
    assert utkface["by_age"]["0-2"]["interval_width"] < utkface["by_age"]["60+"]["interval_width"] / 4
    assert utkface["interval_width"] <= 18
    assert fgnet["by_age"]["0-2"]["coverage"] >= 0.78
    assert wider["recall"] >= 0.87
    assert wider["precision"] >= 0.97


@pytest.mark.parametrize("name", ["appa", "fgnet"])
def test_the_age_check_keeps_its_rate(measured, name):
    check = measured[name]["age_check"]["0.05"]
    assert check["teens_passed_interval"][0] <= 0.05
    assert check["over_30s_passed"] >= 0.85


def test_large_is_as_good_on_true_ages_as_its_manifest_says(large, research_rows, tmp_path):
    research_rows("appa", "test").to_csv(tmp_path / "appa.csv", index=False)
    found = json.loads(run("agelens_train", "evaluate", "appa.csv", "--model", large, "--json", cwd=tmp_path).stdout)
    appa = found["sets"]["appa"]
    assert appa["mae"] == pytest.approx(Folder(large).manifest.metrics["appa"]["mae"], abs=0.02)
    assert appa["mae"] <= 4.7
    assert 0.88 <= appa["coverage"] <= 0.93
    assert appa["age_check"]["0.05"]["over_30s_passed"] >= 0.95


def test_the_manifest_tells_the_truth(measured, estimator):
    for name, figure in (
        ("appa", "mae"),
        ("utkface", "mae"),
        ("utkface", "coverage"),
        ("fgnet", "mae"),
        ("wider", "recall"),
    ):
        assert measured[name][figure] == pytest.approx(estimator.bundle.manifest.metrics[name][figure], abs=0.01)
