"""One file's outcome as lines of a table, JSON, JSONL or CSV. File names stay plain text in all of them."""

import csv
import io
import json
from enum import StrEnum
from pathlib import Path

from agelens.errors import AgelensError, OptionError
from agelens.files.names import printable
from agelens.results import Face, Options, Prediction

Outcome = Prediction | AgelensError
_TABLE = "{:>4}  {:>5}  {:<13}  {:<11}  {:<23}  {:<14}  {}\n"


class Format(StrEnum):
    table = "table"
    jsonl = "jsonl"
    csv = "csv"
    json = "json"


_BY_ENDING = {".csv": Format.csv, ".json": Format.json, ".jsonl": Format.jsonl, ".ndjson": Format.jsonl}
_NOT_WRITTEN = {
    ".parquet", ".pq", ".arrow", ".feather", ".orc", ".avro", ".xlsx", ".xls", ".ods", ".tsv", ".xml", ".html", ".htm",
    ".yaml", ".yml", ".db", ".sqlite", ".sqlite3", ".pkl", ".pickle", ".npy", ".npz", ".h5", ".pdf", ".gz", ".bz2",
    ".xz", ".zst", ".zip",
}  # fmt: skip


def format_for(out: Path | None) -> Format:
    ending = out.suffix.lower() if out else ""
    if ending in _NOT_WRITTEN:
        raise OptionError(f"agelens does not write {ending} files. End --out in .csv, .jsonl, .json or .txt.")
    return _BY_ENDING.get(ending, Format.table)


def omitted_faces(prediction: Prediction) -> int:
    return sum(prediction.omitted.model_dump().values()) if prediction.omitted else 0


def header(format: Format, options: Options) -> str:
    if format is Format.table:
        return _TABLE.format("face", "age", f"{options.coverage * 100:g}% range", "gender", "box", "flags", "file")
    return {Format.csv: _csv_line(_csv_columns(options), None), Format.json: "["}.get(format, "")


def separator(format: Format) -> str:
    """What stands between one file's lines and the next file's."""
    return "," if format is Format.json else ""


def footer(format: Format) -> str:
    return "\n]\n" if format is Format.json else ""


def lines(format: Format, options: Options, file: str, outcome: Outcome) -> str:
    if format is Format.json:
        return "\n" + lines(Format.jsonl, options, file, outcome)[:-1]
    if format is Format.jsonl:
        if isinstance(outcome, AgelensError):
            return json.dumps({"file": file, "error": {"code": outcome.code, "detail": str(outcome)}}) + "\n"
        return f'{{"file":{json.dumps(file)},"result":{outcome.model_dump_json()}}}\n'
    faces, omitted = ([], 0) if isinstance(outcome, AgelensError) else (outcome.faces, omitted_faces(outcome))
    if format is Format.table:
        rows = [(number, *_table_cells(face)) for number, face in enumerate(faces)]
        if omitted or not faces:
            absent = outcome.code if isinstance(outcome, AgelensError) else "no face"
            rows.append(("-", "-", "", "", f"{omitted} omitted" if omitted else absent, ""))
        return "".join(_TABLE.format(*row, printable(file)) for row in rows)

    # A spreadsheet would run a cell that starts like a formula; with ./ in front it is the same path.
    name = {"file": "./" + file if file.startswith(("=", "+", "-", "@", "\t", "\r", "\n", " ")) else file}
    whole = {"error": f"{outcome.code}: {outcome}"} if isinstance(outcome, AgelensError) else {"omitted": str(omitted)}
    records = [{"face": number} | _csv_cells(face) for number, face in enumerate(faces)] or [{}]
    return "".join(_csv_line(_csv_columns(options), name | whole | record) for record in records)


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
        "gender", "gender_confidence", "flags", "error", "omitted",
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
