//! A file's bytes as text, in whatever encoding and with whatever line ends its editor chose. Depends on no other module.
//!
//! No crate detects all that is promised here: `encoding_rs` has no UTF-32 and finds UTF-16 only by a byte order mark,
//! and `chardetng` detects neither. So `decode` tells them apart by YAML's own rule. Add no more encodings to it.

pub mod dotenv;
pub mod interpolation;

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use encoding_rs::{Encoding, UTF_16BE, UTF_16LE, WINDOWS_1252};

pub const MAX_FILE_BYTES: u64 = 32 << 20;

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("{0}")]
    Io(#[from] io::Error),
    #[error("it is not a regular file")]
    NotAFile,
    #[error("it is larger than the limit of {} MiB", .0 >> 20)]
    TooLarge(u64),
    #[error("line {line} is not valid {encoding}; save the file as UTF-8")]
    Encoding { encoding: &'static str, line: usize },
}

pub struct Text {
    pub text: String,
    /// Whether the bytes were not Unicode, and were taken for Windows-1252.
    pub is_guess: bool,
}

pub fn read_bytes(path: &Path, limit: u64) -> Result<Vec<u8>, ReadError> {
    // Opening a pipe would block.
    let about = path.metadata()?;
    if !about.is_file() {
        return Err(ReadError::NotAFile);
    }
    if about.len() > limit {
        return Err(ReadError::TooLarge(limit));
    }
    let mut bytes = Vec::with_capacity(about.len() as usize + 1);
    File::open(path)?.take(limit + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > limit { Err(ReadError::TooLarge(limit)) } else { Ok(bytes) }
}

pub fn decode(bytes: &[u8]) -> Result<Text, ReadError> {
    // Without a byte order mark, the zeros of a first character in ASCII tell.
    let (text, is_guess) = match bytes {
        [0xff, 0xfe, 0, 0, ..] | [1..=255, 0, 0, 0, ..] => (utf_32(bytes, u32::from_le_bytes)?, false),
        [0, 0, 0xfe, 0xff, ..] | [0, 0, 0, 1..=255, ..] => (utf_32(bytes, u32::from_be_bytes)?, false),
        [0xff, 0xfe, ..] | [1..=255, 0, ..] => (utf_16(bytes, UTF_16LE)?, false),
        [0xfe, 0xff, ..] | [0, 1..=255, ..] => (utf_16(bytes, UTF_16BE)?, false),
        _ => match std::str::from_utf8(bytes) {
            Ok(text) => (text.to_owned(), false),
            // Some of it is UTF-8, so the rest is damaged or cut short rather than in another encoding.
            Err(error) if bytes.utf8_chunks().any(|chunk| !chunk.valid().is_ascii()) => {
                let line = bytes[..error.valid_up_to()].split(|byte| *byte == b'\n').count();
                return Err(ReadError::Encoding { encoding: "UTF-8", line });
            }
            Err(_) => (WINDOWS_1252.decode_without_bom_handling(bytes).0.into_owned(), true),
        },
    };
    Ok(Text { text: tidy(text), is_guess })
}

fn utf_16(bytes: &[u8], encoding: &'static Encoding) -> Result<String, ReadError> {
    match encoding.decode_without_bom_handling(bytes) {
        (text, false) => Ok(text.into_owned()),
        (text, true) => {
            let line = text.chars().take_while(|c| *c != char::REPLACEMENT_CHARACTER).filter(|c| *c == '\n').count();
            Err(ReadError::Encoding { encoding: "UTF-16", line: line + 1 })
        }
    }
}

fn utf_32(bytes: &[u8], unit: fn([u8; 4]) -> u32) -> Result<String, ReadError> {
    let mut text = String::new();
    for chunk in bytes.chunks(4) {
        let character = chunk.try_into().ok().map(unit).and_then(char::from_u32);
        let invalid = || ReadError::Encoding { encoding: "UTF-32", line: text.split('\n').count() };
        text.push(character.ok_or_else(invalid)?);
    }
    Ok(text)
}

/// Files joined by `cat` have byte order marks in the middle, and DOS's `copy` ends them with Ctrl-Z.
fn tidy(text: String) -> String {
    if !text.contains(['\r', '\u{feff}', '\u{1a}']) {
        return text;
    }
    let text = text.trim_start_matches('\u{feff}').trim_end_matches('\u{1a}');
    text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace('\r', "\n").replace("\n\u{feff}", "\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    const CLEAN: &str = "a: café €\nb: 2\n";

    #[test]
    fn hazard_bom_and_encodings_give_the_text_of_the_clean_file() {
        for text in [CLEAN.into(), format!("\u{feff}{CLEAN}"), CLEAN.replace('\n', "\r\n"), CLEAN.replace('\n', "\r")] {
            let forms: [Vec<u8>; 5] = [
                text.bytes().collect(),
                text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
                text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
                text.chars().flat_map(|c| u32::from(c).to_le_bytes()).collect(),
                text.chars().flat_map(|c| u32::from(c).to_be_bytes()).collect(),
            ];
            for bytes in forms {
                let decoded = decode(&bytes).unwrap();
                assert_eq!((decoded.text.as_str(), decoded.is_guess), (CLEAN, false), "{bytes:?}");
            }
        }
        let ansi = decode(b"a: caf\xe9 \x80\r\nb: 2\r\n\x1a").unwrap();
        assert_eq!((ansi.text.as_str(), ansi.is_guess), (CLEAN, true));
    }

    #[test]
    fn damaged_unicode_is_refused_with_its_line() {
        for bytes in [&b"a: \xc3\xa9\nb: \xc3"[..], b"a\0\n\0b", b"a\0\0\0\n\0\0\0b"] {
            assert!(decode(bytes).err().unwrap().to_string().starts_with("line 2 is not valid UTF-"));
        }
    }
}
