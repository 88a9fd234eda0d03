"""Completes the `large` bundle with the published network that we do not redistribute. Nothing else downloads."""

import hashlib
import shutil
from pathlib import Path

from huggingface_hub import hf_hub_download
from pydantic import BaseModel

from agelens.bundle.folder import FITTED_ON, Folder
from agelens.bundle.names import LARGE_PARTS, NETWORK_SOURCE
from agelens.bundle.stored import thaw
from agelens.bundle.writing import Draft, replaceable_files
from agelens.errors import BundleError
from agelens.pull.clip import converted

_CARD = "MODEL_CARD.md"


class Source(BaseModel):
    """Where a network comes from, and the side of the crops that it is converted for."""

    repository: str
    revision: str
    file: str
    sha256: str
    side: int

    @classmethod
    def of_large(cls) -> Source:
        return cls.model_validate_json((LARGE_PARTS / NETWORK_SOURCE).read_bytes())

    def weights(self, folder: Path | None) -> Path:
        """The checked file, from `folder` or else from the hub."""
        path = folder / self.file if folder else self._downloaded()
        if not path.is_file():
            raise BundleError(f"{path} does not exist. It is in huggingface.co/{self.repository}.")
        with path.open("rb") as file:
            if hashlib.file_digest(file, "sha256").hexdigest() != self.sha256:
                raise BundleError(f"{path} is damaged, or another file: its SHA-256 is not {self.sha256}.")
        return path

    def _downloaded(self) -> Path:
        try:
            return Path(hf_hub_download(self.repository, self.file, revision=self.revision))
        except Exception as error:  # the hub's client raises its HTTP library's types as well as its own
            raise BundleError(
                f"{self.file} could not be downloaded from huggingface.co/{self.repository} "
                f"({type(error).__name__}). Try again, or get it another way and give its folder with --from."
            ) from error


def pull_large(out: Path, weights_folder: Path | None = None) -> None:
    replaceable_files(out)
    source, parts = Source.of_large(), Folder(LARGE_PARTS)
    network, manifest = converted(source.weights(weights_folder), source.side), parts.manifest

    def read(file: str) -> bytes:
        return network if file.endswith(".onnx") else parts.checked(file)

    draft = Draft(metrics=manifest.metrics).inherit(Folder(), ("detector", "aging"))
    draft.add("descriptor", thaw("descriptor", manifest.stages["descriptor"], read), source.model_dump(), {})
    draft.inherit(parts, ("heads", "calibration", "quality", FITTED_ON)).write(out, manifest.name)
    if not (out / _CARD).exists() or (out / _CARD).read_text(encoding="utf-8").startswith("# Model card: large"):
        shutil.copyfile(LARGE_PARTS / _CARD, out / _CARD)
