"""The routes under /v1.

They read their own bodies and options. FastAPI's `File` would spool a photo to disk and read all of it before any key
or limit is checked, and its `Query` and `Form` would each ignore an option that was sent the other way.
"""

from functools import partial

from fastapi import APIRouter, Request, Response

from agelens.aging.model import Relative
from agelens.aging.output import encoded
from agelens.aging.progressor import Progressor
from agelens.api.capacity import Reserve
from agelens.api.delivery import HeldResponse
from agelens.api.memory import to_predict, to_preview, to_progress
from agelens.api.openapi import BINARY, OPTIONAL_KEY, QUERY, takes
from agelens.api.preview import preview_jpeg
from agelens.api.problems import BusyError, Problem, documented
from agelens.api.schemas import BatchItem, BatchPrediction, ModelInfo
from agelens.api.service import Service
from agelens.api.uploads import Part, fields, named, only
from agelens.errors import AgelensError
from agelens.people.photos import Portrait, left_out, person
from agelens.results import Options, PersonPrediction, PhotoUse, Prediction, PreviewOptions, ProgressOptions

_PRIVATE = {"Cache-Control": "no-store"}


def add_routes(router: APIRouter, service: Service) -> None:
    @router.post(
        "/v1/predict",
        response_model_exclude_none=True,
        responses=documented(),
        openapi_extra=takes("PredictForm", True) | QUERY,
    )
    async def predict(request: Request, response: Response) -> Prediction:
        """Age and apparent gender of each face in one photo.

        Send it as a form's `file`, as the raw body, or as `application/json`: `{"image": "<base64 or data URI>"}`.
        The options may also be fields of the form or of the JSON.
        """
        response.headers.update(_PRIVATE)
        with service.call(request) as call:
            return await call.predict(*await call.photo(Options))

    @router.post(
        "/v1/predict/batch",
        response_model=BatchPrediction,
        responses=documented(400, 401, 408, 413, 422, 503),
        openapi_extra=takes("BatchForm") | QUERY,
    )
    async def predict_batch(request: Request) -> Response:
        """The same for several photos. A bad file gets an `error` and does not stop the others."""
        items = []  # as JSON, which takes a tenth of the memory that the models do
        with service.call(request) as call:
            files, options = await call.photos(Options)
            service.estimator.check(options)
            for file in files:
                item = BatchItem(filename=file.filename or "")
                try:
                    item.result = await call.predict(file.contents, options)
                except BusyError:
                    raise
                except AgelensError as error:
                    item.error = Problem.of(error)
                items.append(item.model_dump_json(exclude_none=True).encode())
                call.claim(len(items[-1]) - file.size)
                file.replace(b"")
        answer = b'{"results":[%b]}' % b",".join(items)
        return HeldResponse(service, answer, headers=_PRIVATE, media_type="application/json")

    @router.post(
        "/v1/predict/person",
        responses=documented(400, 401, 408, 413, 422, 503),
        openapi_extra=takes("BatchForm") | QUERY,
    )
    async def predict_person(request: Request, response: Response) -> PersonPrediction:
        """One age and gender from several photos of one person.

        A photo that is unreadable or a repeat, or that has no face or two of like size, is named and left out.
        """
        response.headers.update(_PRIVATE)
        photos: list[Portrait | PhotoUse] = []
        with service.call(request) as call:
            files, options = await call.photos(Options)
            service.estimator.check(options)
            for file in files:
                kept = 0  # bytes
                try:
                    photos.append(portrait := await call.portrait(file, options))
                    kept = portrait.thumbnail.nbytes
                except BusyError:
                    raise
                except AgelensError as error:
                    photos.append(left_out(file.filename, error))
                call.claim(kept - file.size)
                file.replace(b"")
            return await call.run(lambda _: person(service.estimator, photos, options), is_photo=False)

    pictures = {"image/png": BINARY, "image/jpeg": BINARY}

    @router.post(
        "/v1/progress",
        response_class=Response,
        responses={200: {"description": "The photo, with one face at the new age.", "content": pictures}}
        | documented(),
        openapi_extra=takes("ProgressForm"),
    )
    async def progress(request: Request) -> Response:
        """Show one face at another age. The image is marked as synthesized and has none of the photo's metadata.

        The options may also be in the query.
        """
        with service.call(request) as call:
            parts = await call.upload.form_of_many("family")
            file, options = only(parts, "file"), call.options(ProgressOptions, fields(parts, "file", "family"))
            # A browser sends an empty part for a file input that was left blank.
            family = [part for part in named(parts, "family") if part.size or part.filename]
            progressor = Progressor(service.estimator)

            def relative(number: int, part: Part, reserve: Reserve) -> Relative:
                return progressor.relative(part.contents(), number, admit=lambda header: reserve(to_predict(header)))

            def work(reserve: Reserve) -> bytes:
                photo = service.estimator.open(file.contents(), lambda header: reserve(to_progress(header)))
                lap = service.metrics.stopwatch()
                picture = encoded(progressor.run(photo, options, relatives), options.format)
                lap("progress")
                return picture

            relatives = [await call.run(partial(relative, *each)) for each in enumerate(family, 1)]
            picture = await call.run(work)
        headers = _PRIVATE | {"X-Synthesized": "true"}
        return HeldResponse(service, picture, headers=headers, media_type=f"image/{options.format}")

    @router.post(
        "/v1/preview",
        response_class=Response,
        responses={200: {"description": "The photo, upright and reduced.", "content": {"image/jpeg": BINARY}}}
        | documented(),
        openapi_extra=takes("PreviewForm"),
    )
    async def preview(request: Request) -> Response:
        """The photo as the service sees it, as a JPEG to draw an answer's boxes on, whatever its own format.

        It takes the photo and its option in the same ways as `/v1/predict`.
        """
        with service.call(request) as call:
            image, options = await call.photo(PreviewOptions)

            def work(reserve: Reserve) -> bytes:
                photo = service.estimator.open(image(), lambda header: reserve(to_preview(header, options.long_side)))
                return preview_jpeg(photo, options.long_side)

            picture = await call.run(work)
        return HeldResponse(service, picture, headers=_PRIVATE, media_type="image/jpeg")

    @router.get("/v1/model", responses=documented(401), openapi_extra=OPTIONAL_KEY)
    async def get_model() -> ModelInfo:
        """The bundle that answers, its figures on held-out photos, and the service's limits."""
        bundle = service.estimator.bundle
        limits = service.settings.limits()
        return ModelInfo(model=bundle.id, manifest=bundle.manifest, metrics=bundle.manifest.metrics, limits=limits)
