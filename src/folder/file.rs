//! What is known of one manifest file, and reading it afresh.

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

use super::ineffective;
use super::manifest::{self, Document, Manifest};
use super::report::Remark;
use super::scan::Stamp;
use super::settings::SettingsFile;
use super::source_text::{SourceText, locate, locate_fault};
use super::text::{self, MAX_FILE_BYTES, ReadError};
use crate::kinds::Registry;
use crate::object::{Diagnostic, ObjectKey};
use crate::store::{Fault, Query};

/// More errors than this in one file are a flood, and mostly one mistake.
pub const MOST_ERRORS: usize = 20;

/// What the last reading of one file, and applying it, led to.
#[derive(Default)]
pub struct FileState {
    /// The file as it was when read. `None` has it read again at the next sync.
    pub stamp: Option<Stamp>,
    /// The files that its ConfigMaps and Secrets take data from. A change to one is a change to this file.
    pub settings_files: Vec<SettingsFile>,
    /// The objects of known kinds in it, applied or not.
    pub defines: Vec<ObjectKey>,
    /// If there are any, none of the file was applied.
    pub errors: Vec<Diagnostic>,
    /// What in it has no effect, or may not mean what it seems to.
    pub warnings: Vec<Diagnostic>,
    /// Its objects that can't be applied yet. The others have been.
    pub waiting: Vec<Remark>,
    /// Set if a rule has refused one of its objects, to what the rules read on the way.
    pub denied_on: Option<Vec<Query>>,
    pub may_define: MayDefine,
    /// Whether a manifest takes settings from it, so that it is no manifest itself.
    pub holds_settings: bool,
}

/// What a faulty file may be meant to define besides `defines`. Such an object is not pruned.
#[derive(Default)]
pub enum MayDefine {
    #[default]
    Nothing,
    /// Objects of these names, whose kind or Namespace may be misspelt.
    Names(BTreeSet<String>),
    /// It doesn't parse, and has had this text since this time.
    Unparsed { text: String, since: Duration },
    /// It can't be read.
    Anything,
}

impl FileState {
    /// Whether an object that vanished from the folder around `vanished` may have moved here.
    pub fn may_have_gained(&self, key: &ObjectKey, vanished: Duration) -> bool {
        let name = key.name.as_str();
        match &self.may_define {
            MayDefine::Nothing => false,
            MayDefine::Names(names) => names.contains(name),
            MayDefine::Unparsed { text, since } => {
                // The name alone may be an ordinary word, in a file that is no manifest at all.
                *since >= vanished
                    || text.contains(name) && (text.contains(key.kind.name()) || text.contains("metadata"))
            }
            MayDefine::Anything => true,
        }
    }

    /// Takes from the reading before what a broken file can't tell: since when it has been broken, and its settings files.
    pub fn carry_over(&mut self, before: Self) {
        if let (MayDefine::Unparsed { text, since }, MayDefine::Unparsed { text: same, since: earlier }) =
            (&mut self.may_define, before.may_define)
            && *text == same
        {
            *since = earlier;
        }
        for SettingsFile { path, .. } in before.settings_files {
            if !self.errors.is_empty() && self.settings_files.iter().all(|source| source.path != path) {
                self.settings_files.push(SettingsFile::at(path));
            }
        }
    }

    /// Whether some of it is not applied, so that what is missing from it proves nothing.
    pub fn is_incomplete(&self) -> bool {
        !self.errors.is_empty() || !matches!(self.may_define, MayDefine::Nothing)
    }

    /// Notes an object that waits, and so may be a misspelling of one that has left the folder.
    pub fn note_unresolved(&mut self, name: &str) {
        match &mut self.may_define {
            MayDefine::Names(names) => _ = names.insert(name.into()),
            may_define => *may_define = MayDefine::Names([name.into()].into()),
        }
    }

    /// Whether a change in the store, rather than in the file, could get more of it applied.
    pub fn may_get_further(&self) -> bool {
        !self.waiting.is_empty() || !self.errors.is_empty() && !matches!(self.may_define, MayDefine::Unparsed { .. })
    }
}

/// A file as just read, with the objects that it asks for.
pub struct ParsedFile {
    pub file: FileState,
    pub source: SourceText,
    /// Each with the number of its document.
    pub manifests: Vec<(usize, Manifest)>,
    /// Trees are large, so these are parsed again, and only for a file that has errors to place.
    documents: OnceCell<Vec<Document>>,
}

impl ParsedFile {
    fn new(file: FileState, source: SourceText) -> Self {
        Self { file, source, manifests: Vec::new(), documents: OnceCell::new() }
    }

    /// `shown` is the file as the user would name it, and `unsaved` its text if an editor holds that.
    pub fn read(
        path: &Path,
        unsaved: Option<&String>,
        shown: String,
        kinds: &Registry,
        now: Duration,
    ) -> Result<Self, ReadError> {
        if let Some(text) = unsaved.cloned() {
            return Ok(Self::parse(SourceText { file: shown, text }, path.parent(), kinds, now));
        }
        let text = text::decode(&text::read_bytes(path, MAX_FILE_BYTES)?)?;
        let mut parsed = Self::parse(SourceText { file: shown, text: text.text }, path.parent(), kinds, now);
        if text.is_guess {
            let warning = Diagnostic::new(&parsed.source.file, "this is not UTF-8 and was read as Windows-1252");
            parsed.file.warnings.push(warning.note("save it as UTF-8"));
        }
        Ok(parsed)
    }

    pub fn unread(shown: String, error: &ReadError) -> Self {
        let errors = vec![Diagnostic::new(&shown, format!("cannot read this file: {error}"))];
        let file = FileState { errors, may_define: MayDefine::Anything, ..FileState::default() };
        Self::new(file, SourceText { file: shown, text: String::new() })
    }

    pub fn parse(source: SourceText, folder: Option<&Path>, kinds: &Registry, now: Duration) -> Self {
        let mut parsed = Self::new(FileState::default(), source);
        match manifest::documents(&parsed.source) {
            Ok(documents) => {
                for (number, document) in documents.iter().enumerate() {
                    parsed.add(number, document, folder, kinds);
                }
            }
            Err(error) => {
                parsed.file.errors.push(error);
                parsed.file.may_define = MayDefine::Unparsed { text: parsed.source.text.clone(), since: now };
            }
        }
        parsed
    }

    fn add(&mut self, number: usize, document: &Document, folder: Option<&Path>, kinds: &Registry) {
        let file = &mut self.file;
        let Some(kind) = kinds.find(&document.api_version, &document.kind) else {
            file.note_unresolved(&document.name);
            if file.errors.len() >= MOST_ERRORS {
                return;
            }
            match document.unknown_kind(&self.source, kinds) {
                Some(error) => file.errors.push(error),
                None => file.waiting.push(document.waiting_for_kind(&self.source, kinds)),
            }
            return;
        };
        file.defines.push(document.key(&kind));
        if file.errors.len() < MOST_ERRORS {
            let known = file.settings_files.len();
            match document.manifest(&self.source, kind, folder, &mut file.settings_files) {
                Ok(manifest) => {
                    let room = MOST_ERRORS.saturating_sub(file.warnings.len());
                    let placed =
                        |(field, message): (String, String)| self.source.error(locate(&document.node, &field), message);
                    file.warnings.extend(ineffective::of(&manifest).into_iter().take(room).map(placed));
                    let of_settings =
                        file.settings_files[known..].iter_mut().flat_map(|it| std::mem::take(&mut it.warnings));
                    file.warnings.extend(of_settings.take(room));
                    self.manifests.push((number, manifest));
                }
                Err(errors) => file.errors.extend(errors),
            }
        }
    }

    /// Adds the errors that `make` finds for a document.
    pub fn add_errors(&mut self, number: usize, make: impl FnOnce(&SourceText, &Document) -> Vec<Diagnostic>) {
        if self.file.errors.len() < MOST_ERRORS {
            let errors = self.document(number).map(|document| make(&self.source, document));
            self.file.errors.extend(errors.into_iter().flatten());
        }
    }

    pub fn add_rule_warnings(&mut self, number: usize, key: &ObjectKey, faults: &[Fault]) {
        for fault in faults.iter().take(MOST_ERRORS.saturating_sub(self.file.warnings.len())) {
            let message = format!("{key} breaks {fault}");
            let placed =
                self.document(number).map(|it| self.source.error(locate_fault(&it.node, &fault.path), message));
            self.file.warnings.extend(placed);
        }
    }

    pub fn document(&self, number: usize) -> Option<&Document> {
        self.documents.get_or_init(|| manifest::documents(&self.source).unwrap_or_default()).get(number)
    }

    pub fn add_name_error(&mut self, number: usize, message: String, hint: &str) {
        self.add_errors(number, |source, document| {
            vec![source.error(locate(&document.node, "metadata.name"), message).hint(hint)]
        });
    }
}
