//! Shows why a program crashed, while `status --wait` is still waiting.

use std::collections::HashSet;
use std::io::Read;

use crate::cli::client::{Client, ClientError};
use crate::cli::objects::history::{self, Whose};
use crate::cli::output::{Progress, clean, clean_lines, print_line, without_colours};
use crate::health::Crash;
use crate::object::Str;

const LINES_SHOWN: &str = "10";
const LONGEST_LINE: usize = 500;
const MOST_SHOWN: usize = 10;

pub struct CrashPrinter {
    /// Standard output is for JSON.
    uses_stderr: bool,
    /// The Pods that have been looked at, by namespace and name.
    seen: HashSet<(String, String)>,
    /// Replicas crash alike, so each owner's crash is shown once.
    shown: HashSet<(Str, (Str, Str))>,
}

impl CrashPrinter {
    pub fn new(uses_stderr: bool) -> Self {
        Self { uses_stderr, seen: HashSet::new(), shown: HashSet::new() }
    }

    pub fn print_new<'a>(
        &mut self,
        client: &Client,
        crashes: impl Iterator<Item = &'a Crash>,
        progress: &mut Progress,
    ) {
        for crash in crashes {
            if self.shown.len() < MOST_SHOWN
                && self.seen.insert((crash.namespace.clone(), crash.pod.clone()))
                // The report at the end names the crash in any case.
                && let Ok(Some(text)) = self.describe(client, crash)
            {
                progress.clear();
                if self.uses_stderr { eprintln!("{text}") } else { print_line(text) }
            }
        }
    }

    fn describe(&mut self, client: &Client, crash: &Crash) -> Result<Option<String>, ClientError> {
        let pod = Whose::Named { kind: Some("Pod".into()), name: crash.pod.as_str().into() };
        let runs = pod.runs(client, Some(&crash.namespace), None)?;
        let Some(run) =
            runs.iter().rfind(|run| history::has_crashed(run)).or(runs.last().filter(|run| !run.was_interrupted))
        else {
            return Ok(None);
        };
        let whose = run.origin.owners.first().cloned().unwrap_or(("Pod".into(), run.origin.pod.clone()));
        if !self.shown.insert((run.origin.namespace.clone(), whose)) {
            return Ok(None);
        }
        let mut output = Vec::new();
        history::output(client, &run.id, &[("tailLines", LINES_SHOWN)])?
            .read_to_end(&mut output)
            .map_err(ClientError::lost)?;
        let output = String::from_utf8_lossy(&output);
        let quoted = |line: &str| {
            format!("  | {}\n", clean_lines(&without_colours(&line[..line.floor_char_boundary(LONGEST_LINE)])))
        };
        let lines: String = output.lines().map(quoted).collect();
        let code = run.exit_code.map_or("was lost".into(), |code| format!("exited with code {code}"));
        let lead = if lines.is_empty() { ", and wrote nothing" } else { "; its last lines:" };
        Ok(Some(format!("Pod/{}: {} {code}{lead}\n{lines}", clean(&crash.pod), clean(&run.container))))
    }
}
