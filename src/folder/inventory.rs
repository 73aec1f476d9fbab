//! What was last applied from which file. It is kept in the store's notes, so that it outlives the daemon.

use std::path::Path;

use foldhash::HashMap;

use crate::object::{KindId, Object, ObjectKey, Str, Value};
use crate::store::Store;

const RECORDS: &str = "folder/objects";
const ROOT: &str = "folder/root";

#[derive(Clone, Default, PartialEq, Debug)]
pub struct Record {
    /// The file that last defined the object, relative to the folder.
    pub file: Str,
    /// Empty while the object has yet to be made, or made again.
    pub uid: Str,
    /// The manifest as last applied. Drift is measured against it.
    pub applied: Object,
    /// The same with the values that rules put in place of its own, if they did. Drift is then measured against this.
    pub amended: Option<Object>,
    /// That of its kind when it was applied. 0 for a built-in kind, and where that is not known.
    pub revision: i64,
    /// Why its deletion waits for `setpoint confirm`. Empty if it doesn't.
    pub hold: Str,
    /// The folder that `file` was in, if the daemon has since been started on another. Otherwise empty.
    pub former_root: Str,
}

impl Record {
    /// Of an object that a file of the present folder defines.
    pub fn new(file: &Str, uid: Str, applied: Object) -> Self {
        Self { file: file.clone(), uid, applied, ..Self::default() }
    }
}

pub struct Inventory {
    /// Where the records are saved. `None` for an inventory that lasts for one call.
    store: Option<Store>,
    records: HashMap<ObjectKey, Record>,
    /// False for what a script's test applies.
    pub is_of_folder: bool,
}

impl Inventory {
    pub fn load(store: &Store) -> Self {
        let records = store.notes(RECORDS).into_iter().filter_map(|(name, note)| {
            let (kind, rest) = name.split_once('/')?;
            let (namespace, name) = rest.split_once('/')?;
            Some((ObjectKey::new(KindId::parse(kind), namespace, name), record(&note)))
        });
        Self { store: Some(store.clone()), records: records.collect(), is_of_folder: true }
    }

    pub fn transient() -> Self {
        Self { store: None, records: HashMap::default(), is_of_folder: false }
    }

    /// For a folder that is applied once.
    pub fn unsaved() -> Self {
        Self { is_of_folder: true, ..Self::transient() }
    }

    /// Takes out the records of these objects, for another thread.
    pub fn split_off<'a>(&mut self, keys: impl Iterator<Item = &'a ObjectKey>) -> Self {
        Self {
            store: self.store.clone(),
            records: keys.filter_map(|key| self.records.remove_entry(key)).collect(),
            ..*self
        }
    }

    pub fn append(&mut self, other: Self) {
        self.records.extend(other.records);
    }

    pub fn get(&self, key: &ObjectKey) -> Option<&Record> {
        self.records.get(key)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&ObjectKey, &Record)> {
        self.records.iter()
    }

    pub fn set(&mut self, key: &ObjectKey, record: Record) {
        if self.store.is_none() {
            self.records.insert(key.clone(), record);
        } else if self.get(key) != Some(&record) {
            let mut note = map! { "file": &record.file, "uid": &record.uid, "applied": record.applied.clone(), "hold": &record.hold };
            note.set_or_remove("formerRoot", Some(&record.former_root).filter(|root| !root.is_empty()));
            note.set_or_remove("amended", record.amended.clone());
            note.set_or_remove("revision", Some(record.revision).filter(|revision| *revision > 0));
            self.save(key, Some(note.into()));
            self.records.insert(key.clone(), record);
        }
    }

    pub fn update(&mut self, key: &ObjectKey, change: impl FnOnce(&mut Record)) {
        if let Some(mut record) = self.get(key).cloned() {
            change(&mut record);
            self.set(key, record);
        }
    }

    pub fn forget(&mut self, key: &ObjectKey) {
        self.save(key, None);
        self.records.remove(key);
    }

    fn save(&self, key: &ObjectKey, note: Option<Value>) {
        if let Some(store) = &self.store {
            store.set_note(RECORDS, &format!("{}/{}/{}", key.kind.as_str(), key.namespace, key.name), note);
        }
    }

    /// Notes the folder that is in use, and holds every deletion if it was another before.
    pub fn enter(&mut self, root: &Path) {
        let Some(store) = self.store.clone() else { return };
        // It is the same folder if either path is: the given one when a link is pointed at each new release, the real
        // one when the folder is reached through another link.
        let paths = [std::path::absolute(root), root.canonicalize()];
        let names: Value =
            paths.iter().flatten().map(|path| path.components().as_path().to_string_lossy().into_owned()).collect();
        let before = store.note(ROOT, "paths").unwrap_or_default();
        if !before.is_null() && !before.items().iter().any(|name| names.items().contains(name)) {
            let hold = Str::from(format!("this state was last used with the folder {}", before[0].str()));
            for key in self.records.keys().cloned().collect::<Vec<_>>() {
                self.update(&key, |record| {
                    if record.former_root.is_empty() {
                        (record.hold, record.former_root) = (hold.clone(), before[0].text());
                    }
                });
            }
        }
        if before != names {
            store.set_note(ROOT, "paths", Some(names));
        }
    }
}

fn record(note: &Value) -> Record {
    let applied = Object(note["applied"].as_map().cloned().unwrap_or_default());
    let [file, uid, hold, former_root] = ["file", "uid", "hold", "formerRoot"].map(|field| note[field].text());
    let (amended, revision) = (note["amended"].as_map().cloned().map(Object), note["revision"].int());
    Record { file, uid, applied, amended, revision, hold, former_root }
}
