//! How a running pass tells the queue what it reads.

use std::sync::Arc;

use foldhash::HashMap;

use super::Reconciler;
use super::task::TaskId;
use crate::object::ObjectKey;
use crate::script::Wake;
use crate::script::pass::ReadTracker;
use crate::script::sub_pass::{SeriesId, SubPassId};
use crate::sensors::{Sensors, Topic};
use crate::store::Query;

pub struct Tracker {
    pub reconciler: Reconciler,
    pub task: TaskId,
}

impl ReadTracker for Tracker {
    fn subscribe(&self, query: &Query, wake: &Wake) {
        self.reconciler.0.queue.lock().subscribe(self.task, query, wake);
    }

    fn listen(&self, topic: &Topic) {
        self.reconciler.0.queue.lock().listeners.add(self.task, topic);
    }

    fn sensors(&self) -> Option<Arc<Sensors>> {
        self.reconciler.0.sensors.get().cloned()
    }

    fn script_errors(&self) -> HashMap<ObjectKey, String> {
        self.reconciler.errors()
    }

    fn begin_series(&self, series: SeriesId, queries: &mut dyn Iterator<Item = &Query>) {
        let sub_passes = &mut self.reconciler.0.queue.lock().sub_passes;
        sub_passes.begin(self.task, series);
        queries.for_each(|query| sub_passes.subscribe(&SubPassId { series, object: None }, query, None));
    }

    fn subscribe_sub_pass(&self, id: &SubPassId, query: &Query, wake: Option<&Wake>) {
        self.reconciler.0.queue.lock().sub_passes.subscribe(id, query, wake);
    }

    fn forget_reads(&self, id: &SubPassId) {
        self.reconciler.0.queue.lock().sub_passes.forget_reads(id);
    }

    fn take_changed(&self, series: SeriesId) -> Option<Vec<ObjectKey>> {
        let shared = &self.reconciler.0;
        let mut queue = shared.queue.lock();
        // The feed holds the pass's own writes, which it must see. No other thread will now hear of them.
        if shared.dispatch(&mut queue) && queue.needs_attention() {
            shared.feed.nudge();
        }
        queue.sub_passes.take_changed(series)
    }
}
