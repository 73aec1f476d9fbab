//! What is known of one manifest file, and reading it afresh.

use std::cell::OnceCell;
use std::path::Path;
use std::time::Duration;

use super::manifest::{self, Document, Manifest};
use super::report::Remark;
use super::scan::Stamp;
use super::settings::Source;
use super::sheet::{Sheet, locate};
use super::text::{self, MAX_FILE_BYTES, ReadError};
use crate::kinds::Registry;
use crate::object::{Diagnostic, ObjectKey};

/// More errors than this in one file are a flood, and mostly one mistake.
pub const MOST_ERRORS: usize = 20;

#[derive(Default)]
pub struct File {
    pub stamp: Option<Stamp>,
    pub sources: Vec<Source>,
    pub defines: Vec<ObjectKey>,
    pub errors: Vec<Diagnostic>,
    pub warning: Option<Box<Diagnostic>>,
    pub waiting: Vec<Remark>,
    pub doubt: Doubt,
    /// Whether a manifest takes settings from it, so that it is no manifest itself.
    pub holds_settings: bool,
}

/// What a file may be meant to define, beyond what it is known to.
#[derive(Default)]
pub enum Doubt {
    #[default]
    None,
    /// Objects of these names, whose kind or Namespace may be misspelt.
    Names(Vec<String>),
    /// It doesn't parse, and has had this text since this time.
    Unparsed {
        text: String,
        since: Duration,
    },
    Unread,
}

impl File {
    /// Whether an object that vanished from the folder around `vanished` may have moved here.
    pub fn may_hold(&self, name: &str, vanished: Duration) -> bool {
        match &self.doubt {
            Doubt::None => false,
            Doubt::Names(names) => names.iter().any(|known| known == name),
            Doubt::Unparsed { text, since } => *since >= vanished || text.contains(name),
            Doubt::Unread => true,
        }
    }

    /// Keeps what a fault in the file's present text hides.
    pub fn succeed(&mut self, before: Self) {
        if let (Doubt::Unparsed { text, since }, Doubt::Unparsed { text: same, since: earlier }) =
            (&mut self.doubt, before.doubt)
            && *text == same
        {
            *since = earlier;
        }
        for Source { path, .. } in before.sources {
            if !self.errors.is_empty() && self.sources.iter().all(|source| source.path != path) {
                self.sources.push(Source { stamp: Stamp::of(&path), path });
            }
        }
    }

    /// Whether some of it is not applied.
    pub fn is_troubled(&self) -> bool {
        !self.errors.is_empty() || !self.waiting.is_empty()
    }

    pub fn doubt_name(&mut self, name: &str) {
        match &mut self.doubt {
            Doubt::Names(names) => names.push(name.into()),
            doubt => *doubt = Doubt::Names(vec![name.into()]),
        }
    }

    /// Whether a change in the store, rather than in the file, could get more of it applied.
    pub fn may_get_further(&self) -> bool {
        !self.waiting.is_empty() || !self.errors.is_empty() && !matches!(self.doubt, Doubt::Unparsed { .. })
    }
}

/// A file as just read, with the objects that it asks for.
pub struct Draft {
    pub file: File,
    pub sheet: Sheet,
    /// Each with the number of its document.
    pub manifests: Vec<(usize, Manifest)>,
    /// Trees are large, so these are parsed again, and only for a file that has errors to place.
    documents: OnceCell<Vec<Document>>,
}

impl Draft {
    fn new(file: File, sheet: Sheet) -> Self {
        Self { file, sheet, manifests: Vec::new(), documents: OnceCell::new() }
    }

    /// `shown` is the file as the user would name it.
    pub fn read(path: &Path, shown: String, kinds: &Registry, now: Duration) -> Result<Self, ReadError> {
        let text = text::decode(&text::read_bytes(path, MAX_FILE_BYTES)?)?;
        let mut draft = Self::parse(Sheet { file: shown, text: text.text }, path.parent(), kinds, now);
        if text.is_guess {
            let warning = Diagnostic::new(&draft.sheet.file, "this is not UTF-8 and was read as Windows-1252");
            draft.file.warning = Some(warning.note("save it as UTF-8").into());
        }
        Ok(draft)
    }

    pub fn unread(shown: String, error: &ReadError) -> Self {
        let errors = vec![Diagnostic::new(&shown, format!("cannot read this file: {error}"))];
        let file = File { errors, doubt: Doubt::Unread, ..File::default() };
        Self::new(file, Sheet { file: shown, text: String::new() })
    }

    pub fn parse(sheet: Sheet, folder: Option<&Path>, kinds: &Registry, now: Duration) -> Self {
        let mut draft = Self::new(File::default(), sheet);
        match manifest::documents(&draft.sheet) {
            Ok(documents) => {
                for (number, document) in documents.iter().enumerate() {
                    draft.add(number, document, folder, kinds);
                }
            }
            Err(error) => {
                draft.file.errors.push(error);
                draft.file.doubt = Doubt::Unparsed { text: draft.sheet.text.clone(), since: now };
            }
        }
        draft
    }

    fn add(&mut self, number: usize, document: &Document, folder: Option<&Path>, kinds: &Registry) {
        let file = &mut self.file;
        let Some(kind) = kinds.find(&document.api_version, &document.kind) else {
            file.doubt_name(&document.name);
            match document.unknown_kind(&self.sheet, kinds) {
                Some(error) => file.errors.push(error),
                None => file.waiting.push(document.waiting_for_kind(&self.sheet, kinds)),
            }
            return;
        };
        file.defines.push(document.key(&kind));
        if file.errors.len() < MOST_ERRORS {
            match document.manifest(&self.sheet, kind, folder, &mut file.sources) {
                Ok(manifest) => self.manifests.push((number, manifest)),
                Err(errors) => file.errors.extend(errors),
            }
        }
    }

    /// Adds the errors that `make` finds for a document.
    pub fn blame(&mut self, number: usize, make: impl FnOnce(&Sheet, &Document) -> Vec<Diagnostic>) {
        if self.file.errors.len() < MOST_ERRORS
            && let Some(document) =
                self.documents.get_or_init(|| manifest::documents(&self.sheet).unwrap_or_default()).get(number)
        {
            self.file.errors.extend(make(&self.sheet, document));
        }
    }

    pub fn blame_name(&mut self, number: usize, message: String, hint: &str) {
        self.blame(number, |sheet, document| {
            vec![sheet.error(locate(&document.node, "metadata.name"), message).hint(hint)]
        });
    }
}
