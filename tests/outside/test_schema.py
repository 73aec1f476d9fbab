"""`setpoint schema`, read by an independent validator as an editor would."""

import json
from pathlib import Path

import jsonschema
import yaml

ROOT = Path(__file__).parents[2]
NAMES = ("apiVersion", "kind")

SCRIPT = """
const CONTROLS = #{ apiVersion: "example.test/v1", kind: "Kettle", schema: #{ cups: "integer" } };
fn reconcile(kettle) {}
"""


def test_the_schema_takes_the_examples_and_finds_mistakes_in_every_sort_of_kind(project):
    project.write("controllers/kettle.rhai", SCRIPT)
    schema = json.loads(project.quietly("setpoint", "schema"))
    jsonschema.Draft7Validator.check_schema(schema)
    validator = jsonschema.Draft7Validator(schema)

    files = [ROOT / "manifests/hello.yaml", *ROOT.glob("examples/**/manifests/*.yaml")]
    examples = [example for file in files for example in yaml.safe_load_all(file.read_text()) if example]
    # The examples' own kinds are defined by scripts that this project lacks.
    known = [example for example in examples if all(example[it] in schema["properties"][it]["enum"] for it in NAMES)]
    assert len(known) > 5
    for example in known:
        validator.validate(example)

    def mistakes(api_version, kind, spec):
        manifest = {"apiVersion": api_version, "kind": kind, "metadata": {"name": "a"}, "spec": spec}
        return " ".join(error.message for error in validator.iter_errors(manifest))

    assert "'replica' was unexpected" in mistakes("apps/v1", "Deployment", {"replica": 1})
    assert "'replica' was unexpected" in mistakes("setpoint.local/v1", "App", {"replica": 1})
    assert "not of type" in mistakes("example.test/v1", "Kettle", {"cups": "two"})
    assert mistakes("example.test/v1", "Kettle", {"cups": 2}) == ""
