//! The daemon's log: its format, and a plain line for each Event.

use std::fmt::{self, Write};
use std::io::IsTerminal;

use foldhash::HashSet;
use jiff::{SignedDuration, Timestamp, ZonedDateTime};
use tracing::field::{Field, Visit};
use tracing::{Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::registry::LookupSpan;
use tracing_subscriber::util::SubscriberInitExt;

use crate::object::{KindId, Object, printable};
use crate::store::{Actor, Feed, Store};

pub fn start(verbose: bool) {
    let coloured = std::io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|set| set.is_empty());
    let layer = tracing_subscriber::fmt::layer().event_format(Plain { coloured }).log_internal_errors(false);
    let ours = Targets::new().with_target("setpoint", if verbose { Level::DEBUG } else { Level::INFO });
    tracing_subscriber::registry().with(layer.with_writer(std::io::stderr)).with(ours).init();
}

/// `12:00:01 warning: message`. Messages quote users' text, so control characters are spelt out.
struct Plain {
    coloured: bool,
}

struct Message(String);

impl Visit for Message {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        _ = match field.name() {
            "message" => write!(self.0, "{value:?}"),
            name => write!(self.0, " {name}={value:?}"),
        };
    }
}

impl<S: Subscriber + for<'a> LookupSpan<'a>, N: for<'a> FormatFields<'a> + 'static> FormatEvent<S, N> for Plain {
    fn format_event(&self, _: &FmtContext<S, N>, mut out: Writer, event: &tracing::Event) -> fmt::Result {
        use anstyle::{AnsiColor, Style};
        let mut message = Message(String::new());
        event.record(&mut message);
        let (label, style) = match *event.metadata().level() {
            Level::ERROR => ("error: ", AnsiColor::Red.on_default().bold()),
            Level::WARN => ("warning: ", AnsiColor::Yellow.on_default().bold()),
            _ => ("", Style::new()),
        };
        let [dim, style] = [Style::new().dimmed(), style].map(|style| if self.coloured { style } else { Style::new() });
        write!(out, "{dim}{}{dim:#} {style}{label}{style:#}", ZonedDateTime::now().strftime("%H:%M:%S"))?;
        // A drawn diagnostic brings its own label. Later lines are indented, so that none can pass for an entry.
        let mut lines = message.0.strip_prefix("error: ").unwrap_or(&message.0).trim_end().lines().map(printable);
        writeln!(out, "{}", lines.next().unwrap_or_default())?;
        lines.try_for_each(|line| writeln!(out, "  {line}"))
    }
}

/// Past this many Events of one type in a second, they are only counted.
const MOST_LINES: usize = 100;

pub struct Narrator {
    store: Store,
    feed: Feed,
    second_ends: Timestamp,
    lines: usize,
    warnings: usize,
    untold: usize,
    /// The kinds without effect of which the log has not yet told.
    inert: HashSet<KindId>,
}

impl Narrator {
    pub fn new(store: &Store) -> Self {
        let verbose = tracing::enabled!(Level::DEBUG);
        let kinds = store.kinds().stored().into_iter().filter(|kind| kind.is_inert && !store.is_remote());
        let inert: HashSet<_> = kinds.map(|kind| kind.id).collect();
        let told: HashSet<_> = inert.iter().copied().chain([KindId::EVENT]).collect();
        let feed = store.future_changes(move |change| verbose || told.contains(&change.key.kind));
        Self { store: store.clone(), feed, second_ends: Timestamp::MIN, lines: 0, warnings: 0, untold: 0, inert }
    }

    fn tell_event(&mut self, event: &Object) {
        let about = &event["involvedObject"];
        let (kind, name) = (about["kind"].str(), about["name"].str());
        let place = match about["namespace"].str() {
            "" | "default" => String::new(),
            namespace => format!(" in {namespace}"),
        };
        let (reason, message) = (event["reason"].str(), event["message"].str());
        // "Started" follows at once, or else a warning does.
        if kind == "Pod" && reason == "Created" {
            return;
        }
        let is_warning = event["type"] == "Warning";
        let told = if is_warning { &mut self.warnings } else { &mut self.lines };
        *told += 1;
        if *told > MOST_LINES {
            self.untold += 1;
        } else if is_warning {
            tracing::warn!("{kind}/{name}{place}: {reason}: {message}");
        } else {
            tracing::info!("{kind}/{name}{place}: {message}");
        }
    }
}

impl Actor for Narrator {
    fn feed(&self) -> &Feed {
        &self.feed
    }

    fn step(&mut self) -> Option<Timestamp> {
        let now = self.store.now();
        if now >= self.second_ends {
            if self.untold > 0 {
                tracing::info!("and {} more Events; `setpoint get events` lists them", self.untold);
            }
            (self.lines, self.warnings, self.untold) = (0, 0, 0);
            self.second_ends = now + SignedDuration::from_secs(1);
        }
        for change in self.feed.drain() {
            if change.new.is_some() && self.inert.remove(&change.key.kind) {
                tracing::info!("{} is stored, but this kind has no effect in Setpoint", change.key);
            }
            match &change.new {
                _ if change.key.kind != KindId::EVENT => {
                    tracing::debug!("{} {} {}", change.writer, change.verb(), change.key)
                }
                // A repeat is told at its 2nd, 4th, 8th… time.
                Some(event) if event["count"].int().count_ones() <= 1 => self.tell_event(event),
                _ => {}
            }
        }
        (self.untold > 0).then_some(self.second_ends)
    }
}
