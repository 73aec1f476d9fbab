// What an App takes from outside its spec: `.env` files, watched files, and ConfigMaps and Secrets.

import "lib/app-spec" as fields;

// The values of its `.env` files, of which later ones win. Throws if one is missing or malformed.
fn env_values(spec) {
    let values = #{};
    for file in fields::env_files(spec) {
        let found = read_env(file.path, values);
        if found == () && file.required != false {
            throw `There is no ${file.path}; create it, or write {path: ${file.path}, required: false}`;
        }
        for warning in found?.warnings ?? [] { warn("EnvFile", warning); }
        values += found?.values ?? #{};
    }
    values
}

// For each of its globs, a hash of the files that match.
fn watched(spec) {
    let globs = spec.watch ?? [];
    let ignore = globs.filter(|glob| glob.starts_with("!")).map(|glob| glob.sub_string(1));
    let hashes = #{};
    for glob in globs.filter(|glob| !glob.starts_with("!")) {
        let files = find_files(glob, #{ ignore: ignore });
        // A folder's name stands for all that is in it.
        if !glob.matches("[*?{]") { files += find_files(`${glob}/**`, #{ ignore: ignore }); }
        if files.is_empty() { warn("NothingToWatch", `No file matches ${glob}; paths start at the project`); }
        hashes[glob] = short_hash(files.where("type", "file"));
    }
    hashes
}

// For each input that Apps may share, something that changes with it and gives nothing away.
fn versions(spec) {
    let versions = #{};
    for file in fields::env_files(spec) { versions[file.path] = short_hash(file_info(file.path)); }
    for (kind, at) in ["ConfigMap", "Secret"] {
        for name in (spec.envFrom ?? []).pluck(["configMapRef.name", "secretRef.name"][at]) {
            versions[`${kind}/${name}`] = lookup(kind, name)?.metadata?.resourceVersion ?? "";
        }
    }
    versions
}

// The names of `env`, each after those that its value uses as `$(NAME)`. A Pod fills in only what comes earlier.
fn in_order_of_use(env) {
    let uses = #{};
    for name in env.keys() {
        uses[name] = env[name].all_matches(`\$\$|\$\([^()]+\)`).map(|text| text.replace_matches(`^\$\(|\)$`, ""));
    }
    ordered(uses)
}

// The keys of `needs` in their own order, but each after those in its list. A circle stays as it is.
fn ordered(needs) {
    let names = needs.keys();
    let waiting = [];
    for name in names { waiting.push(#{ name: name, needs: needs[name].shared_with(names).except([name]) }); }
    let done = [];
    while !waiting.is_empty() {
        let at = waiting.index_of(|entry| entry.needs.except(done).is_empty());
        done.push(waiting.remove(max(at, 0)).name);
    }
    done
}
