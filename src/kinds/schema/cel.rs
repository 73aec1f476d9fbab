//! CEL over values that have no schema, as admission policies use it.

use cel::{Context, Program};

use super::expression::{MOST_WORK, compile, convert, loop_depth, widest};
use super::functions::FUNCTIONS;
use super::references::check_declared;
use crate::object::Value;

pub struct Expression {
    pub source: String,
    /// Or why it doesn't compile.
    program: Result<Program, String>,
    loop_depth: i32,
}

/// The variables that expressions can name.
pub struct Scope<'p> {
    context: Context<'p, 'static>,
    /// The length of the longest list or map in any of them.
    widest: usize,
}

impl Scope<'_> {
    pub fn new() -> Scope<'static> {
        Scope { context: FUNCTIONS.new_inner_scope(), widest: 0 }
    }

    pub fn inner(&self) -> Scope<'_> {
        Scope { context: self.context.new_inner_scope(), widest: self.widest }
    }

    pub fn set(&mut self, name: &str, value: &Value) {
        self.widest = self.widest.max(widest(value));
        self.context.add_variable_from_value(name, convert(value, None));
    }

    /// Gives a name, which may have dots, to the expression's value.
    pub fn define(&mut self, name: &str, expression: &Expression) -> Result<(), String> {
        let value = self.evaluate(expression)?;
        self.context.add_variable_from_value(name, value);
        Ok(())
    }

    pub fn test(&self, expression: &Expression) -> Result<bool, String> {
        match self.evaluate(expression)? {
            cel::Value::Bool(holds) => Ok(holds),
            _ => Err("it must come to true or false".into()),
        }
    }

    pub fn text(&self, expression: &Expression) -> Option<String> {
        if let Ok(cel::Value::String(text)) = self.evaluate(expression) { Some(text.to_string()) } else { None }
    }

    fn evaluate(&self, expression: &Expression) -> Result<cel::Value, String> {
        if expression.loop_depth > 1 && (self.widest as f64).powi(expression.loop_depth) > MOST_WORK {
            return Err("the object is too large for loops that are nested so deeply".into());
        }
        expression.program.as_ref()?.execute(&self.context).map_err(|error| error.to_string())
    }
}

impl Expression {
    pub fn new(source: &str) -> Self {
        Self { source: source.into(), program: compile(source), loop_depth: loop_depth(source) }
    }
}

/// Fails unless `source` is CEL that names only these variables.
pub fn check_names(source: &str, declared: &[&str]) -> Result<(), String> {
    check_declared(compile(source)?.expression(), declared)
}

pub fn names_authorizer(source: &str) -> bool {
    compile(source).is_ok_and(|program| program.references().has_variable("authorizer"))
}
