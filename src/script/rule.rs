//! One call of a script's `mutate` or `validate`.

use std::panic::{AssertUnwindSafe, catch_unwind};

use rhai::Dynamic;

use super::compile::for_each_call;
use super::controller::Script;
use super::error::{ErrorClass, ScriptError};
use super::limits::{Halt, Limit, RULE};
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
        let mut result = match (halt, result) {
            (Some(Halt::Limit(limit)), _) => Err(self.at_rule_limit(name, limit)),
            (_, Ok(Ok(Ok(amended)))) => Ok(amended),
            (_, Ok(Ok(Err(misuse)))) => {
                Err(ScriptError::new(ErrorClass::Mistake, self.unit.at_function(name, misuse.into())))
            }
            (_, Ok(Err(error))) => Err(self.unit.explain(*error)),
            (_, Err(_)) => Err(ScriptError::internal(&self.unit.label)),
        };
        if let Err(error) = &mut result {
            hide_secrets(&pass, error);
        }
        RuleOutcome { result: result.map_err(Box::new), call: pass.rule.take().unwrap_or_default() }
    }

    fn at_rule_limit(&self, function: &str, limit: Limit) -> ScriptError {
        let amount = match limit {
            Limit::Memory => format!("{} MiB of memory", RULE.memory >> 20),
            Limit::CpuTime => format!("{} s of CPU time", RULE.cpu_time.as_secs()),
            _ => format!("{} million operations", RULE.operations / 1_000_000),
        };
        let diagnostic =
            self.unit.at_function(function, format!("stopped at the limit of {amount} in one call of a rule"));
        ScriptError::new(ErrorClass::Limit, diagnostic.hint("look for a loop that never ends, or read less"))
    }

    /// The calls that its rules can reach and may not make, or if it has no rules, its calls of `deny`.
    pub fn misplaced_calls(&self) -> Vec<Diagnostic> {
        if self.controls.rules.is_none() {
            let (ast, mut found) = (&self.unit.ast, Vec::new());
            for_each_call(ast, |call, at, is_method| {
                if call.name == "deny"
                    && !is_method
                    && !call.is_qualified()
                    && ast.iter_functions().all(|it| it.name != "deny")
                {
                    let message = "`deny` has no effect, since this controller has no rules";
                    found.push(self.unit.at(None, at, message).hint("add `rules: \"enforce\"` to CONTROLS"));
                }
            });
            return found;
        }
        let writes = self.rule_needs().into_iter().filter(|need| need.act != super::needs::Act::Read);
        let found = writes.map(|need| Diagnostic { message: "a rule can only read".into(), ..need.place });
        Diagnostic::in_order(found.map(|it| it.hint("to act on an object, write a controller with `reconcile`")))
    }
}
