//! A set of environment variables, and `$(VAR)` in a container's spec.

use std::collections::BTreeMap;

use crate::object::Value;

#[derive(Clone, Default, Debug)]
pub struct Variables(pub BTreeMap<String, String>);

impl Variables {
    /// For a program that works for the daemon, such as Podman: all of the daemon's, but for its line to systemd.
    pub fn for_helper() -> Vec<(String, String)> {
        Self::of_the_daemon(|name| name != "NOTIFY_SOCKET").0.into_iter().collect()
    }

    pub fn set(&mut self, name: impl Into<String>, value: impl ToString) {
        self.0.insert(name.into(), value.to_string());
    }

    /// The daemon's own, as far as they are text.
    pub fn of_the_daemon(is_wanted: impl Fn(&str) -> bool) -> Self {
        let all =
            std::env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
        Self(all.filter(|(name, _)| is_wanted(name)).collect())
    }

    /// `my-cache` as part of a variable's name: `MY_CACHE`.
    pub fn spell(name: &str) -> String {
        name.to_ascii_uppercase().replace('-', "_")
    }

    /// Replaces `$(NAME)` where the name is known, and `$$` with `$`.
    pub fn expand(&self, text: &str) -> String {
        text.split("$$").map(|part| self.substitute(part)).collect::<Vec<_>>().join("$")
    }

    /// Only replaces `$(NAME)`, for commands in which `$$` is the shell's.
    pub fn substitute(&self, text: &str) -> String {
        let mut parts = text.split("$(");
        let mut expanded = parts.next().unwrap_or_default().to_owned();
        for part in parts {
            match part.split_once(')').and_then(|(name, rest)| Some((self.0.get(name)?, rest))) {
                Some((value, rest)) => expanded.extend([value, rest]),
                None => expanded.extend(["$(", part]),
            }
        }
        expanded
    }

    pub fn expand_all(&self, words: &Value) -> Vec<String> {
        words.items().iter().map(|word| self.expand(word.str())).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn known_names_are_replaced_once_and_everything_else_stays() {
        let mut variables = Variables::default();
        variables.set("A", "$(B)");
        variables.set("B", "b");
        for (text, expanded) in [
            ("$(A)-$(B)", "$(B)-b"),
            ("$(date) $B $(B", "$(date) $B $(B"),
            ("$$(B) $$$(B) $$", "$(B) $b $"),
            ("$", "$"),
        ] {
            assert_eq!(variables.expand(text), expanded);
        }
    }
}
