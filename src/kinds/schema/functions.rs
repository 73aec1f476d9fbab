//! The functions that CEL rules can call.

use std::sync::{Arc, LazyLock};

use cel::extractors::This;
use cel::{Context, Env, ExecutionError};

use super::compile_pattern;
use crate::kinds::names;
use crate::object::Quantity;

pub static ENV: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut env = Env::stdlib().with_optional_support(true);
    for extension in [cel::extensions::strings, cel::extensions::lists, cel::extensions::math] {
        env.add_extension(extension).expect("the crate's own extensions do not clash");
    }
    Arc::new(env)
});

pub static FUNCTIONS: LazyLock<Context<'static, 'static>> = LazyLock::new(kubernetes_functions);

type Text = Arc<String>;
type Items = This<Arc<Vec<cel::Value>>>;

/// The parts of Kubernetes' own CEL library that definitions use most. A quantity is a plain number here.
fn kubernetes_functions() -> Context<'static, 'static> {
    let mut context = Context::with_env(ENV.clone());
    let quantity = |text: Text| {
        text.parse::<Quantity>()
            .map(Quantity::as_float)
            .map_err(|_| ExecutionError::function_error("quantity", "not a quantity"))
    };
    let extreme = |name: &'static str, order: std::cmp::Ordering| {
        move |This(items): Items| {
            let best =
                items.iter().reduce(|best, item| if item.partial_cmp(best) == Some(order) { item } else { best });
            best.cloned().ok_or_else(|| ExecutionError::function_error(name, "the list is empty"))
        }
    };
    let pattern =
        |source: &str| compile_pattern(source).ok_or_else(|| ExecutionError::function_error("find", "not a pattern"));
    let covers = |all: &[cel::Value], some: &[cel::Value]| some.iter().all(|item| all.contains(item));
    type List = Arc<Vec<cel::Value>>;
    let added = [
        context.add_function("find", move |This(text): This<Text>, source: Text| {
            pattern(&source).map(|pattern| Arc::new(pattern.find(&text).map_or("", |found| found.as_str()).to_owned()))
        }),
        context.add_function("findAll", move |This(text): This<Text>, source: Text| {
            pattern(&source).map(|pattern| List::new(pattern.find_iter(&text).map(|it| it.as_str().into()).collect()))
        }),
        context.add_function("sets.contains", move |all: List, some: List| covers(&all, &some)),
        context.add_function("sets.equivalent", move |a: List, b: List| covers(&a, &b) && covers(&b, &a)),
        context.add_function("sets.intersects", |a: List, b: List| a.iter().any(|item| b.contains(item))),
        context.add_function("isIP", |text: Text| names::ip(&text).is_ok()),
        context.add_function("isCIDR", |text: Text| names::cidr(&text).is_ok()),
        context.add_function("isURL", |text: Text| {
            text.starts_with('/') || text.parse::<http::Uri>().is_ok_and(|uri| uri.scheme().is_some())
        }),
        context.add_function("isQuantity", |text: Text| text.parse::<Quantity>().is_ok()),
        context.add_function("quantity", quantity),
        context.add_function("isGreaterThan", |This(a): This<f64>, b: f64| a > b),
        context.add_function("isLessThan", |This(a): This<f64>, b: f64| a < b),
        context.add_function("compareTo", |This(a): This<f64>, b: f64| a.total_cmp(&b) as i64),
        context.add_function("asInteger", |This(amount): This<f64>| amount as i64),
        context.add_function("asApproximateFloat", |This(amount): This<f64>| amount),
        context.add_function("isSorted", |This(items): Items| items.is_sorted()),
        context.add_function("min", extreme("min", std::cmp::Ordering::Less)),
        context.add_function("max", extreme("max", std::cmp::Ordering::Greater)),
        context.add_function("sum", |This(items): Items| match items.split_first() {
            Some((first, rest)) => rest.iter().try_fold(first.clone(), |sum, item| sum + item.clone()),
            None => Ok(cel::Value::Int(0)),
        }),
    ];
    debug_assert!(added.iter().all(Result::is_ok));
    context
}
