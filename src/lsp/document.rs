//! Files and places in them, as the protocol spells them.

use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, percent_encode};
use serde_json::{Value as Json, json};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_').remove(b'~');

/// `None` for what is not a file on this machine.
pub fn path_of(uri: &str) -> Option<PathBuf> {
    let path = uri.strip_prefix("file://")?.trim_start_matches("localhost");
    path.starts_with('/').then(|| OsStr::from_bytes(&percent_decode_str(path).collect::<Vec<_>>()).into())
}

pub fn uri_of(path: &Path) -> String {
    format!("file://{}", percent_encode(path.as_os_str().as_bytes(), ESCAPED))
}

/// One name for a file or a folder, however it is reached, also if it doesn't exist yet.
pub fn real(path: &Path) -> PathBuf {
    let path = std::path::absolute(path).unwrap_or_default();
    path.canonicalize()
        .unwrap_or_else(|_| path.parent().zip(path.file_name()).map_or(path.clone(), |(up, name)| real(up).join(name)))
}

/// As Setpoint reads a file: with no byte order mark, and with plain line ends.
pub fn normalised(text: &str) -> String {
    text.trim_start_matches('\u{feff}').replace("\r\n", "\n")
}

/// The protocol counts lines from 0, and UTF-16 units within them.
pub fn offset_of(text: &str, position: &Json) -> Option<usize> {
    let [line, mut units] = [position["line"].as_u64()?, position["character"].as_u64()?].map(|it| it as usize);
    let start: usize = text.split_inclusive('\n').take(line).map(str::len).sum();
    let is_past = |(_, character): &(usize, char)| {
        let is_past = units == 0 || *character == '\n';
        units = units.saturating_sub(character.len_utf16());
        is_past
    };
    Some(text[start..].char_indices().find(is_past).map_or(text.len(), |(at, _)| start + at))
}

pub fn range_of(text: &str, range: Range<usize>) -> Json {
    let [start, end] = [range.start, range.end].map(|offset| {
        let before = &text[..offset];
        let units = before.rsplit('\n').next().unwrap_or_default().encode_utf16().count();
        json!({ "line": before.matches('\n').count(), "character": units })
    });
    json!({ "start": start, "end": end })
}

/// The run of such characters around an offset.
pub fn word_at(text: &str, offset: usize, is_part: impl Fn(char) -> bool + Copy) -> Range<usize> {
    text[..offset].trim_end_matches(is_part).len()..text.len() - text[offset..].trim_start_matches(is_part).len()
}

pub fn is_in_name(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

/// The line that an offset is on, without its end.
pub fn line_at(text: &str, offset: usize) -> Range<usize> {
    word_at(text, offset, |character| character != '\n')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn places_count_utf_16_units_and_paths_are_escaped() {
        let text = "a\n😀é b\n";
        let at = |line, character| offset_of(text, &json!({ "line": line, "character": character })).unwrap();
        assert_eq!([at(0, 9), at(1, 2), at(1, 4), at(7, 0)], [1, 6, 9, 11]);
        assert_eq!(range_of(text, 9..10)["start"], json!({ "line": 1, "character": 4 }));
        let path = Path::new("/a b/é#.rhai");
        assert_eq!(
            (uri_of(path).as_str(), path_of(&uri_of(path)).as_deref()),
            ("file:///a%20b/%C3%A9%23.rhai", Some(path))
        );
    }
}
