//! The daemon's log, and the format of its lines.

mod narrator;
mod output;

use std::fmt::{self, Write};
use std::io::IsTerminal;

use jiff::ZonedDateTime;
use tracing::field::{Field, Visit};
use tracing::{Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::registry::LookupSpan;
use tracing_subscriber::util::SubscriberInitExt;

pub use self::narrator::Narrator;
pub use self::output::flush;
use crate::object::printable;

/// An entry is cut after this many bytes.
const LONGEST_ENTRY: usize = 64 << 10;

/// `own_file` is the file behind standard error, if the daemon is to keep that from growing for ever.
pub fn start(verbose: bool, own_file: Option<std::path::PathBuf>) {
    let coloured = std::io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|set| set.is_empty());
    let layer = tracing_subscriber::fmt::layer().event_format(Plain { coloured }).log_internal_errors(false);
    let ours = Targets::new().with_target("setpoint", if verbose { Level::DEBUG } else { Level::INFO });
    tracing_subscriber::registry().with(layer.with_writer(output::start(own_file))).with(ours).init();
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
        if message.0.len() > LONGEST_ENTRY {
            message.0.replace_range(message.0.floor_char_boundary(LONGEST_ENTRY).., "…");
        }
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
