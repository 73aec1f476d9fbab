//! Times, which scripts hold as whole seconds since 1970, and cron schedules.

use croner::parser::{CronParser, FixedTimeRule, Seconds, Year};
use croner::{Cron, Direction};
use jiff::Timestamp;
use jiff::fmt::strtime;
use jiff::tz::TimeZone;
use rhai::INT;
use rhai::plugin::*;

use crate::object::Value;
use crate::script::value::{ScriptResult, to_duration, to_time, to_value};

const LONGEST_FORMAT: usize = 1000;

#[export_module]
pub mod functions {
    /// The time that a text such as `"2026-01-02T03:04:05Z"` names, in seconds since 1970, as `now` gives it.
    #[rhai_fn(return_raw)]
    pub fn time(text: Dynamic) -> ScriptResult<INT> {
        Ok(to_time(&text)?.as_second())
    }

    /// A time as objects spell it, cut to whole seconds. Such texts sort in order of time.
    #[rhai_fn(return_raw)]
    pub fn timestamp(time: Dynamic) -> ScriptResult<ImmutableString> {
        Ok(crate::object::time::format(to_time(&time)?).to_script_string())
    }

    /// A time in a format of `strftime`, such as `"%Y-%m-%d %H:%M"`. `zone` is a name such as `"Europe/Paris"` or `"UTC"`,
    /// or `()` for this machine's.
    #[rhai_fn(return_raw)]
    pub fn format_time(time: Dynamic, format: &str, zone: Dynamic) -> ScriptResult<String> {
        let time = to_time(&time)?.to_zoned_datetime(time_zone(&zone)?);
        if format.len() > LONGEST_FORMAT {
            return Err(format!("a time's format may have at most {LONGEST_FORMAT} characters").into());
        }
        Ok(strtime::format(format, &time).map_err(|error| format!("{format:?} is no format for a time: {error}"))?)
    }

    /// The reverse of `format_time`, in seconds since 1970. An offset in the text counts for more than `zone`.
    #[rhai_fn(return_raw)]
    pub fn parse_time(text: &str, format: &str, zone: Dynamic) -> ScriptResult<INT> {
        let zone = time_zone(&zone)?;
        let read = strtime::parse(format, text)
            .and_then(|parts| parts.to_timestamp().or_else(|_| zone.to_timestamp(parts.to_datetime()?)));
        Ok(read.map_err(|error| format!("{text:?} is not a time in the format {format:?}: {error}"))?.as_second())
    }

    /// The seconds in a text such as `"90s"`, `"1h30m"` or `"2d"`, rounded up to a whole number.
    #[rhai_fn(return_raw)]
    pub fn duration(text: Dynamic) -> ScriptResult<INT> {
        Ok(to_duration(&text)?.as_secs_f64().ceil() as INT)
    }

    /// The first time of a crontab schedule that is later than `after`, or `()` if it never fires. `zone` is a name such
    /// as `"Europe/Paris"`, or `()` for this machine's.
    #[rhai_fn(return_raw)]
    pub fn cron_next(schedule: &str, zone: Dynamic, after: Dynamic) -> ScriptResult<Dynamic> {
        occurrence(schedule, &zone, &after, Direction::Forward)
    }

    /// The latest time of a crontab schedule that is no later than `until`, or `()` if it never fires.
    #[rhai_fn(return_raw)]
    pub fn cron_last(schedule: &str, zone: Dynamic, until: Dynamic) -> ScriptResult<Dynamic> {
        occurrence(schedule, &zone, &until, Direction::Backward)
    }
}

fn time_zone(zone: &Dynamic) -> ScriptResult<TimeZone> {
    Ok(match to_value(zone)? {
        Value::Null => TimeZone::system(),
        name => TimeZone::get(name.str()).map_err(|_| format!("{name} is not a time zone that this machine knows"))?,
    })
}

fn occurrence(schedule: &str, zone: &Dynamic, from: &Dynamic, direction: Direction) -> ScriptResult<Dynamic> {
    let (from, is_forward) = (to_time(from)?.as_second(), direction == Direction::Forward);
    if let Some(period) = schedule.trim().strip_prefix("@every") {
        let period = to_duration(&period.trim().into())?.as_secs().max(1);
        return Ok(((from.div_euclid(period) + INT::from(is_forward)) * period).into());
    }
    let zone = time_zone(zone)?;
    let (cron, from) =
        (parse(schedule)?, Timestamp::from_second(from).map_err(|error| error.to_string())?.to_zoned_datetime(zone));
    let found =
        if is_forward { cron.find_next_occurrence(&from, false) } else { cron.find_previous_occurrence(&from, true) };
    Ok(found.map_or(Dynamic::UNIT, |time| time.timestamp().as_second().into()))
}

fn parse(schedule: &str) -> ScriptResult<Cron> {
    let parser = CronParser::builder().seconds(Seconds::Disallowed).year(Year::Disallowed).sloppy_ranges(true);
    let spelt = schedule.replace('?', "*").replace("@midnight", "@daily");
    let mut fields: Vec<String> = spelt.split_whitespace().map(String::from).collect();
    if let [_, _, day, _, weekday] = &mut fields[..] {
        (*day, *weekday) = (day_field(day, "31"), day_field(weekday, "6"));
    }
    let parsed = parser.fixed_time_rule(FixedTimeRule::NoWildcard).build().parse(&fields.join(" "));
    Ok(parsed.map_err(|error| format!("{schedule:?} is not a crontab schedule: {error}"))?)
}

/// Spells a field of days so that `croner` reads it as Kubernetes does. There a field with `*` or `*/1` anywhere in it
/// leaves the choice to the other, and a step such as `1/2` runs up to `last`.
fn day_field(field: &str, last: &str) -> String {
    if field.split(',').any(|part| matches!(part, "*" | "*/1")) {
        return "*".into();
    }
    let with_end = |part: &str| match part.split_once('/') {
        Some((first, step)) if !first.contains(['*', '-']) && first != "7" => format!("{first}-{last}/{step}"),
        _ => part.into(),
    };
    field.split(',').map(with_end).collect::<Vec<_>>().join(",")
}
