//! Finds the fields and functions that a CEL rule names and that don't exist, so that a slip shows in the definition
//! and not later in every object. This is less than a type check: what can't be followed through the schema is let pass.

use cel::common::ast::{CallExpr, EntryExpr, Expr, IdedExpr, LiteralValue};

use super::compile_pattern;
use super::expression::escaped;
use super::functions::is_function;
use crate::object::Value;

/// Names that stand for types and libraries.
const GLOBALS: &[&str] = &[
    "bool",
    "bytes",
    "cidr",
    "double",
    "dyn",
    "format",
    "google",
    "int",
    "ip",
    "list",
    "lists",
    "map",
    "math",
    "null_type",
    "optional",
    "optional_type",
    "sets",
    "string",
    "strings",
    "type",
    "uint",
];
/// The methods of an admission policy's `authorizer`.
const OF_AUTHORIZER: &str = "path group serviceAccount resource subresource namespace name fieldSelector labelSelector \
    check allowed reason errored error";
const UNKNOWN: &Value = &Value::Null;

pub fn check_references(expression: &IdedExpr, schema: &Value, is_test: bool) -> Result<(), String> {
    if is_test && matches!(&expression.expr, Expr::Literal(value) if !matches!(value, LiteralValue::Boolean(_))) {
        return Err("must come to true or false".into());
    }
    schema_of(expression, &mut vec![("self", schema), ("oldSelf", schema)]).map(drop)
}

/// For variables that have no schema.
pub fn check_declared(expression: &IdedExpr, declared: &[&str]) -> Result<(), String> {
    schema_of(expression, &mut declared.iter().map(|name| (*name, UNKNOWN)).collect()).map(drop)
}

fn schema_of<'a>(expression: &'a IdedExpr, scope: &mut Vec<(&'a str, &'a Value)>) -> Result<&'a Value, String> {
    let parts: Vec<&IdedExpr> = match &expression.expr {
        Expr::Ident(name) => {
            let bound = scope.iter().rfind(|(known, _)| known == name).map(|(_, schema)| *schema);
            let global = GLOBALS.contains(&name.as_str()).then_some(UNKNOWN);
            return bound
                .or(global)
                .ok_or_else(|| format!("`{name:.80}` is not declared; a rule starts from `{}`", scope[0].0));
        }
        Expr::Select(select) => return field_of(schema_of(&select.operand, scope)?, &select.field),
        Expr::Call(call) => {
            check_call(call, scope.iter().any(|(name, _)| *name == "request"))?;
            call.target.as_deref().into_iter().chain(&call.args).collect()
        }
        Expr::List(list) => list.elements.iter().collect(),
        Expr::Map(map) => {
            let both = |entry: &'a EntryExpr| {
                if let EntryExpr::MapEntry(it) = entry { vec![&it.key, &it.value] } else { Vec::new() }
            };
            map.entries.iter().flat_map(|entry| both(&entry.expr)).collect()
        }
        Expr::Comprehension(each) => {
            let (items, outer) = (&schema_of(&each.iter_range, scope)?["items"], scope.len());
            schema_of(&each.accu_init, scope)?;
            scope.extend([(each.accu_var.as_str(), UNKNOWN), (&each.iter_var, items)]);
            schema_of(&each.loop_step, scope)?;
            schema_of(&each.result, scope)?;
            scope.truncate(outer);
            Vec::new()
        }
        _ => Vec::new(),
    };
    parts.into_iter().try_for_each(|part| schema_of(part, scope).map(drop)).map(|()| UNKNOWN)
}

fn check_call(call: &CallExpr, is_policy: bool) -> Result<(), String> {
    let name = call.func_name.as_str();
    let is_operator = name.starts_with(['_', '!', '-', '@']);
    let is_in_library =
        |target: &IdedExpr| matches!(&target.expr, Expr::Ident(library) if is_function(&format!("{library}.{name}")));
    let is_known = is_operator
        || is_function(name)
        || call.target.as_deref().is_some_and(is_in_library)
        || (is_policy && OF_AUTHORIZER.split(' ').any(|known| known == name));
    if !is_known {
        return Err(format!("there is no function `{name:.80}` that takes these arguments"));
    }
    let pattern =
        call.args.get(usize::from(call.target.is_none())).filter(|_| matches!(name, "matches" | "find" | "findAll"));
    match pattern.map(|pattern| &pattern.expr) {
        Some(Expr::Literal(LiteralValue::String(text))) if compile_pattern(text.inner()).is_none() => {
            Err(format!("`{:.80}` is not a regular expression", text.inner()))
        }
        _ => Ok(()),
    }
}

fn field_of<'a>(schema: &'a Value, field: &str) -> Result<&'a Value, String> {
    // These exist at the top and in embedded objects without being declared.
    if matches!(field, "apiVersion" | "kind" | "metadata") || schema["type"] != "object" {
        return Ok(UNKNOWN);
    }
    if !schema["additionalProperties"].is_null() {
        return Ok(&schema["additionalProperties"]);
    }
    let declared = schema["properties"].entries().iter().find(|(name, _)| name == field || escaped(name) == field);
    declared.map(|(_, schema)| schema).ok_or_else(|| format!("the schema has no field `{field:.80}` there"))
}

#[cfg(test)]
mod tests {
    use crate::kinds::schema::check_expression;

    #[test]
    fn a_rule_may_name_only_what_is_declared() {
        let part = value!({ "type": "object", "properties": { "max-size": { "type": "integer" } } });
        let schema = value!({ "type": "object", "properties": { "parts": { "type": "array", "items": part } } });
        for (rule, is_valid) in [
            ("self.parts.all(part, part.max__dash__size > 0)", true),
            ("has(self.parts) && type(self.parts) == list && self.metadata.name != ''", true),
            ("self.?parts.orValue([]).size() >= oldSelf.parts.map(p, p).size()", true),
            ("self.parts.all(part, part.size > 0)", false),
            ("has(self.prats)", false),
            ("parts.size() > 0", false),
            ("1", false),
            ("self.parts.all(at, part, at < 9) && optional.of(1).optMap(n, n + 1).hasValue()", true),
            ("self.parts.all(at, part, place < 9)", false),
            ("self.parts.lenght() > 0", false),
            ("{'a': ulr('/')}.size() > 0", false),
            ("'a'.matches('(')", false),
        ] {
            assert_eq!(check_expression(rule, &schema, true).is_ok(), is_valid, "{rule}");
        }
    }
}
