//! CEL's values in a form that a `match` can take apart, and the types that Kubernetes adds to them.

use std::net::IpAddr;
use std::sync::Arc;

use cel::Value;
use cel::objects::{Opaque, OptionalValue};
use ipnet::IpNet;

use crate::kinds::schema::url::Url;

pub const IP: &str = "net.IP";
pub const CIDR: &str = "net.CIDR";

/// A quantity is not among these: it is a plain number.
#[derive(PartialEq, Eq, Debug)]
pub enum Added {
    Ip(IpAddr),
    Cidr(IpNet),
    Url(Url),
    Version(semver::Version),
    Format(String),
}

impl Opaque for Added {
    fn runtime_type_name(&self) -> &str {
        match self {
            Self::Ip(_) => IP,
            Self::Cidr(_) => CIDR,
            Self::Url(_) => "kubernetes.URL",
            Self::Version(_) => "kubernetes.Semver",
            Self::Format(_) => "kubernetes.NamedFormat",
        }
    }
}

impl From<Added> for Value {
    fn from(added: Added) -> Self {
        Self::Opaque(Arc::new(added))
    }
}

pub fn optional(value: Option<Value>) -> Value {
    Value::Opaque(Arc::new(value.map_or_else(OptionalValue::none, OptionalValue::of)))
}

#[derive(Clone, Copy)]
pub enum Operand<'a> {
    Text(&'a str),
    Int(i64),
    Number(f64),
    Flag(bool),
    List(&'a [Value]),
    Map(&'a cel::objects::Map),
    Optional(Option<&'a Value>),
    Ip(IpAddr),
    Cidr(IpNet),
    Url(&'a Url),
    Version(&'a semver::Version),
    Format(&'a str),
    Other,
}

impl<'a> Operand<'a> {
    pub fn of(value: &'a Value) -> Self {
        match value {
            Value::String(text) => Self::Text(text),
            Value::Int(number) => Self::Int(*number),
            Value::Float(number) => Self::Number(*number),
            Value::Bool(flag) => Self::Flag(*flag),
            Value::List(items) => Self::List(items),
            Value::Map(map) => Self::Map(map),
            Value::Opaque(opaque) => match opaque.downcast_ref() {
                Some(Added::Ip(address)) => Self::Ip(*address),
                Some(Added::Cidr(range)) => Self::Cidr(*range),
                Some(Added::Url(url)) => Self::Url(url),
                Some(Added::Version(version)) => Self::Version(version),
                Some(Added::Format(name)) => Self::Format(name),
                None => opaque.downcast_ref::<OptionalValue>().map_or(Self::Other, |it| Self::Optional(it.value())),
            },
            _ => Self::Other,
        }
    }
}
