//! `<`, `<=`, `>` and `>=`. Rhai's own give false for any two values of unlike types, and can't be overridden, so these
//! take their place.

use std::cmp::Ordering;

use rhai::{
    Dynamic, Engine, EvalAltResult, FuncRegistration, INT, ImmutableString, Module, NativeCallContext, Position, Token,
};

use super::guards::call_unguarded;
use super::value::{ScriptResult, to_value};
use crate::object::{Quantity, Value, time};

type Test = fn(Ordering) -> bool;

const OPERATORS: [(&str, Test); 4] =
    [("<", Ordering::is_lt), ("<=", Ordering::is_le), (">", Ordering::is_gt), (">=", Ordering::is_ge)];

/// Makes the parser leave these operators to `functions`.
pub fn take_over(engine: &mut Engine) {
    let precedence = Token::LessThan.precedence().map_or(0, |precedence| precedence.get());
    for (name, _) in OPERATORS {
        engine.disable_symbol(name).register_custom_operator(name, precedence).expect("a disabled symbol is free");
    }
}

pub fn functions() -> Module {
    let mut module = Module::new();
    for (name, test) in OPERATORS {
        let pure = || FuncRegistration::new(name).with_purity(true);
        pure().set_into_module(&mut module, move |a: INT, b: INT| test(a.cmp(&b)));
        pure().set_into_module(&mut module, move |a: ImmutableString, b: ImmutableString| test(a.cmp(&b)));
        pure().set_into_module(&mut module, move |call: NativeCallContext, a: Dynamic, b: Dynamic| {
            compare(&call, name, test, a, b)
        });
    }
    for (name, is_equal) in [("==", true), ("!=", false)] {
        let equals = move |amount: Quantity, other: Dynamic| (amount_in(&other) == Some(amount)) == is_equal;
        let pure = || FuncRegistration::new(name).with_purity(true);
        pure().set_into_module(&mut module, equals);
        pure().set_into_module(&mut module, move |other: Dynamic, amount: Quantity| equals(amount, other));
    }
    module
}

fn amount_in(value: &Dynamic) -> Option<Quantity> {
    let is_plain = value.is_string() || is_number(value) || value.is::<Quantity>();
    Quantity::from_value(&to_value(value).ok().filter(|_| is_plain)?).ok()
}

fn is_number(value: &Dynamic) -> bool {
    value.is_int() || value.is_float()
}

fn compare(call: &NativeCallContext, name: &str, test: Test, mut a: Dynamic, mut b: Dynamic) -> ScriptResult<bool> {
    let is_text = |value: &Dynamic| value.is_string() || value.is_char();
    let seconds = |value: &Dynamic| match to_value(value).ok()? {
        text @ Value::Str(_) => time::parse(&text).map(|time| time.as_duration().as_secs_f64()),
        number => number.as_float(),
    };
    let order = match () {
        // So that `status?.ready > 0` is simply false while there is no status.
        () if a.is_unit() || b.is_unit() => return Ok(false),
        () if a.is::<Quantity>() || b.is::<Quantity>() => amount_in(&a).zip(amount_in(&b)).map(|(a, b)| a.cmp(&b)),
        () if a.type_id() == b.type_id() || is_number(&a) && is_number(&b) || is_text(&a) && is_text(&b) => {
            return Ok(call_unguarded(call, name, &mut [&mut a, &mut b])?.as_bool() == Ok(true));
        }
        () if is_number(&a) || is_number(&b) => seconds(&a).zip(seconds(&b)).and_then(|(a, b)| a.partial_cmp(&b)),
        () => None,
    };
    order.map(test).ok_or_else(|| {
        let [left, right] = [&a, &b].map(|value| call.engine().map_type_name(value.type_name()));
        let remedy = match () {
            () if a.is::<Quantity>() || b.is::<Quantity>() => "; the other side must be an amount, such as \"500Mi\"",
            () if is_text(&a) || is_text(&b) => "; read the text first, with `parse_int`, `quantity` or `time`",
            () => "",
        };
        EvalAltResult::ErrorArithmetic(format!("`{name}` can't compare {left} with {right}{remedy}"), Position::NONE)
            .into()
    })
}

#[cfg(test)]
mod tests {
    use super::super::compile::evaluate;

    fn outcome(code: &str) -> String {
        evaluate(code, ().into()).map_or_else(|error| error.to_string(), |value| value.to_string())
    }

    #[test]
    fn amounts_and_times_compare_with_what_stands_for_them() {
        for code in [
            r#"quantity("2Gi") > "1Gi" && "900Mi" < quantity("1Gi") && quantity("2Gi") > 1000 && 0.4 <= quantity("500m")"#,
            r#"quantity("1Gi") == "1024Mi" && 1000 == quantity("1k") && quantity(1) != "one" && quantity(1) != ()"#,
            r#""1970-01-01T00:01:00Z" < 61 && 60 >= "1970-01-01T00:01:00Z" && !("1970-01-01T01:01:00+01:00" > 60.5)"#,
            "!(m?.ready > 0) && !(m <= 0) && !(quantity(1) < m) && !(m >= m)",
        ] {
            assert_eq!(outcome(code), "true", "{code}");
        }
    }

    #[test]
    fn other_unlike_types_are_an_error() {
        for (code, expected) in [
            (r#""5" > 3"#, "it.rhai:1:16: `>` can't compare string with i64; read the text first"),
            (r#"quantity(1) <= "many""#, "the other side must be an amount"),
            ("[1] < 2", "can't compare array with i64"),
            ("true >= 1", "can't compare bool with i64"),
        ] {
            assert!(outcome(code).contains(expected), "{}", outcome(code));
        }
    }

    #[test]
    fn like_types_compare_as_in_plain_rhai() {
        let values = ["1", "2", "1.0", "0.1 + 0.2", "0.3", "\"a\"", "\"b\"", "'a'", "true", "false", "()"];
        for (a, b) in values.iter().flat_map(|a| values.iter().map(move |b| (a, b))) {
            let code = format!("let a = {a}; let b = {b}; [a < b, a <= b, a > b, a >= b, 1 + 1 < 3 == 2 << 1 > 3]");
            let (ours, theirs) =
                (outcome(&code), rhai::Engine::new().eval::<rhai::Dynamic>(&code).unwrap().to_string());
            assert!(
                ours == theirs || ours.contains("can't compare") && theirs.starts_with("[false, false, false, false"),
                "{code}: {ours}"
            );
        }
    }
}
