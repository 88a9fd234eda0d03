"""What every route that takes photos does: read them, wait for a turn, and stop if the client leaves."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

from fastapi import Request

from agelens.api.capacity import Capacity, Reserve, Ticket, Work
from agelens.api.json_body import PARSING_BYTES_A_BYTE, image_and_fields
from agelens.api.memory import BodyMemory, Claim, to_predict
from agelens.api.metrics import Metrics
from agelens.api.options import AnyOptions, Fields, chosen
from agelens.api.problems import MissingFileError
from agelens.api.settings import Settings
from agelens.api.uploads import Part, Upload, fields, named, only
from agelens.people.photos import Portrait, portrait
from agelens.pipeline import Estimator, Lap
from agelens.results import Options, Prediction
from agelens.vision.photo import Photo

_PARSED_IN_PLACE = 2**20  # bytes of JSON; up to here, parsing takes about a millisecond


@dataclass(frozen=True)
class Service:
    settings: Settings
    estimator: Estimator
    capacity: Capacity
    bodies: BodyMemory
    metrics: Metrics

    @contextmanager
    def call(self, request: Request) -> Iterator[Call]:
        with self.bodies.held() as claim:
            call = Call(self, request, claim)
            try:
                yield call
            finally:
                call.close()


class Call:
    """One request, from its first byte until its answer is made."""

    def __init__(self, service: Service, request: Request, claim: Claim) -> None:
        self._service, self._request, self.claim = service, request, claim
        self._ticket = Ticket(service.capacity)
        self.upload = Upload(request, service.settings, claim)
        self._watcher: asyncio.Task[None] | None = None

    def options[Chosen: AnyOptions](self, model: type[Chosen], in_body: Fields = ()) -> Chosen:
        return chosen(model, self._request.query_params.multi_items(), in_body)

    async def photo[Chosen: AnyOptions](self, model: type[Chosen]) -> tuple[Callable[[], bytes], Chosen]:
        """One photo, as a form's `file`, in JSON or as the raw body, and the options."""
        if self.upload.media_type == "multipart/form-data":
            parts = await self.upload.form_of_one()
            return only(parts, "file").contents, self.options(model, fields(parts, "file"))
        body = await self.upload.body()
        if self.upload.media_type != "application/json":
            return body.contents, self.options(model)

        def parse(reserve: Reserve) -> Fields:
            reserve(PARSING_BYTES_A_BYTE * body.size)
            image, others = image_and_fields(body.contents())
            body.replace(image)
            return others

        others = parse(lambda _: None) if body.size <= _PARSED_IN_PLACE else await self.run(parse, is_photo=False)
        return body.contents, self.options(model, others)

    async def photos[Chosen: AnyOptions](self, model: type[Chosen]) -> tuple[list[Part], Chosen]:
        """A form's `files`, and the options."""
        parts = await self.upload.form_of_many("files")
        files = named(parts, "files")
        if not files or any(file.filename is None for file in files):
            raise MissingFileError("Send one or more files, each with a file name, in form fields named 'files'.")
        return files, self.options(model, fields(parts, "files"))

    async def run[Result](self, work: Work[Result], is_photo: bool = True) -> Result:
        """Only after the body has been read."""
        self._watcher = self._watcher or asyncio.create_task(self._watch())
        return await self._ticket.run(work, is_photo)

    async def predict(self, image: Callable[[], bytes], options: Options) -> Prediction:
        prediction = await self._looked_at(image, options, self._service.estimator.run)
        self._service.metrics.faces.inc(len(prediction.faces))
        return prediction

    async def portrait(self, file: Part, options: Options) -> Portrait:
        kept = await self._looked_at(file.contents, options, partial(portrait, self._service.estimator, file.filename))
        self._service.metrics.faces.inc()
        return kept

    async def _looked_at[Result](
        self, image: Callable[[], bytes], options: Options, look: Callable[[Photo, Options, Lap], Result]
    ) -> Result:
        lap = self._service.metrics.stopwatch()

        def work(reserve: Reserve) -> Result:
            photo = self._service.estimator.open(image(), lambda header: reserve(to_predict(header, options.min_face)))
            lap("queue")
            return look(photo, options, lap)

        return await self.run(work)

    async def _watch(self) -> None:
        while (await self._request.receive())["type"] != "http.disconnect":
            pass
        self._ticket.abandon()

    def close(self) -> None:
        if self._watcher:
            self._watcher.cancel()
        self._ticket.abandon()
        self.upload.discard()
