"""The shipped bundle on the test rows, against floors and against what its manifest says."""

import json

import pytest

from tests.support import run


@pytest.fixture(scope="module")
def measured(research_rows, tmp_path_factory):
    folder, names = tmp_path_factory.mktemp("accuracy"), ("utkface", "fgnet", "wider")
    for name in names:
        research_rows(name, "test").to_csv(folder / f"{name}.csv", index=False)
    return json.loads(
        run("agelens_train", "evaluate", *(f"{name}.csv" for name in names), "--json", cwd=folder).stdout
    )["sets"]


def test_floors(measured):
    utkface, fgnet, wider = (measured[name] for name in ("utkface", "fgnet", "wider"))
    assert utkface["mae"] <= 4.5
    assert fgnet["mae"] <= 4.5
    assert utkface["gender_accuracy"] >= 0.94
    assert min(utkface["found"], fgnet["found"]) >= 0.99
    assert 0.88 <= utkface["coverage"] <= 0.93
    assert utkface["by_age"]["0-2"]["mae"] < 1
    assert utkface["by_age"]["0-2"]["interval_width"] < utkface["by_age"]["60+"]["interval_width"] / 4
    assert utkface["interval_width"] <= 18
    assert fgnet["by_age"]["0-2"]["coverage"] >= 0.78
    assert wider["recall"] >= 0.82
    assert wider["precision"] >= 0.97


def test_the_manifest_tells_the_truth(measured, estimator):
    for name, figure in (("utkface", "mae"), ("utkface", "coverage"), ("fgnet", "mae"), ("wider", "recall")):
        assert measured[name][figure] == pytest.approx(estimator.bundle.manifest.metrics[name][figure], abs=0.01)
