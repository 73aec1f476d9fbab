"""Runs a project's bundle on the reference cluster, which has no kubelet to do so."""

import json
from pathlib import Path

import yaml


def mount(project, files):
    """Lays out a ConfigMap as a kubelet does: links into a folder that is swapped whole."""
    volume = project.root / "volume"
    generation = f"..{len(list(volume.glob('..*')))}"
    for path, text in files.items():
        project.write(f"volume/{generation}/{path}", text)
    (volume / "..next").symlink_to(generation)
    (volume / "..next").replace(volume / "..data")
    for top in {Path(path).parts[0] for path in files}:
        if not (volume / top).is_symlink():
            (volume / top).symlink_to(f"..data/{top}")


def install(project, name, *flags, edit=str):
    """Applies the project's bundle, after `edit`, and lays out its scripts. Returns its objects."""
    printed = edit(project.setpoint("bundle", "--name", name, "--namespace", "tools", *flags))
    project.kubectl("apply", "--validate=strict", "--warnings-as-errors", "-f", "-", stdin=printed)
    bundle = list(yaml.safe_load_all(printed))
    objects = {item["kind"]: item for item in bundle}
    items = pod_of(bundle)["volumes"][0]["configMap"]["items"]
    mount(project, {item["path"]: objects["ConfigMap"]["data"][item["key"]] for item in items})
    if "CustomResourceDefinition" in objects:
        project.kubectl("wait", "--for=condition=Established", "crd", "--all")
    return bundle


def pod_of(bundle):
    return next(item for item in bundle if item["kind"] == "Deployment")["spec"]["template"]["spec"]


def start(project, bundle, log="controller.log", address="127.0.0.1"):
    """Starts a process with the bundle's account, its arguments and its scripts."""
    pod = pod_of(bundle)
    token = project.kubectl("create", "token", "-n", "tools", pod["serviceAccountName"]).strip()
    config = yaml.safe_load(Path(project.env["KUBECONFIG"]).read_text())
    config["users"][0]["user"] = {"token": token}
    config["contexts"][0]["context"]["namespace"] = "tools"
    arguments = [text.replace(":8080", ":0").replace("0.0.0.0", address) for text in pod["containers"][0]["args"]]
    as_admin = project.env
    project.env = as_admin | {"KUBECONFIG": str(project.write("account", json.dumps(config)))}
    process = project.spawn(log, "setpoint", *arguments, "--controllers", "volume")
    project.env = as_admin
    return process


def deploy(project, name, *flags):
    bundle = install(project, name, *flags)
    start(project, bundle)
    return bundle
