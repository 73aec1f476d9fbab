//! What a valid container may say that does not do here what it seems to.

use std::sync::LazyLock;

use regex::Regex;

use super::is_host_image;
use crate::object::Value;

/// The fields of `securityContext` that mean something to a host process.
const HONOURED: [&str; 6] =
    ["runAsUser", "runAsGroup", "runAsNonRoot", "supplementalGroups", "fsGroup", "allowPrivilegeEscalation"];
/// Variables that people write without braces. Any other `$WORD` may well be meant as it is, as in a password.
const WELL_KNOWN: [&str; 7] = ["PATH", "HOME", "USER", "PWD", "TMPDIR", "HOST", "PORT"];
const SHELLS: [&str; 6] = ["sh", "ash", "bash", "dash", "ksh", "zsh"];

/// A manifest may leave the image out.
fn is_on_host(container: &Value) -> bool {
    container["image"].is_empty() || is_host_image(container["image"].str())
}

/// The fields of a container, or of its Pod's spec, that the container's runtime does not honour.
pub fn ignored_fields(pod: &Value, container: &Value) -> Vec<String> {
    let is_set = |value: &Value| !value.is_empty() && value.as_bool() != Some(false);
    let any = |list: &str, test: &dyn Fn(&Value) -> bool| container[list].items().iter().any(test);
    let mut fields = Vec::new();
    let of_runtime = if is_on_host(container) {
        let contexts = [&container["securityContext"], &pod["securityContext"]].into_iter().flat_map(Value::entries);
        let ignored = contexts.filter(|(field, value)| !HONOURED.contains(&field.as_str()) && is_set(value));
        fields.extend(ignored.map(|(field, _)| format!("securityContext.{field}")));
        let guards_volume = |mount: &Value| {
            let volume = pod["volumes"].item_with("name", mount["name"].str());
            mount["readOnly"].is_true()
                && ["emptyDir", "hostPath", "persistentVolumeClaim"].iter().any(|kind| !volume[*kind].is_null())
        };
        [
            (
                "hostPort",
                any("ports", &|port| !port["hostPort"].is_null() && port["hostPort"] != port["containerPort"]),
            ),
            ("readOnly", any("volumeMounts", &guards_volume)),
            ("dnsConfig", is_set(&pod["dnsConfig"])),
        ]
        .to_vec()
    } else {
        let propagates = |mount: &Value| !mount["mountPropagation"].is_null() && mount["mountPropagation"] != "None";
        [
            ("hostPort", any("ports", &|port| !port["hostPort"].is_null()) && !pod["hostNetwork"].is_true()),
            ("mountPropagation", any("volumeMounts", &propagates)),
            ("hostIPC", pod["hostIPC"].is_true()),
            ("dnsConfig.options", is_set(&pod["dnsConfig"]["options"])),
        ]
        .to_vec()
    };
    let of_all = ["stdinOnce", "restartPolicyRules", "targetContainerName"].map(|it| (it, is_set(&container[it])));
    fields.extend(of_runtime.into_iter().chain(of_all).filter(|(_, is_set)| *is_set).map(|(field, _)| field.into()));
    fields
}

/// The places where the container has `$NAME`, `${NAME}` or `~`, and no shell to read it. Each is a field, such as
/// `env[2]`, with what to write instead. No value is quoted.
pub fn shell_habits(container: &Value) -> Vec<(String, String)> {
    let mut texts: Vec<(String, String, &str)> = Vec::new();
    for (index, entry) in container["env"].items().iter().enumerate() {
        texts.push((format!("env[{index}]"), format!("the variable {}", entry["name"].str()), entry["value"].str()));
    }
    let mut words = ["command", "args"].into_iter().flat_map(|list| container[list].items()).map(Value::str);
    // An image's own entry point may be a shell, and `-c` or `-e` hands code to some other interpreter.
    let has_interpreter = container["command"].is_empty()
        || words.any(|word| SHELLS.contains(&word.rsplit('/').next().unwrap_or(word)) || matches!(word, "-c" | "-e"));
    for list in ["command", "args"].into_iter().filter(|_| !has_interpreter) {
        let words = container[list].items().iter().enumerate();
        texts.extend(words.map(|(index, word)| (format!("{list}[{index}]"), format!("`{list}`"), word.str())));
    }
    texts.extend(["workingDir", "image"].map(|field| (field.into(), format!("`{field}`"), container[field].str())));

    let habit = |(field, place, text): (String, String, &str)| {
        let (written, meant) = match variable_in(text, container) {
            Some(found) => found,
            None if is_on_host(container) && (text == "~" || text.starts_with("~/")) => ("~", "HOME"),
            None => return None,
        };
        let remedy =
            if field == "image" { "write the image's whole name".into() } else { format!("write `$({meant})`") };
        Some((field, format!("`{written}` in {place} stays as it is, since no shell reads it; {remedy}")))
    };
    texts.into_iter().filter_map(habit).collect()
}

/// The first reference to a variable in a shell's spelling, and the variable's name.
fn variable_in<'a>(text: &'a str, container: &Value) -> Option<(&'a str, &'a str)> {
    static REFERENCE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"\$\$|\$\{([A-Z_][A-Z0-9_]*)(?:\}|:-)|\$([A-Z_][A-Z0-9_]*)").expect("a valid pattern")
    });
    if !text.contains('$') {
        return None;
    }
    let is_known = |name: &str| WELL_KNOWN.contains(&name) || !container["env"].item_with("name", name).is_null();
    REFERENCE.captures_iter(text).find_map(|found| {
        let name = found.get(1).or(found.get(2).filter(|name| is_known(name.as_str())))?;
        Some((found.get(0)?.as_str(), name.as_str()))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_no_shell_will_read_is_a_habit() {
        let fields =
            |container: Value| shell_habits(&container).into_iter().map(|(field, _)| field).collect::<Vec<_>>();
        let env = ["./bin:$PATH", "${DB}/x", "~/data", "pa$SWORD", "$$HOME", "$(HOME)", "a~/b", "${lower.case}"];
        let env: Value = env.iter().map(|text| value!({ "name": "A", "value": *text })).collect();
        assert_eq!(fields(value!({ "env": &env })), ["env[0]", "env[1]", "env[2]"]);
        assert_eq!(fields(value!({ "env": env, "image": "web:${TAG}" })), ["env[0]", "env[1]", "image"]);
        assert_eq!(
            fields(value!({ "command": ["serve"], "args": ["$PORT"], "workingDir": "~" })),
            ["args[0]", "workingDir"]
        );
        assert!(fields(value!({ "command": ["/bin/sh", "-ec", "serve $PORT"] })).is_empty());
        assert!(fields(value!({ "image": "web", "args": ["$PORT"] })).is_empty());
    }
}
