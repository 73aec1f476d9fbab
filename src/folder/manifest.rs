//! From a file's text to the objects that it asks for.

use std::path::Path;
use std::sync::Arc;

use super::exported;
use super::file::MOST_ERRORS;
use super::removal::PRUNE_ANNOTATION;
use super::report::Remark;
use super::settings::{self, FROM_ENV_FILE, FROM_FILE, SettingsFile};
use super::source_text::{SourceText, locate};
use crate::kinds::{Form, Kind, Registry, Schema};
use crate::object::yaml::{self, Content, Node};
use crate::object::{Diagnostic, KindId, Map, Object, ObjectKey, Value, nearest};

const TO_SKIP: &str = "to have a file or folder skipped, list it in .setpointignore, or start its name with a dot";

/// One object as a document gives it, before its kind is looked up.
pub struct Document {
    pub node: Node,
    pub api_version: String,
    pub kind: String,
    pub name: String,
}

pub struct Manifest {
    pub kind: Arc<Kind>,
    pub key: ObjectKey,
    /// In the file's version of the kind, canonically spelt, without defaults.
    pub object: Object,
}

/// The objects of a text, with lists unpacked. An error means that what the text defines is not known.
pub fn documents(source: &SourceText) -> Result<Vec<Document>, Diagnostic> {
    let nodes = yaml::documents(&source.text)
        .map_err(|error| source.error(error.at, error.fault.to_string()).hint(error.fault.remedy()))?;
    let mut documents = Vec::new();
    nodes.into_iter().try_for_each(|node| unpack(source, node, ("", ""), &mut documents))?;
    Ok(documents)
}

/// `implied` is the apiVersion and kind that an item of a `ConfigMapList` need not repeat.
fn unpack(
    source: &SourceText,
    node: Node,
    implied: (&str, &str),
    documents: &mut Vec<Document>,
) -> Result<(), Diagnostic> {
    let word = |key, implied| node.get(key).and_then(Node::text).unwrap_or(implied).to_owned();
    let (api_version, kind) = (word("apiVersion", implied.0), word("kind", implied.1));
    let name = node.get("metadata").and_then(|metadata| metadata.get("name")?.text()).unwrap_or_default().to_owned();
    match node.content {
        Content::List(items) => items.into_iter().try_for_each(|item| unpack(source, item, implied, documents)),
        Content::Map(entries)
            if kind.ends_with("List") && name.is_empty() && entries.iter().any(|entry| entry.key == "items") =>
        {
            let implied = (api_version.as_str(), kind.trim_end_matches("List"));
            entries
                .into_iter()
                .filter(|entry| entry.key == "items")
                .try_for_each(|entry| unpack(source, entry.value, implied, documents))
        }
        Content::Null => Ok(()),
        Content::Map(_) if kind == "Kustomization" && api_version.starts_with("kustomize.config.") => Ok(()),
        _ if api_version.is_empty() && kind.is_empty() => {
            Err(source.error(node.at, "this is not a manifest: it has no `apiVersion` and `kind`").note(TO_SKIP))
        }
        _ if api_version.is_empty() => Err(missing(source, &node, &node, "apiVersion").note(TO_SKIP)),
        _ if kind.is_empty() => Err(missing(source, &node, &node, "kind").note(TO_SKIP)),
        _ if name.is_empty() => Err(match node.get("metadata") {
            Some(metadata) if metadata.get("generateName").is_some() => source
                .error(locate(&node, "metadata.generateName"), "an object in a file needs a fixed `metadata.name`")
                .hint("replace `generateName` with `name`"),
            Some(metadata) => missing(source, &node, metadata, "metadata.name"),
            None => missing(source, &node, &node, "metadata"),
        }),
        _ => {
            documents.push(Document { node, api_version, kind, name });
            Ok(())
        }
    }
}

fn missing(source: &SourceText, document: &Node, parent: &Node, field: &str) -> Diagnostic {
    let (message, wanted) = (format!("missing field `{field}`"), field.trim_start_matches("metadata."));
    let Content::Map(entries) = &parent.content else { return source.error(locate(document, field), message) };
    match nearest(wanted, entries.iter().map(|entry| entry.key.as_str())).and_then(|typed| parent.entry(typed)) {
        Some(entry) if entry.key != wanted => {
            source.error(entry.at, format!("unknown field `{}`", entry.key)).hint(format!("did you mean `{wanted}`?"))
        }
        _ => source.error(locate(document, field), message),
    }
}

impl Document {
    pub fn key(&self, kind: &Kind) -> ObjectKey {
        let given = self.node.get("metadata").and_then(|metadata| metadata.get("namespace")?.text());
        let namespace = if kind.namespaced { given.filter(|given| !given.is_empty()).unwrap_or("default") } else { "" };
        ObjectKey::new(kind.id, namespace, self.name.as_str())
    }

    /// Why the kind can never become known. None if a definition may still come.
    pub fn unknown_kind(&self, source: &SourceText, kinds: &Registry) -> Option<Diagnostic> {
        let (group, known) = (self.api_version.rsplit_once('/').map_or("", |(group, _)| group), kinds.stored());
        if group.contains('.') && !known.iter().any(|kind| !kind.is_custom && kind.id.group() == group) {
            return None;
        }
        let error = |field| {
            source
                .error(locate(&self.node, field), format!("there is no kind `{}` in `{}`", self.kind, self.api_version))
        };
        let meant = nearest(&self.kind, known.iter().map(|kind| kind.name.as_str()));
        Some(match meant.and_then(|meant| kinds.named(meant)) {
            Some(meant) if meant.name == self.kind.as_str() => {
                error("apiVersion").hint(format!("did you mean `{}`?", meant.api_version))
            }
            Some(meant) => error("kind").hint(format!("did you mean `{}`?", meant.name)),
            None => error("kind").note("a kind of your own needs a group with a dot, as in `example.com/v1`"),
        })
    }

    pub fn waiting_for_kind(&self, source: &SourceText, kinds: &Registry) -> Remark {
        let mut reason =
            format!("no script or CustomResourceDefinition defines `{}` in `{}` yet", self.kind, self.api_version);
        let known = kinds.stored();
        if let Some(meant) =
            nearest(&self.kind, known.iter().map(|kind| kind.name.as_str())).and_then(|name| kinds.named(name))
        {
            reason += &format!("; did you mean `{}` in `{}`?", meant.name, meant.api_version);
        }
        Remark::new(format!("{}/{}", self.kind, self.name), &source.file, reason)
    }

    /// `folder` is where files with settings are looked for; those that are tried are added to `settings_files`.
    pub fn manifest(
        &self,
        source: &SourceText,
        kind: Arc<Kind>,
        folder: Option<&Path>,
        settings_files: &mut Vec<SettingsFile>,
    ) -> Result<Manifest, Vec<Diagnostic>> {
        let key = self.key(&kind);
        let mut object = Object(typed(&self.node, Some(kind.schema())).as_map().cloned().unwrap_or_default());
        object.set("apiVersion", &kind.api_version);
        object.set("kind", &kind.name);
        object.metadata_mut().set("name", &key.name);
        object.metadata_mut().set_or_remove("namespace", kind.namespaced.then_some(&key.namespace));
        exported::strip(&mut object, kind.id);
        let (Ok(errors) | Err(errors)) = kind.conform(&mut object, None);
        if !errors.is_empty() {
            // Placing an error takes a pass over the text.
            return Err(errors
                .iter()
                .take(MOST_ERRORS)
                .map(|error| source.field_error(&self.node, &key, error))
                .collect());
        }
        if object.annotation(PRUNE_ANNOTATION).is_some_and(|value| value != "never") {
            let at = locate(&self.node, &format!("metadata.annotations[{PRUNE_ANNOTATION}]"));
            let error = source.error(at, format!("`{PRUNE_ANNOTATION}` can only be `never`"));
            return Err(vec![error.hint("write `never`, or remove the annotation")]);
        }
        if kind.id == KindId::SECRET {
            crate::kinds::fold_string_data(&mut object);
        }
        for annotation in [FROM_FILE, FROM_ENV_FILE] {
            settings::fill(&mut object, kind.id, annotation, folder, settings_files).map_err(|error| {
                vec![
                    source.error(locate(&self.node, &format!("metadata.annotations[{annotation}]")), error.to_string()),
                ]
            })?;
        }
        Ok(Manifest { kind, key, object })
    }
}

/// Where the schema wants text, `1.10` and `NO` stay as they were typed. A field without a value is left out.
fn typed(node: &Node, schema: Option<&Schema>) -> Value {
    match &node.content {
        Content::Scalar { text, .. }
            if schema.is_some_and(|schema| matches!(schema.form, Form::String | Form::Bytes)) =>
        {
            text.into()
        }
        Content::List(items) => items.iter().map(|item| typed(item, schema.and_then(Schema::items))).collect(),
        Content::Map(entries) => {
            let given = entries.iter().filter(|entry| !matches!(entry.value.content, Content::Null));
            let fields = given.map(|entry| {
                (entry.key.as_str(), typed(&entry.value, schema.and_then(|schema| schema.field(&entry.key))))
            });
            fields.collect::<Map>().into()
        }
        _ => node.to_value(),
    }
}
