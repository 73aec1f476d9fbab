//! Shared, immutable text.

use std::borrow::Borrow;
use std::cell::RefCell;
use std::fmt;
use std::hash::{BuildHasher, Hash, Hasher};
use std::ops::Deref;

use rhai::ImmutableString;

/// Text that is cheap to clone, and that scripts take without a copy.
#[derive(Clone, Eq)]
pub struct Str(ImmutableString);

const RECENT_SLOTS: usize = 2048;
const LONGEST_INTERNED: usize = 64;

thread_local! {
    /// Keys and most values repeat. This per-thread cache interns them with no lock, in a fixed number of slots.
    static RECENT: RefCell<Vec<Option<Str>>> = RefCell::new(vec![None; RECENT_SLOTS]);
}

impl Str {
    pub fn new(text: &str) -> Self {
        if text.len() > LONGEST_INTERNED {
            return Self::unique(text);
        }
        let slot = foldhash::fast::FixedState::default().hash_one(text) as usize % RECENT_SLOTS;
        RECENT.with_borrow_mut(|recent| match &recent[slot] {
            Some(known) if known == text => known.clone(),
            _ => recent[slot].insert(Self::unique(text)).clone(),
        })
    }

    /// For text that won't be seen again, such as a uid.
    pub fn unique(text: &str) -> Self {
        Self(text.into())
    }

    // Finding a key in a map is the hottest code there is.
    #[inline(always)]
    pub fn as_str(&self) -> &str {
        self.0.as_str()
    }

    pub fn into_script_string(self) -> ImmutableString {
        self.0
    }
}

impl Default for Str {
    fn default() -> Self {
        Self::new("")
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
        self.0.ptr_eq(&other.0) || *self == *other.as_str()
    }
}

impl PartialEq<str> for Str {
    #[inline(always)]
    fn eq(&self, other: &str) -> bool {
        // Most texts of one length differ at once, which spares the call of `memcmp`.
        let (ours, theirs) = (self.as_bytes(), other.as_bytes());
        ours.len() == theirs.len() && ours.first() == theirs.first() && ours == theirs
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
        if self.0.ptr_eq(&other.0) { std::cmp::Ordering::Equal } else { self.as_str().cmp(other) }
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

impl From<ImmutableString> for Str {
    fn from(text: ImmutableString) -> Self {
        Self(text)
    }
}
