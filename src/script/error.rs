//! Turns what Rhai reports into a diagnostic with file, line and remedy.

use rhai::{EvalAltResult, LexError, ParseError, ParseErrorType, Position};

use super::layers;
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
    /// The stored object doesn't fit its kind's schema, so the script was not called.
    Misfit,
}

/// A refusal that the script let through, and that only a change to the script can cure.
#[derive(Clone, PartialEq, Eq, Debug)]
pub enum Slip {
    /// With the `apiVersion`, or null. A definition may still come.
    UnknownKind(String, Value),
    /// It wrote a field that the kind lacks, or a value of the wrong type.
    MistypedWrite,
}

#[derive(Clone, PartialEq, Eq, Debug)]
pub struct ScriptError {
    pub class: ErrorClass,
    pub diagnostic: Diagnostic,
    /// Set if it failed on a write that a user's file is to blame for.
    pub refused: Option<Box<RefusedWrite>>,
    pub slip: Option<Box<Slip>>,
}

/// `source` is as Rhai has it, and `text_of` finds a file's text by its label.
pub fn located<'a>(
    source: &str,
    text_of: impl Fn(&str) -> Option<&'a str>,
    position: Position,
    message: impl Into<String>,
) -> Diagnostic {
    let (file, line) = layers::place(source, position.line().unwrap_or(usize::MAX));
    let diagnostic = Diagnostic::new(file, message);
    if position.is_none() { diagnostic } else { diagnostic.at(line, position.position().unwrap_or(1), text_of(file)) }
}

pub fn from_parse<'a>(source: &str, text_of: impl Fn(&str) -> Option<&'a str>, error: &ParseError) -> Diagnostic {
    let diagnostic = located(source, text_of, error.position(), error.err_type().to_string());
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
        Self { class, diagnostic, refused: None, slip: None }
    }

    /// For a panic in the host.
    pub fn internal(file: &str) -> Self {
        let diagnostic = Diagnostic::new(file, "Setpoint itself failed while running this script");
        Self::new(ErrorClass::Mistake, diagnostic.hint("please report it, with the log"))
    }

    /// `stopped` is the error with which the script ended, or else says just the file.
    pub fn at_limit(stopped: Diagnostic, limit: Limit) -> Self {
        let diagnostic = Diagnostic { message: format!("stopped at the limit of {limit}"), ..stopped };
        Self::new(ErrorClass::Limit, diagnostic.hint(limit.remedy()))
    }
}

/// `file` is where the call began, and `text_of` finds any file's text.
pub fn from_run<'a>(file: &str, mut error: EvalAltResult, text_of: impl Fn(&str) -> Option<&'a str>) -> ScriptError {
    let (mut file, mut frames) = (file.to_owned(), Vec::new());
    while let EvalAltResult::ErrorInFunctionCall(_, callee, inner, position) = error {
        let callee = if callee.is_empty() { file.clone() } else { callee };
        frames.push((std::mem::replace(&mut file, callee), position));
        error = *inner;
    }
    frames.push((file.clone(), error.take_position()));
    frames.retain(|(_, position)| !position.is_none());
    let (file, position) = frames.pop().unwrap_or((file, Position::NONE));
    let (mut seen, mut notes) = (vec![(&file, position.line())], Vec::new());
    // From the inside out. A function that calls itself is named once.
    for frame in frames.iter().rev().map(|(file, position)| (file, position.line())) {
        if !seen.contains(&frame) {
            let (file, line) = layers::place(frame.0, frame.1.unwrap_or_default());
            notes.push(format!("called from {file}:{line}"));
            seen.push(frame);
        }
    }
    let placed = |message| Diagnostic { notes, ..located(&file, &text_of, position, message) };
    let (class, message, hint) = match &error {
        EvalAltResult::ErrorStackOverflow(_) => return ScriptError::at_limit(placed(String::new()), Limit::Calls),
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
            } else if call.split_once('(').is_some_and(|(_, types)| types.contains("results")) {
                "the results of `each` become a list with `.to_array()`"
            } else {
                "`setpoint check` may say more"
            };
            (ErrorClass::Mistake, format!("there is no function {call}"), Some(hint.to_owned()))
        }
        other => (ErrorClass::Mistake, other.to_string(), None),
    };
    ScriptError::new(class, Diagnostic { hint, ..placed(message) })
}

fn describe(thrown: Value) -> String {
    match (thrown["message"].as_str(), thrown.as_str()) {
        (Some(text), _) | (_, Some(text)) => text.to_owned(),
        _ => format!("the script threw {thrown}"),
    }
}
