//! Sets of whole numbers, kept and spelt as ranges: `0-4,7`.

use std::fmt;
use std::ops::Range;

use rhai::plugin::*;
use rhai::{Array, INT};

use super::arguments::length;
use crate::object::Value;
use crate::script::limits;
use crate::script::value::{ScriptResult, to_value};

const END: INT = 1 << 32;

/// The ranges are in order, and none touches another.
#[derive(Clone, Default, PartialEq, Eq, Debug)]
pub struct IndexSet(Vec<Range<INT>>);

#[export_module]
pub mod functions {
    /// A set of numbers from 0 up, from text such as `"0-4,7"`, from a list of numbers or such texts, or empty from `()`.
    /// It stays small however long its runs are. `+` unites two sets, `in` tests a number, and as text it reads as above.
    #[rhai_fn(return_raw)]
    pub fn index_set(members: Dynamic) -> ScriptResult<IndexSet> {
        let members = to_value(&members)?;
        let mut ranges = Vec::new();
        for member in members.as_list().map_or(std::slice::from_ref(&members), |list| list) {
            limits::reserve_memory(member.str().matches(',').count() * 4 * size_of::<Range<INT>>())?;
            ranges.extend(
                read(member).ok_or_else(|| format!("{member} is neither an index nor text such as \"0-4,7\""))?,
            );
        }
        Ok(IndexSet::of(ranges))
    }

    /// How many numbers the set has.
    #[rhai_fn(pure)]
    pub fn len(set: &mut IndexSet) -> INT {
        set.0.iter().map(|range| range.end - range.start).sum()
    }

    /// Whether the set has this number.
    #[rhai_fn(pure)]
    pub fn contains(set: &mut IndexSet, index: INT) -> bool {
        set.0.get(set.0.partition_point(|range| range.end <= index)).is_some_and(|range| range.contains(&index))
    }

    /// The set's numbers that are less than `end`.
    pub fn below(set: IndexSet, end: INT) -> IndexSet {
        IndexSet::of(set.0.into_iter().map(|range| range.start..range.end.min(end)).collect())
    }

    /// The numbers that are not in `others`.
    pub fn except(set: IndexSet, others: IndexSet) -> IndexSet {
        unite(set.complement(), others).complement()
    }

    /// The numbers that are in `others` too.
    pub fn shared_with(set: IndexSet, others: IndexSet) -> IndexSet {
        except(set, others.complement())
    }

    /// A list of the lowest numbers below `end` that the set lacks, `most` of them at most.
    #[rhai_fn(return_raw)]
    pub fn gaps(set: IndexSet, end: INT, most: INT) -> ScriptResult<Array> {
        Ok(below(set.complement(), end).0.into_iter().flatten().take(length(most)?).map(Dynamic::from_int).collect())
    }

    /// The set as text, such as `"0-4,7"`.
    #[rhai_fn(name = "to_string", name = "to_debug", pure)]
    pub fn to_string(set: &mut IndexSet) -> String {
        set.to_string()
    }

    #[rhai_fn(name = "+")]
    pub fn unite(set: IndexSet, others: IndexSet) -> IndexSet {
        IndexSet::of([set.0, others.0].concat())
    }
}

fn read(member: &Value) -> Option<Vec<Range<INT>>> {
    let range = |first: INT, last: INT| (0 <= first && first <= last && last < END).then(|| first..last + 1);
    let spelt = |part: &str| {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        range(first.parse().ok()?, last.parse().ok()?)
    };
    match member {
        Value::Null => Some(Vec::new()),
        Value::Int(index) => Some(vec![range(*index, *index)?]),
        other => other.as_str()?.split_terminator(',').map(spelt).collect(),
    }
}

impl IndexSet {
    fn of(mut ranges: Vec<Range<INT>>) -> Self {
        ranges.retain(|range| !range.is_empty());
        ranges.sort_by_key(|range| range.start);
        ranges.dedup_by(|next, kept| {
            let touches = next.start <= kept.end;
            if touches {
                kept.end = kept.end.max(next.end);
            }
            touches
        });
        Self(ranges)
    }

    fn complement(&self) -> Self {
        let starts = [0].into_iter().chain(self.0.iter().map(|range| range.end));
        let ends = self.0.iter().map(|range| range.start).chain([END]);
        Self::of(starts.zip(ends).map(|(start, end)| start..end).collect())
    }
}

impl fmt::Display for IndexSet {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let spell = |range: &Range<INT>| match (range.start, range.end - 1) {
            (first, last) if first == last => first.to_string(),
            (first, last) if first + 1 == last => format!("{first},{last}"),
            (first, last) => format!("{first}-{last}"),
        };
        f.write_str(&self.0.iter().map(spell).collect::<Vec<_>>().join(","))
    }
}
