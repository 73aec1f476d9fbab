//! CronJobs.

use super::job;
use crate::kinds::check::Cursor;
use crate::kinds::columns::{self, AGE, Cell, NONE, since};
use crate::kinds::health::Health;
use crate::kinds::names::SyntaxResult;
use crate::kinds::pod::{self, template_field};
use crate::kinds::rules::{Rules, WITH_GENERATION};
use crate::object::{Object, Value};

pub static CRON_JOB: Rules = Rules {
    validate,
    health,
    warn: |cron| pod::warn_spec(&cron.at("spec.jobTemplate.spec.template.spec")),
    columns: &[
        ("Schedule", Cell::Text("spec.schedule", "")),
        ("Timezone", Cell::Text("spec.timeZone", NONE)),
        ("Suspend", Cell::Computed(|cron| if cron["spec"]["suspend"].is_true() { "True" } else { "False" }.into())),
        ("Active", Cell::Counted(|cron| cron["status"]["active"].items().len())),
        (
            "Last Schedule",
            Cell::Timed(|cron, now| since(&cron["status"]["lastScheduleTime"], now).unwrap_or(NONE.into())),
        ),
        AGE,
    ],
    wide_columns: &[
        ("Containers", Cell::Computed(|cron| template_field(&job_spec(cron)["template"], "name"))),
        ("Images", Cell::Computed(|cron| template_field(&job_spec(cron)["template"], "image"))),
        ("Selector", Cell::Computed(|cron| columns::selector(&job_spec(cron)["selector"]))),
    ],
    ..WITH_GENERATION
};

fn job_spec(cron: &Object) -> &Value {
    &cron["spec"]["jobTemplate"]["spec"]
}

fn health(cron: &Object) -> Health {
    let status = &cron["status"];
    // A Job that is removed the moment it ends may be gone before its success is noted.
    let is_known = status["active"].is_empty() && job_spec(cron)["ttlSecondsAfterFinished"].as_int() != Some(0);
    match status["lastScheduleTime"].str() {
        last if is_known && status["lastSuccessfulTime"].str() < last => {
            Health::degraded(format!("its last run, of {last}, did not succeed"))
        }
        _ => Health::HEALTHY,
    }
}

fn validate(cron: &Cursor) {
    // Each Job's name adds eleven characters, and has to fit in a label.
    cron.at("metadata.name").at_most(52);
    let spec = cron.field("spec");
    spec.field("schedule").needs(schedule);
    if spec.field("timeZone").changed() {
        spec.field("timeZone").syntax(time_zone);
    }
    spec.field("concurrencyPolicy").one_of(&["Allow", "Forbid", "Replace"]);
    for field in ["startingDeadlineSeconds", "successfulJobsHistoryLimit", "failedJobsHistoryLimit"] {
        spec.field(field).at_least(0);
    }
    let job = spec.at("jobTemplate.spec");
    job::validate_spec(&job);
    job.field("selector").forbidden_if(true, "each Job gets its own");
    job.field("manualSelector").forbidden_if(job["manualSelector"].is_true(), "each Job gets its own selector");
}

fn time_zone(name: &str) -> SyntaxResult {
    let known = !name.eq_ignore_ascii_case("local") && jiff::tz::TimeZone::get(name).is_ok();
    if known { Ok(()) } else { Err("must be a time zone that this machine knows, such as Europe/Paris") }
}

const MONTHS: &[&str] = &["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];
const DAYS: &[&str] = &["sun", "mon", "tue", "wed", "thu", "fri", "sat"];

/// Each field's lowest and highest number, its names, and what to say if it is wrong.
const FIELDS: [(usize, usize, &[&str], &str); 5] = [
    (0, 59, &[], "the first field must be minutes, 0 to 59"),
    (0, 23, &[], "the second field must be hours, 0 to 23"),
    (1, 31, &[], "the third field must be days of the month, 1 to 31"),
    (1, 12, MONTHS, "the fourth field must be months, 1 to 12 or JAN to DEC"),
    (0, 7, DAYS, "the fifth field must be days of the week, 0 to 7 or SUN to SAT"),
];

/// Only the crontab syntax that Kubernetes takes, so that a schedule can move there.
fn schedule(text: &str) -> SyntaxResult {
    let fields: Vec<&str> = text.split_whitespace().collect();
    match fields[..] {
        _ if text.contains("TZ") => Err("give the time zone in `timeZone`"),
        ["@yearly" | "@annually" | "@monthly" | "@weekly" | "@daily" | "@midnight" | "@hourly"] => Ok(()),
        ["@every", period] if period.parse::<jiff::SignedDuration>().is_ok_and(|period| period.is_positive()) => Ok(()),
        [_, _, _, _, _] => fields.iter().zip(FIELDS).try_for_each(|(field, (low, high, names, complaint))| {
            if field.split(',').all(|range| is_range(range, low, high, names)) { Ok(()) } else { Err(complaint) }
        }),
        _ => Err("must be five fields (minute, hour, day, month, day of the week), or a word such as @daily"),
    }
}

fn is_range(text: &str, low: usize, high: usize, names: &[&str]) -> bool {
    let number = |word: &str| {
        let named = names.iter().position(|name| name.eq_ignore_ascii_case(word)).map(|index| index + low);
        named.or(word.parse().ok()).filter(|number| (low..=high).contains(number))
    };
    let (range, step) = text.split_once('/').unwrap_or((text, "1"));
    let (first, last) = range.split_once('-').unwrap_or((range, range));
    step.parse::<u32>().is_ok_and(|step| step > 0)
        && (matches!(range, "*" | "?") || number(first).zip(number(last)).is_some_and(|(first, last)| first <= last))
}

#[cfg(test)]
mod tests {
    use super::schedule;

    #[test]
    fn schedules_are_those_of_crontab() {
        for good in ["* * * * *", "*/5 1-3,7 ? jan-MAR 7", "0 0 30 2 *", "@daily", "@every 90s"] {
            assert_eq!(schedule(good), Ok(()), "{good}");
        }
        for bad in ["* * * *", "60 * * * *", "*/0 * * * *", "5-1 * * * *", "0 0 L * *", "TZ=UTC * * * * *", "@often"] {
            assert!(schedule(bad).is_err(), "{bad}");
        }
    }
}
