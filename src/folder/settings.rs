//! ConfigMaps and Secrets that take their data from files beside their manifest.

use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::dotenv::{self, DotenvError};
use super::scan::Stamp;
use super::text::{self, ReadError};
use crate::object::{Diagnostic, KindId, Map, Object, Str};

/// Files, separated by commas, each of which becomes one key: `PATH` or `KEY=PATH`.
pub const FROM_FILE: &str = "setpoint.local/from-file";
/// `.env` files, separated by commas, each of whose settings becomes a key. A later file overrides an earlier one.
pub const FROM_ENV_FILE: &str = "setpoint.local/from-env-file";

const MAX_SOURCE_BYTES: u64 = 1 << 20;

/// A file that a manifest takes data from, with its stamp from just before it was read.
pub struct SettingsFile {
    pub path: PathBuf,
    pub stamp: Option<Stamp>,
    /// What in a `.env` file is not read as its writer may think. The manifest's file takes these over.
    pub warnings: Vec<Diagnostic>,
}

impl SettingsFile {
    pub fn at(path: PathBuf) -> Self {
        Self { stamp: Stamp::of(&path), path, warnings: Vec::new() }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum SettingsError {
    #[error("only a ConfigMap or a Secret can take its data from a file")]
    WrongKind,
    #[error("settings can come from a file only in a manifest that is a file itself")]
    NoFolder,
    #[error("cannot read {0}: {1}")]
    Unreadable(String, ReadError),
    #[error("in {0}, {1}")]
    Malformed(String, DotenvError),
    #[error("the key `{0}` is given twice; keep one, or rename a file's key as in `KEY=PATH`")]
    Twice(Str),
}

/// Adds the data that the annotation names, and notes each file that it tried.
pub fn fill(
    object: &mut Object,
    kind: KindId,
    annotation: &str,
    folder: Option<&Path>,
    settings_files: &mut Vec<SettingsFile>,
) -> Result<(), SettingsError> {
    let Some(list) = object.annotation(annotation) else { return Ok(()) };
    if kind != KindId::CONFIG_MAP && kind != KindId::SECRET {
        return Err(SettingsError::WrongKind);
    }
    let folder = folder.ok_or(SettingsError::NoFolder)?;
    let (mut entries, mut variables) = (Vec::new(), Vec::new());
    for item in list.split([',', '\n']).map(str::trim).filter(|item| !item.is_empty()) {
        let keyed = item.split_once('=').filter(|_| annotation == FROM_FILE);
        let (key, name) = keyed.unwrap_or((item.rsplit('/').next().unwrap_or(item), item));
        let unreadable = |error| SettingsError::Unreadable(name.trim().into(), error);
        let file = settings_files.push_mut(SettingsFile::at(folder.join(name.trim())));
        let bytes = text::read_bytes(&file.path, MAX_SOURCE_BYTES).map_err(unreadable)?;
        if annotation == FROM_FILE {
            entries.push((Str::from(key.trim()), bytes));
            continue;
        }
        let text = text::decode(&bytes).map_err(unreadable)?.text;
        let settings = dotenv::parse(&text).map_err(|error| SettingsError::Malformed(item.into(), error))?;
        let shown = file.path.strip_prefix(".").unwrap_or(&file.path).display().to_string();
        let doubts = settings.iter().filter_map(|setting| Some((setting.line, setting.surprise.as_ref()?)));
        file.warnings.extend(doubts.map(|(line, surprise)| Diagnostic::new(&shown, surprise).at(line, 1, None)));
        for setting in settings {
            match setting.value.or_else(|| std::env::var(&setting.name).ok()) {
                Some(value) => variables.push((setting.name, value)),
                None => file.warnings.push(Diagnostic::new(&shown, dotenv::NO_VALUE).at(setting.line, 1, None)),
            }
        }
    }
    let variables: Map = variables.into_iter().collect();
    entries.extend(variables.iter().map(|(name, value)| (name.clone(), value.str().into())));
    entries.into_iter().try_for_each(|(key, bytes)| add(object, kind, key, &bytes))
}

fn add(object: &mut Object, kind: KindId, key: Str, bytes: &[u8]) -> Result<(), SettingsError> {
    if ["data", "binaryData"].iter().any(|field| !object[*field][key.as_str()].is_null()) {
        return Err(SettingsError::Twice(key));
    }
    match std::str::from_utf8(bytes) {
        _ if kind == KindId::SECRET => object.child("data").set(key, STANDARD.encode(bytes)),
        Ok(text) => object.child("data").set(key, text),
        Err(_) => object.child("binaryData").set(key, STANDARD.encode(bytes)),
    }
    Ok(())
}
