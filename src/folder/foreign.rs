//! Other tools' files. Someone who puts one here expects it to do something, so each gets a line that says what to do.

use crate::object::Diagnostic;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Foreign {
    Kustomization,
    Chart,
    Procfile,
    Compose,
}

/// What may be beside the manifests folder, at the top of a project.
pub const AT_THE_TOP: [&str; 5] =
    ["Procfile", "compose.yaml", "compose.yml", "docker-compose.yaml", "docker-compose.yml"];

impl Foreign {
    pub fn of(file_name: &str) -> Option<Self> {
        let name = file_name.to_ascii_lowercase();
        let (stem, ending) = (name.split('.').next()?, name.rsplit('.').next()?);
        match (stem, ending) {
            ("kustomization", "kustomization" | "yaml" | "yml" | "json") => Some(Self::Kustomization),
            ("procfile", _) => Some(Self::Procfile),
            ("compose" | "docker-compose", "yaml" | "yml") => Some(Self::Compose),
            _ => (file_name == "Chart.yaml").then_some(Self::Chart),
        }
    }

    /// `file` is as the user would name it.
    pub fn notice(self, file: String) -> Diagnostic {
        let (message, way) = match self {
            Self::Kustomization => (
                "this kustomization is skipped, so its `resources`, `namespace`, `images` and patches have no effect",
                "keep its sources outside this folder and save the output of `kubectl kustomize` here",
            ),
            Self::Chart => (
                "this folder is a Helm chart, which is not rendered",
                "keep it outside this folder and save the output of `helm template` here, or use `helm install`",
            ),
            Self::Procfile => ("a Procfile is not read", "write an App for each of its lines"),
            Self::Compose => ("a Compose file is not read", "write an App for each of its services"),
        };
        let skipped = if self == Self::Chart { "the chart's folder" } else { "it" };
        Diagnostic::new(file, message).note(format!("{way}; to hear no more of it, list {skipped} in .setpointignore"))
    }
}
