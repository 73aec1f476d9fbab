//! `setpoint logs`.

use std::collections::HashMap;
use std::io::{BufRead, Read};
use std::time::Duration;

use clap::Args;
use jiff::Timestamp;

use super::history::{self, Whose};
use super::pods::Pods;
use super::selection::Scope;
use super::waiting::parse_duration;
use crate::cli::client::{Client, ClientError, JSON, Resource};
use crate::cli::output::{Output, Painter, Style, clean, clean_json, clean_lines, print_bytes, warn, without_colours};
use crate::cli::{Failure, Outcome};
use crate::node::EndedRun;
use crate::object::{Object, Str, Value, json};

const EXAMPLES: &str = "\
Examples:
  setpoint logs -f                       Follow every Pod, new ones too
  setpoint logs deployment/web --tail 20 The last lines of each of its Pods
  setpoint logs db-0 --previous          What it said before it last restarted
  setpoint logs backup --since 12h       Earlier runs too, also of Pods that are gone
  setpoint logs -l tier=worker --since 5m";

const COLOURS: [Style; 5] = [Style::Cyan, Style::Green, Style::Yellow, Style::Magenta, Style::Blue];
/// A longer line is shown in pieces.
const LONGEST_LINE: u64 = 1 << 20;

/// Print what Pods have written
#[derive(Args, Clone)]
#[command(after_help = EXAMPLES)]
pub struct Logs {
    /// A Pod's name, or a workload's name or `KIND/NAME` for all of its Pods [default: every Pod]
    #[arg(value_name = "POD", conflicts_with_all = ["selector", "all_namespaces"])]
    word: Option<String>,
    /// Only this container
    #[arg(short, long, value_name = "NAME")]
    container: Option<String>,
    /// Go on to print new lines
    #[arg(short, long)]
    follow: bool,
    /// The container's run before this one
    #[arg(short, long, conflicts_with = "follow")]
    previous: bool,
    /// Only the last N lines
    #[arg(long, value_name = "N")]
    tail: Option<usize>,
    /// Every line newer than this, such as 5m, also from earlier runs and from Pods that are gone
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    since: Option<Duration>,
    /// Put the time before each line
    #[arg(long)]
    timestamps: bool,
    /// The bytes as they were written, control characters included
    #[arg(long, conflicts_with = "output")]
    raw: bool,
    /// For `run`: follow every Pod from this time on, under its App's name, until the daemon ends
    #[arg(long, hide = true, value_name = "TIME")]
    for_run: Option<Timestamp>,
    #[command(flatten)]
    scope: Scope,
    #[command(flatten)]
    output: Output,
}

/// One container's log.
struct Source {
    namespace: Str,
    pod: Str,
    container: String,
    /// A run that has ended, in place of the one that the Pod's log shows.
    run: Option<String>,
    prefix: String,
}

impl Source {
    fn of(pod: &Object, container: &str, prefix: String) -> Self {
        Self {
            namespace: pod.namespace().into(),
            pod: pod.name().into(),
            container: container.into(),
            run: None,
            prefix,
        }
    }
}

impl Logs {
    pub fn run(self, client: &Client) -> Outcome {
        let named = match &self.word {
            Some(word) => Pods::named(client, &self.scope.namespace, word),
            None => Ok(Pods::Labelled(self.scope.selector.clone())),
        };
        let mut pods = match named {
            Ok(pods) => pods,
            Err(missing) => {
                let ended = self.ended_runs(client, None, true).unwrap_or_default();
                return if ended.is_empty() {
                    Err(missing)
                } else {
                    self.print_ended(client, &ended, &mut Prefixes::default())
                };
            }
        };
        let present = pods.list(client, self.scope.namespace())?;
        let has_no_log = present.iter().all(|pod| self.runs(pod).next().is_none());
        let ended = self.ended_runs(client, Some(&pods), has_no_log && !self.follow && self.word.is_some())?;
        if let Pods::One(pod) = &pods
            && ended.is_empty()
        {
            let containers = pod["spec"]["containers"].items();
            let only = (containers.len() == 1).then(|| containers[0]["name"].str());
            if let Some(container) = self.container.as_deref().or(only) {
                return Ok(self.print(client, &Source::of(pod, container, String::new()))?);
            }
        }
        let titles = present.iter().flat_map(|pod| self.runs(pod).map(|(name, _)| self.title(pod, name)));
        let mut prefixes =
            Prefixes { width: titles.map(|title| title.len()).max().unwrap_or(0), ..Prefixes::default() };
        if self.for_run.is_some() {
            let apps = client.list(&Resource::known("setpoint.local/v1", "App"), None, &[]).unwrap_or_default();
            prefixes.width = apps.iter().map(|app| app.name().len()).fold(prefixes.width, usize::max);
        }
        self.print_ended(client, &ended, &mut prefixes)?;
        if self.follow {
            return self.follow_all(client, pods, &present, prefixes).or_else(|end| self.for_run.map(drop).ok_or(end));
        }
        if has_no_log && ended.is_empty() {
            return Err(Failure::new(match &present[..] {
                [] => self.scope.nothing_found("such Pods", true),
                _ => "no such container has run yet; `setpoint get pods` shows what the Pods wait for".into(),
            }));
        }
        let mut outcome = Ok(());
        for pod in &present {
            for (container, _) in self.runs(pod) {
                let prefix = prefixes.paint(self.title(pod, container));
                if let Err(error) = self.print(client, &Source::of(pod, container, prefix))
                    && !error.is_not_found()
                {
                    eprintln!("error: {}: {}", pod.name(), clean(&error.to_string()));
                    outcome = Err(Failure::Exit(1));
                }
            }
        }
        outcome
    }

    /// The runs to print before those of the present Pods: all since `--since`, or else, if there is `nothing_else` to print,
    /// those of the last Job, revision or Pod that there was.
    fn ended_runs(
        &self,
        client: &Client,
        pods: Option<&Pods>,
        nothing_else: bool,
    ) -> Result<Vec<EndedRun>, ClientError> {
        if !nothing_else && (self.since.is_none() || self.previous) {
            return Ok(Vec::new());
        }
        let mut runs =
            Whose::of(client, self.word.as_deref(), pods)?.runs(client, self.scope.namespace(), self.since)?;
        runs.retain(|run| !run.is_current && self.container.as_ref().is_none_or(|wanted| *wanted == run.container));
        let parent = |run: &EndedRun| run.origin.owners.first().cloned().ok_or(run.origin.uid.clone());
        if let Some(last) = runs.last().map(parent).filter(|_| self.since.is_none()) {
            runs.retain(|run| parent(run) == last);
        }
        Ok(runs)
    }

    fn print_ended(&self, client: &Client, runs: &[EndedRun], prefixes: &mut Prefixes) -> Outcome {
        for run @ EndedRun { origin, container, .. } in runs {
            let is_alone = runs.iter().all(|other| other.origin.uid != origin.uid || other.container == *container);
            let title = self.title_of(&origin.namespace, &origin.pod, Some(container.as_str()).filter(|_| !is_alone));
            let (namespace, pod, container) = (origin.namespace.clone(), origin.pod.clone(), container.clone());
            let source = Source { namespace, pod, container, run: Some(run.id.clone()), prefix: prefixes.paint(title) };
            match self.print(client, &source) {
                Err(error) if !error.is_not_found() => return Err(error.into()),
                _ => {}
            }
            if let Some(code) = run.exit_code.filter(|_| history::has_crashed(run)) {
                eprintln!(
                    "{}: {} exited with code {code} at {}Z",
                    clean(&source.pod),
                    clean(&source.container),
                    &run.ended[..19]
                );
            }
        }
        Ok(())
    }

    /// The Pod's containers that have a log, each with a number that rises with every start.
    fn runs<'a>(&'a self, pod: &'a Object) -> impl Iterator<Item = (&'a str, i64)> {
        let statuses = ["initContainerStatuses", "containerStatuses"].map(|list| pod["status"][list].items());
        let has_log = |status: &&Value| {
            !status["lastState"].is_empty()
                || (!self.previous && !status["state"].is_empty() && status["state"]["waiting"].is_null())
        };
        let runs =
            statuses.into_iter().flatten().filter(has_log).map(|it| (it["name"].str(), it["restartCount"].int()));
        runs.filter(|(name, _)| self.container.as_ref().is_none_or(|wanted| wanted == name))
    }

    fn title(&self, pod: &Object, container: &str) -> String {
        let is_alone = pod["spec"]["containers"].items().len() + pod["spec"]["initContainers"].items().len() == 1;
        let name = pod.labels()["app"].as_str().filter(|_| self.for_run.is_some()).unwrap_or(pod.name());
        self.title_of(pod.namespace(), name, (!is_alone).then_some(container))
    }

    fn title_of(&self, namespace: &str, pod: &str, container: Option<&str>) -> String {
        let names_namespace = self.scope.all_namespaces && (self.for_run.is_none() || namespace != "default");
        let parts = [names_namespace.then_some(namespace), Some(pod), container];
        parts.into_iter().flatten().collect::<Vec<_>>().join("/")
    }

    /// Gives each run of each container a thread, as it starts.
    fn follow_all(&self, client: &Client, mut pods: Pods, present: &[Object], mut prefixes: Prefixes) -> Outcome {
        let mut followed: HashMap<String, HashMap<String, i64>> = HashMap::new();
        let mut take_up = |pod: &Object, options: &Self, is_gone: bool| {
            if is_gone {
                followed.remove(pod.uid());
                return;
            }
            for (container, run) in options.runs(pod) {
                if followed.entry(pod.uid().into()).or_default().insert(container.into(), run) != Some(run) {
                    let prefix = prefixes.paint(options.title(pod, container));
                    let source = Source::of(pod, container, prefix);
                    let (options, client) = (options.clone(), client.clone());
                    std::thread::spawn(move || match options.print(&client, &source) {
                        Err(error @ ClientError::Refused { .. }) if !error.is_not_found() => {
                            warn(format_args!("{}: {error}", source.pod));
                        }
                        _ => {}
                    });
                }
            }
        };
        present.iter().for_each(|pod| take_up(pod, self, false));
        let from_the_start = Self { tail: None, ..self.clone() };
        let path = Resource::pods().path(self.scope.namespace(), None);
        for event in client.watch(JSON, &path, &[("labelSelector", &pods.selector())])? {
            let (change, pod) = event?;
            if pods.includes(client, &pod) {
                take_up(&pod, &from_the_start, change == "DELETED");
            }
        }
        Err(Failure::new("the daemon ended the watch"))
    }

    fn print(&self, client: &Client, source: &Source) -> Result<(), ClientError> {
        let parameters = [
            ("container", source.container.clone()),
            ("follow", self.follow.to_string()),
            ("previous", self.previous.to_string()),
            ("timestamps", (self.timestamps || self.output.is_json()).to_string()),
            ("tailLines", self.tail.map_or(String::new(), |lines| lines.to_string())),
            ("sinceSeconds", self.since.map_or(String::new(), |since| since.as_secs().max(1).to_string())),
            ("sinceTime", self.for_run.map_or(String::new(), |since| since.to_string())),
        ];
        let parameters = parameters.each_ref().map(|(name, value)| (*name, value.as_str()));
        let path = Resource::pods().path(Some(&source.namespace), Some(&source.pod));
        let mut log: Box<dyn BufRead> = match &source.run {
            Some(run) => Box::new(history::output(client, run, &parameters)?),
            None => Box::new(client.open(JSON, &format!("{path}/log"), &parameters)?),
        };
        let mut line = Vec::new();
        while log.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut line).map_err(ClientError::lost)? > 0 {
            print_bytes(&self.render(source, &line));
            line.clear();
        }
        Ok(())
    }

    fn render(&self, source: &Source, line: &[u8]) -> Vec<u8> {
        if self.raw {
            return [source.prefix.as_bytes(), line].concat();
        }
        let line = String::from_utf8_lossy(line);
        let line = line.trim_end_matches(['\n', '\r']);
        if !self.output.is_json() {
            return format!("{}{}\n", source.prefix, clean_lines(&without_colours(line))).into();
        }
        let (time, text) = line.split_once(' ').unwrap_or((line, ""));
        let (namespace, pod) = (&source.namespace, &source.pod);
        let entry =
            value!({ "namespace": namespace, "pod": pod, "container": &*source.container, "time": time, "line": text });
        format!("{}\n", clean_json(&json::to_string(&entry))).into()
    }
}

#[derive(Default)]
struct Prefixes {
    width: usize,
    colours: HashMap<String, Style>,
}

impl Prefixes {
    fn paint(&mut self, title: String) -> String {
        self.width = self.width.max(title.len());
        let (text, next) = (format!("{:1$} |", clean(&title), self.width), COLOURS[self.colours.len() % COLOURS.len()]);
        Painter::stdout().paint(*self.colours.entry(title).or_insert(next), text) + " "
    }
}
