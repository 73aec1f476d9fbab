//! ConfigMaps, Secrets and ServiceAccounts. No message here may quote a value.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::check::Cursor;
use super::columns::{AGE, Cell};
use super::rules::{DEFAULT_RULES, Rules};
use super::schema::Defaulter;
use super::{metadata, names};
use crate::object::{Map, Problem, Value, json};

const MOST_BYTES: usize = 1024 * 1024;
const DATA: (&str, Cell) = ("Data", Cell::Counted(|it| it["data"].entries().len() + it["binaryData"].entries().len()));

pub static CONFIG_MAP: Rules = Rules { validate: validate_config_map, columns: &[DATA, AGE], ..DEFAULT_RULES };

pub static SECRET: Rules = Rules {
    validate: validate_secret,
    columns: &[("Type", Cell::Text("type", "")), DATA, AGE],
    selectable: &["type"],
    ..DEFAULT_RULES
};

pub static SERVICE_ACCOUNT: Rules =
    Rules { columns: &[("Secrets", Cell::Counted(|account| account["secrets"].items().len())), AGE], ..DEFAULT_RULES };

pub const DEFAULTS: &[(&str, Defaulter)] = &[("core.v1.Secret", default_secret)];

fn default_secret(secret: &mut Map) {
    secret.set_default("type", "Opaque");
    fold_string_data(secret);
}

/// Moves `stringData` into `data`. Whoever applies a Secret does so first: `stringData` is never stored, so a key that
/// left it would stay in `data` for ever. One that holds anything but texts stays, to be refused.
pub fn fold_string_data(secret: &mut Map) {
    let given = secret["stringData"].as_map().filter(|given| given.iter().all(|(_, text)| text.as_str().is_some()));
    if let Some(given) = given.cloned() {
        secret.remove("stringData");
        given.iter().for_each(|(key, text)| secret.child("data").set(key, STANDARD.encode(text.str())));
    }
}

fn size(data: &Value, is_encoded: bool) -> usize {
    let size = |text: &str| if is_encoded { text.trim_end_matches('=').len() * 3 / 4 } else { text.len() };
    data.entries().iter().map(|(_, value)| size(value.str())).sum()
}

fn validate_data(object: &Cursor, size: usize) {
    let frozen = object.old["immutable"].is_true();
    for field in
        ["data", "binaryData", "immutable"].map(|name| object.field(name)).iter().filter(|field| field.changed())
    {
        metadata::keys(field, names::data_key);
        if frozen {
            field.report(Problem::Immutable, "field is immutable when `immutable` is set");
        }
    }
    if size > MOST_BYTES {
        object.field("data").report(Problem::TooLong, format_args!("may have at most {MOST_BYTES} bytes"));
    }
}

fn validate_config_map(map: &Cursor) {
    validate_data(map, size(&map["data"], false) + size(&map["binaryData"], true));
    for (_, both) in map.field("binaryData").pairs().filter(|(key, _)| !map["data"][*key].is_null()) {
        both.report(Problem::Duplicate, "the key is in `data` too");
    }
}

fn validate_secret(secret: &Cursor) {
    validate_data(secret, size(&secret["data"], true));
    let data = secret.field("data");
    let needs = |key: &str| {
        if data[key].is_null() {
            data.key(key).report(Problem::Required, "needed in a Secret of this type");
        }
    };
    let needs_json = |key: &str| {
        let parsed = STANDARD.decode(data[key].str()).ok().and_then(|bytes| json::parse(&bytes).ok());
        if parsed.is_none_or(|value| value.as_map().is_none()) {
            data.key(key).report(Problem::Invalid, "must hold a JSON object in a Secret of this type");
        }
    };
    match secret.field("type").immutable().str() {
        "kubernetes.io/service-account-token" => {
            secret.at("metadata.annotations").key("kubernetes.io/service-account.name").required();
        }
        "kubernetes.io/dockercfg" => needs_json(".dockercfg"),
        "kubernetes.io/dockerconfigjson" => needs_json(".dockerconfigjson"),
        "kubernetes.io/basic-auth" if data["password"].is_null() => needs("username"),
        "kubernetes.io/ssh-auth" => needs("ssh-privatekey"),
        "kubernetes.io/tls" => ["tls.crt", "tls.key"].into_iter().for_each(needs),
        _ => {}
    }
}
