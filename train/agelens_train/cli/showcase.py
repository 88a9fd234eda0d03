"""The commands that make the web page's sample and the README's pictures."""

from pathlib import Path
from typing import Annotated

import typer

from agelens.aging.progressor import Progressor
from agelens.cli.running import Model
from agelens.files.overwriting import Written, check_outputs, whole_file
from agelens.pipeline import Estimator
from agelens.process import claim_process
from agelens_train.datasets.unlabelled import read_unlabelled
from agelens_train.inputs import list_skipped


def composites(
    source: Annotated[Path, typer.Argument(exists=True, help="Portraits with hair: a folder, or a CSV of files.")],
    out: Annotated[Path, typer.Option(help="The JPEG to write.")],
    model: Model = None,
) -> None:
    """Average many faces into a child, a teenager, an adult and an older person who are nobody."""
    from agelens_train.showcase.composites import group
    from agelens_train.showcase.pictures import figure_jpeg
    from agelens_train.showcase.sitters import sitters_in

    photos, skipped = read_unlabelled(source)
    list_skipped(skipped)
    check_outputs([(out, Written.figure)], photos)
    claim_process()
    progressor = Progressor(Estimator(model))
    picture = group(sitters_in(progressor, photos), progressor.model.sheet.mean_shape)
    with whole_file(out) as file:
        file.write(figure_jpeg(picture))


def pictures(
    out: Annotated[Path, typer.Option(exists=True, file_okay=False, help="The folder for result.jpg and aging.jpg.")],
    model: Model = None,
) -> None:
    """Draw a bundle's answers on the web page's sample, and a strip of one of its faces at several ages."""
    from agelens.aging.output import encoded
    from agelens_train.showcase.pictures import aging_picture, figure_jpeg, result_picture

    result, aging = out / "result.jpg", out / "aging.jpg"
    check_outputs([(result, Written.figure), (aging, Written.progressed)], [])
    estimator = Estimator(model)
    made = {result: figure_jpeg(result_picture(estimator)), aging: encoded(aging_picture(estimator), "jpeg")}
    for path, content in made.items():
        with whole_file(path) as file:
            file.write(content)
