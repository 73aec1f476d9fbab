//! Who has looked at what outside the store.

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};

use super::task::TaskId;
use crate::sensors::Topic;

#[derive(Default)]
pub struct Listeners {
    /// The tasks that have each topic in one of their two sets.
    by_topic: HashMap<Topic, BTreeSet<TaskId>>,
    by_task: HashMap<TaskId, Topics>,
    /// The topics that have lost their last listener, until someone takes them.
    pub released: Vec<Topic>,
}

#[derive(Default)]
struct Topics {
    of_last_pass: HashSet<Topic>,
    of_running_pass: HashSet<Topic>,
}

impl Listeners {
    pub fn add(&mut self, task: TaskId, topic: &Topic) {
        self.by_task.entry(task).or_default().of_running_pass.insert(topic.clone());
        self.by_topic.entry(topic.clone()).or_default().insert(task);
    }

    /// The running pass's topics replace the last one's. A pass that was cut short keeps the programs that it followed.
    pub fn end_pass(&mut self, task: TaskId, is_complete: bool) {
        let Some(mut topics) = self.by_task.remove(&task) else { return };
        for topic in topics.of_last_pass {
            if !is_complete && matches!(topic, Topic::Program(..)) {
                topics.of_running_pass.insert(topic);
            } else if !topics.of_running_pass.contains(&topic) {
                self.leave(task, topic);
            }
        }
        if !topics.of_running_pass.is_empty() {
            self.by_task.insert(task, Topics { of_last_pass: topics.of_running_pass, ..Topics::default() });
        }
    }

    pub fn forget(&mut self, task: TaskId) {
        let Some(topics) = self.by_task.remove(&task) else { return };
        topics.of_last_pass.into_iter().chain(topics.of_running_pass).for_each(|topic| self.leave(task, topic));
    }

    fn leave(&mut self, task: TaskId, topic: Topic) {
        if self.by_topic.get_mut(&topic).is_some_and(|tasks| tasks.remove(&task) && tasks.is_empty()) {
            self.by_topic.remove(&topic);
            self.released.push(topic);
        }
    }

    pub fn topics(&self) -> impl Iterator<Item = &Topic> {
        self.by_topic.keys()
    }

    pub fn of(&self, topic: &Topic) -> Vec<TaskId> {
        self.by_topic.get(topic).into_iter().flatten().copied().collect()
    }

    pub fn has_looked_in_running_pass(&self, task: TaskId, topic: &Topic) -> bool {
        self.by_task.get(&task).is_some_and(|topics| topics.of_running_pass.contains(topic))
    }

    pub fn of_last_pass(&self, task: TaskId) -> impl Iterator<Item = &Topic> {
        self.by_task.get(&task).into_iter().flat_map(|topics| &topics.of_last_pass)
    }
}
