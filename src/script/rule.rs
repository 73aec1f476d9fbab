//! One call of a script's `mutate` or `validate`.

use std::panic::{AssertUnwindSafe, catch_unwind};

use rhai::Dynamic;

use super::controller::Script;
use super::error::{ErrorClass, ScriptError};
use super::limits::{Halt, Limit, RULE};
use super::observer;
use super::pass::{Pass, RuleCall};
use super::run::hide_secrets;
use super::value::{ScriptResult, to_map};
use crate::object::{Diagnostic, KindId, Map, Object, Str};
use crate::store::Store;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RuleFunction {
    Mutate,
    Validate,
}

/// What a rule is shown.
pub struct Shown<'a> {
    pub kind: KindId,
    pub object: &'a Object,
    /// Gives the second argument, if the function takes one.
    pub request: &'a dyn Fn() -> Map,
}

pub struct RuleOutcome {
    /// What `mutate` returned, unless that is the very object that it got.
    pub result: Result<Option<Object>, Box<ScriptError>>,
    pub call: RuleCall,
}

impl Script {
    pub fn call_rule(&self, store: &Store, function: RuleFunction, shown: Shown) -> RuleOutcome {
        let (name, parameters) = match function {
            RuleFunction::Mutate => ("mutate", self.mutate),
            RuleFunction::Validate => ("validate", self.validate),
        };
        let Shown { kind, object, request } = shown;
        let namespace = &object.metadata()[if kind == KindId::NAMESPACE { "name" } else { "namespace" }];
        let mut pass = Pass::new(store, Str::default());
        pass.rule = Some(RuleCall { namespace: namespace.as_text().cloned(), ..RuleCall::default() });
        pass.secrets.note(kind, std::slice::from_ref(object));
        if observer::is_on() && !self.is_built_in() {
            store
                .kinds()
                .find(object["apiVersion"].str(), kind.name())
                .iter()
                .for_each(|it| observer::show(it, object));
        }
        let mut arguments = [Dynamic::from(object.0.clone()), Dynamic::UNIT];
        if parameters == Some(2) {
            let request = request();
            pass.secrets.note(kind, request["old"].as_map().cloned().map(Object).as_slice());
            arguments[1] = Dynamic::from(request);
        }
        let call = || -> ScriptResult<_> {
            let returned = self.call_with(name, &mut arguments.each_mut()[..parameters.unwrap_or(1)])?;
            let is_same = returned.read_lock::<Map>().is_some_and(|map| map.ptr_eq(object));
            Ok(match function {
                RuleFunction::Mutate if is_same => Ok(None),
                RuleFunction::Mutate if returned.is::<Map>() || returned.is_map() => {
                    Ok(Some(Object(to_map(&returned)?)))
                }
                RuleFunction::Mutate => Err("`mutate` must return the object, changed or not; end it with the object"),
                RuleFunction::Validate if returned.as_bool() == Ok(false) || returned.is_string() => {
                    Err("what `validate` returns has no effect; to refuse a write, call `deny(message)`")
                }
                RuleFunction::Validate => Ok(None),
            })
        };
        let (mut pass, result, halt) = pass.enter_as_rule(|| catch_unwind(AssertUnwindSafe(call)));
        let mut result = match result.map(|result| self.unit.failure(name, result, halt)) {
            Ok(Ok(Ok(amended))) => Ok(amended),
            Ok(Ok(Err(misuse))) => {
                Err(ScriptError::new(ErrorClass::Mistake, self.unit.at_function(name, misuse.into())))
            }
            Ok(Err(error)) => Err(match halt {
                Some(Halt::Limit(limit)) => at_rule_limit(error.diagnostic, limit),
                _ => *error,
            }),
            Err(_) => Err(ScriptError::internal(&self.unit.label)),
        };
        self.unit.report_slips();
        if let Err(error) = &mut result {
            hide_secrets(&pass, error);
        }
        RuleOutcome { result: result.map_err(Box::new), call: pass.rule.take().unwrap_or_default() }
    }
}

fn at_rule_limit(stopped: Diagnostic, limit: Limit) -> ScriptError {
    let amount = match limit {
        Limit::Memory => format!("{} MiB of memory", RULE.memory >> 20),
        Limit::CpuTime => format!("{} s of CPU time", RULE.cpu_time.as_secs()),
        Limit::Operations => format!("{} million operations", RULE.operations / 1_000_000),
        _ => return ScriptError::at_limit(stopped, limit),
    };
    let diagnostic =
        Diagnostic { message: format!("stopped at the limit of {amount} in one call of a rule"), ..stopped };
    ScriptError::new(ErrorClass::Limit, diagnostic.hint("look for a loop that never ends, or read less"))
}
