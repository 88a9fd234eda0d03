"""Writes a bundle so that a failed or interrupted run leaves the old one intact."""

import hashlib
import shutil
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from agelens.bundle.folder import FORMAT, MANIFEST, Folder, Manifest
from agelens.bundle.stored import freeze
from agelens.errors import BundleError


@dataclass
class Draft:
    """A bundle's stages, each with a record of how it was made."""

    stages: dict[str, Any] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)
    training_data: dict[str, Any] = field(default_factory=dict)
    metrics: dict[str, Any] = field(default_factory=dict)

    def add(self, name: str, stage: object, settings: Mapping[str, Any], data: Mapping[str, Any]) -> None:
        self.stages[name], self.settings[name], self.training_data[name] = stage, dict(settings), dict(data)

    def inherit(self, base: Folder, names: Iterable[str]) -> Draft:
        for name in names:
            if name in base.manifest.stages:
                records = (base.manifest.settings.get(name, {}), base.manifest.training_data.get(name, {}))
                self.add(name, base.stage(name), *records)
        return self

    def frozen(self, name: str) -> tuple[Manifest, dict[str, bytes]]:
        layouts = {}
        files: dict[str, bytes] = {}
        for stage, value in self.stages.items():
            layouts[stage], stage_files = freeze(stage, value)
            files |= stage_files
        manifest = Manifest(
            format=FORMAT,
            name=name,
            stages=layouts,
            settings={stage: record for stage, record in self.settings.items() if record},
            training_data={stage: record for stage, record in self.training_data.items() if record},
            metrics=self.metrics,
            files={file: hashlib.sha256(data).hexdigest() for file, data in files.items()},
        )
        return manifest, files

    def write(self, out: Path, name: str | None = None) -> None:
        """The bundle is named for its folder, unless it is given a `name`."""
        out = out.resolve()
        replaced = replaceable_files(out)
        manifest, files = self.frozen(name or out.name)
        out.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=f".{out.name}-", dir=out.parent) as scratch:
            new, old = Path(scratch, "new"), Path(scratch, "old")
            new.mkdir()
            if out.exists():  # a model card or notes stay
                shutil.copytree(
                    out, new, symlinks=True, dirs_exist_ok=True, ignore=lambda at, _: replaced if at == str(out) else []
                )
            for file, data in files.items():
                (new / file).write_bytes(data)
            (new / MANIFEST).write_text(manifest.model_dump_json(indent=1) + "\n", encoding="utf-8")
            try:
                if out.exists():
                    out.rename(old)
                new.rename(out)
            finally:
                if old.exists() and not out.exists():
                    old.rename(out)


def replaceable_files(out: Path) -> list[str]:
    """The files of the bundle at `out`. Anything else than a bundle or an empty folder is refused."""
    if not out.exists() or (out.is_dir() and not any(out.iterdir())):
        return []
    if not (out / MANIFEST).is_file():
        raise BundleError(f"{out} exists and is not a bundle. Choose a new or empty folder.")
    return [MANIFEST, *Folder(out).manifest.files]
