//! Stands in for those of Rhai's own functions that block, or that could take any amount of memory or time in one call.

use std::any::TypeId;
use std::sync::{Arc, LazyLock};

use rhai::packages::{Package, StandardPackage};
use rhai::plugin::*;
use rhai::{Array, Blob, Engine};

use super::limits;
use super::shared_map::register;
use super::value::{Room, ScriptResult};

/// Rhai's own functions.
pub static STANDARD: LazyLock<Arc<Module>> = LazyLock::new(|| StandardPackage::new().as_shared_module());

/// Has those alone, so that a guard can call the function that it hides.
static UNGUARDED: LazyLock<Engine> = LazyLock::new(|| {
    let mut engine = Engine::new_raw();
    engine.register_global_module(STANDARD.clone());
    engine
});

/// What one short text in a list takes.
const PIECE_BYTES: usize = 80;

pub fn functions() -> Module {
    let mut module = exported_module!(replacements);
    let (text, character, number) = (TypeId::of::<ImmutableString>(), TypeId::of::<char>(), TypeId::of::<i64>());
    let ranges = [TypeId::of::<std::ops::Range<i64>>(), TypeId::of::<std::ops::RangeInclusive<i64>>()];

    guard(&mut module, "split", &[text], reserve_for_pieces);
    for (name, at) in [("split", text), ("split", character), ("split_rev", text), ("split_rev", character)] {
        guard(&mut module, name, &[text, at], reserve_for_pieces);
        guard(&mut module, name, &[text, at, number], reserve_for_pieces);
    }
    guard(&mut module, "to_chars", &[text], reserve_for_each::<Dynamic>);
    guard(&mut module, "to_array", &[TypeId::of::<Blob>()], reserve_for_each::<Dynamic>);
    guard(&mut module, "get$chars", &[text], reserve_for_each::<char>);
    for types in [&[text][..], &[text, number], &[text, number, number], &[text, ranges[0]], &[text, ranges[1]]] {
        guard(&mut module, "chars", types, reserve_for_each::<char>);
    }
    for name in ["sort", "sort_desc", "order", "order_desc"] {
        guard(&mut module, name, &[TypeId::of::<Array>()], count_texts);
    }
    // Rhai's own `for` over a text would first copy all of it, at four bytes for each character.
    module.set_iter(text, |text| {
        let (text, mut at) = (text.cast::<ImmutableString>(), 0);
        Box::new(std::iter::from_fn(move || {
            text[at..].chars().next().inspect(|it| at += it.len_utf8()).map(Into::into)
        }))
    });
    module
}

/// Has `check` see the arguments of one of Rhai's functions before that runs.
fn guard(module: &mut Module, name: &'static str, types: &[TypeId], check: fn(&[&mut Dynamic]) -> ScriptResult<()>) {
    register(module, FuncRegistration::new(name), types, true, move |call, arguments| {
        let call = call.expect("it is registered with a context");
        check(arguments)?;
        call_unguarded(&call, name, arguments)
    });
}

/// Calls Rhai's own function or operator of this name.
pub fn call_unguarded(call: &NativeCallContext, name: &str, arguments: &mut [&mut Dynamic]) -> ScriptResult<Dynamic> {
    let unguarded = (&*UNGUARDED, name, None, call.global_runtime_state(), call.call_position());
    NativeCallContext::from(unguarded).call_native_fn_raw(name, true, arguments)
}

/// For `split`, whose arguments are a text, what to split it at, and the most pieces.
fn reserve_for_pieces(arguments: &[&mut Dynamic]) -> ScriptResult<()> {
    let text = arguments[0].as_immutable_string_ref()?;
    let pieces = match arguments.get(1) {
        Some(at) => text.matches(&at.to_string()).count(),
        None => text.split_whitespace().count(),
    };
    let most = arguments.get(2).and_then(|most| most.as_int().ok()).map_or(pieces, |most| most.max(0) as usize);
    limits::reserve_memory(pieces.min(most) * PIECE_BYTES)
}

/// For a function that makes a `T` of each byte of a text or a blob.
fn reserve_for_each<T>(arguments: &[&mut Dynamic]) -> ScriptResult<()> {
    let of_text = arguments[0].as_immutable_string_ref().map(|text| text.len());
    limits::reserve_memory(of_text.or_else(|_| arguments[0].as_blob_ref().map(|blob| blob.len()))? * size_of::<T>())
}

/// A sort can't be stopped half-way, so what it may have to compare is counted first.
fn count_texts(arguments: &[&mut Dynamic]) -> ScriptResult<()> {
    let (items, mut room) = (arguments[0].as_array_ref()?, Room::new());
    items.iter().try_for_each(|item| room.take(item.as_immutable_string_ref().map_or(0, |text| text.len())))
}

/// Each entry is a value, and what goes before it. Stops early if the pass is halted.
fn format_all<'a>(
    call: &NativeCallContext,
    [open, close]: [&str; 2],
    entries: impl Iterator<Item = (String, &'a mut Dynamic)>,
) -> String {
    let mut text = open.to_owned();
    for (place, (label, value)) in entries.enumerate() {
        let shown = call.call_native_fn_raw("to_debug", true, &mut [value]);
        let Ok(Ok(shown)) = shown.map(Dynamic::into_immutable_string) else { return String::new() };
        // The text is copied once more on its way into the script.
        if limits::reserve_memory(text.len() + shown.len()).is_err() {
            return String::new();
        }
        text.extend([if place > 0 { ", " } else { "" }, &label, &shown]);
    }
    text + close
}

#[export_module]
mod replacements {
    #[rhai_fn(return_raw, volatile, name = "sleep")]
    pub fn sleep_whole(_seconds: i64) -> ScriptResult<()> {
        sleep(0.0)
    }

    #[rhai_fn(return_raw, volatile)]
    pub fn sleep(_seconds: f64) -> ScriptResult<()> {
        Err("a script can't sleep; call `wake_after` and return".into())
    }

    #[rhai_fn(return_raw, name = "pad")]
    pub fn pad_array(array: &mut Array, length: i64, item: Dynamic) -> ScriptResult<()> {
        while (array.len() as i64) < length {
            limits::reserve_memory(size_of::<Dynamic>())?;
            array.push(item.clone());
        }
        Ok(())
    }

    #[rhai_fn(return_raw, name = "pad")]
    pub fn pad_text(text: &mut ImmutableString, length: i64, padding: &str) -> ScriptResult<()> {
        let missing = count(length).saturating_sub(text.chars().count());
        limits::reserve_memory(missing.saturating_mul(size_of::<char>()))?;
        text.make_mut().extend(padding.chars().cycle().take(missing));
        Ok(())
    }

    #[rhai_fn(return_raw, name = "pad")]
    pub fn pad_text_with_char(text: &mut ImmutableString, length: i64, padding: char) -> ScriptResult<()> {
        pad_text(text, length, &padding.to_string())
    }

    #[rhai_fn(return_raw, name = "pad")]
    pub fn pad_blob(blob: &mut Blob, length: i64, byte: i64) -> ScriptResult<()> {
        limits::reserve_memory(count(length))?;
        blob.resize(count(length).max(blob.len()), byte as u8);
        Ok(())
    }

    #[rhai_fn(return_raw, name = "blob")]
    pub fn filled_blob(length: i64, byte: i64) -> ScriptResult<Blob> {
        limits::reserve_memory(count(length)).map(|()| vec![byte as u8; count(length)])
    }

    #[rhai_fn(return_raw)]
    pub fn blob(length: i64) -> ScriptResult<Blob> {
        filled_blob(length, 0)
    }

    #[rhai_fn(return_raw)]
    pub fn replace(text: &mut ImmutableString, old: &str, new: &str) -> ScriptResult<()> {
        limits::reserve_memory(text.matches(old).count().saturating_mul(new.len()))?;
        *text = text.as_str().replace(old, new).into();
        Ok(())
    }

    #[rhai_fn(return_raw, name = "replace")]
    pub fn replace_char(text: &mut ImmutableString, old: char, new: &str) -> ScriptResult<()> {
        replace(text, &old.to_string(), new)
    }

    #[rhai_fn(return_raw, name = "replace")]
    pub fn replace_with_char(text: &mut ImmutableString, old: &str, new: char) -> ScriptResult<()> {
        replace(text, old, &new.to_string())
    }

    #[rhai_fn(return_raw, name = "replace")]
    pub fn replace_char_with_char(text: &mut ImmutableString, old: char, new: char) -> ScriptResult<()> {
        replace(text, &old.to_string(), &new.to_string())
    }

    // The next three never fail: after an error, interpolation would format the value itself, with no limit. The halt
    // ends the script at its next step, before the text that was cut short can be used.

    #[rhai_fn(name = "to_debug", name = "debug")]
    pub fn quote(text: &str) -> String {
        let escapes = text.chars().filter(|character| character.escape_debug().len() > 1).count();
        let longest = text.len() + escapes * r"\u{10ffff}".len();
        limits::reserve_memory(longest).map_or(String::new(), |()| format!("{text:?}"))
    }

    #[rhai_fn(pure, name = "to_string", name = "to_debug", name = "print", name = "debug")]
    pub fn format_array(call: NativeCallContext, array: &mut Array) -> String {
        format_all(&call, ["[", "]"], array.iter_mut().map(|item| (String::new(), item)))
    }

    #[rhai_fn(pure, name = "to_string", name = "to_debug", name = "print", name = "debug")]
    pub fn format_map(call: NativeCallContext, map: &mut rhai::Map) -> String {
        format_all(&call, ["#{", "}"], map.iter_mut().map(|(key, value)| (format!("{key:?}: "), value)))
    }

    fn count(length: i64) -> usize {
        length.try_into().unwrap_or(0)
    }
}

#[cfg(test)]
mod tests {
    use super::super::compile::evaluate;
    use super::super::value::to_value;
    use crate::allocator;

    /// `text` has 1 MiB. `texts` and `maps` take little more, but are 4 GiB each once every copy is counted.
    const LARGE: &str = r#"let text = "x,"; for step in 0..19 { text += text; }
        let texts = repeated(text, 4000); let maps = repeated(plus((), "k", text), 4000);
        let huge = text; for step in 0..6 { huge += huge; }"#;

    #[test]
    fn hazard_one_call_does_not_take_a_pass_far_past_its_memory_limit() {
        for call in [
            "to_json(texts)",
            "to_json(#{ a: maps })",
            "to_yaml(maps)",
            "short_hash(texts)",
            "hash_number(maps, 9)",
            "`${texts}`",
            "`${#{ a: maps }}`",
            r#""" + texts"#,
            "texts.to_string()",
            "print(maps)",
            "total([texts])",
            "quantity(texts)",
            "texts.sort()",
            "texts.order_by()",
            r#"maps.order_by(["k"])"#,
            r#"maps.shard("k", 1)"#,
            r#"huge.split(",")"#,
            r#"huge.split("")"#,
            "huge.split_rev(',', 1 << 40)",
            "huge.to_chars()",
            "huge.chars()",
            "huge.to_blob().to_array()",
            r#"huge.replace("x", "1"); index_set(huge)"#,
            r#"huge.replace("x", "0"); parse_json("[" + huge + "0]")"#,
            r#"parse_yaml("[" + huge + "]")"#,
            r#"repeated(plus((), "l", numbers(0, 100000)), 5000).pluck("l")"#,
            "repeated([numbers(0, 100000)], 100000)",
            r#"let m = #{}; loop { m = plus(plus((), "a", m), "b", m); }"#,
            r#"let m = [#{ a: 1 }]; loop { m = m.reshape(#{ a: #{ x: "$a", y: "$a" } }); }"#,
        ] {
            let before = allocator::start_peak();
            let outcome = evaluate(&format!("{LARGE} {call}; 1 + m"), 1.into());
            assert!(outcome.is_err_and(|error| error.message.contains("terminated")), "{call}");
            assert!(allocator::peak() - before < 520 << 20, "{call} took {} MiB", (allocator::peak() - before) >> 20);
        }
    }

    #[test]
    fn a_guarded_function_gives_what_rhais_own_does() {
        for code in [
            r#"["a b  c".split(), "a,b".split(","), "a,b,c".split(',', 2), "a,b,c".split_rev(",", 2), "".split(",")]"#,
            r#"["ab".to_chars(), "ab".to_blob().to_array(), "abc".split(1)]"#,
            r#"let all = ""; for c in "aé" { all += c + "." } for c in "abc".chars(1) { all += c } for c in "z".chars { all += c } all"#,
            r#"let a = ["b", "c", "a"]; let down = a.order_desc(); a.sort(); [a, down]"#,
            r#"`${[1, "a\"\n", 'c', (), 1.5, [true, []], #{ "k y": #{}, z: ["s"] }]} ${#{}} ${"t".to_debug()}`"#,
            r#"let t = "a-b"; t.replace('-', '+'); t.replace("b", 'c'); t"#,
        ] {
            let theirs = rhai::Engine::new().eval(code).unwrap();
            assert_eq!(to_value(&evaluate(code, ().into()).unwrap()).unwrap(), to_value(&theirs).unwrap(), "{code}");
        }
        assert!(evaluate("const C = [2, 1]; C.sort()", ().into()).is_err());
    }
}
