//! Keeps Secrets out of the message of a failed start, which quotes the command after `$(VAR)` has been expanded.

use std::fmt::Debug;

use crate::object::Value;

/// Whether a Secret's value may be expanded into `written`. Any variable counts, since one can be made from another.
fn may_hold_secret(container: &Value, written: &str) -> bool {
    written.contains("$(")
        && (container["envFrom"].items().iter().any(|source| !source["secretRef"].is_null())
            || container["env"].items().iter().any(|entry| !entry["valueFrom"]["secretKeyRef"].is_null()))
}

/// For a message of Setpoint's own, which quotes `expanded`: quotes it as it is `written` in the container's spec.
pub fn unexpand(container: &Value, message: String, expanded: &impl Debug, written: &str) -> String {
    if may_hold_secret(container, written) {
        return message.replace(&format!("{expanded:?}"), &format!("{written:?}"));
    }
    message
}

/// For a message of Podman's, which may quote any of the container's arguments in any spelling.
pub fn withhold(container: &Value, message: String) -> String {
    let words = ["command", "args"].into_iter().flat_map(|field| container[field].items());
    let paths = container["volumeMounts"].items().iter().map(|mount| &mount["subPathExpr"]);
    match words.chain(paths).find(|written| may_hold_secret(container, written.str())) {
        Some(written) => format!(
            "Podman could not start the container. Its message is left out, since {written} may expand to a Secret"
        ),
        None => message,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_is_changed_only_if_the_container_has_a_secret_and_expands_a_variable() {
        let command = value!(["run $(URL)"]);
        let with = value!({ "command": &command, "env": [{ "valueFrom": { "secretKeyRef": { "key": "a" } } }] });
        let without = value!({ "command": command, "envFrom": [{ "configMapRef": { "name": "c" } }] });
        let expanded = "run a\"b\nc";
        let message = || format!("exec: {expanded:?}: not found");
        assert_eq!(unexpand(&with, message(), &expanded, "run $(URL)"), "exec: \"run $(URL)\": not found");
        assert_eq!(unexpand(&without, message(), &expanded, "run $(URL)"), message());
        assert!(withhold(&with, message()).ends_with("since \"run $(URL)\" may expand to a Secret"));
        assert_eq!(withhold(&without, message()), message());
    }
}
