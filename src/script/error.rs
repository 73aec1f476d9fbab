//! Turns what Rhai reports into a diagnostic with file, line and remedy.

use rhai::{EvalAltResult, LexError, ParseError, ParseErrorType, Position};

use super::limits::Limit;
use super::value::to_value;
use crate::object::{Diagnostic, Value};
use crate::store::RefusedWrite;

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum ErrorClass {
    /// The script threw, or let a refusal through. Trying again may help.
    Thrown,
    /// A mistake in the script.
    Mistake,
    Limit,
}

#[derive(Clone, PartialEq, Eq, Debug)]
pub struct ScriptError {
    pub class: ErrorClass,
    pub diagnostic: Diagnostic,
    /// Set if it failed on a write that a user's file is to blame for.
    pub refused: Option<Box<RefusedWrite>>,
}

pub fn located(file: &str, text: Option<&str>, position: Position, message: impl Into<String>) -> Diagnostic {
    let diagnostic = Diagnostic::new(file, message);
    match position.line() {
        Some(line) => diagnostic.at(line, position.position().unwrap_or(1), text),
        None => diagnostic,
    }
}

pub fn from_parse(file: &str, text: &str, error: &ParseError) -> Diagnostic {
    let diagnostic = located(file, Some(text), error.position(), error.err_type().to_string());
    let place = diagnostic.place.as_ref();
    let rest: String =
        place.and_then(|at| Some(at.text.as_ref()?.chars().skip(at.column - 1).collect())).unwrap_or_default();
    let word = rest.split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap_or_default();
    let is_reserved = !word.is_empty() && !word.starts_with(char::is_numeric) && !rhai::is_valid_function_name(word);
    match error.err_type() {
        ParseErrorType::BadInput(LexError::ImproperSymbol(..)) | ParseErrorType::Reserved(_) if word == "eval" => {
            diagnostic.hint("`eval` is off, so that scripts can be checked")
        }
        ParseErrorType::VariableExpected if word == "_" => {
            diagnostic.hint("Rhai has no `_`; give it a name, such as `_step`")
        }
        ParseErrorType::Reserved(_)
        | ParseErrorType::PropertyExpected
        | ParseErrorType::VariableExpected
        | ParseErrorType::FnMissingName
            if is_reserved =>
        {
            let as_key = format!("as a key, quote it: \"{word}\": … or x[\"{word}\"]");
            diagnostic.hint(format!("Rhai reserves this word; {as_key}; as a name, choose another"))
        }
        _ => diagnostic,
    }
}

impl ScriptError {
    pub fn new(class: ErrorClass, diagnostic: Diagnostic) -> Self {
        Self { class, diagnostic, refused: None }
    }

    /// For a panic in the host.
    pub fn internal(file: &str) -> Self {
        let diagnostic = Diagnostic::new(file, "Setpoint itself failed while running this script");
        Self::new(ErrorClass::Mistake, diagnostic.hint("please report it, with the log"))
    }

    pub fn at_limit(file: &str, limit: Limit) -> Self {
        let diagnostic = Diagnostic::new(file, format!("stopped at the limit of {limit}")).hint(limit.remedy());
        Self::new(ErrorClass::Limit, diagnostic)
    }
}

/// `file` is where the call began, and `text_of` finds any file's text.
pub fn from_run<'a>(file: &str, mut error: EvalAltResult, text_of: impl Fn(&str) -> Option<&'a str>) -> ScriptError {
    let mut file = file.to_owned();
    let mut callers = Vec::new();
    while let EvalAltResult::ErrorInFunctionCall(_, callee, inner, position) = error {
        if !callee.is_empty() && callee != file {
            callers.extend(position.line().map(|line| format!("called from {file}:{line}")));
            file = callee;
        }
        error = *inner;
    }
    let position = error.take_position();
    let (class, message, hint) = match &error {
        EvalAltResult::ErrorStackOverflow(_) => return ScriptError::at_limit(&file, Limit::Calls),
        EvalAltResult::ErrorRuntime(thrown, _) => {
            (ErrorClass::Thrown, describe(to_value(thrown).unwrap_or_default()), None)
        }
        EvalAltResult::ErrorDotExpr(message, _) if message.contains("type '()'") => {
            let field = message.split('\'').nth(1).unwrap_or_default();
            let hint = format!("if it may be missing, write `?.{field}`, and give a default with `??`");
            (ErrorClass::Mistake, format!("there is no `{field}`, because what stands before it is ()"), Some(hint))
        }
        EvalAltResult::ErrorIndexingType(what, _) if what.starts_with("()") => {
            let hint = "if it may be missing, write `?.get(key)` in place of `[key]`";
            (ErrorClass::Mistake, "what stands before `[` is ()".into(), Some(hint.into()))
        }
        EvalAltResult::ErrorFunctionNotFound(call, _) => {
            let call = call.replace("&str | ImmutableString | String", "string");
            let has_unit = call.split_once('(').is_some_and(|(_, types)| types.contains("()"));
            let hint = if has_unit {
                "a missing field reads as (); give a default with `??`"
            } else {
                "`setpoint check` may say more"
            };
            (ErrorClass::Mistake, format!("there is no function {call}"), Some(hint.to_owned()))
        }
        other => (ErrorClass::Mistake, other.to_string(), None),
    };
    let diagnostic = located(&file, text_of(&file), position, message);
    ScriptError::new(class, Diagnostic { hint, notes: callers.pop().into_iter().collect(), ..diagnostic })
}

fn describe(thrown: Value) -> String {
    match (thrown["message"].as_str(), thrown.as_str()) {
        (Some(text), _) | (_, Some(text)) => text.to_owned(),
        _ => format!("the script threw {thrown}"),
    }
}
