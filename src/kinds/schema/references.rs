//! Finds what a CEL rule names that its schema doesn't have, so that a slip shows in the definition and not later in
//! every object. This is less than a type check: what can't be followed through the schema is let pass.

use cel::common::ast::{Expr, IdedExpr, LiteralValue};

use super::expression::escaped;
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
        Expr::Call(call) => call.target.as_deref().into_iter().chain(&call.args).collect(),
        Expr::List(list) => list.elements.iter().collect(),
        Expr::Comprehension(each) => {
            let (items, outer) = (&schema_of(&each.iter_range, scope)?["items"], scope.len());
            scope.push((&each.iter_var, if each.iter_var2.is_some() { UNKNOWN } else { items }));
            scope.extend(each.iter_var2.iter().chain([&each.accu_var]).map(|name| (name.as_str(), UNKNOWN)));
            schema_of(&each.loop_step, scope)?;
            scope.truncate(outer);
            Vec::new()
        }
        _ => Vec::new(),
    };
    // Macros that the parser doesn't know bind their first arguments.
    if matches!(&expression.expr, Expr::Call(call) if call.target.is_some() && call.args.len() > 1) {
        return schema_of(parts[0], scope).map(|_| UNKNOWN);
    }
    parts.into_iter().try_for_each(|part| schema_of(part, scope).map(drop)).map(|()| UNKNOWN)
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
        ] {
            assert_eq!(check_expression(rule, &schema, true).is_ok(), is_valid, "{rule}");
        }
    }
}
