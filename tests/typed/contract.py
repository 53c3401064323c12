"""Holds real responses against an OpenAPI document."""

import fnmatch
import re

import jsonschema_rs


class Contract:
    """An answer may have no field that the document doesn't name."""

    def __init__(self, document):
        self.document, self.succeeded = _closed(document), set()
        self._base = document["servers"][0]["url"].removesuffix("/")
        paths = document["paths"]
        self.operations = {(verb.upper(), path) for path in paths for verb in paths[path]}

    def fits(self, schema, value):
        whole = {**schema, "components": self.document["components"]}
        return jsonschema_rs.Draft202012Validator(whole).is_valid(value)

    def check(self, response):
        """The response, if the document allows it."""
        verb, path = self._operation(response.request)
        status, listed = str(response.status_code), self.document["paths"][path][verb.lower()]
        keys = [key for key in (status, f"{status[0]}XX", "default") if key in listed["responses"]]
        assert keys, f"{verb} {path} doesn't declare {status}: {response.text}"
        declared = listed["responses"][keys[0]]
        content = declared.get("content", {})
        media = response.headers.get("content-type", "").partition(";")[0]
        if media == "application/json" and media in content and "*/*" not in content:
            value = response.json()
            assert self.fits(content[media]["schema"], value), (verb, path, value)
            if keys[0][0] in "45":
                assert value["error"]["code"] in declared["description"].split(", "), (path, value)
        elif content:
            assert any(fnmatch.fnmatch(media, pattern) for pattern in content), (path, media)
        else:
            assert not response.content, (verb, path)
        if response.status_code < 400:
            self.succeeded.add((verb, path))
        return response

    def _operation(self, request):
        sent = request.url.raw_path.decode().partition("?")[0].removeprefix(self._base)
        fitting = [
            (verb, path)
            for verb, path in self.operations
            if verb == request.method and re.fullmatch(re.sub(r"{\w+}", "[^/]+", path), sent)
        ]
        return min(fitting, key=lambda found: found[1].count("{"))


def _closed(value):
    if isinstance(value, list):
        return list(map(_closed, value))
    if not isinstance(value, dict):
        return value
    closing = {"additionalProperties": False} if value.get("type") == "object" else {}
    closed = {key: _closed(each) for key, each in value.items()}
    return closing | closed if "properties" in value else closed


def check_well_formed(document):
    """By the specification's own schema, and by those of its rules that no schema can state."""
    import schemathesis  # slow to import

    schemathesis.openapi.from_dict(document).validate()
    types = document["components"]["schemas"]
    jsonschema_rs.Draft202012Validator(
        {"anyOf": list(types.values()), "components": document["components"]}
    )
    for reference in re.findall(r"'\$ref': '([^']*)'", repr(document)):
        assert reference.removeprefix("#/components/schemas/") in types
    ids = []
    for path, operations in document["paths"].items():
        for operation in operations.values():
            ids.append(operation["operationId"])
            named = [p["name"] for p in operation.get("parameters", ()) if p["in"] == "path"]
            assert named == re.findall(r"{(\w+)}", path)
    assert len(ids) == len(set(ids))
    shapes = {re.sub(r"{\w+}", "{}", path) for path in document["paths"]}
    assert len(shapes) == len(document["paths"])
