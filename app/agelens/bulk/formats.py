"""Answers as lines of a table, JSON, JSONL or CSV. File names stay plain text in all of them."""

import csv
import io
import json
from enum import StrEnum
from pathlib import Path

from agelens.errors import AgelensError, OptionError
from agelens.files.names import printable
from agelens.results import Age, Face, Gender, Options, PersonPrediction, Prediction, Track

Outcome = Prediction | AgelensError
_FACE_ROW = "{:>4}  {}  {:<23}  {:<14}  {}\n"
_TRACK_ROW = "{:>5}  {:>8}  {:>8}  {:>6}  {}"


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
        return _FACE_ROW.format("face", _estimate_titles(options), "box", "flags", "file")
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
        rows = [(str(number), *_table_cells(options, face)) for number, face in enumerate(faces)]
        if omitted or not faces:
            absent = outcome.code if isinstance(outcome, AgelensError) else "no face"
            rows.append(("-", _aligned(options, "-"), f"{omitted} omitted" if omitted else absent, ""))
        return "".join(_FACE_ROW.format(*row, printable(file)) for row in rows)

    # A spreadsheet would run a cell that starts like a formula; with ./ in front it is the same path.
    name = {"file": "./" + file if file.startswith(("=", "+", "-", "@", "\t", "\r", "\n", " ")) else file}
    whole = {"error": f"{outcome.code}: {outcome}"} if isinstance(outcome, AgelensError) else {"omitted": str(omitted)}
    records = [{"face": number} | _csv_cells(face) for number, face in enumerate(faces)] or [{}]
    return "".join(_csv_line(_csv_columns(options), name | whole | record) for record in records)


def track_header(format: Format, options: Options) -> str:
    if format is Format.table:
        return _TRACK_ROW.format("track", "start", "end", "frames", _estimate_titles(options)).rstrip() + "\n"
    return {Format.csv: _csv_line(_track_columns(options), None), Format.json: "["}.get(format, "")


def track_line(format: Format, options: Options, track: Track) -> str:
    if format is Format.table:
        estimate = _estimate_text(options, track.age, track.gender).rstrip()
        return _TRACK_ROW.format(track.track, f"{track.start:.2f}", f"{track.end:.2f}", track.frames, estimate) + "\n"
    if format is Format.csv:
        return _csv_line(_track_columns(options), track.model_dump() | _estimate_cells(track.age, track.gender))
    return "\n" + track.model_dump_json() if format is Format.json else track.model_dump_json() + "\n"


def person_table(options: Options, person: PersonPrediction) -> str:
    uses = [f"{use.reason or 'used':<16}  {printable(use.filename or '')}" for use in person.photos]
    rows = [_estimate_titles(options), _estimate_text(options, person.age, person.gender), "", *uses]
    return "\n".join(row.rstrip() for row in rows)


def _table_cells(options: Options, face: Face) -> tuple[str, str, str]:
    box = f"{face.box.width}x{face.box.height} at {face.box.x},{face.box.y}"
    return _estimate_text(options, face.age, face.gender), box, ",".join(face.flags)


def _estimate_titles(options: Options) -> str:
    return _aligned(options, "age", f"{options.coverage * 100:g}% range", "gender", "passed")


def _estimate_text(options: Options, age: Age, gender: Gender) -> str:
    passed = " ".join(f"{each.age}:{'yes' if each.passed else 'no'}" for each in age.at_least)
    return _aligned(options, age.years, f"{age.low} - {age.high}", f"{gender.label} {gender.confidence:.0%}", passed)


def _aligned(options: Options, age: object, interval: str = "", gender: str = "", passed: str = "") -> str:
    text = f"{age:>5}  {interval:<13}  {gender:<11}"
    return f"{text}  {passed:<{7 * len(options.at_least)}}" if options.false_pass else text


def _csv_columns(options: Options) -> list[str]:
    return [
        "file", "face", "x", "y", "width", "height", "detection_confidence", *_estimate_columns(options),
        "flags", "error", "omitted", *_passed_columns(options),
    ]  # fmt: skip


def _track_columns(options: Options) -> list[str]:
    return ["track", "start", "end", "frames", *_estimate_columns(options), *_passed_columns(options)]


def _estimate_columns(options: Options) -> list[str]:
    chances = (f"at_least_{age}" for age in dict.fromkeys(options.at_least))
    return ["age", "age_low", "age_high", "age_confidence", *chances, "gender", "gender_confidence"]


def _passed_columns(options: Options) -> list[str]:
    return [f"passed_{age}" for age in dict.fromkeys(options.at_least)] if options.false_pass else []


def _csv_cells(face: Face) -> dict[str, object]:
    return {
        **face.box.model_dump(),
        "detection_confidence": face.detection_confidence,
        **_estimate_cells(face.age, face.gender),
        "flags": " ".join(face.flags),
    }


def _estimate_cells(age: Age, gender: Gender) -> dict[str, object]:
    return {
        "age": age.years,
        "age_low": age.low,
        "age_high": age.high,
        "age_confidence": age.confidence,
        **{f"at_least_{each.age}": each.probability for each in age.at_least},
        **{f"passed_{each.age}": "true" if each.passed else "false" for each in age.at_least},
        "gender": gender.label,
        "gender_confidence": gender.confidence,
    }


def _csv_line(columns: list[str], record: dict[str, object] | None) -> str:
    text = io.StringIO()
    csv.writer(text).writerow(columns if record is None else [record.get(column, "") for column in columns])
    return text.getvalue()
