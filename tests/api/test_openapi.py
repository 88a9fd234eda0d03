"""The OpenAPI document, as fuzzers and client generators read it."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import ROOT, both, run, saved

SPEC = ROOT / "openapi.json"
PYTHON_CLIENT = """
import json, sys
from agelens_client import AgelensApi, ApiClient, Configuration
api = AgelensApi(ApiClient(Configuration(host=sys.argv[1])))
one = api.predict(file="two.jpg", at_least=[13, 21])
batch = api.predict_batch(files=["two.jpg", "bad.jpg"]).results
aged = api.progress(file="two.jpg", target_age=60)
print(json.dumps([one.faces[0].age.years, len(one.faces[0].age.at_least), len(batch[0].result.faces),
                  batch[1].error.code, bytes(aged[1:4]).decode()]))
"""
TYPESCRIPT_CLIENT = """
import { readFileSync } from "node:fs";
import { AgelensApi, Configuration } from "./client";
const api = new AgelensApi(new Configuration({ basePath: process.argv[2] }));
const [two, bad] = ["two.jpg", "bad.jpg"].map((name) => new File([readFileSync(name)], name));
(async () => {
  const one = await api.predict({ file: two, atLeast: [13, 21] });
  const batch = (await api.predictBatch({ files: [two, bad] })).results;
  const aged = await api.progress({ file: two, targetAge: 60 });
  console.log(JSON.stringify([one.faces[0].age.years, one.faces[0].age.atLeast.length, batch[0].result?.faces.length,
                              batch[1].error?.code, await aged.slice(1, 4).text()]));
})();
"""


def test_the_committed_document_is_current(server):
    assert server.client.get("/openapi.json").json() == json.loads(SPEC.read_text()), "run `make openapi`"
    assert run("agelens", "openapi").stdout == SPEC.read_text()


def test_names_are_clean_and_files_are_binary():
    spec = json.loads(SPEC.read_text())
    operations = {each["operationId"] for path in spec["paths"].values() for each in path.values()}
    assert operations == {
        "predict",
        "predict_batch",
        "predict_person",
        "preview",
        "progress",
        "get_model",
        "get_metrics",
        "get_health",
        "get_readiness",
    }
    schemas = spec["components"]["schemas"]
    assert all(name.isalnum() and "Validation" not in name for name in schemas)
    assert schemas["PredictForm"]["properties"]["file"]["format"] == "binary"
    assert schemas["BatchForm"]["properties"]["files"]["items"]["format"] == "binary"


def test_schemathesis_finds_nothing(server, tmp_path):
    pytest.importorskip("schemathesis", reason="needs the ci extra")
    # Random bytes fit the schema but are no photo, so being refused is right.
    options = ("--seed=1", "--max-examples=25", "--exclude-checks=positive_data_acceptance,ignored_auth")
    done = subprocess.run(
        [Path(sys.executable).with_name("schemathesis"), "run", f"{server.url}/openapi.json", *options],
        cwd=tmp_path, capture_output=True, text=True,
    )  # fmt: skip
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize("generator", ["python", "typescript-fetch"])
def test_a_generated_client_uploads(server, estimator, tmp_path, generator):
    generate = pytest.importorskip("openapi_generator_cli", reason="needs the ci extra").run
    if not (shutil.which("java") and shutil.which("npm")):
        pytest.skip("needs Java and Node.js")
    folder = tmp_path / "client"
    assert (
        generate(
            ["generate", "-i", str(SPEC), "-g", generator, "-o", str(folder), "--package-name", "agelens_client"]
        ).returncode
        == 0
    )
    (tmp_path / "two.jpg").write_bytes(saved(both()))
    (tmp_path / "bad.jpg").write_text("words")

    def step(*command, **options):
        return subprocess.run(command, cwd=tmp_path, check=True, stdout=subprocess.PIPE, text=True, **options).stdout

    if generator == "python":
        said = step(sys.executable, "-c", PYTHON_CLIENT, server.url, env=os.environ | {"PYTHONPATH": str(folder)})
    else:
        (tmp_path / "main.ts").write_text(TYPESCRIPT_CLIENT)
        step("npm", "install", "--prefix", ".", "--no-audit", "--no-fund", "typescript@7", "@types/node@26")
        step("npx", "tsc", "--strict", "--skipLibCheck", "--types", "node", "--module", "commonjs", "main.ts")
        said = step("node", "main.js", server.url)
    assert json.loads(said) == [estimator.predict(tmp_path / "two.jpg").faces[0].age.years, 2, 2, "not_an_image", "PNG"]
