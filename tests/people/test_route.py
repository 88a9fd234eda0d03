import pytest
from PIL import Image

from tests.support import astronaut, problem, saved, serving


@pytest.fixture(scope="module")
def service(checking_folder, tmp_path_factory):
    with serving(tmp_path_factory.mktemp("service"), model=checking_folder, max_batch_files=5) as running:
        yield running


def test_the_route_gives_the_answer_of_python_and_names_each_photo(service, checking, photo):
    files = {
        "a.jpg": photo,
        "b.jpg": saved(astronaut()),
        "again.jpg": photo,
        "wall.jpg": saved(Image.new("RGB", (99, 99))),
        "bad.jpg": photo[:3000],
    }
    response = service.client.post(
        "/v1/predict/person?false_pass=0.05", files=[("files", each) for each in files.items()]
    )
    expected = checking.predict_person(files.values(), false_pass=0.05).model_dump()
    answer = response.json()
    assert (answer["age"], answer["gender"]) == (expected["age"], expected["gender"])
    assert answer["photos"] == [{"filename": name} | use for name, use in zip(files, expected["photos"], strict=True)]
    assert [use.get("reason") for use in answer["photos"]] == [None, None, "repeat", "no_face", "unreadable_image"]
    assert response.headers["cache-control"] == "no-store"
    assert "wall.jpg" not in service.log.read_text()


def test_no_usable_photo_and_too_many_are_refused(service, photo):
    post = service.client.post
    assert "notes.txt" in problem(post("/v1/predict/person", files={"files": ("notes.txt", b"text")}), 422, "no_face")
    problem(post("/v1/predict/person", files={"file": photo}), 422, "missing_file")
    problem(post("/v1/predict/person", files=[("files", photo)] * 6), 413, "too_large")


@pytest.mark.parametrize("route", ["batch", "person"])
def test_an_unsupported_rate_is_one_refusal_before_any_work(service, photo, route):
    def stages_run():
        return {key: count for key, count in service.metrics().items() if "queue" in key or "detect" in key}

    service.client.post("/v1/predict", content=photo)
    before = stages_run()
    response = service.client.post(f"/v1/predict/{route}", files=[("files", photo)] * 2, data={"false_pass": "0.001"})
    assert "supports is 0.01" in problem(response, 422, "bad_option")
    assert before == stages_run() != {}
