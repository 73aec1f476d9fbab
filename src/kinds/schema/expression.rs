//! The CEL rules of a definition's schema.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use cel::Program;
use cel::objects::{Key, OptionalValue};

use super::formats::{decode_bytes, nanoseconds};
use super::functions::{ENV, FUNCTIONS};
use super::references::check_references;
use super::{Form, Schema};
use crate::kinds::check::Cursor;
use crate::object::{Problem, Value};

/// The parser recurses, so its input is bounded.
const LONGEST_EXPRESSION: usize = 8192;
/// Steps that one rule may take: the size of its value, to the power of its nested loops.
pub(super) const MOST_WORK: f64 = 1e7;
const LOOPS: [&str; 10] = [
    ".all(",
    ".exists(",
    ".exists_one(",
    ".existsOne(",
    ".map(",
    ".filter(",
    ".sortBy(",
    ".transformList(",
    ".transformMap(",
    ".transformMapEntry(",
];
const KEYWORDS: &[&str] = &[
    "true",
    "false",
    "null",
    "in",
    "as",
    "break",
    "const",
    "continue",
    "else",
    "for",
    "function",
    "if",
    "import",
    "let",
    "loop",
    "package",
    "namespace",
    "return",
    "var",
    "void",
    "while",
];

pub struct Rule {
    source: Value,
    test: Option<Program>,
    message: Option<Program>,
    compares_with_old: bool,
    loop_depth: i32,
}

pub(super) fn compile(source: &str) -> Result<Program, String> {
    if source.len() > LONGEST_EXPRESSION {
        return Err(format!("must be at most {LONGEST_EXPRESSION} characters"));
    }
    ENV.compile(source)
        .map_err(|errors| format!("is not valid CEL: {}", errors.errors.first().map_or("", |first| &first.msg)))
}

/// `schema` is the OpenAPI schema of `self`.
pub fn check_expression(source: &str, schema: &Value, is_test: bool) -> Result<(), String> {
    check_references(compile(source)?.expression(), schema, is_test)
}

impl Rule {
    pub fn new(source: &Value) -> Self {
        let test = compile(source["rule"].str()).ok();
        Self {
            compares_with_old: test.as_ref().is_some_and(|test| test.references().has_variable("oldSelf")),
            message: source["messageExpression"].as_str().and_then(|text| compile(text).ok()),
            loop_depth: loop_depth(source["rule"].str()),
            source: source.clone(),
            test,
        }
    }

    pub fn enforce(&self, schema: &Schema, at: &Cursor) {
        let takes_optional = self.source["optionalOldSelf"].is_true();
        let Some(test) = self.test.as_ref().filter(|_| !self.compares_with_old || takes_optional || !at.old.is_null())
        else {
            return;
        };
        let rule = self.source["rule"].str();
        if self.loop_depth > 1 && (widest(at.value).max(widest(at.old)) as f64).powi(self.loop_depth) > MOST_WORK {
            return at.report(Problem::TooMany, format_args!("too large for the rule {rule}"));
        }
        let mut context = FUNCTIONS.new_inner_scope();
        context.add_variable_from_value("self", convert(at.value, Some(schema)));
        if self.compares_with_old {
            let old = convert(at.old, Some(schema));
            let optional = |old| if at.old.is_null() { OptionalValue::none() } else { OptionalValue::of(old) };
            context.add_variable_from_value(
                "oldSelf",
                if takes_optional { cel::Value::Opaque(Arc::new(optional(old))) } else { old },
            );
        }
        let detail = match test.execute(&context) {
            Ok(cel::Value::Bool(true)) => return,
            Ok(_) => match self.message.as_ref().map(|message| message.execute(&context)) {
                Some(Ok(cel::Value::String(text))) if !text.trim().is_empty() => text.to_string(),
                _ => self.source["message"].as_str().map_or_else(|| format!("failed rule: {rule}"), String::from),
            },
            Err(error) => format!("{error}, in the rule {rule}"),
        };
        let problem = match self.source["reason"].str() {
            "FieldValueForbidden" => Problem::Forbidden,
            "FieldValueRequired" => Problem::Required,
            "FieldValueDuplicate" => Problem::Duplicate,
            _ => Problem::Invalid,
        };
        match self.source["fieldPath"].str().strip_prefix('.') {
            Some(path) => at.at(path).report(problem, detail),
            None => at.report(problem, detail),
        }
    }
}

/// How deeply the rule's loops are nested, read from its brackets.
pub(super) fn loop_depth(rule: &str) -> i32 {
    let (mut open, mut deepest) = (Vec::new(), 0);
    for (at, bracket) in rule.match_indices(['(', ')']) {
        if bracket == "(" {
            open.push(LOOPS.iter().any(|name| rule[..=at].ends_with(name)));
            deepest = deepest.max(open.iter().filter(|is_loop| **is_loop).count());
        } else {
            open.pop();
        }
    }
    deepest as i32
}

/// The length of the longest list or map in a value.
pub(super) fn widest(value: &Value) -> usize {
    let children = value.items().iter().chain(value.entries().iter().map(|(_, child)| child));
    children.map(widest).fold(value.items().len() + value.entries().len(), usize::max)
}

/// A field's name as a rule must spell it.
pub(super) fn escaped(name: &str) -> String {
    if KEYWORDS.contains(&name) {
        return format!("__{name}__");
    }
    name.replace("__", "__underscores__").replace('.', "__dot__").replace('-', "__dash__").replace('/', "__slash__")
}

pub(super) fn convert(value: &Value, schema: Option<&Schema>) -> cel::Value {
    let form = schema.map(|schema| &schema.form);
    match value {
        Value::Null => cel::Value::Null,
        Value::Bool(flag) => cel::Value::Bool(*flag),
        Value::Int(number) if matches!(form, Some(Form::Float)) => cel::Value::Float(*number as f64),
        Value::Int(number) => cel::Value::Int(*number),
        Value::Float(number) => cel::Value::Float(*number),
        Value::Str(text) => {
            let format =
                schema.and_then(|schema| schema.constraints.as_ref()).map_or("", |it| it.source["format"].str());
            typed_text(text, format).unwrap_or_else(|| text.as_str().into())
        }
        Value::List(items) => {
            cel::Value::List(Arc::new(items.iter().map(|item| convert(item, schema.and_then(Schema::items))).collect()))
        }
        Value::Map(map) => {
            let mut entries = HashMap::new();
            for (key, child) in map {
                let child = convert(child, schema.and_then(|schema| schema.field(key)));
                if matches!(form, Some(Form::Record(_))) && escaped(key) != key.as_str() {
                    entries.insert(Key::String(escaped(key).into()), child.clone());
                }
                entries.insert(Key::String(key.to_string().into()), child);
            }
            cel::Value::Map(cel::objects::Map { map: entries.into() })
        }
    }
}

/// A text in one of these formats is a time, a duration or bytes to a rule. CEL's own readers make the first two.
fn typed_text(text: &str, format: &str) -> Option<cel::Value> {
    static READERS: LazyLock<[Option<Program>; 2]> =
        LazyLock::new(|| ["timestamp(it)", "duration(it)"].map(|source| compile(source).ok()));
    let (reader, spelt) = match format {
        "byte" => return Some(decode_bytes(text)?.into()),
        "date-time" => (0, text.to_ascii_uppercase()),
        "date" => (0, format!("{text}T00:00:00Z")),
        "duration" => (1, format!("{}ns", nanoseconds(text)?)),
        _ => return None,
    };
    let mut context = FUNCTIONS.new_inner_scope();
    context.add_variable_from_value("it", spelt);
    READERS[reader].as_ref()?.execute(&context).ok()
}
