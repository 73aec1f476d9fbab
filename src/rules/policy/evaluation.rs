//! One policy's expressions, run on one request with each of its binding's parameters.

use super::matching::Request;
use crate::kinds::cel::{Expression, Scope};
use crate::object::{Object, Selector, Value};
use crate::store::{Query, Reason};

pub struct Policy {
    pub object: Object,
    conditions: Vec<Expression>,
    /// Each with its name as expressions spell it.
    variables: Vec<(String, Expression)>,
    /// The test and the `messageExpression` of each of `spec.validations`.
    validations: Vec<(Expression, Option<Expression>)>,
}

pub struct Failure {
    pub message: String,
    pub reason: Reason,
    /// The policy could not be run at all. That denies, whatever the binding's actions are.
    pub is_misconfigured: bool,
}

impl Failure {
    fn new(message: String) -> Self {
        Self { message, reason: Reason::Invalid, is_misconfigured: false }
    }
}

impl Policy {
    pub fn compile(object: Object) -> Self {
        let spec = &object["spec"];
        let test = |item: &Value| Expression::new(item["expression"].str());
        let message = |item: &Value| item["messageExpression"].as_str().map(Expression::new);
        Self {
            conditions: spec["matchConditions"].items().iter().map(test).collect(),
            variables: spec["variables"]
                .items()
                .iter()
                .map(|it| (format!("variables.{}", it["name"].str()), test(it)))
                .collect(),
            validations: spec["validations"].items().iter().map(|it| (test(it), message(it))).collect(),
            object,
        }
    }

    /// Adds what it looks up to `reads`.
    pub fn evaluate(&self, binding: &Object, request: &Request, reads: &mut Vec<Query>) -> Vec<Failure> {
        let constraints = &self.object["spec"]["matchConstraints"];
        let matched = request.matches(constraints).filter(|_| !constraints["resourceRules"].is_empty());
        let Some(version) = matched.filter(|_| request.matches(&binding["spec"]["matchResources"]).is_some()) else {
            return Vec::new();
        };
        let all_parameters = match self.parameters(&binding["spec"]["paramRef"], request, reads) {
            Ok(found) => found,
            Err(why) => return Vec::from_iter(self.error(why).map(|it| Failure { is_misconfigured: true, ..it })),
        };
        let mut scope = Scope::new();
        let is_whole = !matches!(request.subresource, "scale" | "eviction");
        for (name, object) in [("object", &request.object), ("oldObject", &request.old)] {
            scope.set(name, &object.clone().map(|it| if is_whole { version.present(it) } else { it }).into());
        }
        scope.set("request", &request.describe(&version));
        scope.set("namespaceObject", &request.namespace().into());
        let run = |parameters: &Value| {
            let mut scope = scope.inner();
            scope.set("params", parameters);
            self.run(scope)
        };
        all_parameters.iter().flat_map(run).collect()
    }

    /// What an error comes to under the policy's `failurePolicy`.
    fn error(&self, message: String) -> Option<Failure> {
        (self.object["spec"]["failurePolicy"] != "Ignore").then(|| Failure::new(message))
    }

    /// The policy runs once for each. A policy or a binding that takes none gives one null.
    fn parameters(&self, reference: &Value, request: &Request, reads: &mut Vec<Query>) -> Result<Vec<Value>, String> {
        let wanted = &self.object["spec"]["paramKind"];
        if wanted.is_null() {
            return Ok(vec![Value::Null]);
        }
        let Some(kind) = request.store.kinds().find(wanted["apiVersion"].str(), wanted["kind"].str()) else {
            reads.push(Query::all(crate::object::KindId::CUSTOM_RESOURCE_DEFINITION));
            return Err(format!(
                "its paramKind, {} in {}, does not exist",
                wanted["kind"].str(),
                wanted["apiVersion"].str()
            ));
        };
        if reference.is_null() {
            return Ok(vec![Value::Null]);
        }
        let namespace = reference["namespace"].as_text().or(kind.namespaced.then_some(&request.key.namespace));
        match namespace {
            Some(_) if !kind.namespaced => {
                return Err(format!("a {} is in no namespace, but paramRef names one", kind.name));
            }
            Some(none) if none.is_empty() => {
                return Err("the object is in no namespace, so paramRef must name one".into());
            }
            _ => {}
        }
        let labels = Some(&reference["selector"]).filter(|it| !it.is_null()).map(Selector::from_value).transpose();
        let query = Query {
            namespace: namespace.cloned(),
            name: reference["name"].as_text().cloned(),
            labels: labels.map_err(|error| error.to_string())?.unwrap_or_default(),
            ..Query::all(kind.id)
        };
        let found: Vec<Value> = request.store.list(&query).into_iter().map(|it| kind.present(it).into()).collect();
        reads.push(query);
        match found.is_empty() && reference["parameterNotFoundAction"] == "Deny" {
            true => Err(format!("no {} matches its paramRef, whose parameterNotFoundAction is Deny", kind.name)),
            false => Ok(found),
        }
    }

    fn run(&self, mut scope: Scope) -> Vec<Failure> {
        let failed =
            |expression: &Expression, why: &str| format!("expression '{}' resulted in error: {why}", expression.source);
        // One condition that is false outweighs any that can't be worked out.
        let mut doubt = None;
        for condition in &self.conditions {
            match scope.test(condition) {
                Ok(true) => {}
                Ok(false) => return Vec::new(),
                Err(why) => doubt = Some(failed(condition, &why)),
            }
        }
        if let Some(doubt) = doubt {
            return Vec::from_iter(self.error(doubt));
        }
        // A variable that can't be worked out stays undefined, so only an expression that reaches it fails.
        let undefined: Vec<_> =
            self.variables.iter().filter_map(|(name, it)| Some((name, scope.define(name, it).err()?))).collect();
        let sources = self.object["spec"]["validations"].items();
        let check = |((test, message), source): (&(Expression, Option<Expression>), &Value)| match scope.test(test) {
            Ok(true) => None,
            Ok(false) => {
                let worked_out =
                    message.as_ref().and_then(|it| scope.text(it)).filter(|text| !text.trim().contains('\n'));
                let texts = worked_out.iter().map(|text| text.trim()).chain([source["message"].str().trim()]);
                let told = texts.into_iter().find(|text| !text.is_empty()).map(String::from);
                let message = told.unwrap_or_else(|| format!("failed expression: {}", test.source.trim()));
                let reasons = [Reason::Unauthorized, Reason::Forbidden, Reason::RequestEntityTooLarge];
                let reason = reasons.into_iter().find(|reason| source["reason"] == reason.name().as_str());
                Some(Failure { reason: reason.unwrap_or(Reason::Invalid), ..Failure::new(message) })
            }
            Err(why) => {
                let cause = undefined.iter().find(|(name, _)| test.source.contains(name.as_str()));
                self.error(failed(test, &cause.map_or(why, |(name, why)| format!("in {name}: {why}"))))
            }
        };
        self.validations.iter().zip(sources).filter_map(check).collect()
    }
}
