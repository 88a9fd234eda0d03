"""`agelens person`: from photos and folders to one answer."""

import json
from collections.abc import Sequence
from pathlib import Path

from agelens.bulk.formats import person_table
from agelens.errors import AgelensError, NoFaceError, SeveralFacesError
from agelens.files.photos import explained, photos_under
from agelens.people.photos import Portrait, left_out, person, portrait
from agelens.pipeline import Estimator
from agelens.results import Options, PhotoUse


def print_person(estimator: Estimator, paths: Sequence[Path], options: Options, as_json: bool) -> bool:
    """Returns whether every file could be read."""
    estimator.check(options)
    photos: list[Portrait | PhotoUse] = []
    all_read = True
    for path in photos_under(paths):
        try:
            photos.append(portrait(estimator, str(path), estimator.open(path), options))
        except (AgelensError, OSError) as error:
            photos.append(left_out(str(path), explained(error, path)))
            all_read = all_read and isinstance(error, NoFaceError | SeveralFacesError)
    answer = person(estimator, photos, options)
    # Python's own encoder, since pydantic's refuses a file name that is not valid Unicode.
    print(json.dumps(answer.model_dump()) if as_json else person_table(options, answer))
    return all_read
