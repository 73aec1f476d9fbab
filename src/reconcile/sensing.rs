//! Joins the queue to the sensors, which tell it of changes outside the store.

use std::path::Path;
use std::sync::{Arc, Weak};

use super::{Reconciler, Shared};
use crate::sensors::{Audience, Reader, Sensors, Topic};

/// The sensors' threads must not keep a stopped reconciler alive.
struct Tasks(Weak<Shared>);

impl Audience for Tasks {
    fn tell(&self, topic: &Topic, cause: &str, author: Option<&Reader>) {
        let Some(shared) = self.0.upgrade() else { return };
        shared.queue.lock().tell(topic, cause, author, shared.store.now());
        shared.feed.nudge();
    }

    fn listens_to(&self, topic: &Topic) -> bool {
        self.0.upgrade().is_some_and(|shared| !shared.queue.lock().listeners.of(topic).is_empty())
    }
}

impl Reconciler {
    /// From now on real files and programs wake passes. `scratch` is a folder of the daemon's.
    pub fn attach_sensors(&self, project: &Path, scratch: &Path) {
        self.0
            .sensors
            .get_or_init(|| Arc::new(Sensors::new(project, scratch, Arc::new(Tasks(Arc::downgrade(&self.0))))));
    }

    /// Returns once every change to a watched file that has been made so far has woken its passes.
    pub fn catch_up_with_files(&self) {
        self.0.sensors.get().iter().for_each(|sensors| sensors.files.catch_up());
    }

    /// For a sandbox, whose files and programs are made up.
    pub fn tell_where(&self, is_concerned: impl Fn(&Topic) -> bool, cause: &str, author: Option<&Reader>) {
        let mut queue = self.0.queue.lock();
        let mut topics = Vec::from_iter(queue.listeners.topics().filter(|topic| is_concerned(topic)).cloned());
        // So that a test's passes run in the same order each time.
        topics.sort_by_key(|topic| queue.listeners.of(topic));
        topics.iter().for_each(|topic| queue.tell(topic, cause, author, self.0.store.now()));
    }

    /// The queue must not be locked, since the sensors ask it.
    pub(super) fn release(&self, topics: Vec<Topic>) {
        if let Some(sensors) = self.0.sensors.get() {
            topics.into_iter().for_each(|topic| sensors.release(topic));
        }
    }
}
