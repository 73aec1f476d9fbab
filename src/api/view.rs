//! The forms in which a client can ask for objects: whole, as metadata alone, or as rows of a table.

use std::sync::Arc;

use jiff::Timestamp;

use super::request::Request;
use super::{bad_request, reply};
use crate::kinds::Kind;
use crate::object::{Map, Object, Value};
use crate::store::{Reason, Refusal};

const META: &str = "meta.k8s.io/v1";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    Whole,
    Metadata,
    /// With each row, the object in this form.
    Table(Option<&'static Form>),
}

pub struct View {
    pub kind: Arc<Kind>,
    pub form: Form,
}

impl View {
    /// The first form in the `Accept` header that can be given. Replies are always JSON.
    pub fn asked(kind: &Arc<Kind>, request: &Request) -> Result<Self, Refusal> {
        let view = |form| Ok(Self { kind: kind.clone(), form });
        if request.header("accept").is_empty() {
            return view(Form::Whole);
        }
        for offer in request.header_items("accept") {
            let mut parts = offer.split(';').map(str::trim);
            let media_type = parts.next().unwrap_or("");
            let is_json = matches!(media_type, reply::JSON | "application/*" | "*/*");
            let is_v1 = parts.clone().any(|part| part == "v=v1");
            match parts.find_map(|part| part.strip_prefix("as=")) {
                None if is_json || media_type.ends_with("yaml") => return view(Form::Whole),
                Some("PartialObjectMetadata" | "PartialObjectMetadataList") if is_json && is_v1 => {
                    return view(Form::Metadata);
                }
                Some("Table") if is_json && is_v1 => {
                    return view(Form::Table(match request.parameter("includeObject") {
                        "" | "Metadata" => Some(&Form::Metadata),
                        "Object" => Some(&Form::Whole),
                        "None" => None,
                        _ => return Err(bad_request("includeObject must be None, Metadata or Object")),
                    }));
                }
                _ => {}
            }
        }
        Err(Refusal::new(Reason::NotAcceptable, "replies are JSON, so the Accept header must allow application/json"))
    }

    /// A list without its items, and the name of the field that is to hold them.
    pub fn list(&self, mut metadata: Map) -> (Map, &'static str) {
        if self.kind.is_custom && matches!(self.form, Form::Whole) {
            metadata.set_default("continue", "");
        }
        let (api_version, kind, field) = match self.form {
            Form::Whole => (self.kind.api_version.as_str(), self.kind.list_name.as_str(), "items"),
            Form::Metadata => (META, "PartialObjectMetadataList", "items"),
            Form::Table(_) => (META, "Table", "rows"),
        };
        let mut list = map! { "apiVersion": api_version, "kind": kind, "metadata": metadata };
        if let Form::Table(_) = self.form {
            list.set("columnDefinitions", self.columns());
        }
        (list, field)
    }

    /// A stored object as an item of a list.
    pub fn item(&self, stored: Object, now: Timestamp) -> Map {
        self.item_as(self.form, stored, now)
    }

    /// A stored object on its own.
    pub fn one(&self, stored: Object, now: Timestamp) -> Map {
        let Form::Table(_) = self.form else { return self.item(stored, now) };
        let (mut table, field) = self.list(map! { "resourceVersion": stored.metadata()["resourceVersion"].text() });
        table.set(field, vec![self.item(stored, now)]);
        table
    }

    /// An object that holds nothing but `metadata`, as a bookmark does.
    pub fn marker(&self, metadata: Map) -> Map {
        match self.form {
            Form::Whole => map! { "apiVersion": &self.kind.api_version, "kind": &self.kind.name, "metadata": metadata },
            Form::Metadata => partial(metadata.into()),
            Form::Table(_) => map! { "apiVersion": META, "kind": "Table", "metadata": metadata, "rows": [] },
        }
    }

    fn item_as(&self, form: Form, stored: Object, now: Timestamp) -> Map {
        match form {
            Form::Whole => self.kind.present(stored).0,
            Form::Metadata => partial(stored.metadata().clone()),
            Form::Table(included) => {
                let mut row = map! { "cells": self.kind.cells(&stored, now) };
                row.set_or_remove("object", included.map(|form| self.item_as(*form, stored, now)));
                row
            }
        }
    }

    fn columns(&self) -> Value {
        let columns = self.kind.columns().into_iter().map(|column| {
            value!({
                "name": column.name,
                "type": column.value_type,
                "format": column.format,
                "description": column.description,
                "priority": column.priority,
            })
        });
        columns.collect()
    }
}

fn partial(metadata: Value) -> Map {
    map! { "apiVersion": META, "kind": "PartialObjectMetadata", "metadata": metadata }
}
