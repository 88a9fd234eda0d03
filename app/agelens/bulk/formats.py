"""One file's outcome as lines of a table, JSONL or CSV. File names stay plain text in all three."""

import csv
import io
import json
from enum import StrEnum

from agelens.errors import AgelensError
from agelens.files.names import printable
from agelens.results import Face, Options, Prediction

Outcome = Prediction | AgelensError
_TABLE = "{:>4}  {:>5}  {:<13}  {:<11}  {:<23}  {:<14}  {}\n"


class Format(StrEnum):
    table = "table"
    jsonl = "jsonl"
    csv = "csv"


def header(format: Format, options: Options) -> str:
    if format is Format.table:
        return _TABLE.format("face", "age", f"{options.coverage * 100:g}% range", "gender", "box", "flags", "file")
    return _csv_line(_csv_columns(options), None) if format is Format.csv else ""


def lines(format: Format, options: Options, file: str, outcome: Outcome) -> str:
    if format is Format.jsonl:
        if isinstance(outcome, AgelensError):
            return json.dumps({"file": file, "error": {"code": outcome.code, "detail": str(outcome)}}) + "\n"
        return f'{{"file":{json.dumps(file)},"result":{outcome.model_dump_json()}}}\n'
    faces = [] if isinstance(outcome, AgelensError) else outcome.faces
    if format is Format.table:
        absent = outcome.code if isinstance(outcome, AgelensError) else "no face"
        rows = [(number, *_table_cells(face)) for number, face in enumerate(faces)] or [("-", "-", "", "", absent, "")]
        return "".join(_TABLE.format(*row, printable(file)) for row in rows)

    # A spreadsheet would run a cell that starts like a formula; with ./ in front it is the same path.
    name = {"file": "./" + file if file.startswith(("=", "+", "-", "@", "\t", "\r", "\n", " ")) else file}
    bare: dict[str, object] = {"error": f"{outcome.code}: {outcome}"} if isinstance(outcome, AgelensError) else {}
    records = [{"face": number} | _csv_cells(face) for number, face in enumerate(faces)] or [bare]
    return "".join(_csv_line(_csv_columns(options), name | record) for record in records)


def _table_cells(face: Face) -> tuple[object, ...]:
    age, box = face.age, face.box
    return (
        age.years,
        f"{age.low} - {age.high}",
        f"{face.gender.label} {face.gender.confidence:.0%}",
        f"{box.width}x{box.height} at {box.x},{box.y}",
        ",".join(face.flags),
    )


def _csv_columns(options: Options) -> list[str]:
    return [
        "file", "face", "x", "y", "width", "height", "detection_confidence", "age", "age_low", "age_high",
        "age_confidence", *(f"at_least_{age}" for age in dict.fromkeys(options.at_least)),
        "gender", "gender_confidence", "flags", "error",
    ]  # fmt: skip


def _csv_cells(face: Face) -> dict[str, object]:
    return {
        **face.box.model_dump(),
        "detection_confidence": face.detection_confidence,
        "age": face.age.years,
        "age_low": face.age.low,
        "age_high": face.age.high,
        "age_confidence": face.age.confidence,
        **{f"at_least_{each.age}": each.probability for each in face.age.at_least},
        "gender": face.gender.label,
        "gender_confidence": face.gender.confidence,
        "flags": " ".join(face.flags),
    }


def _csv_line(columns: list[str], record: dict[str, object] | None) -> str:
    text = io.StringIO()
    csv.writer(text).writerow(columns if record is None else [record.get(column, "") for column in columns])
    return text.getvalue()
