// From a Source's folder to its objects. Each function throws a text that says what is wrong.

const KUSTOMIZATIONS = ["kustomization.yaml", "kustomization.yml", "Kustomization"];
// In characters. A Secret holds a mebibyte.
const PART = 150_000;

// Gives the `objects`, and the `children` that it has ensured on the way.
fn manifests(source, folder) {
    if file_info(folder)?.type != "folder" { throw `There is no folder ${source.spec.path}`; }
    let names = list_files(folder);
    let way = source.spec.render ?? if "Chart.yaml" in names { "helm" } else if names.shared_with(KUSTOMIZATIONS).is_empty() { "plain" } else { "kustomize" };
    if source.spec.values != () && way != "helm" { throw "Only a chart takes values"; }
    if way != "plain" { return rendered(source, folder, way); }
    let objects = [];
    for file in find_files(`${folder}/**/*.{yaml,yml,json}`).where("type", "file") {
        objects += objects_in(read_file(file.path), file.path.replace_matches("^.*/checkouts/[^/]+/", ""));
    }
    #{ objects: each_once(objects), children: [] }
}

// The text is kept in Secrets until an input changes. A chart may give a new password each time that it is rendered.
private fn rendered(source, folder, way) {
    let inputs = short_hash([source.spec.only(["path", "render", "values"]), source.spec.git ?? files_behind(folder), folder]);
    let parts = children("Secret", #{ labels: #{ "setpoint.local/rendered": inputs } }).order_by(["metadata.annotations.part"]);
    if parts.is_empty() || `${parts.len()}` != parts[0].metadata.annotations.parts {
        let text = output_of(source, folder, way);
        let count = text.len() / PART + 1;
        parts = [];
        for at in 0..count {
            let metadata = #{
                name: `${source.metadata.name}-rendered-${at}`, labels: #{ "setpoint.local/rendered": inputs },
                annotations: #{ part: `${at}`, parts: `${count}` },
            };
            // Encoded once more, or each word of the manifests would count as a secret and be hidden in messages.
            let data = #{ encoded: text.sub_string(at * PART, PART).to_base64() };
            parts.push(ensure(#{ apiVersion: "v1", kind: "Secret", metadata: metadata, stringData: data }));
        }
    }
    let objects = objects_in(parts.map(|part| (part.data?.encoded ?? "").from_base64().from_base64()).join(""), `the output of ${way}`);
    // Hooks for a removal or a rollback would run at once.
    objects.retain(|object| (object.metadata.annotations?["helm.sh/hook"] ?? "install").matches("install|upgrade"));
    #{ objects: each_once(objects), children: parts }
}

private fn output_of(source, folder, way) {
    let path = if folder.starts_with("/") { folder } else { `./${folder}` };
    let options = #{ timeout: 120 };
    let result = ();
    if way == "helm" {
        let flags = ["--namespace", source.metadata.namespace, "--include-crds", "--skip-tests", "--values", "-"];
        result = run("helm", ["template", source.metadata.name, path] + flags, options + #{ stdin: to_yaml(source.spec.values ?? #{}) });
    } else {
        try { result = run("kustomize", ["build", path], options); } catch { result = run("kubectl", ["kustomize", path], options); }
    }
    if result.code != 0 { throw `${way} has failed: ${result.stderr.sub_string(0, 1000)}`; }
    result.stdout
}

// All files in the folder, and in those that its kustomizations lead to.
private fn files_behind(folder) {
    let folders = [folder];
    let files = [];
    let at = 0;
    while at < folders.len() && at < 100 {
        let found = find_files(`${folders[at]}/**`) + find_files(`${folders[at]}/**/.env*`);
        files += found.where("type", "file");
        for file in found.where("name", KUSTOMIZATIONS) {
            for step in read_file(file.path).all_matches(`(\.\./)+[\w./-]*`) {
                let other = without_dots(file.path.replace_matches("[^/]*$", "") + step);
                if other !in folders { folders.push(other); }
            }
        }
        at += 1;
    }
    files
}

private fn without_dots(path) {
    let steps = [];
    for step in path.split("/") {
        if step == ".." && steps.get(-1) !in [(), ".."] { steps.pop(); } else if step != "." && (step != "" || steps.is_empty()) { steps.push(step); }
    }
    steps.join("/").or_unset() ?? "."
}

private fn objects_in(text, place) {
    let objects = [];
    try { objects = parse_yaml_all(text); } catch (why) { throw `In ${place}: ${why}`; }
    let all = [];
    for object in objects { all += if type_of(object) == "map" && object.kind == "List" { object.items ?? [] } else { [object] }; }
    for (object, at) in all {
        if type_of(object) != "map" || () in [object.apiVersion, object.kind, object.get_path("metadata.name")] {
            throw `In ${place}, document ${at + 1} lacks an apiVersion, a kind or a metadata.name`;
        }
    }
    all
}

private fn each_once(objects) {
    let twice = objects.map(|it| `${it.kind}/${it.metadata.name} of ${it.apiVersion}${if it.metadata.namespace != () { ` in ${it.metadata.namespace}` } else { "" }}`).duplicates();
    if !twice.is_empty() { throw `${twice[0]} is there twice`; }
    objects
}
