//! The functions for files. Each read subscribes the pass to what it looked at.

use std::path::PathBuf;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use rhai::plugin::*;

use super::effects::perform;
use crate::object::{Map, Value};
use crate::script::effect::{Effect, plain_from_above};
use crate::script::options::{self, Type};
use crate::script::value::{ScriptResult, to_bytes, to_dynamic, to_map};
use crate::sensors::Glob;
use crate::textfile::{self, dotenv};

fn path(given: &str) -> ScriptResult<PathBuf> {
    plain_from_above(given).ok_or_else(|| format!("{given:?} has a `..`, which could lead out of its folder").into())
}

fn wakes(options: &Map) -> bool {
    options["wake"] != Value::Bool(false)
}

fn look(effect: Effect, options: &Dynamic, function: &str) -> ScriptResult<Value> {
    perform(effect, wakes(&options::read(options, &[("wake", Type::Flag)], function)?))
}

fn mode(given: &Value) -> ScriptResult<Option<u32>> {
    let is_octal = |text: &&str| (3..=4).contains(&text.len()) && text.bytes().all(|digit| digit.is_ascii_digit());
    match given.as_str().filter(is_octal).and_then(|text| u32::from_str_radix(text, 8).ok()) {
        None if !given.is_null() => Err(format!("`mode` is text such as \"0600\", and not {given}").into()),
        mode => Ok(mode),
    }
}

#[export_module]
pub mod functions {
    /// The text of a file under a folder in `effects.folders`, or `()` if there is none. Paths start beside the
    /// controllers folder. It waits for a program that is writing the file, and throws if that is not UTF-8. The pass runs
    /// again when the file changes, comes or goes, unless the option `wake` is `false`.
    #[rhai_fn(return_raw, volatile, name = "read_file")]
    pub fn read_file_with(path: &str, options: Dynamic) -> ScriptResult<Dynamic> {
        Ok(to_dynamic(&look(Effect::ReadFile { path: super::path(path)?, as_bytes: false }, &options, "read_file")?))
    }

    #[rhai_fn(return_raw, volatile)]
    pub fn read_file(path: &str) -> ScriptResult<Dynamic> {
        read_file_with(path, Dynamic::UNIT)
    }

    /// As `read_file`, for any bytes. It gives a blob, which `write_file`, `sha256` and `to_base64` take.
    #[rhai_fn(return_raw, volatile, name = "read_bytes")]
    pub fn read_bytes_with(path: &str, options: Dynamic) -> ScriptResult<Dynamic> {
        let encoded = look(Effect::ReadFile { path: super::path(path)?, as_bytes: true }, &options, "read_bytes")?;
        Ok(encoded.as_str().and_then(|it| BASE64_STANDARD.decode(it).ok()).map_or(Dynamic::UNIT, Dynamic::from_blob))
    }

    #[rhai_fn(return_raw, volatile)]
    pub fn read_bytes(path: &str) -> ScriptResult<Dynamic> {
        read_bytes_with(path, Dynamic::UNIT)
    }

    /// Reads a [`.env` file](stacks.md#env-files) as `read_file` would, and returns `#{ values, warnings }`, or `()` if there is
    /// none. `${NAME}` is filled in from the file, from the map `known`, or from the daemon's environment, of which a test
    /// has none.
    #[rhai_fn(return_raw, volatile)]
    pub fn read_env(path: &str, known: Dynamic) -> ScriptResult<Dynamic> {
        let (known, Ok(bytes)) = (to_map(&known)?, read_bytes(path)?.into_blob()) else { return Ok(Dynamic::UNIT) };
        let environment = perform(Effect::ReadEnvironment, false)?;
        let outside = |name: &str| known[name].as_str().or(environment[name].as_str()).map(String::from);
        let text = textfile::decode(&bytes).map_err(|error| format!("in {path}, {error}"))?.text;
        let expanded = dotenv::parse(&text).and_then(|settings| dotenv::expand(&settings, &outside));
        let dotenv::Expanded { values, warnings } = expanded.map_err(|error| format!("in {path}, {error}"))?;
        let warnings: Vec<String> = warnings.iter().map(|warning| format!("{path}, {warning}")).collect();
        Ok(to_dynamic(&value!({ "values": values.into_iter().collect::<Map>(), "warnings": warnings })))
    }

    /// What is at a path, as `#{ path, name, type, size, modified, mode }`, or `()`. The type is `"file"`, `"folder"` or
    /// `"other"`, and a folder has only the first three. `modified` is in seconds since 1970, with a fraction. It waits
    /// and wakes as `read_file` does.
    #[rhai_fn(return_raw, volatile, name = "file_info")]
    pub fn file_info_with(path: &str, options: Dynamic) -> ScriptResult<Dynamic> {
        Ok(to_dynamic(&look(Effect::FileInfo(super::path(path)?), &options, "file_info")?))
    }

    #[rhai_fn(return_raw, volatile)]
    pub fn file_info(path: &str) -> ScriptResult<Dynamic> {
        file_info_with(path, Dynamic::UNIT)
    }

    /// The names in a folder, in order. The pass runs again when a name comes or goes, unless the option `wake` is `false`.
    #[rhai_fn(return_raw, volatile, name = "list_files")]
    pub fn list_files_with(folder: &str, options: Dynamic) -> ScriptResult<Dynamic> {
        Ok(to_dynamic(&look(Effect::ListFiles(path(folder)?), &options, "list_files")?))
    }

    #[rhai_fn(return_raw, volatile)]
    pub fn list_files(folder: &str) -> ScriptResult<Dynamic> {
        list_files_with(folder, Dynamic::UNIT)
    }

    /// What `file_info` gives for each match of a glob such as `"src/**/*.{py,html}"`, in order of path. A file that is
    /// being written shows as it was before. `node_modules`, `__pycache__` and names that start with a dot are passed over
    /// unless the glob spells them. The pass runs again when a match changes, comes or goes.
    ///
    /// Options: `ignore`, a list of names or globs to pass over too; `wake: false`; and `fresh: true` to search the disk
    /// again, where a file system tells of no changes.
    #[rhai_fn(return_raw, volatile, name = "find_files")]
    pub fn find_files_with(glob: &str, options: Dynamic) -> ScriptResult<Dynamic> {
        let known = [("ignore", Type::Texts), ("wake", Type::Flag), ("fresh", Type::Flag)];
        let options = options::read(&options, &known, "find_files")?;
        let glob = Glob { pattern: path(glob)?, ignored: options["ignore"].items().iter().map(Value::text).collect() };
        Ok(to_dynamic(&perform(Effect::FindFiles { glob, afresh: options["fresh"].is_true() }, wakes(&options))?))
    }

    #[rhai_fn(return_raw, volatile)]
    pub fn find_files(glob: &str) -> ScriptResult<Dynamic> {
        find_files_with(glob, Dynamic::UNIT)
    }

    /// Replaces a file in one step with a text or a blob, making its folders if need be. A file that is as asked is not
    /// touched. The one option is `mode`, such as `"0600"`; without it, a file that exists keeps its own.
    #[rhai_fn(return_raw, volatile, name = "write_file")]
    pub fn write_file_with(path: &str, content: Dynamic, options: Dynamic) -> ScriptResult<()> {
        let mode = mode(&options::read(&options, &[("mode", Type::Varied)], "write_file")?["mode"])?;
        let content = to_bytes(&content, "a file's content")?;
        perform(Effect::WriteFile { path: super::path(path)?, content, mode }, false).map(drop)
    }

    #[rhai_fn(return_raw, volatile)]
    pub fn write_file(path: &str, content: Dynamic) -> ScriptResult<()> {
        write_file_with(path, content, Dynamic::UNIT)
    }

    /// Removes a file. One that is gone already is no error.
    #[rhai_fn(return_raw, volatile)]
    pub fn remove_file(path: &str) -> ScriptResult<()> {
        perform(Effect::RemoveFile(super::path(path)?), false).map(drop)
    }
}
