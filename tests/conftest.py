import pandas as pd
import pytest
from hypothesis import settings

from agelens import Estimator
from tests.support import SHARED, admiral, run, saved, serving

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail where a test's data or tool is missing")


def _refuse_skip(config, report):
    if config.getoption("--no-skips") and report.skipped and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    return _refuse_skip(item.config, (yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return _refuse_skip(collector.config, (yield))


@pytest.fixture(scope="session")
def estimator():
    return Estimator()


@pytest.fixture(scope="session")
def large(tmp_path_factory):
    """The folder of a freshly pulled `large`."""
    pytest.importorskip("build", reason="downloads 600 MB, so it runs only with the ci extra")
    folder = tmp_path_factory.mktemp("pulled") / "bundle"
    run("agelens", "pull", "large", "--out", folder)
    return folder


@pytest.fixture(scope="session")
def photo():
    return saved(admiral())


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("server")) as running:
        yield running


@pytest.fixture(scope="session")
def research_rows():
    """A function from a research set's name and split to its rows, with absolute file names."""
    folder = SHARED / "data"
    if not folder.is_dir():
        pytest.skip("needs the research data sets in ../shared/data")

    def rows(name, split):
        table = pd.read_csv(folder / "lists" / f"{name}.csv", dtype={"group": str}).query("split == @split")
        return table.assign(file=[str(folder / file) for file in table["file"]])

    return rows
