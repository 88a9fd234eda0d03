"""The parts of the OpenAPI document that FastAPI cannot derive, and what client generators need."""

from copy import deepcopy
from typing import Any

from agelens.api.problems import Problem
from agelens.results import Options, PreviewOptions, ProgressOptions

_FILE = {"type": "string", "format": "binary"}
# Without an example, Swagger UI sends the word "string" as a first file.
_FILES = {"type": "array", "items": _FILE, "examples": [[]]}


def _form(required: list[str], **properties: Any) -> dict[str, Any]:
    return {"type": "object", "required": required, "properties": properties}


_FORMS = {
    "PredictForm": _form(["file"], file=_FILE),
    "BatchForm": _form(["files"], files=_FILES | {"minItems": 1}),
    "PreviewForm": _form(["file"], file=_FILE, **PreviewOptions.model_json_schema()["properties"]),
    "ProgressForm": _form(
        ["file", "target_age"],
        file=_FILE,
        family=_FILES | {"description": "Photos of relatives, whose way of aging the result leans toward."},
        **ProgressOptions.model_json_schema()["properties"],
    ),
}
_SECURITY = {
    "ApiKey": {"type": "apiKey", "in": "header", "name": "X-API-Key"},
    "Bearer": {"type": "http", "scheme": "bearer"},
}
OPTIONAL_KEY: dict[str, Any] = {"security": [{"ApiKey": []}, {"Bearer": []}, {}]}
QUERY = {
    "parameters": [
        {"name": name, "in": "query", "required": False, "schema": schema, "description": schema["description"]}
        for name, schema in Options.model_json_schema()["properties"].items()
    ]
}
BINARY = {"schema": _FILE}


def _reference(name: str) -> dict[str, Any]:
    return {"schema": {"$ref": f"#/components/schemas/{name}"}}


def takes(form: str, single_image: bool = False) -> dict[str, Any]:
    """Routes read their bodies themselves, to keep them off the disk, so the bodies are declared here."""
    content = {"multipart/form-data": _reference(form)}
    if single_image:
        # The JSON form is left to the description: listed here, it makes OpenAPI Generator's
        # Python client send its multipart upload as an empty JSON body.
        content["application/octet-stream"] = BINARY
    return {"requestBody": {"required": True, "content": content}} | OPTIONAL_KEY


def completed(document: dict[str, Any]) -> dict[str, Any]:
    document["components"]["schemas"] |= _FORMS | {"Problem": Problem.model_json_schema()}
    document["components"]["securitySchemes"] = _SECURITY
    plain: dict[str, Any] = _plain(document)
    return plain


def for_swagger(document: dict[str, Any]) -> dict[str, Any]:
    """A copy for "Try it out", which then calls this service under any prefix, and makes up no option's value."""
    document = deepcopy(document) | {"servers": [{"url": "."}]}
    for form in (document["components"]["schemas"][name] for name in _FORMS):
        for name, schema in form["properties"].items():
            if name not in form["required"] and schema.get("type") != "array":
                schema["examples"] = [schema.get("default", "")]
    return document


def _plain(node: Any) -> Any:
    """An optional value is left out, never null; and a field's title would become a type's name."""
    if isinstance(node, list):
        return [_plain(item) for item in node]
    if not isinstance(node, dict):
        return node
    if {"type": "null"} in node.get("anyOf", []):
        kept = {key: value for key, value in node.items() if key != "anyOf" and value is not None}
        node = node["anyOf"][0] | kept
    is_field = isinstance(node.get("title"), str) and "properties" not in node and "version" not in node
    return {key: _plain(value) for key, value in node.items() if not (is_field and key == "title")}
