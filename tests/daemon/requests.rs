//! Requests with JSON bodies, for what no command does and for many writes in a row.

use std::io::BufReader;

use serde_json::{Value, json};

pub use crate::api::{Api, MAPS as CONFIG_MAPS};

impl Api {
    /// The code and the reply, or `None` if the daemon gave none. A PATCH is a merge patch.
    pub fn ask(&self, method: &str, path: &str, body: &Value) -> Option<(u16, Value)> {
        let format = if method == "PATCH" { "application/merge-patch+json" } else { "application/json" };
        let body = if body.is_null() { String::new() } else { body.to_string() };
        let (head, body) = self.try_open(method, path, ("content-type", format), body.as_bytes()).ok()?.into_parts();
        Some((head.status.as_u16(), serde_json::from_reader(BufReader::new(body.into_reader())).ok()?))
    }

    #[track_caller]
    pub fn must(&self, method: &str, path: &str, body: &Value) -> Value {
        let (code, reply) = self.ask(method, path, body).expect("a reply");
        assert!(code < 300, "{method} {path}: {reply}");
        reply
    }

    pub fn text(&self, path: &str) -> String {
        self.try_open("GET", path, ("accept", "*/*"), b"").unwrap().into_body().read_to_string().unwrap()
    }

    #[track_caller]
    pub fn fetch(&self, path: &str) -> Value {
        self.must("GET", path, &Value::Null)
    }
}

pub fn config_map(name: &str, value: &str) -> Value {
    json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": { "name": name }, "data": { "key": value } })
}
