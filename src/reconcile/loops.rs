//! Finds scripts that keep waking each other, or themselves, with no change from outside.

use std::collections::BTreeSet;

use jiff::SignedDuration;

use crate::object::{ObjectKey, Str};
use crate::script::{WriteRecord, changed_fields};
use crate::store::Change;

/// This many writes in a row, each caused by the one before, are a loop if they go to one field.
pub const DEEP: u32 = 100;
/// This many are a loop wherever they go. It is higher, so that a controller that only reacts to others' loop isn't blamed.
const ENDLESS: u32 = 2 * DEEP;
const MOST_NOTED: usize = 32;
const LONGEST_DELAY_SECONDS: i64 = 30;

pub fn with_consequence(warning: &str) -> String {
    format!("{warning}; its passes are slowed down until that stops")
}

#[derive(Default)]
pub struct LoopDetector {
    /// The deep changes that have woken the task of late: object, field and writer.
    wakers: Vec<(ObjectKey, Str, Str)>,
    /// The last deep change outside the store that has woken it.
    pub outside: Option<String>,
    /// The delay doubles with each.
    times_throttled: u32,
    pub warning: Option<String>,
}

impl LoopDetector {
    pub fn note(&mut self, change: &Change) {
        let fields = change.old.as_ref().zip(change.new.as_ref()).map(|(old, new)| changed_fields(old, new));
        for field in fields.unwrap_or_else(|| [Str::default()].into()) {
            let waker = (change.key.clone(), field, change.writer.clone());
            if self.wakers.len() < MOST_NOTED && !self.wakers.contains(&waker) {
                self.wakers.push(waker);
            }
        }
    }

    /// After a pass, how long the next must wait, if this one went round a loop.
    pub fn delay_after_pass(
        &mut self,
        controller: &Str,
        depth: u32,
        writes: &[WriteRecord],
        timer_is_past: bool,
    ) -> Option<SignedDuration> {
        self.warning = None;
        if depth < DEEP {
            *self = Self::default();
            return None;
        }
        let writers_of = |key: &ObjectKey, field: &Str| -> BTreeSet<&str> {
            self.wakers.iter().filter(|waker| waker.0 == *key && waker.1 == *field).map(|waker| &*waker.2).collect()
        };
        let written = writes.iter().flat_map(|record| record.fields.iter().map(move |field| (&record.key, field)));
        let contested =
            written.map(|(key, field)| (key, field, writers_of(key, field))).max_by_key(|(.., writers)| writers.len());
        let named = |writers: BTreeSet<&str>| {
            let all: BTreeSet<&str> = writers.into_iter().chain([controller.as_str()]).collect();
            Vec::from_iter(all).join(" and ")
        };
        let what = match (contested, writes.first()) {
            (Some((key, field, writers)), _) if !writers.is_empty() => {
                format!("{field} of {key} is written again and again, by {}", named(writers))
            }
            (_, Some(record)) if depth >= ENDLESS => {
                format!(
                    "each write leads to another, by {}; this time it {record}",
                    named(self.wakers.iter().map(|it| &*it.2).collect())
                )
            }
            _ if timer_is_past => format!("{controller} keeps setting its timer to a time that has passed"),
            _ => format!("each pass of {controller} leads to another: {}", self.outside.as_ref()?),
        };
        self.warning = Some(what);
        self.times_throttled += 1;
        Some(SignedDuration::from_secs((1 << (self.times_throttled - 1).min(8)).min(LONGEST_DELAY_SECONDS)))
    }
}
