//! A YAML file that remembers which of its keys have been read, so that all the others can be named.

use std::cell::RefCell;
use std::collections::HashSet;
use std::ptr;

use super::source::Source;
use crate::cli::Failure;
use crate::object::yaml::{self, Content, Node};

pub struct Document<'s> {
    pub source: &'s Source,
    pub root: Node,
    /// The addresses of the values that have been read. They are never followed.
    read: RefCell<HashSet<*const Node>>,
}

impl<'s> Document<'s> {
    pub fn parse(source: &'s Source) -> Result<Self, Failure> {
        let invalid =
            |error: yaml::YamlError| source.error_at(error.at, format!("{}; {}", error.fault, error.fault.remedy()));
        let mut documents = yaml::documents(&source.text).map_err(invalid)?.into_iter();
        match (documents.next(), documents.next()) {
            (Some(root), None) => Ok(Self { source, root, read: RefCell::default() }),
            (None, _) => Err(source.error("it is empty")),
            (_, Some(second)) => {
                Err(source.error_at(second.at, "a second document starts here; merge it into the first"))
            }
        }
    }

    pub fn top(&self) -> Field<'_> {
        Field { document: self, node: Some(&self.root), key: "the file", at: 0 }
    }
}

/// A value of the document, which may be absent.
#[derive(Clone, Copy)]
pub struct Field<'d> {
    document: &'d Document<'d>,
    /// `None` also for null.
    node: Option<&'d Node>,
    /// Its own key, or that of the list that it is in.
    pub key: &'d str,
    at: usize,
}

/// Its place, its name and its value.
type Setting<'d> = (Field<'d>, &'d str, Option<&'d str>);

impl<'d> Field<'d> {
    fn child(self, key: &'d str, at: usize, node: &'d Node) -> Self {
        self.document.read.borrow_mut().insert(ptr::from_ref(node));
        Self { key, at, node: Some(node).filter(|node| !matches!(node.content, Content::Null)), ..self }
    }

    pub fn get(self, key: &'d str) -> Self {
        let entry = self.node.and_then(|node| node.entry(key));
        entry.map_or(Self { key, node: None, ..self }, |entry| self.child(key, entry.at, &entry.value))
    }

    /// Leaves it to be named with what was never read.
    pub fn pass_over(self) {
        self.node.iter().for_each(|node| _ = self.document.read.borrow_mut().remove(&ptr::from_ref(*node)));
    }

    pub fn is_given(self) -> bool {
        self.node.is_some()
    }

    pub fn is_map(self) -> bool {
        self.node.is_some_and(|node| matches!(node.content, Content::Map(_)))
    }

    pub fn is_list(self) -> bool {
        self.node.is_some_and(|node| matches!(node.content, Content::List(_)))
    }

    pub fn error(self, message: impl std::fmt::Display) -> Failure {
        self.document.source.error_at(self.at, format!("`{}` {message}", self.key))
    }

    /// As it is spelt, whatever YAML takes it for.
    pub fn text(self) -> Result<Option<&'d str>, Failure> {
        self.node
            .map(|node| node.text().ok_or_else(|| self.error("must be text here, and not a list or a map")))
            .transpose()
    }

    /// A value alone counts as a list of one.
    pub fn items(self) -> Vec<Self> {
        match self.node.map(|node| &node.content) {
            Some(Content::List(items)) => items.iter().map(|item| self.child(self.key, item.at, item)).collect(),
            Some(_) => vec![self],
            None => Vec::new(),
        }
    }

    pub fn entries(self) -> Result<Vec<Self>, Failure> {
        match self.node.map(|node| &node.content) {
            Some(Content::Map(entries)) => Ok(entries.iter().map(|it| self.child(&it.key, it.at, &it.value)).collect()),
            Some(_) => Err(self.error("must be a map here, with a key on each line")),
            None => Ok(Vec::new()),
        }
    }

    /// From a map, or from a list of `NAME=value`. A name may come without a value.
    pub fn settings(self) -> Result<Vec<Setting<'d>>, Failure> {
        if self.is_map() {
            return self.entries()?.into_iter().map(|entry| Ok((entry, entry.key, entry.text()?))).collect();
        }
        let split = |item: Self| {
            let line = item.text()?.unwrap_or_default();
            Ok(line.split_once('=').map_or((item, line, None), |(name, value)| (item, name, Some(value))))
        };
        self.items().into_iter().filter(|item| item.is_given()).map(split).collect()
    }

    /// The paths of the keys below that nothing has read, which then count as read. Those with `x-` only hold anchors.
    pub fn take_unread(self) -> Vec<String> {
        let mut paths = Vec::new();
        match self.node.map(|node| &node.content) {
            Some(Content::Map(entries)) => {
                for entry in entries.iter().filter(|entry| !entry.key.starts_with("x-")) {
                    let was_read = self.document.read.borrow().contains(&ptr::from_ref(&entry.value));
                    let below = self.child(&entry.key, entry.at, &entry.value).take_unread();
                    if was_read {
                        paths.extend(below.iter().map(|path| format!("{}.{path}", entry.key)));
                    } else {
                        paths.push(entry.key.clone());
                    }
                }
            }
            Some(Content::List(_)) => self.items().into_iter().for_each(|item| paths.extend(item.take_unread())),
            _ => {}
        }
        let mut seen = HashSet::new();
        paths.retain(|path| seen.insert(path.clone()));
        paths
    }
}
