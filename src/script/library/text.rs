//! Values as text: encodings, hashes and secrets.

use std::io;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use rhai::plugin::*;
use rhai::{Array, Blob, INT};
use ring::digest::{SHA256, digest};
use ring::hmac;

use super::arguments::length;
use crate::object::{Value, hex, json, yaml};
use crate::script::limits::{self, Halt, Limit};
use crate::script::value::{ScriptResult, to_bytes, to_dynamic, to_value};

#[export_module]
pub mod functions {
    /// A text or a blob in base64, as a Secret's `data` holds it.
    pub fn to_base64(text: &str) -> String {
        BASE64_STANDARD.encode(text)
    }

    #[rhai_fn(name = "to_base64")]
    pub fn blob_to_base64(text: Blob) -> String {
        BASE64_STANDARD.encode(text)
    }

    /// The blob that base64 stands for.
    #[rhai_fn(return_raw)]
    pub fn bytes_from_base64(encoded: &str) -> ScriptResult<Blob> {
        Ok(BASE64_STANDARD.decode(encoded).map_err(|_| "the text is not base64")?)
    }

    /// The text that base64 stands for. Throws if that is not UTF-8.
    #[rhai_fn(return_raw)]
    pub fn from_base64(encoded: &str) -> ScriptResult<String> {
        let bytes = BASE64_STANDARD.decode(encoded).map_err(|_| "the text is not base64")?;
        Ok(String::from_utf8(bytes).map_err(|_| "the base64 stands for bytes that are not text")?)
    }

    /// Any value as compact JSON, with its keys in order.
    #[rhai_fn(return_raw)]
    pub fn to_json(value: Dynamic) -> ScriptResult<String> {
        Ok(String::from_utf8(json_of(&to_value(&value)?)?).expect("JSON is UTF-8"))
    }

    // Rhai has its own for maps, which knows nothing of stored ones.
    #[rhai_fn(return_raw, pure, name = "to_json")]
    pub fn map_to_json(value: &mut rhai::Map) -> ScriptResult<String> {
        to_json(value.clone().into())
    }

    /// The value that a JSON text stands for.
    #[rhai_fn(return_raw)]
    pub fn parse_json(text: &str) -> ScriptResult<Dynamic> {
        reserve_for_parsing(text, 128)?;
        Ok(to_dynamic(&json::parse(text.as_bytes()).map_err(|error| format!("the text is not JSON: {error}"))?))
    }

    /// Any value as YAML.
    #[rhai_fn(return_raw)]
    pub fn to_yaml(value: Dynamic) -> ScriptResult<String> {
        yaml::render_while(&to_value(&value)?, &limits::check)
    }

    /// The value that one YAML document stands for, read as manifests are.
    #[rhai_fn(return_raw)]
    pub fn parse_yaml(text: &str) -> ScriptResult<Dynamic> {
        reserve_for_parsing(text, 256)?;
        Ok(to_dynamic(&yaml::read_one(text).map_err(|error| format!("the text is not YAML: {error}"))?))
    }

    /// The values of all the documents in a YAML text.
    #[rhai_fn(return_raw)]
    pub fn parse_yaml_all(text: &str) -> ScriptResult<Array> {
        reserve_for_parsing(text, 256)?;
        let all = yaml::read_all(text).map_err(|error| format!("the text is not YAML: {error}"))?;
        Ok(all.iter().filter(|document| !document.is_null()).map(to_dynamic).collect())
    }

    /// Each value as a document of one YAML text.
    #[rhai_fn(return_raw)]
    pub fn to_yaml_all(values: Array) -> ScriptResult<String> {
        Ok(values.into_iter().map(to_yaml).collect::<ScriptResult<Vec<_>>>()?.join("---\n"))
    }

    /// The SHA-256 of a text or a blob, in hexadecimal.
    pub fn sha256(text: &str) -> String {
        hex(digest(&SHA256, text.as_bytes()).as_ref())
    }

    #[rhai_fn(name = "sha256")]
    pub fn blob_sha256(text: Blob) -> String {
        hex(digest(&SHA256, &text).as_ref())
    }

    /// The HMAC-SHA256 of a message, in hexadecimal. Each argument is a text or a blob.
    #[rhai_fn(return_raw)]
    pub fn hmac_sha256(key: Dynamic, message: Dynamic) -> ScriptResult<String> {
        let key = hmac::Key::new(hmac::HMAC_SHA256, &to_bytes(&key, "a key")?);
        Ok(hex(hmac::sign(&key, &to_bytes(&message, "a message")?).as_ref()))
    }

    /// Ten characters that depend on the value alone, in every release, and that fit in a name or a label.
    #[rhai_fn(return_raw)]
    pub fn short_hash(value: Dynamic) -> ScriptResult<String> {
        // Without vowels, it spells no word.
        const ALPHABET: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";
        let hash = digest(&SHA256, &json_of(&to_value(&value)?)?);
        Ok(hash.as_ref()[..10].iter().map(|byte| char::from(ALPHABET[usize::from(*byte) % ALPHABET.len()])).collect())
    }

    /// A number from 0 up to, but not including, `bound` that depends on the value alone.
    #[rhai_fn(return_raw)]
    pub fn hash_number(value: Dynamic, bound: INT) -> ScriptResult<INT> {
        Ok((stable_hash(&to_value(&value)?)? % bound.max(1) as u64) as INT)
    }

    /// So many letters and digits from the system's source of randomness, also in tests. Each call gives another, so
    /// keep the first.
    #[rhai_fn(volatile, return_raw)]
    pub fn random_secret(characters: INT) -> ScriptResult<String> {
        let (wanted, mut secret) = (length(characters)?, String::new());
        while secret.len() < wanted {
            let mut bytes = [0; 256];
            getrandom::fill(&mut bytes).map_err(|error| format!("the system has no randomness to give: {error}"))?;
            secret.extend(
                bytes.into_iter().filter(u8::is_ascii_alphanumeric).map(char::from).take(wanted - secret.len()),
            );
        }
        Ok(secret)
    }
}

/// FNV-1a over the value's JSON, folded so that the low bits depend on all the others.
pub fn stable_hash(value: &Value) -> ScriptResult<u64> {
    let step = |hash: u64, byte: u8| (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3);
    let hash = json_of(value)?.into_iter().fold(0xcbf2_9ce4_8422_2325, step);
    Ok(hash ^ (hash >> 32))
}

fn json_of(value: &Value) -> ScriptResult<Vec<u8>> {
    let mut text = WithinLimit(Vec::with_capacity(128));
    serde_json::to_writer(&mut text, value).map_err(|_| limits::halt(Halt::Limit(Limit::Memory)))?;
    Ok(text.0)
}

/// Takes bytes for as long as the pass has memory for them.
pub struct WithinLimit(pub Vec<u8>);

impl io::Write for WithinLimit {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if bytes.len() > self.0.capacity() - self.0.len() {
            limits::reserve_memory(bytes.len().max(self.0.len())).map_err(|_| io::ErrorKind::OutOfMemory)?;
        }
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A parser can't be stopped half-way, and two bytes of text such as `0,` can become a value of `per_value` bytes.
fn reserve_for_parsing(text: &str, per_value: usize) -> ScriptResult<()> {
    let values = text.bytes().filter(|byte| b",[{\n".contains(byte)).count();
    limits::reserve_memory(text.len() + values * per_value)
}
