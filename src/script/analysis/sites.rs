//! What was seen at each word of a script, over every way of reaching it, and which of that is worth a message.
//!
//! A helper may serve several kinds, so a word is a slip only if it fits on no way there.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::syntax::{Program, Spot};
use crate::kinds::Registry;
use crate::object::{Diagnostic, Findings};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Evidence {
    /// A kind's schema lacks the word.
    Schema,
    /// A map that the script has made itself lacks it. It may be an option that nobody gives.
    OwnMap,
    /// The value is of the wrong sort.
    Sort,
    Certain,
    Likely,
}

pub struct Slip {
    pub evidence: Evidence,
    pub message: String,
    /// The nearest right word.
    pub meant: Option<String>,
    /// The hint if there is no such word.
    pub remedy: Option<String>,
}

impl Slip {
    pub fn new(evidence: Evidence, message: impl Into<String>) -> Self {
        Self { evidence, message: message.into(), meant: None, remedy: None }
    }

    pub fn meant(self, meant: Option<&str>) -> Self {
        Self { meant: meant.map(String::from), ..self }
    }

    pub fn remedy(self, remedy: impl Into<String>) -> Self {
        Self { remedy: Some(remedy.into()), ..self }
    }
}

/// Why a word that fits nowhere may still be right, from the weakest reason to the strongest.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Doubt {
    #[default]
    None,
    /// The script tells kinds or types apart, so this may be a branch for one that never comes.
    Branches,
    /// The value may also be something that is not known.
    Unknown,
    /// It does fit, on some way there.
    Fits,
}

#[derive(Default)]
struct Site {
    doubt: Doubt,
    slip: Option<Slip>,
}

#[derive(Default)]
pub struct Sites(BTreeMap<(Spot, Rc<str>), Site>);

impl Sites {
    pub fn doubt(&mut self, spot: Spot, word: &str, doubt: Doubt) {
        let site = self.0.entry((spot, word.into())).or_default();
        site.doubt = site.doubt.max(doubt);
    }

    pub fn slip(&mut self, spot: Spot, word: &str, slip: Slip) {
        let site = self.0.entry((spot, word.into())).or_default();
        if site.slip.as_ref().is_none_or(|known| known.meant.is_none() && slip.meant.is_some()) {
            site.slip = Some(slip);
        }
    }

    /// Adds what another script's analysis has seen, each with at least this doubt.
    pub fn merge(&mut self, other: Self, doubt: Doubt) {
        for ((spot, word), site) in other.0 {
            self.doubt(spot, &word, site.doubt.max(doubt));
            site.slip.into_iter().for_each(|slip| self.slip(spot, &word, slip));
        }
    }

    /// Adds only the words that have not been seen.
    pub fn fill(&mut self, other: Self) {
        other.0.into_iter().for_each(|(key, site)| _ = self.0.entry(key).or_insert(site));
    }

    pub fn findings(self, program: &Program, kinds: &Registry, is_wanted: impl Fn(Spot) -> bool) -> Findings {
        let mut findings = Findings::default();
        for ((spot, word), Site { doubt, slip }) in self.0 {
            let Some(slip) = slip.filter(|_| doubt != Doubt::Fits && is_wanted(spot)) else { continue };
            let is_field = || kinds.has_field_named(&word);
            let is_key = || program.files.iter().any(|file| file.keys.contains(&*word));
            let (is_near, unit) = (slip.meant.is_some(), program.files[spot.file].unit);
            let list = match (slip.evidence, doubt) {
                (Evidence::Certain, _) | (Evidence::Sort, Doubt::None) => &mut findings.errors,
                (Evidence::Likely, _) => &mut findings.warnings,
                // A test may look for what should not be there.
                (Evidence::Schema, _) if unit.is_test() && is_near => &mut findings.warnings,
                (Evidence::Schema, _) if unit.is_test() => continue,
                (Evidence::Schema, Doubt::None) => &mut findings.errors,
                (Evidence::Schema, Doubt::Branches) if !is_field() => &mut findings.errors,
                (Evidence::OwnMap, Doubt::None | Doubt::Branches) if is_near && !is_key() => &mut findings.errors,
                (Evidence::Schema | Evidence::OwnMap, Doubt::Unknown) if is_near && !is_field() && !is_key() => {
                    &mut findings.warnings
                }
                _ => continue,
            };
            let hint = slip.meant.map(|meant| format!("did you mean `{meant}`?")).or(slip.remedy);
            list.push(Diagnostic { hint, ..pointing_at(&word, unit.at(None, spot.at, slip.message)) });
        }
        findings
    }
}

/// Moves the mark from the start of a quoted path to the word in it that is meant.
fn pointing_at(word: &str, mut diagnostic: Diagnostic) -> Diagnostic {
    if let Some(place) = &mut diagnostic.place {
        let rest: String = place.text.iter().flat_map(|line| line.chars().skip(place.column - 1)).collect();
        let is_whole = |(at, _): &(usize, &str)| {
            !rest[..*at].ends_with(char::is_alphanumeric) && !rest[at + word.len()..].starts_with(char::is_alphanumeric)
        };
        if let Some((at, _)) = rest.match_indices(word).find(is_whole).filter(|_| rest.starts_with(['"', '`'])) {
            place.column += rest[..at].chars().count();
        }
    }
    diagnostic
}
