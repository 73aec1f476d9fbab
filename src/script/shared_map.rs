//! Makes the store's map behave as a Rhai map. Reading copies nothing; the first change turns one level of it into a
//! native map, whose values stay shared.

use std::any::TypeId;
use std::collections::BTreeSet;
use std::sync::Arc;

use rhai::{Array, Dynamic, EvalAltResult, FnPtr, FuncRegistration, ImmutableString, Module, NativeCallContext};
use rhai::{Position, RhaiFunc};

use super::observer;
use super::value::{ScriptResult, is_unchanged, to_dynamic};
use crate::object::Map;

fn to_native(map: &Map) -> rhai::Map {
    map.iter().map(|(key, value)| (key.as_str().into(), to_dynamic(value))).collect()
}

fn make_native(dynamic: &mut Dynamic) {
    let native = dynamic.read_lock::<Map>().map(|map| to_native(&map));
    if let Some((native, mut slot)) = native.zip(dynamic.write_lock::<Dynamic>()) {
        *slot = native.into();
    }
}

/// With `call`, a field that the map's schema lacks is noticed.
fn get(map: &Dynamic, key: &str, call: Option<NativeCallContext>) -> Dynamic {
    let Some(map) = map.read_lock::<Map>() else { return Dynamic::UNIT };
    map.get(key).map(to_dynamic).unwrap_or_else(|| {
        call.iter().filter(|_| observer::is_on()).for_each(|call| observer::missed(&map, key, call));
        Dynamic::UNIT
    })
}

/// Rhai writes a field back after any method call on it, so most calls change nothing.
fn set(map: &mut Dynamic, key: &str, value: Dynamic) -> ScriptResult<Dynamic> {
    if map.read_lock::<Map>().is_some_and(|map| map.get(key).is_some_and(|held| is_unchanged(&value, held))) {
        return Ok(Dynamic::UNIT);
    }
    if map.is_read_only() {
        return Err(EvalAltResult::ErrorAssignmentToConstant(key.into(), Position::NONE).into());
    }
    make_native(map);
    if let Ok(mut native) = map.as_map_mut() {
        native.insert(key.into(), value);
    }
    Ok(Dynamic::UNIT)
}

/// Registers a function that gets its arguments as they are, the first by reference.
pub fn register(
    module: &mut Module,
    name: FuncRegistration,
    types: &[TypeId],
    has_context: bool,
    body: impl Fn(Option<NativeCallContext>, &mut [&mut Dynamic]) -> ScriptResult<Dynamic> + Send + Sync + 'static,
) {
    let function = RhaiFunc::Method { func: Arc::new(body), has_context, is_pure: true, is_volatile: false };
    name.set_into_module_raw(module, types, function);
}

/// Getters and setters for each word that follows a dot in these texts. Rhai falls back to the indexer for any other
/// field, but only after it has built an error, which is slow.
pub fn fields<'a>(texts: impl IntoIterator<Item = &'a str>) -> Module {
    let word = |after: &'a str| after.trim_start().split(|c: char| !c.is_ascii_alphanumeric() && c != '_').next();
    let code = texts.into_iter().flat_map(str::lines).filter(|line| !line.trim_start().starts_with("//"));
    // Every Rhai value has a `tag`, which would hide a field of that name.
    let names: BTreeSet<&str> = code.flat_map(|line| line.split('.').skip(1)).filter_map(word).chain(["tag"]).collect();
    let (shared, any) = (TypeId::of::<Map>(), TypeId::of::<Dynamic>());
    let mut module = Module::new();
    for name in names.into_iter().filter(|name| rhai::is_valid_identifier(name)) {
        let key = ImmutableString::from(name);
        let own = key.clone();
        register(&mut module, FuncRegistration::new_getter(name), &[shared], true, move |call, args| {
            Ok(get(args[0], &own, call))
        });
        let setter = move |_: Option<NativeCallContext>, args: &mut [&mut Dynamic]| {
            let value = args[1].take();
            set(args[0], &key, value)
        };
        if name == "tag" {
            register(
                &mut module,
                FuncRegistration::new("set$tag"),
                &[shared, TypeId::of::<i64>()],
                false,
                setter.clone(),
            );
        }
        register(&mut module, FuncRegistration::new(format!("set${name}")), &[shared, any], false, setter);
    }
    module
}

/// All that Rhai's own maps can do.
pub fn functions() -> Module {
    let mut module = Module::new();
    let (shared, native, any) = (TypeId::of::<Map>(), TypeId::of::<rhai::Map>(), TypeId::of::<Dynamic>());
    let (text, function) = (TypeId::of::<ImmutableString>(), TypeId::of::<FnPtr>());
    let key_of = |key: &mut Dynamic| key.take().cast::<ImmutableString>();

    // `get` is the way to read a field that the schema may lack.
    for (name, is_observed) in [("index$get$", true), ("get", false)] {
        register(&mut module, FuncRegistration::new(name), &[shared, text], is_observed, move |call, args| {
            let key = key_of(args[1]);
            Ok(get(args[0], &key, call))
        });
    }
    for name in ["index$set$", "set"] {
        register(&mut module, FuncRegistration::new(name), &[shared, text, any], false, move |_, args| {
            let (key, value) = (key_of(args[1]), args[2].take());
            set(args[0], &key, value)
        });
    }
    let pure = |name| FuncRegistration::new(name).with_purity(true);
    pure("len").set_into_module(&mut module, |map: &mut Map| map.len() as i64);
    pure("is_empty").set_into_module(&mut module, |map: &mut Map| map.is_empty());
    pure("contains").set_into_module(&mut module, |map: &mut Map, key: &str| map.contains(key));
    pure("keys").set_into_module(&mut module, |map: &mut Map| -> Array {
        map.keys().map(|key| key.to_script_string().into()).collect()
    });
    pure("values").set_into_module(&mut module, |map: &mut Map| -> Array {
        map.iter().map(|(_, value)| to_dynamic(value)).collect()
    });
    pure("==").set_into_module(&mut module, |a: &mut Map, b: Map| *a == b);
    pure("!=").set_into_module(&mut module, |a: &mut Map, b: Map| *a != b);

    let pairs = [[shared, native], [native, shared], [shared, shared]];
    for types in &pairs {
        register(&mut module, FuncRegistration::new("+"), types, false, |_, args| {
            let [mut sum, more] = [0, 1].map(|at| {
                let native = args[at].read_lock::<Map>().map(|map| to_native(&map));
                native.unwrap_or_else(|| args[at].flatten_clone().cast())
            });
            sum.extend(more);
            Ok(sum.into())
        });
        ["+=", "mixin", "fill_with"].iter().for_each(|name| forward(&mut module, name, types, true));
    }
    for types in &pairs[..2] {
        ["==", "!="].iter().for_each(|name| forward(&mut module, name, types, false));
    }
    ["to_string", "to_debug", "print", "debug"].iter().for_each(|name| forward(&mut module, name, &[shared], false));
    ["map", "filter"].iter().for_each(|name| forward(&mut module, name, &[shared, function], false));
    ["drain", "retain"].iter().for_each(|name| forward(&mut module, name, &[shared, function], true));
    forward(&mut module, "clear", &[shared], true);
    forward(&mut module, "remove", &[shared, text], true);
    module
}

/// Lends a shared map Rhai's own function of this name.
fn forward(module: &mut Module, name: &'static str, types: &[TypeId], changes_first: bool) {
    // Calling `print` itself would print twice.
    let native = match name {
        "print" => "to_string",
        "debug" => "to_debug",
        _ => name,
    };
    register(module, FuncRegistration::new(name), types, true, move |context, args| {
        let context = context.expect("it is registered with a context");
        if changes_first && args[0].is_read_only() {
            return Err(EvalAltResult::ErrorNonPureMethodCallOnConstant(name.into(), Position::NONE).into());
        }
        let mut copies: Vec<Dynamic> = args.iter().map(|arg| arg.flatten_clone()).collect();
        copies.iter_mut().for_each(make_native);
        let result = context.call_native_fn_raw(native, true, &mut copies.iter_mut().collect::<Vec<_>>())?;
        if let Some(mut first) = args[0].write_lock::<Dynamic>().filter(|_| changes_first) {
            *first = copies.swap_remove(0);
        }
        Ok(result)
    });
}

#[cfg(test)]
mod tests {
    use super::super::compile::evaluate;
    use super::super::value::{to_dynamic, to_value};

    /// Each runs on a literal and on the same map from the store.
    const USES: &[&str] = &[
        "type_of(m) + type_of(m.spec) + type_of(m.spec.ports)",
        "[m.tag, m.missing, m.missing?.deeper, m[\"spec\"].n, m.get(\"tag\"), m.len, m.spec.ports[1].port]",
        "[m.len(), m.is_empty(), m.keys(), m.values(), \"tag\" in m, \"x\" !in m, m.contains(\"spec\")]",
        "m.spec.n += 2; m.spec.ports[0].port = 9; m.spec.ports.push(1); m[\"a b\"] = (); m.tag = 3; m",
        "let copy = m; copy.spec.n = 7; [m.spec.n, copy.spec.n]",
        "m.name.make_upper(); m.spec.remove(\"n\"); m.set(\"k\", [1]); m",
        "[m == m, m.spec.ports[0] == #{ port: 1 }, #{ port: 2 } != m.spec.ports[1], m == (), m != 1, m.spec == #{}]",
        "[m.spec.ports == [#{ port: 1 }, #{ port: 2 }], #{ port: 2 } in m.spec.ports]",
        "[m + #{ tag: 1 }, #{ tag: 1, z: 2 } + m, m + m.spec]",
        "m += #{ z: 1 }; m.spec.mixin(m.spec.ports[0]); let n = #{ tag: 0 }; n.fill_with(m); n += m.spec; [m, n]",
        "[`${m}`, m.to_string(), m.to_debug(), `${[m]}`, \"\" + m.spec, `${#{ inner: m.spec }}`]",
        "[m.to_json(), #{ inner: m.spec }.to_json()]",
        "[m.filter(|key, value| key == \"tag\"), m.spec.map(|key, value| 1)]",
        "m.retain(|key, value| key != \"tag\"); let gone = m.spec.drain(|key, value| key == \"n\"); [m, gone]",
        "let add = |n| m.spec.n += n; add.call(1); add.call(2); m.spec.clear(); m",
        "const C = m; [C.spec.ports.len(), C.name.len(), C.spec.keys(), C + #{}]",
        "const C = m; let failed = false; try { C.spec.ports.push(1) } catch { failed = true } [failed, C]",
        "m.f = |x| x + 1; m.f.call(1)",
        "let sum = 0; for port in m.spec.ports { port.port *= 2; sum += port.port } [sum, m]",
    ];

    #[test]
    fn scripts_cannot_tell_a_stored_map_from_a_literal() {
        let literal = r#"#{ name: "web", tag: "v1", spec: #{ n: 1, ports: [#{ port: 1 }, #{ port: 2 }] } }"#;
        let native = evaluate(literal, ().into()).unwrap();
        let stored = to_dynamic(&to_value(&native).unwrap());
        for code in USES {
            let [ours, theirs] = [&stored, &native].map(|m| to_value(&evaluate(code, m.clone()).expect(code)).unwrap());
            assert_eq!(ours, theirs, "{code}");
        }
    }
}
