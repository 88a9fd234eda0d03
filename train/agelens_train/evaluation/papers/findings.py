"""What an experiment found, beside what its paper reports."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from agelens.files.names import printable
from agelens.files.overwriting import FIGURE_MARK, whole_file
from agelens_train.evaluation.metrics import rounded


@dataclass
class Findings:
    setup: str
    mae: dict[str, float]
    paper: dict[str, float] = field(default_factory=dict)
    tables: dict[str, dict[str, dict[str, Any]]] = field(default_factory=dict)  # title, column, row
    claims: dict[str, bool] = field(default_factory=dict)
    figures: dict[str, Figure] = field(default_factory=dict)

    def json(self) -> str:
        fields = {"setup": self.setup, "mae": self.mae, "paper": self.paper, **self.tables, "claims": self.claims}
        return json.dumps(rounded(fields), indent=1)

    def text(self) -> str:
        tables = {"mean absolute error, years": {"ours": self.mae, "paper": self.paper}} | self.tables
        parts = [
            f"{printable(title)}\n{pd.DataFrame(table).to_string(float_format='{:.3g}'.format, na_rep='')}"
            for title, table in tables.items()
        ]
        verdicts = "\n".join(f"{'Holds' if held else 'Does not hold'}: {claim}." for claim, held in self.claims.items())
        return "\n\n".join([printable(self.setup), *parts, verdicts])

    def save_figures(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        for name, figure in self.figures.items():
            with whole_file(folder / f"{name}.png") as file:
                figure.savefig(file, format="png", metadata={"Software": FIGURE_MARK})
