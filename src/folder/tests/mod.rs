//! A real folder and a store in memory, on a clock that the test moves.

mod editing;
mod fields;
mod pruning;
mod random;
mod reading;

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use super::prune::GRACE;
use super::{Folder, Report, store_changes};
use crate::object::patch::Patch;
use crate::object::{KindId, Map, Object, ObjectKey, Value};
use crate::store::{DeleteOptions, Environment, Feed, Op, Store, Write};

struct Fixture {
    home: tempfile::TempDir,
    store: Store,
    feed: Feed,
    folder: Folder,
    now: Duration,
}

fn config_map(name: &str, value: &str) -> String {
    format!("---\napiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {name}\ndata:\n  key: {value}\n")
}

fn deployment(replicas: u32, image: &str) -> String {
    format!(
        "apiVersion: apps/v1\nkind: Deployment\nmetadata: {{name: web}}\nspec:\n  replicas: {replicas}\n  \
         selector: {{matchLabels: {{app: web}}}}\n  template:\n    metadata: {{labels: {{app: web}}}}\n    \
         spec: {{containers: [{{name: web, image: '{image}'}}]}}\n"
    )
}

impl Fixture {
    /// The files have been applied.
    fn with(files: &[(&str, &str)]) -> Self {
        let (home, store) = (tempfile::tempdir().unwrap(), Store::in_memory(Environment::default()));
        let root = home.path().join("manifests");
        fs::create_dir(&root).unwrap();
        let (feed, folder) = (store.future_changes(store_changes::matters), Folder::open(&store, &root));
        let mut fixture = Self { home, store, feed, folder, now: Duration::ZERO };
        files.iter().for_each(|(name, text)| fixture.write(name, text));
        fixture.sync();
        fixture
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.root.join(name)
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), contents).unwrap();
    }

    fn remove(&self, name: &str) {
        fs::remove_file(self.path(name)).unwrap();
    }

    fn sync(&mut self) -> Report {
        self.now += Duration::from_millis(100);
        self.folder.handle_changes(&self.feed.drain());
        self.folder.sync(self.now, Vec::new);
        self.folder.report()
    }

    /// Syncs until every grace is over.
    fn settle(&mut self) -> Report {
        for _ in 0..2 {
            self.sync();
            self.now += GRACE * 2;
        }
        self.sync()
    }

    fn save(&mut self, name: &str, contents: impl AsRef<[u8]>) -> Report {
        self.write(name, contents);
        self.settle()
    }

    fn restart(&mut self) {
        self.restart_in(self.folder.root.clone());
    }

    fn restart_in(&mut self, root: PathBuf) {
        self.store = Store::from_snapshot(self.store.snapshot(), Environment::default());
        self.feed = self.store.future_changes(store_changes::matters);
        (self.folder, self.now) = (Folder::open(&self.store, &root), Duration::ZERO);
    }

    fn get(&self, kind: KindId, name: &str) -> Option<Object> {
        self.store.find(kind, "default", name)
    }

    /// What the ConfigMap of this name holds.
    fn value(&self, name: &str) -> Option<String> {
        Some(self.get(KindId::CONFIG_MAP, name)?["data"]["key"].str().into())
    }

    fn web(&self) -> Object {
        self.get(KindId::DEPLOYMENT, "web").unwrap()
    }

    fn patch(&self, kind: KindId, name: &str, changes: Map) {
        let write =
            Write::new(self.store.kind(kind).unwrap(), "default", name, Op::Patch(Patch::Merge(changes)), "kubectl");
        self.store.write(Write { from_client: true, ..write }).unwrap();
    }

    fn delete(&self, kind: KindId, name: &str) {
        let propagation = Some(crate::store::Propagation::Background);
        let options = DeleteOptions { propagation, ..DeleteOptions::default() };
        self.store.delete(&ObjectKey::new(kind, "default", name), options, "kubectl").unwrap();
    }
}

/// The report's only error, on one line.
#[track_caller]
fn only_error(report: &Report) -> String {
    assert_eq!(report.errors.len(), 1, "{:#?}", report.errors);
    report.errors[0].to_string()
}

#[track_caller]
fn assert_says(text: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| text.contains(part)), "{text:?} does not say all of {parts:?}");
}
