#!/usr/bin/env python3
"""Writes src/kinds/schema/table.txt, the structure of every built-in kind. It holds no descriptions.

    tools/schema_table.py KUBE_BIN

KUBE_BIN is a folder with Kubernetes 1.34's kube-apiserver and kubectl. Three sources each know a part:

- those programs' reflection data: field names, types, protobuf numbers, merge keys, and which zero values count;
- the k8s-pb crate's comments: list types, list keys and atomic maps;
- the k8s-openapi crate's types: which fields are required.

src/kinds/schema/table.rs describes the format.
"""

import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from go_types import GoField, GoTypes

ROOT = Path(__file__).resolve().parent.parent
TABLE = ROOT / "src/kinds/schema/table.txt"
CRATES = 'k8s-pb = "=0.9.0"\nk8s-openapi = { version = "=0.29.0", features = ["v1_34"] }\n'

META = "k8s.io/apimachinery/pkg/apis/meta/v1"
EXTENSIONS = "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
KINDS = {
    "k8s.io/api/core/v1": "Binding ConfigMap Endpoints Event LimitRange Namespace Node PersistentVolume "
    "PersistentVolumeClaim Pod PodTemplate ReplicationController ResourceQuota Secret Service ServiceAccount",
    "k8s.io/api/apps/v1": "ControllerRevision DaemonSet Deployment ReplicaSet StatefulSet",
    "k8s.io/api/batch/v1": "CronJob Job",
    "k8s.io/api/autoscaling/v1": "HorizontalPodAutoscaler Scale",
    "k8s.io/api/autoscaling/v2": "HorizontalPodAutoscaler",
    "k8s.io/api/policy/v1": "Eviction PodDisruptionBudget",
    "k8s.io/api/discovery/v1": "EndpointSlice",
    "k8s.io/api/coordination/v1": "Lease",
    "k8s.io/api/events/v1": "Event",
    "k8s.io/api/scheduling/v1": "PriorityClass",
    "k8s.io/api/storage/v1": "CSIDriver CSINode CSIStorageCapacity StorageClass VolumeAttachment VolumeAttributesClass",
    "k8s.io/api/rbac/v1": "ClusterRole ClusterRoleBinding Role RoleBinding",
    "k8s.io/api/networking/v1": "Ingress IngressClass NetworkPolicy",
    "k8s.io/api/node/v1": "RuntimeClass",
    "k8s.io/api/flowcontrol/v1": "FlowSchema PriorityLevelConfiguration",
    "k8s.io/api/certificates/v1": "CertificateSigningRequest",
    "k8s.io/api/admissionregistration/v1": "MutatingWebhookConfiguration ValidatingWebhookConfiguration "
    "ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding",
    "k8s.io/api/authentication/v1": "SelfSubjectReview TokenRequest TokenReview",
    "k8s.io/api/authorization/v1": "SelfSubjectAccessReview SelfSubjectRulesReview SubjectAccessReview "
    "LocalSubjectAccessReview",
    "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1": "APIService",
    "k8s.io/metrics/pkg/apis/metrics/v1beta1": "NodeMetrics PodMetrics",
    EXTENSIONS: "CustomResourceDefinition",
    META: "DeleteOptions",
}
# Structs that are written as something else in JSON.
LEAVES = {
    f"{META}.Time": "time",
    f"{META}.MicroTime": "microtime",
    f"{META}.Duration": "duration",
    f"{META}.FieldsV1": "json",
    "k8s.io/apimachinery/pkg/runtime.RawExtension": "json",
    "k8s.io/apimachinery/pkg/api/resource.Quantity": "quantity",
    "k8s.io/apimachinery/pkg/util/intstr.IntOrString": "intorstring",
    f"{EXTENSIONS}.JSON": "json",
    f"{EXTENSIONS}.JSONSchemaPropsOrArray": "json",
    f"{EXTENSIONS}.JSONSchemaPropsOrBool": "json",
    f"{EXTENSIONS}.JSONSchemaPropsOrStringArray": "json",
}


def crate_sources() -> dict[str, Path]:
    with tempfile.TemporaryDirectory() as folder:
        manifest = Path(folder, "Cargo.toml")
        manifest.write_text(f'[package]\nname = "sources"\n[lib]\npath = "lib.rs"\n[dependencies]\n{CRATES}')
        command = ["cargo", "metadata", "--format-version", "1", "--manifest-path", str(manifest)]
        packages = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)["packages"]
    return {package["name"]: Path(package["manifest_path"]).parent / "src" for package in packages}


def folded(name: str) -> str:
    """One spelling for `hostIP`, `host_ip` and `r#type`."""
    return re.sub(r"[^a-z0-9]", "", name.removeprefix("r#").lower())


def module(full_name: str) -> str:
    """Where both crates keep a Go type."""
    return full_name.rpartition(".")[0].removeprefix("k8s.io/").replace("-", "_")


def short_name(full_name: str) -> str:
    return ".".join(full_name.split("/")[-2:])


class Crates:
    def __init__(self) -> None:
        self._sources = crate_sources()

    def markers(self, full_name: str) -> dict[str, list[str]]:
        """The `+marker` comments of a type (under the empty name) and of each of its fields."""
        text = (self._sources["k8s-pb"] / module(full_name) / "mod.rs").read_text()
        for comment, name, body in re.findall(
            r"((?:^///.*\n)*)#\[derive.*\npub struct (\w+) \{\n((?: .*\n)*)\}", text, re.M
        ):
            if folded(name) == folded(full_name.rpartition(".")[2]):
                parts = [(comment, ""), *re.findall(r"((?:^    [/#].*\n)*)    pub ([\w#]+):", body, re.M)]
                return {folded(field): re.findall(r"/// \+(?:k8s:)?(\S+)", above) for above, field in parts}
        return {}

    def required(self, full_name: str) -> set[str]:
        for path in (self._sources["k8s-openapi"] / "v1_34" / module(full_name)).glob("*.rs"):
            if folded(path.stem) == folded(full_name.rpartition(".")[2]):
                fields = re.findall(r"^    pub (\w+): (.*)", path.read_text(), re.M)
                return {folded(name) for name, type_ in fields if not type_.startswith("Option<")} - {"metadata"}
        return set()


class Table:
    def __init__(self) -> None:
        self.lines: dict[str, str] = {}
        self._crates = Crates()

    def add(self, program: GoTypes, type_: int) -> str:
        full_name = program.full_name(type_)
        name = short_name(full_name)
        if name not in self.lines:
            self.lines[name] = ""
            markers, required = self._crates.markers(full_name), self._crates.required(full_name)
            fields = [self._field(program, field, markers, required) for field in program.fields(type_)]
            atomic = "!" if "structType=atomic" in markers.get("", []) else ""
            self.lines[name] = " ".join([name + atomic, *fields])
        return name

    def _type(self, program: GoTypes, type_: int) -> str:
        match program.kind(type_):
            case "pointer":
                return self._type(program, program.element(type_))
            case "slice" if program.kind(program.element(type_)) == "byte":
                return "bytes"
            case "slice":
                return "[" + self._type(program, program.element(type_))
            case "map":
                return "{" + self._type(program, program.element(type_))
            case "struct":
                return LEAVES.get(program.full_name(type_)) or self.add(program, type_)
            case "other":
                raise ValueError(f"no table type for the Go type at {type_:#x}")
            case scalar:
                return scalar

    def _field(self, program: GoTypes, field: GoField, markers: dict[str, list[str]], required: set[str]) -> str:
        if field.name == "TypeMeta":
            return "apiVersion:0:string:o kind:0:string:o"
        name, *options = field.tags["json"].split(",")
        marked = markers.get(folded(name or field.name), [])
        strategies = field.tags.get("patchStrategy", "").split(",")
        flags = {
            "p": program.kind(field.type) == "pointer",
            "o": "omitempty" in options,
            "r": folded(name) in required,
            "m": "merge" in strategies,
            "k": "retainKeys" in strategies,
            "s": "listType=set" in marked,
            "a": "mapType=atomic" in marked or "structType=atomic" in marked,
        }
        keys = dict.fromkeys(marker.partition("=")[2] for marker in marked if marker.startswith("listMapKey="))
        parts = [name, field.tags["protobuf"].split(",")[1], self._type(program, field.type)]
        parts += [
            "".join(flag for flag, on in flags.items() if on),
            field.tags.get("patchMergeKey", ""),
            ",".join(keys),
        ]
        return ":".join(parts).rstrip(":")


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    programs = [GoTypes(Path(sys.argv[1], name)) for name in ("kube-apiserver", "kubectl")]
    known = [(program, program.structs()) for program in programs]
    table = Table()
    for package, kinds in KINDS.items():
        for full_name in (f"{package}.{kind}" for kind in kinds.split()):
            table.add(*next((program, structs[full_name]) for program, structs in known if full_name in structs))
    TABLE.write_text("".join(f"{table.lines[name]}\n" for name in sorted(table.lines)))


if __name__ == "__main__":
    main()
