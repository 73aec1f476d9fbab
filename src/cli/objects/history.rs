//! Runs that have ended, also of Pods that are gone: finding those of an object, and reading their output.

use std::io::BufRead;
use std::time::Duration;

use super::pods::Pods;
use crate::cli::client::{Client, ClientError, JSON};
use crate::node::EndedRun;
use crate::object::{Selector, Str};

/// Whose runs are wanted. It goes by names, since the object may be gone or may have been made again.
pub enum Whose {
    Labelled(Selector),
    /// A Pod, or any owner of one. Without a kind, it may be of any.
    Named {
        kind: Option<Str>,
        name: Str,
    },
}

impl Whose {
    /// `pods` is what the word stands for now, if there is such an object.
    pub fn of(client: &Client, word: Option<&str>, pods: Option<&Pods>) -> Result<Self, ClientError> {
        let word = word.unwrap_or_default();
        Ok(match (pods, word.split_once('/')) {
            (Some(Pods::Labelled(selector)), _) => Self::Labelled(selector.parse().map_err(ClientError::lost)?),
            (_, Some((kind, name))) => Self::Named { kind: Some(client.resource(kind)?.kind), name: name.into() },
            (_, None) => Self::Named { kind: None, name: word.into() },
        })
    }

    fn includes(&self, run: &EndedRun) -> bool {
        match self {
            Self::Labelled(selector) => selector.matches(&run.origin.labels),
            Self::Named { kind, name } => {
                let pod = ("Pod".into(), run.origin.pod.clone());
                let mut all = run.origin.owners.iter().chain([&pod]);
                all.any(|(its_kind, its_name)| its_name == name && kind.as_ref().is_none_or(|kind| kind == its_kind))
            }
        }
    }

    /// Oldest first.
    pub fn runs(
        &self,
        client: &Client,
        namespace: Option<&str>,
        since: Option<Duration>,
    ) -> Result<Vec<EndedRun>, ClientError> {
        let pod = match self {
            Self::Named { kind: Some(kind), name } if kind == "Pod" => name.as_str(),
            _ => "",
        };
        let since = since.map_or(String::new(), |since| since.as_secs().max(1).to_string());
        let parameters = [("namespace", namespace.unwrap_or_default()), ("pod", pod), ("sinceSeconds", &since)];
        let mut runs: Vec<EndedRun> = match client.open(JSON, "/setpoint/v1/runs", &parameters) {
            // Only a daemon that runs processes keeps any.
            Err(error) if error.is_not_found() => return Ok(Vec::new()),
            reply => serde_json::from_reader(reply?).map_err(ClientError::lost)?,
        };
        runs.retain(|run| self.includes(run));
        Ok(runs)
    }
}

/// `parameters` are those of a Pod's log.
pub fn output(client: &Client, run: &str, parameters: &[(&str, &str)]) -> Result<impl BufRead + use<>, ClientError> {
    client.open(JSON, "/setpoint/v1/output", &[parameters, &[("run", run)]].concat())
}

/// Whether it ended badly by itself. A program that SIGTERM ends was most likely told to stop.
pub fn has_crashed(run: &EndedRun) -> bool {
    !run.was_interrupted && run.exit_code.is_some_and(|code| ![0, 128 + libc::SIGTERM].contains(&code))
}
