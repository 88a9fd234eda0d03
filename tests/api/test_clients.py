"""Stock clients and a stock proxy, with their own defaults."""

import json
import shutil
import subprocess
from http.client import HTTPResponse

import httpx
import pytest

from bench.wire import behind_nginx

JAVA = """
import java.net.URI;
import java.net.http.*;
import java.nio.file.*;

class Upload {
    public static void main(String[] arguments) throws Exception {
        var client = HttpClient.newHttpClient();
        var photo = Path.of("photo.jpg");
        var stream = Files.newInputStream(photo);
        var chunked = HttpRequest.BodyPublishers.ofInputStream(() -> stream);
        for (var body : java.util.List.of(HttpRequest.BodyPublishers.ofFile(photo), chunked)) {
            var request = HttpRequest.newBuilder(URI.create(arguments[0])).POST(body).build();
            System.out.println(client.send(request, HttpResponse.BodyHandlers.ofString()).body());
        }
    }
}
"""
CURL = ("curl", "--http2", "--noproxy", "*", "--write-out", "\\n")


def need(tool):
    if not shutil.which(tool):
        pytest.skip(f"needs {tool} on the PATH")


@pytest.mark.parametrize(
    ("tool", "command", "uploads"),
    [
        ("javac", ["java", "Upload.java"], 2),
        ("curl", [*CURL, "--data-binary", "@photo.jpg"], 1),
        ("curl", [*CURL, "-F", "file=@photo.jpg", "-H", "Expect: 100-continue"], 1),
    ],
)
def test_a_client_that_offers_http_2_is_answered(server, estimator, photo, tmp_path, tool, command, uploads):
    need(tool)
    (tmp_path / "photo.jpg").write_bytes(photo)
    (tmp_path / "Upload.java").write_text(JAVA)
    said = subprocess.check_output([*command, f"{server.url}/v1/predict?at_least=25"], cwd=tmp_path, text=True)
    assert list(map(json.loads, said.splitlines())) == [estimator.predict(photo, at_least=[25]).model_dump()] * uploads


def test_the_body_after_an_offer_to_upgrade_is_never_read_as_a_request(server):
    body = b"GET /healthz HTTP/1.1\r\nHost: x\r\n\r\n"
    offer = b"POST /v1/predict HTTP/1.1\r\nHost: x\r\nConnection: Upgrade\r\nUpgrade: h2c\r\nContent-Length: %d\r\n\r\n"
    with server.connect() as connection:
        for _ in range(2):
            connection.sendall(offer % len(body) + body)
            answer = HTTPResponse(connection)
            answer.begin()
            assert json.load(answer)["code"] == "not_an_image"


def test_behind_nginx_under_a_prefix(server, estimator, photo):
    need("nginx")
    with (
        behind_nginx(server.port, "/age/") as port,
        httpx.Client(base_url=f"http://127.0.0.1:{port}/age/", trust_env=False, timeout=60) as client,
    ):
        answer = client.post("v1/predict", files={"file": photo + bytes(3_000_000)})
        assert answer.json() == estimator.predict(photo).model_dump()
        assert [client.get(path).status_code for path in ("", "docs", "docs.json", "static/main.js")] == [200] * 4
