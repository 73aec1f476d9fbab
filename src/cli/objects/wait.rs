//! `setpoint wait`.

use std::time::Duration;

use clap::Args;

use super::selection::Scope;
use super::waiting::{WaitState, Waiter, parse_duration};
use crate::cli::client::Client;
use crate::cli::output::{Output, plain};
use crate::cli::{Failure, Outcome};
use crate::object::{Object, Path, Value};

const EXAMPLES: &str = "\
Examples:
  setpoint wait deployment/web --for condition=Available
  setpoint wait job/migrate --for condition=Complete --timeout 10m
  setpoint wait pods -l app=web --for delete
  setpoint wait pod/db-0 --for 'jsonpath={.status.phase}=Running'";

/// Wait until objects reach a state
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Wait {
    /// `KIND [NAME…]` or `KIND/NAME…`; a named object need not exist yet
    #[arg(required = true, value_name = "WHAT")]
    words: Vec<String>,
    /// `condition=TYPE[=STATUS]`, `jsonpath={.PATH}[=VALUE]`, `create` or `delete`
    #[arg(long = "for", value_name = "STATE", value_parser = WaitFor::parse)]
    goal: WaitFor,
    /// When to give up; 0 looks once
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = parse_duration)]
    timeout: Duration,
    #[command(flatten)]
    scope: Scope,
    /// Every object of the kind, as when no name is given
    #[arg(long, hide = true)]
    all: bool,
    #[command(flatten)]
    output: Output,
}

#[derive(Clone)]
enum WaitFor {
    Created,
    Deleted,
    Condition { name: String, status: String },
    Field { path: Path, value: Option<String> },
}

impl Wait {
    pub fn run(self, client: &Client) -> Outcome {
        let waiter = Waiter::new(client, Some(self.timeout));
        for subject in self.scope.subjects(client, &self.words)? {
            let resource = &subject.resource;
            let (present, absent) = match &subject.name {
                None => (self.scope.objects(client, &subject)?, None),
                Some(name) => match client.find(resource, &self.scope.namespace, name)? {
                    Some(object) => (vec![object], None),
                    None => (Vec::new(), Some((self.scope.namespace.as_str(), name.as_str()))),
                },
            };
            if let WaitFor::Deleted = self.goal {
                for object in &present {
                    waiter.until_gone(resource, object)?;
                    self.output.report(object, &resource.label(object.name()), "is gone");
                }
                continue;
            }
            if present.is_empty() && absent.is_none() {
                return Err(Failure::new(self.scope.nothing_found(&resource.plural, resource.namespaced)));
            }
            for place in present.iter().map(|object| (object.namespace(), object.name())).chain(absent) {
                let reached = waiter.until(resource, place, |object| self.goal.state_of(object))?;
                self.output.report(&reached, &resource.label(place.1), "condition met");
            }
        }
        Ok(())
    }
}

impl WaitFor {
    fn parse(text: &str) -> Result<Self, String> {
        match text.split_once('=') {
            None if text == "create" => Ok(Self::Created),
            None if text == "delete" => Ok(Self::Deleted),
            Some(("condition", wanted)) if !wanted.is_empty() => {
                let (name, status) = wanted.split_once('=').unwrap_or((wanted, "True"));
                Ok(Self::Condition { name: name.into(), status: status.into() })
            }
            Some(("jsonpath", wanted)) => {
                let (path, value) = wanted.split_once('=').map_or((wanted, None), |(path, value)| (path, Some(value)));
                let steps = path.trim_start_matches(['{', '.']).trim_end_matches('}');
                let path = steps.parse().ok().filter(|_| !steps.contains('?'));
                Ok(Self::Field {
                    path: path.ok_or("give a plain path, such as {.status.phase}")?,
                    value: value.map(String::from),
                })
            }
            _ => Err("give condition=TYPE, jsonpath={.PATH}=VALUE, create or delete".into()),
        }
    }

    fn state_of(&self, object: Option<&Object>) -> WaitState {
        let waiting = |what: String| WaitState::Waiting(what, None);
        let Some(object) = object else { return waiting("does not exist yet".into()) };
        match self {
            Self::Created | Self::Deleted => WaitState::Done,
            Self::Field { path, value } => {
                let fits =
                    |found: &Value| !found.is_null() && value.as_ref().is_none_or(|value| *value == plain(found));
                match value {
                    _ if path.any(object, fits) => WaitState::Done,
                    Some(_) if object["kind"] != "Secret" => waiting(format!("{path} is {}", path.first(object))),
                    _ => waiting(format!("{path} is not as asked")),
                }
            }
            Self::Condition { name, status } => {
                let conditions = object["status"]["conditions"].items();
                let condition = conditions.iter().find(|condition| condition["type"].str().eq_ignore_ascii_case(name));
                let Some(condition) = condition else {
                    return match object.condition("Failed") {
                        failed if object["kind"] == "Job" && failed["status"] == "True" => {
                            WaitState::Failed(format!("it has failed: {}", failed["message"].str()))
                        }
                        _ => waiting(format!("has no condition {name} yet")),
                    };
                };
                let seen = condition["observedGeneration"].as_int().or(object["status"]["observedGeneration"].as_int());
                match (condition["status"].str(), condition["message"].str()) {
                    _ if seen.is_some_and(|seen| seen < object.generation()) => {
                        waiting("its change is not seen yet".into())
                    }
                    (actual, _) if actual.eq_ignore_ascii_case(status) => WaitState::Done,
                    (actual, "") => waiting(format!("{name} is {actual}")),
                    (actual, message) => waiting(format!("{name} is {actual} ({message})")),
                }
            }
        }
    }
}
