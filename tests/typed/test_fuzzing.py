"""schemathesis sends what the node's document allows, and what it doesn't, to real apps."""

import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from shoal.trust.frames import MEDIA_TYPE
from tests.harness import APPS, LightCluster, ok, zipped

# Random text is never a name that exists, and would get no further than the gate.
REAL = {
    "account": ["other"],
    "method": ["plant", "look", "evaluate", "find", "sell", "fell"],
    "name": ["trees", "guild"],
    "node": ["node0", "node2"],
    "from": ["node0", "node1"],
    "to": ["node1", "node2"],
    "organization": ["guild"],
    "rest": ["trees", "search", "hooks"],
}


@pytest.mark.parametrize("examples", [3, pytest.param(150, marks=pytest.mark.long)])
@pytest.mark.timeout(3600)
def test_no_request_gets_an_internal_error_or_an_answer_outside_the_document(tmp_path, examples):
    import requests
    import schemathesis  # slow to import
    from schemathesis.specs.openapi import checks

    schemathesis.serializer.alias(MEDIA_TYPE, "application/octet-stream")
    conformance = [
        checks.status_code_conformance,
        checks.content_type_conformance,
        checks.response_schema_conformance,
    ]
    with LightCluster(tmp_path / "data") as own, requests.Session() as session:
        session.trust_env = False
        session.hooks["response"].append(end_stream)
        ok(own.post("/ops/accounts", {"name": "other"}, key=own.ops_key))
        ok(own.post("/organizations", {"name": "guild"}))
        bundle = ok(own.post("/bundles", content=zipped((APPS / "forest.py").read_text())))
        real = REAL | {"bundle": [bundle["bundle"]]}
        ok(own.post("/apps", {"name": "forest", "replicas": 2, **bundle}))
        document = schemathesis.openapi.from_dict(ok(own.get("/openapi.json")))
        operations = [found.ok() for found in document.get_all_operations()]
        operations = [
            each for each in operations if each.body or each.query or each.path_parameters
        ]
        operations.sort(key=lambda operation: operation.label == "DELETE /apps/{app}")
        statuses = set()

        def try_out(case, names):
            for fields in (case.path_parameters, case.query, case.body):
                if isinstance(fields, dict):
                    fields.update({name: names[name] for name in names.keys() & fields.keys()})
            key = own.ops_key if case.path.startswith("/ops") else own.key
            case.headers["Authorization"] = f"Bearer {key}"
            response = case.call(own.url, session=session, allow_redirects=False, timeout=60)
            statuses.add(response.status_code)
            assert response.status_code != 500 or b'"INTERNAL"' not in response.content
            case.validate_response(response, checks=conformance)

        names = st.fixed_dictionaries(
            {"app": st.just("forest")},
            optional={name: st.sampled_from(options) for name, options in real.items()},
        )
        for operation in operations:
            modes = schemathesis.GenerationMode
            cases = operation.as_strategy(generation_mode=modes.POSITIVE)
            if operation.body or operation.query:
                cases |= operation.as_strategy(generation_mode=modes.NEGATIVE)
            limits = settings(
                max_examples=examples,
                derandomize=True,
                deadline=None,
                phases=[Phase.generate],  # a request changes the cluster, so none can be repeated
                suppress_health_check=list(HealthCheck),
            )
            limits(given(cases, names)(try_out))()
    assert statuses >= {200, 201, 204, 400, 404, 422}


def end_stream(response, **_):
    if response.headers.get("content-type", "").startswith("text/event-stream"):
        response.close()
        response._content = b""
