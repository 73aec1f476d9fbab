//! Literals for values, written like JSON. They are in scope in the whole crate.

/// A [`Value`](crate::object::Value): `value!({ "ports": [{ "port": 80 }], "name": name })`.
macro_rules! value {
    (null) => { $crate::object::Value::Null };
    ({ $($entries:tt)* }) => { $crate::object::Value::Map(map! { $($entries)* }) };
    ([ $($items:tt)* ]) => { $crate::object::Value::List(items!([] $($items)*)) };
    ($other:expr) => { $crate::object::Value::from($other) };
}

/// A [`Map`](crate::object::Map): `map! { "kind": "Pod", (key): 1 }`.
macro_rules! map {
    () => { $crate::object::Map::new() };
    ($($entries:tt)+) => { entries!([] $($entries)+) };
}

macro_rules! entries {
    ([$($done:expr,)*]) => { $crate::object::Map::from_entries(vec![$($done),*]) };
    ([$($done:expr,)*] $key:tt : $one:tt $(, $($rest:tt)*)?) => {
        entries!([$($done,)* (entry_key!($key), value!($one)),] $($($rest)*)?)
    };
    ([$($done:expr,)*] $key:tt : $other:expr $(, $($rest:tt)*)?) => {
        entries!([$($done,)* (entry_key!($key), $crate::object::Value::from($other)),] $($($rest)*)?)
    };
}

macro_rules! entry_key {
    (($key:expr)) => {
        $crate::object::Str::from($key)
    };
    ($key:expr) => {
        $crate::object::Str::from($key)
    };
}

macro_rules! items {
    ([$($done:expr,)*]) => { $crate::object::List::from(Vec::<$crate::object::Value>::from([$($done),*])) };
    ([$($done:expr,)*] $one:tt $(, $($rest:tt)*)?) => { items!([$($done,)* value!($one),] $($($rest)*)?) };
    ([$($done:expr,)*] $other:expr $(, $($rest:tt)*)?) => {
        items!([$($done,)* $crate::object::Value::from($other),] $($($rest)*)?)
    };
}
