"""The routes under /v1."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel

from agelens.aging.model import Relative
from agelens.aging.output import encoded
from agelens.aging.progressor import Progressor
from agelens.api.capacity import Capacity
from agelens.api.metrics import Metrics
from agelens.api.openapi import BINARY, OPTIONAL_KEY, QUERY, takes
from agelens.api.problems import MissingFileError, Problem, documented
from agelens.api.schemas import BatchItem, BatchPrediction, ModelInfo
from agelens.api.settings import Settings
from agelens.api.uploads import ENVELOPE, Part, Upload, named, only, too_many_files
from agelens.errors import AgelensError
from agelens.pipeline import Estimator
from agelens.results import Options, Prediction, ProgressOptions
from agelens.vision.decode import Admit

_PRIVATE = {"Cache-Control": "no-store"}


@dataclass(frozen=True)
class Service:
    settings: Settings
    estimator: Estimator
    capacity: Capacity
    metrics: Metrics

    @contextmanager
    def upload(self, request: Request) -> Iterator[Upload]:
        self.capacity.check()  # refuse before reading, not after
        with self.capacity.memory() as claim:
            yield Upload(request, self.settings, claim)

    async def predict(self, image: Callable[[], bytes], options: Options) -> Prediction:
        lap = self.metrics.stopwatch()

        def work(admit: Admit) -> Prediction:
            lap("queue")
            return self.estimator.run(self.estimator.open(image(), admit), options, lap)

        prediction = await self.capacity.run(work)
        self.metrics.faces.inc(len(prediction.faces))
        return prediction

    def contents(self, part: Part) -> Callable[[], bytes]:
        return partial(part.take, self.settings.max_image_bytes)

    async def many_parts(self, upload: Upload, name: str) -> list[Part]:
        most = self.settings.max_batch_files
        parts = await upload.parts(self.settings.max_batch_bytes + ENVELOPE, most)
        if len(named(parts, name)) > most:
            raise too_many_files(most)
        return parts


def _options(request: Request) -> Options:
    """Declared as a parameter, the options would cost FastAPI a third of a millisecond a request."""
    query = request.query_params
    return Options.checked({name: query.getlist(name) if name == "at_least" else query[name] for name in query})


def _json(answer: BaseModel) -> Response:
    return Response(answer.model_dump_json(exclude_none=True), headers=_PRIVATE, media_type="application/json")


def add_routes(router: APIRouter, service: Service) -> None:
    @router.post(
        "/v1/predict",
        response_model=Prediction,
        responses=documented(),
        openapi_extra=takes("PredictForm", True) | QUERY,
    )
    async def predict(request: Request) -> Response:
        """Age and apparent gender of each face in one photo.

        Send it as a form's `file`, as the raw body, or as `application/json`: `{"image": "<base64 or data URI>"}`.
        """
        options = _options(request)
        with service.upload(request) as upload:
            image = await upload.image()
            with service.capacity.job():
                return _json(await service.predict(image, options))

    @router.post(
        "/v1/predict/batch",
        response_model=BatchPrediction,
        responses=documented(400, 401, 408, 413, 422, 503),
        openapi_extra=takes("BatchForm") | QUERY,
    )
    async def predict_batch(request: Request) -> Response:
        """The same for several photos. A bad file gets an `error` and does not stop the others."""
        options, results = _options(request), []
        with service.upload(request) as upload:
            files = named(await service.many_parts(upload, "files"), "files")
            if not files or any(file.filename is None for file in files):
                raise MissingFileError("Send one or more files, each with a file name, in form fields named 'files'.")
            with service.capacity.job():
                for file in files:  # one at a time, so that other requests get their turn in between
                    try:
                        result = await service.predict(service.contents(file), options)
                        results.append(BatchItem(filename=file.filename or "", result=result))
                    except AgelensError as error:
                        results.append(BatchItem(filename=file.filename or "", error=Problem.of(error)))
        return _json(BatchPrediction(results=results))

    pictures = {"image/png": BINARY, "image/jpeg": BINARY}

    @router.post(
        "/v1/progress",
        response_class=Response,
        responses={200: {"description": "The photo, with one face at the new age.", "content": pictures}}
        | documented(),
        openapi_extra=takes("ProgressForm"),
    )
    async def progress(request: Request) -> Response:
        """Show one face at another age. The image is marked as synthesized and has none of the photo's metadata."""
        with service.upload(request) as upload:
            parts = await service.many_parts(upload, "family")
            fields = {part.name: part for part in parts if part.name not in ("file", "family") and part.size}
            options = ProgressOptions.checked(
                {name: service.contents(part)().decode("latin-1") for name, part in fields.items()}
            )
            photo = service.contents(only(parts, "file"))
            # A browser sends an empty part for a file input that was left blank.
            family = [part for part in named(parts, "family") if part.size or part.filename]
            progressor = Progressor(service.estimator)

            def relative(number: int, part: Part, admit: Admit) -> Relative:
                return progressor.relative(service.contents(part)(), number, admit=admit)

            def work(admit: Admit) -> bytes:
                lap = service.metrics.stopwatch()
                picture = encoded(
                    progressor.run(service.estimator.open(photo(), admit), options, relatives), options.format
                )
                lap("progress")
                return picture

            with service.capacity.job():
                relatives = [await service.capacity.run(partial(relative, *each)) for each in enumerate(family, 1)]
                picture = await service.capacity.run(work)
        return Response(picture, headers=_PRIVATE | {"X-Synthesized": "true"}, media_type=f"image/{options.format}")

    @router.get("/v1/model", responses=documented(401), openapi_extra=OPTIONAL_KEY)
    async def get_model() -> ModelInfo:
        """The bundle that answers, its figures on held-out photos, and the service's limits."""
        bundle = service.estimator.bundle
        limits = service.settings.limits()
        return ModelInfo(model=bundle.id, manifest=bundle.manifest, metrics=bundle.manifest.metrics, limits=limits)
