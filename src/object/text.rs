//! Immutable text that is cheap to clone and to compare.
//!
//! Finding a key in a map and copying a map are the hottest code there is. A count of references that two cores write
//! to makes both slow, so short texts and names of fields have none, and a mismatch shows without following a pointer.

use std::borrow::Borrow;
use std::cell::RefCell;
use std::fmt;
use std::hash::{BuildHasher, Hash, Hasher};
use std::ops::Deref;
use std::sync::LazyLock;

use foldhash::HashMap;
use parking_lot::Mutex;
use rhai::ImmutableString;

#[derive(Clone)]
pub struct Str(Form);

#[derive(Clone)]
enum Form {
    /// Every text that fits.
    Inline(heapless::String<LONGEST_INLINE, u8>),
    /// A word such as `resourceVersion`, which is kept for the life of the process.
    Word(Outline, &'static &'static str),
    /// Scripts take this without a copy.
    Counted(Outline, ImmutableString),
}

/// A text's length, up to 255, and its first byte.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Outline([u8; 2]);

/// With its length and its form, it takes as much room as any other `Value`.
const LONGEST_INLINE: usize = 14;
const LONGEST_INTERNED: usize = 64;
const RECENT_SLOTS: usize = 512;
/// Kubernetes' kinds have some 600 long names of fields.
const MOST_WORDS: usize = 2048;

thread_local! {
    /// Keys and most values repeat. This per-thread cache interns them with no lock, in a fixed number of slots.
    static RECENT: RefCell<Vec<Option<Str>>> = RefCell::new(vec![None; RECENT_SLOTS]);
}

impl Outline {
    #[inline(always)]
    fn of(text: &str) -> Self {
        Self([text.len().min(255) as u8, text.as_bytes().first().copied().unwrap_or(0)])
    }
}

impl Str {
    #[inline]
    pub fn new(text: &str) -> Self {
        if (LONGEST_INLINE + 1..=LONGEST_INTERNED).contains(&text.len()) {
            Self::interned(text)
        } else {
            Self::unique(text)
        }
    }

    /// For text that won't be seen again, such as a uid.
    #[inline]
    pub fn unique(text: &str) -> Self {
        Self(text.try_into().map_or_else(|_| Form::Counted(Outline::of(text), text.into()), Form::Inline))
    }

    fn interned(text: &str) -> Self {
        let slot = foldhash::fast::FixedState::default().hash_one(text) as usize % RECENT_SLOTS;
        RECENT.with_borrow_mut(|recent| match &recent[slot] {
            Some(known) if known == text => known.clone(),
            _ => recent[slot].insert(Self::word(text).unwrap_or_else(|| Self::unique(text))).clone(),
        })
    }

    fn word(text: &str) -> Option<Self> {
        static WORDS: LazyLock<Mutex<HashMap<&str, &&str>>> = LazyLock::new(Mutex::default);
        let mut words = text.bytes().all(|byte| byte.is_ascii_alphabetic()).then(|| WORDS.lock())?;
        if !words.contains_key(text) && words.len() < MOST_WORDS {
            let kept: &'static str = text.to_owned().leak();
            words.insert(kept, Box::leak(Box::new(kept)));
        }
        words.get(text).map(|word| Self(Form::Word(Outline::of(text), word)))
    }

    #[inline(always)]
    pub fn as_str(&self) -> &str {
        match &self.0 {
            Form::Inline(text) => text,
            Form::Word(_, text) => text,
            Form::Counted(_, text) => text.as_str(),
        }
    }

    pub fn to_script_string(&self) -> ImmutableString {
        if let Form::Counted(_, text) = &self.0 { text.clone() } else { self.as_str().into() }
    }

    /// Where `wanted` is among the keys of `entries`. Whether it is short is asked once, and not for each of them.
    #[inline(always)]
    pub fn position<T>(entries: &[(Self, T)], wanted: &str) -> Option<usize> {
        // `Iterator::position` would not be inlined, and this is the hottest loop there is.
        #[inline(always)]
        fn scan<T>(entries: &[(Str, T)], is_wanted: impl Fn(&Str) -> bool) -> Option<usize> {
            for (at, (key, _)) in entries.iter().enumerate() {
                if is_wanted(key) {
                    return Some(at);
                }
            }
            None
        }
        if wanted.len() <= LONGEST_INLINE {
            scan(entries, |key| key.is_short_text(wanted))
        } else {
            scan(entries, |key| key.is_long_text(wanted))
        }
    }

    #[inline(always)]
    fn is_short_text(&self, other: &str) -> bool {
        matches!(&self.0, Form::Inline(text) if same_bytes(text.as_bytes(), other.as_bytes()))
    }

    #[inline(always)]
    fn is_long_text(&self, other: &str) -> bool {
        matches!(&self.0, Form::Word(outline, _) | Form::Counted(outline, _) if *outline == Outline::of(other))
            && same_bytes(self.as_bytes(), other.as_bytes())
    }

    #[inline(always)]
    fn is_same_allocation(&self, other: &Self) -> bool {
        match (&self.0, &other.0) {
            (Form::Word(_, ours), Form::Word(_, theirs)) => std::ptr::eq(*ours, *theirs),
            (Form::Counted(_, ours), Form::Counted(_, theirs)) => ours.ptr_eq(theirs),
            _ => false,
        }
    }
}

impl Default for Str {
    fn default() -> Self {
        Self(Form::Inline(heapless::String::new()))
    }
}

impl Deref for Str {
    type Target = str;

    #[inline(always)]
    fn deref(&self) -> &str {
        self.as_str()
    }
}

impl Borrow<str> for Str {
    fn borrow(&self) -> &str {
        self
    }
}

impl AsRef<str> for Str {
    fn as_ref(&self) -> &str {
        self
    }
}

impl PartialEq for Str {
    #[inline(always)]
    fn eq(&self, other: &Self) -> bool {
        self.is_same_allocation(other) || *self == *other.as_str()
    }
}

impl Eq for Str {}

impl PartialEq<str> for Str {
    #[inline(always)]
    fn eq(&self, other: &str) -> bool {
        if other.len() <= LONGEST_INLINE { self.is_short_text(other) } else { self.is_long_text(other) }
    }
}

/// As `==`, which calls `memcmp`. For a key, the call costs more than the comparing.
#[inline(always)]
fn same_bytes(a: &[u8], b: &[u8]) -> bool {
    #[inline(always)]
    fn at_both_ends<const N: usize>(a: &[u8], b: &[u8]) -> bool {
        a.first_chunk::<N>() == b.first_chunk() && a.last_chunk::<N>() == b.last_chunk()
    }
    a.len() == b.len()
        && match b.len() {
            0..=1 => a.first() == b.first(),
            2..=3 => at_both_ends::<2>(a, b),
            4..=7 => at_both_ends::<4>(a, b),
            8..=16 => at_both_ends::<8>(a, b),
            17..=32 => at_both_ends::<16>(a, b),
            _ => a == b,
        }
}

impl PartialEq<&str> for Str {
    #[inline(always)]
    fn eq(&self, other: &&str) -> bool {
        *self == **other
    }
}

impl Ord for Str {
    fn cmp(&self, other: &Self) -> std::cmp::Ordering {
        if self.is_same_allocation(other) { std::cmp::Ordering::Equal } else { self.as_str().cmp(other) }
    }
}

impl PartialOrd for Str {
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}

impl Hash for Str {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.as_str().hash(state);
    }
}

impl fmt::Display for Str {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(self)
    }
}

impl fmt::Debug for Str {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Debug::fmt(self.as_str(), f)
    }
}

impl From<&str> for Str {
    fn from(text: &str) -> Self {
        Self::new(text)
    }
}

impl From<String> for Str {
    fn from(text: String) -> Self {
        Self::new(&text)
    }
}

impl From<&String> for Str {
    fn from(text: &String) -> Self {
        Self::new(text)
    }
}

impl From<&Str> for Str {
    fn from(text: &Str) -> Self {
        text.clone()
    }
}

impl From<&ImmutableString> for Str {
    fn from(text: &ImmutableString) -> Self {
        if text.len() <= LONGEST_INLINE {
            Self::unique(text)
        } else {
            Self(Form::Counted(Outline::of(text), text.clone()))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_difference_in_any_place_is_seen() {
        for (length, at) in (1..40).flat_map(|length| (0..length).map(move |at| (length, at))) {
            let (text, mut other) = (Str::new(&"a".repeat(length)), "a".repeat(length));
            assert!(text == *other);
            other.replace_range(at..=at, "b");
            assert!(text != *other, "{other}");
        }
    }

    #[test]
    fn texts_compare_alike_in_every_form() {
        let long = "x".repeat(300);
        let texts = [
            "",
            "a",
            "é",
            "fourteen-bytes",
            "fifteen-bytes-1",
            "fifteen-bytes-2",
            "resourceVersion",
            &long,
            &long[1..],
        ];
        let forms = |text: &str| [Str::new(text), Str::unique(text), (&ImmutableString::from(text)).into()];
        for (one, other) in texts.iter().flat_map(|one| texts.map(|other| (*one, other))) {
            for (ours, theirs) in forms(one).iter().flat_map(|ours| forms(other).map(|theirs| (ours, theirs))) {
                assert_eq!((*ours == theirs, ours.cmp(&theirs)), (one == other, one.cmp(other)));
                assert_eq!(ours.to_script_string(), one);
            }
        }
        assert_eq!(size_of::<crate::object::Value>(), 16);
    }
}
