//! `setpoint delete`.

use std::time::Duration;

use clap::{ArgAction, Args, ValueEnum};

use super::selection::Scope;
use super::waiting::{Waiter, parse_duration};
use crate::cli::client::Client;
use crate::cli::output::{Output, clean};
use crate::cli::{Failure, Outcome};

const EXAMPLES: &str = "\
Examples:
  setpoint delete pod web-7d9c5-x2kq4    Its controller makes a new one
  setpoint delete jobs -l batch=nightly
  setpoint delete deployment/web --cascade orphan

An object that a manifest defines comes back; remove it from its file instead.";

/// Delete objects, and wait until they are gone
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Delete {
    /// `KIND NAME…` or `KIND/NAME…`; or `KIND` with --selector or --all
    #[arg(required = true, value_name = "WHAT")]
    words: Vec<String>,
    #[command(flatten)]
    scope: Scope,
    /// Every object of the kind
    #[arg(long)]
    all: bool,
    /// What becomes of the objects that it owns
    #[arg(long, value_enum, default_value = "background")]
    cascade: Cascade,
    /// Seconds that a Pod gets to stop [default: its own]
    #[arg(long, value_name = "SECONDS")]
    grace_period: Option<u32>,
    /// Succeed even if a named object doesn't exist
    #[arg(long)]
    ignore_not_found: bool,
    /// With `--wait=false`, return at once
    #[arg(long, action = ArgAction::Set, default_value = "true", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    wait: bool,
    /// When to give up waiting [default: never]
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    timeout: Option<Duration>,
    #[command(flatten)]
    output: Output,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Cascade {
    /// They go after it
    Background,
    /// They go before it
    Foreground,
    /// They stay
    Orphan,
}

impl Delete {
    pub fn run(self, client: &Client) -> Outcome {
        let mut doomed = Vec::new();
        for subject in self.scope.subjects(client, &self.words)? {
            let objects = match &subject.name {
                None if !self.all && self.scope.selector.trim().is_empty() => {
                    return Err(Failure::Usage("name the objects to delete, or give --selector or --all".into()));
                }
                Some(name) if self.ignore_not_found => {
                    Vec::from_iter(client.find(&subject.resource, &self.scope.namespace, name)?)
                }
                _ => self.scope.objects(client, &subject)?,
            };
            doomed.extend(objects.into_iter().map(|object| (subject.resource.clone(), object)));
        }
        if doomed.is_empty() && !self.ignore_not_found {
            eprintln!("{}", clean(&self.scope.nothing_found("such objects", true)));
        }
        for (resource, object) in &doomed {
            let options = value!({
                "propagationPolicy": format!("{:?}", self.cascade),
                "gracePeriodSeconds": self.grace_period.map(i64::from),
                "preconditions": { "uid": object.uid() },
            });
            match client.delete(&resource.path_of(object), &options) {
                Err(error) if !error.is_not_found() => return Err(error.into()),
                _ => {}
            }
            let named = value!({ "kind": &resource.kind, "namespace": object.namespace(), "name": object.name() });
            self.output.report(&named, &resource.label(object.name()), "deleted");
        }
        let waiter = Waiter::new(client, self.timeout);
        doomed.iter().filter(|_| self.wait).try_for_each(|(resource, object)| waiter.until_gone(resource, object))
    }
}
