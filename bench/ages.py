"""Each contender's age error on the test photos that have true ages, the same photos for all."""

import json
import tempfile
from contextlib import closing
from pathlib import Path
from typing import Annotated

import pandas as pd
import typer

from bench.common import show
from bench.running import Contender, Running, lineup

KEPT = Path(tempfile.gettempdir(), "agelens-bench-ages.json")
_SETS = {"APPA-REAL": "appa.csv", "FG-NET": "fgnet.csv"}


def _ages(contender: Contender, data: Path, files: list[str], kept: Path) -> list[float]:
    """The slower contenders take minutes, so their answers are kept."""
    known = json.loads(kept.read_text()) if kept.exists() else {}
    ages = known.setdefault(contender.version, {})
    if missing := [file for file in files if file not in ages]:
        with closing(Running(contender)) as running:
            ages |= {file: running.answer(data / file).age for file in missing}
        kept.write_text(json.dumps(known))
    return [ages[file] for file in files]


def age_errors(data: Path, contenders: list[Contender], kept: Path) -> dict[str, dict[str, float]]:
    """Mean absolute errors of the largest face, on the photos in which every contender finds one."""
    errors = {}
    for name, table in _SETS.items():
        rows = pd.read_csv(data / table).query("split == 'test'")
        said = pd.DataFrame({each.name: _ages(each, data, list(rows["file"]), kept) for each in contenders}, rows.index)
        shared = said.sub(rows["age"], axis=0).abs().dropna()
        errors[f"{name} error"] = shared.mean()
        figures = pd.DataFrame({"error in years": shared.mean(), "% with a face": 100 * said.notna().mean()})
        show(f"{name}: all find a face in {len(shared)} of {len(rows)} photos", figures.T.to_dict())
    return {each.name: {column: float(by[each.name]) for column, by in errors.items()} for each in contenders}


def main(
    data: Path,
    weights: Path,
    peers_python: Path,
    model: Annotated[list[str] | None, typer.Option()] = None,
    kept: Path = KEPT,
) -> None:
    """DATA holds appa.csv and fgnet.csv; WEIGHTS the peers' files. Each --model is one more contender."""
    age_errors(data, lineup(weights, peers_python, model or []), kept)


if __name__ == "__main__":
    typer.run(main)
