//! Other tools' files. Someone who puts one here expects it to do something, so each gets a line that says what to do.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use crate::object::Diagnostic;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Foreign {
    Kustomization,
    Chart,
    Procfile,
    Compose,
}

/// What may be beside the manifests folder, at the top of a project.
pub const AT_THE_TOP: [&str; 7] = [
    "Procfile",
    "process-compose.yaml",
    "process-compose.yml",
    "compose.yaml",
    "compose.yml",
    "docker-compose.yaml",
    "docker-compose.yml",
];

/// The comment that opens a manifest which `setpoint import` has made from a file of the project.
pub fn import_heading(file: &str) -> String {
    format!("Imported from {file}.")
}

/// Whether a manifest at the top of `folder` opens with that comment. Every scan asks, so few are looked at.
pub fn was_imported(file: &str, folder: &Path) -> bool {
    let heading = format!("# {}", import_heading(file));
    let has_heading = |path: &Path| {
        let mut start = vec![0; heading.len()];
        path.is_file()
            && File::open(path).and_then(|mut it| it.read_exact(&mut start)).is_ok()
            && start == heading.as_bytes()
    };
    has_heading(&folder.join("stack.yaml"))
        || folder.read_dir().into_iter().flatten().flatten().take(100).any(|entry| has_heading(&entry.path()))
}

impl Foreign {
    pub fn of(file_name: &str) -> Option<Self> {
        let name = file_name.to_ascii_lowercase();
        let (stem, ending) = (name.split('.').next()?, name.rsplit('.').next()?);
        match (stem, ending) {
            ("kustomization", "kustomization" | "yaml" | "yml" | "json") => Some(Self::Kustomization),
            ("procfile", _) => Some(Self::Procfile),
            ("compose" | "docker-compose" | "process-compose", "yaml" | "yml") => Some(Self::Compose),
            _ => (file_name == "Chart.yaml").then_some(Self::Chart),
        }
    }

    /// `file` is as the user would name it.
    pub fn notice(self, file: String) -> Diagnostic {
        let (message, way) = match self {
            Self::Kustomization => (
                "this kustomization is skipped, so its `resources`, `namespace`, `images` and patches have no effect",
                "move its folder out of this one, and name it in a `kind: Source`, which runs `kubectl kustomize`",
            ),
            Self::Chart => (
                "this folder is a Helm chart, which is not rendered",
                "move it out of this folder, and name it in a `kind: Source`, which runs `helm template`",
            ),
            Self::Procfile => {
                ("a Procfile is not read", "write an App for each of its lines, as `setpoint import` does")
            }
            Self::Compose => {
                ("a Compose file is not read", "write an App for each of its services, as `setpoint import` does")
            }
        };
        let skipped = if self == Self::Chart { "the chart's folder" } else { "it" };
        Diagnostic::new(file, message).note(format!("{way}; to hear no more of it, list {skipped} in .setpointignore"))
    }
}
