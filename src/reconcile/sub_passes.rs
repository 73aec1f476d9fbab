//! What the sub-passes of `each` have read. Unlike a pass's reads, these last until their own sub-pass runs again.

use foldhash::{HashMap, HashSet};

use super::subscriptions::Subscriptions;
use super::task::TaskId;
use crate::object::ObjectKey;
use crate::script::Wake;
use crate::script::sub_pass::{SeriesId, SubPassId};
use crate::store::{Change, InterestId, Query};

struct SeriesReads {
    task: TaskId,
    /// By `SubPassId::object`.
    reads: HashMap<Option<ObjectKey>, Vec<InterestId>>,
    /// The objects that have changed, or whose reads have, since the script last asked.
    changed: HashSet<ObjectKey>,
}

#[derive(Default)]
pub struct SubPasses {
    subscriptions: Subscriptions<SubPassId>,
    series: HashMap<SeriesId, SeriesReads>,
    by_task: HashMap<TaskId, Vec<SeriesId>>,
}

impl SubPasses {
    pub fn begin(&mut self, task: TaskId, id: SeriesId) {
        self.series.insert(id, SeriesReads { task, reads: HashMap::default(), changed: HashSet::default() });
        self.by_task.entry(task).or_default().push(id);
    }

    /// Does nothing if the task was forgotten during its pass.
    pub fn subscribe(&mut self, id: &SubPassId, query: &Query, wake: Option<&Wake>) {
        if let Some(series) = self.series.get_mut(&id.series) {
            series.reads.entry(id.object.clone()).or_default().push(self.subscriptions.add(id, query, wake));
        }
    }

    pub fn forget_reads(&mut self, id: &SubPassId) {
        let reads = self.series.get_mut(&id.series).and_then(|series| series.reads.remove(&id.object));
        reads.into_iter().flatten().for_each(|read| self.subscriptions.remove(id, read));
    }

    pub fn take_changed(&mut self, id: SeriesId) -> Option<Vec<ObjectKey>> {
        self.series.get_mut(&id).map(|series| std::mem::take(&mut series.changed).into_iter().collect())
    }

    /// Forgets all of the task's series but these.
    pub fn keep_only(&mut self, task: TaskId, kept: &HashSet<SeriesId>) {
        let Some(all) = self.by_task.get_mut(&task) else { return };
        for series in all.extract_if(.., |series| !kept.contains(series)) {
            for (object, reads) in self.series.remove(&series).into_iter().flat_map(|it| it.reads) {
                let id = SubPassId { series, object };
                reads.into_iter().for_each(|read| self.subscriptions.remove(&id, read));
            }
        }
        if all.is_empty() {
            self.by_task.remove(&task);
        }
    }

    pub fn queries_of(&self, task: TaskId) -> impl Iterator<Item = &Query> {
        let series = self.by_task.get(&task).into_iter().flatten().map(|id| &self.series[id]);
        series.flat_map(|it| it.reads.values().flatten()).filter_map(|read| self.subscriptions.query(*read))
    }

    /// Any change to what a sub-pass has read puts its result out of date, even one that is not to wake its task.
    pub fn note(&mut self, change: &Change, woken: &mut Vec<TaskId>) {
        self.subscriptions.matching(
            change,
            |_| true,
            |readers, wakes| {
                for reader in readers {
                    let Some(series) = self.series.get_mut(&reader.series) else { continue };
                    series.changed.insert(reader.object.as_ref().unwrap_or(&change.key).clone());
                    woken.extend(wakes.then_some(series.task));
                }
            },
        );
    }
}
