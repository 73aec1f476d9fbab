//! `setpoint logs`.

use std::collections::HashMap;
use std::io::{BufRead, Read};
use std::time::Duration;

use clap::Args;

use super::pods::Pods;
use super::selection::Scope;
use super::waiting::parse_duration;
use crate::cli::client::{Client, ClientError, JSON, Resource};
use crate::cli::output::{Output, Painter, Style, clean, clean_json, clean_lines, print_bytes, warn, without_colours};
use crate::cli::{Failure, Outcome};
use crate::object::{Object, Value, json};

const EXAMPLES: &str = "\
Examples:
  setpoint logs -f                       Follow every Pod, new ones too
  setpoint logs deployment/web --tail 20 The last lines of each of its Pods
  setpoint logs db-0 --previous          What it said before it last restarted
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
    /// Only lines newer than this, such as 5m
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    since: Option<Duration>,
    /// Put the time before each line
    #[arg(long)]
    timestamps: bool,
    /// The bytes as they were written, control characters included
    #[arg(long, conflicts_with = "output")]
    raw: bool,
    #[command(flatten)]
    scope: Scope,
    #[command(flatten)]
    output: Output,
}

/// One container's log.
struct Source {
    pod: Object,
    container: String,
    prefix: String,
}

impl Logs {
    pub fn run(self, client: &Client) -> Outcome {
        let mut pods = match &self.word {
            Some(word) => Pods::named(client, &self.scope.namespace, word)?,
            None => Pods::Labelled(self.scope.selector.clone()),
        };
        if let Pods::One(pod) = &pods {
            let containers = pod["spec"]["containers"].items();
            let only = (containers.len() == 1).then(|| containers[0]["name"].str().to_owned());
            if let Some(container) = self.container.clone().or(only) {
                return Ok(self.print(client, &Source { pod: pod.clone(), container, prefix: String::new() })?);
            }
        }
        let present = pods.list(client, self.scope.namespace())?;
        let titles = present.iter().flat_map(|pod| self.runs(pod).map(|(name, _)| self.title(pod, name)));
        let mut prefixes =
            Prefixes { width: titles.map(|title| title.len()).max().unwrap_or(0), colours: HashMap::new() };
        if self.follow {
            return self.follow_all(client, pods, &present, prefixes);
        }
        if present.iter().all(|pod| self.runs(pod).next().is_none()) {
            return Err(Failure::new(match &present[..] {
                [] => self.scope.nothing_found("such Pods", true),
                _ => "no such container has run yet; `setpoint get pods` shows what the Pods wait for".into(),
            }));
        }
        let mut outcome = Ok(());
        for pod in &present {
            for (container, _) in self.runs(pod) {
                let prefix = prefixes.paint(self.title(pod, container));
                if let Err(error) =
                    self.print(client, &Source { pod: pod.clone(), container: container.into(), prefix })
                    && !error.is_not_found()
                {
                    eprintln!("error: {}: {}", pod.name(), clean(&error.to_string()));
                    outcome = Err(Failure::Exit(1));
                }
            }
        }
        outcome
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
        let parts =
            [self.scope.all_namespaces.then(|| pod.namespace()), Some(pod.name()), (!is_alone).then_some(container)];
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
                    let source = Source { pod: pod.clone(), container: container.into(), prefix };
                    let (options, client) = (options.clone(), client.clone());
                    std::thread::spawn(move || match options.print(&client, &source) {
                        Err(error @ ClientError::Refused { .. }) if !error.is_not_found() => {
                            warn(format_args!("{}: {error}", source.pod.name()));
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
        ];
        let parameters = parameters.each_ref().map(|(name, value)| (*name, value.as_str()));
        let mut log = client.open(JSON, &format!("{}/log", Resource::pods().path_of(&source.pod)), &parameters)?;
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
        let (namespace, pod) = (source.pod.namespace(), source.pod.name());
        let entry =
            value!({ "namespace": namespace, "pod": pod, "container": &*source.container, "time": time, "line": text });
        format!("{}\n", clean_json(&json::to_string(&entry))).into()
    }
}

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
