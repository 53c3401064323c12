"""What an app offers its callers: each public method and each route, under a name of its own."""

import hashlib
import re
from collections import Counter
from dataclasses import fields
from typing import NamedTuple

from shoal.abi import Abi, Method, Route, Schema
from shoal.sdk.web import Response

# The most that the tool names of every well-known model allow.
NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
CONFIRM_NOTE = "It can't be run this way: a person must confirm it with a passkey, at /intents."


class Operation(NamedTuple):
    method: Method
    route: Route | None = None

    @property
    def label(self) -> str:
        return f"{self.route.verb} {self.route.path}" if self.route else self.method.name

    @property
    def readonly(self) -> bool:
        return self.method.declared_view or bool(self.route and self.route.readonly)

    @property
    def description(self) -> str:
        return "\n\n".join(filter(None, [self.method.doc, CONFIRM_NOTE * self.method.confirm]))

    @property
    def path_names(self) -> list[str]:
        return re.findall(r"{(\w+)}", self.route.path) if self.route else []

    @property
    def sends_response(self) -> bool:
        """Whether it is a route that says that it may send a `Response` in place of JSON."""
        result = self.method.result
        return bool(self.route) and any(map(_is_response, [result, *result.get("anyOf", ())]))


def operations(abi: Abi) -> dict[str, Operation]:
    """A name that is unfit or ambiguous ends in a hash, so that order never decides its meaning."""
    methods = {method.name: method for method in abi.methods}
    found = [Operation(method) for method in abi.methods if method.public]
    found += [Operation(methods[route.method], route) for route in abi.routes]
    plain = [re.sub(r"[ /.]+", "-", re.sub("[{}]", "", each.label)).rstrip("-") for each in found]
    uses = Counter(plain)
    return {
        name if uses[name] == 1 and NAME.fullmatch(name) else _hashed(name, each.label): each
        for name, each in zip(plain, found, strict=True)
    }


def _hashed(name: str, label: str) -> str:
    stem = re.sub(r"[^A-Za-z0-9_-]", "_", name)[:50]
    return f"{stem}-{hashlib.sha256(label.encode()).hexdigest()[:12]}"


def _is_response(schema: Schema | bool) -> bool:
    match schema:
        case {"title": "Response", "properties": properties}:
            return list(properties) == [field.name for field in fields(Response)]
    return False
