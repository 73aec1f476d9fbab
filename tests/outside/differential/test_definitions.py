"""Gives Setpoint and a real API server the same definitions and objects: CEL's functions, formats and patterns."""

from pathlib import Path

import pytest
import yaml
from conftest import eventually
from server import Server
from test_differential import servers  # noqa: F401

CASES = yaml.safe_load((Path(__file__).parent / "definitions" / "cases.yaml").read_text())
DEFINITIONS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"


def definition(name, fields):
    schema = {"openAPIV3Schema": {"type": "object", "properties": fields}}
    spec = {"group": "cases.test", "scope": "Cluster", "names": {"plural": name, "kind": name.title()}}
    spec["versions"] = [{"name": "v1", "served": True, "storage": True, "schema": schema}]
    meta = {"name": f"{name}.cases.test"}
    return {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": meta, "spec": spec}


def verdicts(server: Server, name, cases):
    """For each schema and value: "taken", "refused", or "no definition" if the schema itself is refused."""
    fields = {f"f{at}": {"type": "string", "maxLength": 300, **schema} for at, (schema, _) in enumerate(cases)}

    def is_valid(field):
        return server.send("POST", f"{DEFINITIONS}?dryRun=All", definition(name, {field: fields[field]}))[0] == 201

    valid = {field: schema for field, schema in fields.items() if is_valid(field)}
    server.create(definition(name, valid))

    def send(content):
        thing = {"apiVersion": "cases.test/v1", "kind": name.title(), "metadata": {"name": "a"}, **content}
        return server.send("POST", f"/apis/cases.test/v1/{name}?dryRun=All", thing)[0]

    eventually(lambda: send({}) == 201)
    return [
        {201: "taken", 422: "refused"}[send({field: value})] if field in valid else "no definition"
        for field, (_, value) in zip(fields, cases, strict=True)
    ]


def assert_none(outcomes):
    lines = [f"{case}: {ours} here, {theirs} there" for case, ours, theirs in outcomes]
    assert not lines, "\n".join(lines)


def rule(text, **more):
    return {"x-kubernetes-validations": [{"rule": text}], **more}


@pytest.mark.parametrize(
    ("group", "verdict"), [("holds", "taken"), ("fails", "refused"), ("unrunnable", "no definition")]
)
def test_rules_have_the_outcome_that_they_have_on_kubernetes(servers, group, verdict):  # noqa: F811
    cases = [(rule(text), "abc") for text in CASES[group]]
    if group == "holds":
        cases += [(rule(text, format=form), value) for form, value, text in CASES["typed"]]
    both = zip(cases, *(verdicts(server, group, cases) for server in servers), strict=True)
    assert_none(outcome for outcome in both if set(outcome[1:]) != {verdict})


@pytest.mark.parametrize("keyword", ["format", "pattern"])
def test_the_same_texts_fit(servers, keyword):  # noqa: F811
    cases = [({keyword: demand}, text) for demand, texts in CASES[keyword].items() for text in texts]
    both = list(zip(cases, *(verdicts(server, keyword, cases) for server in servers), strict=True))
    assert_none((case, ours, theirs) for case, ours, theirs in both if ours != theirs)
    assert {"taken", "refused"} <= {ours for _, ours, _ in both}
