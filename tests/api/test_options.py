"""An option is honoured wherever it is sent, or refused."""

import base64
import io

import pytest
from PIL import Image

from tests.support import both, problem, saved

OPTIONS = {"max_faces": 1, "min_face": 60, "coverage": 0.5, "at_least": [13, 99]}


def ways(photo, options):
    """Each as a route and a request."""
    image = base64.b64encode(photo).decode()
    return [
        ("/v1/predict", {"content": photo, "params": options}),
        ("/v1/predict", {"files": {"file": photo}, "params": options}),
        ("/v1/predict", {"files": {"file": photo}, "data": options}),
        ("/v1/predict", {"files": {"file": photo}, "data": options, "params": options}),
        ("/v1/predict", {"json": {"image": image}, "params": options}),
        ("/v1/predict", {"json": {"image": image} | options}),
        ("/v1/predict", {"json": {"image": image + "\n" * 600_000} | options}),  # parsed off the event loop
        ("/v1/predict/batch", {"files": {"files": photo}, "params": options}),
        ("/v1/predict/batch", {"files": {"files": photo}, "data": options}),
    ]


@pytest.mark.parametrize("options", [OPTIONS, {"at_least": 25}, {"at_least": list(range(32))}])
def test_every_way_gives_the_python_answer(server, estimator, options):
    photo = saved(both())
    expected = estimator.predict(photo, **options | {"at_least": [25]} if options["at_least"] == 25 else options)
    assert expected != estimator.predict(photo)
    for route, request in ways(photo, options):
        answer = server.client.post(route, **request).json()
        assert (answer["results"][0]["result"] if "batch" in route else answer) == expected.model_dump()


@pytest.mark.parametrize(
    ("name", "value"),
    [("coverage", 1), ("coverage", "nan"), ("max_faces", 0), ("min_face", 3), ("at_least", "x"), ("maxfaces", 1)],
)
def test_a_bad_or_unknown_option_is_named(server, photo, name, value):
    for route, request in ways(photo, {name: value}):
        assert name in problem(server.client.post(route, **request), 422, "bad_option")


@pytest.mark.parametrize(
    ("query", "form"),
    [("at_least=18", {"at_least": 25}), ("coverage=.5&coverage=.6", {}), ("", {"max_faces": [1, 2]})],
)
def test_two_values_for_one_option_are_refused(server, photo, query, form):
    answer = server.client.post(f"/v1/predict?{query}", files={"file": photo}, data=form)
    assert "different values" in problem(answer, 422, "bad_option")


def test_blank_fields_and_nulls_are_options_left_out(server, estimator, photo):
    image = base64.b64encode(photo).decode()
    for request in ({"files": {"file": photo}, "data": {"coverage": ""}}, {"json": {"image": image, "coverage": None}}):
        assert server.client.post("/v1/predict", **request).json() == estimator.predict(photo).model_dump()


def test_a_photo_under_another_name_is_not_ignored(server, photo):
    answer = server.client.post("/v1/progress?target_age=9", files={"file": photo, "relative": photo})
    assert problem(answer, 422, "bad_option").startswith("relative")


def test_progress_takes_its_query(server, photo):
    def post(query, **form):
        return server.client.post(f"/v1/progress?{query}", files={"file": photo}, data=form)

    picture = post("target_age=30&format=jpeg").content
    assert Image.open(io.BytesIO(picture)).format == "JPEG"
    assert picture == post("", target_age=30, format="jpeg").content
    assert picture == post("format=jpeg&target_age=30.0", target_age=30).content
    assert "target_age" in problem(post("target_age=60", target_age=30), 422, "bad_option")
    assert "at_least" in problem(post("at_least=25", target_age=30), 422, "bad_option")
