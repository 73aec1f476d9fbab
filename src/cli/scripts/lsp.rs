//! `setpoint lsp`.

use clap::Args;

use crate::cli::{Failure, Folders, Outcome};
use crate::lsp::{self, Project};

/// Serve an editor as the language server for scripts and manifests
///
/// It shows what `check` finds as you type, completes fields, kinds and functions, and leads to their definitions. The
/// editor starts it, and speaks to it on stdin and stdout.
#[derive(Args)]
#[command(
    after_help = "Example:\n  setpoint lsp      As the command in an editor's settings; docs/editors.md has them"
)]
pub struct Lsp {
    /// Some editors pass this. There is no other way to speak to it
    #[arg(long, hide = true)]
    stdio: bool,
}

impl Lsp {
    pub fn run(self, folders: &Folders) -> Outcome {
        lsp::serve(Project::new(&folders.manifests, &folders.controllers)).map_err(Failure::new)
    }
}
