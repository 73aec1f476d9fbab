//! Sets of texts as bits, so that comparing two sets of five thousand names takes a hundred steps.

use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::RwLock;

use super::Str;

const BITS: usize = u64::BITS as usize;

/// Gives each text its bit. It never shrinks, so its owner must replace it when it gets large.
#[derive(Clone, Default)]
pub struct Dictionary(Arc<RwLock<Numbering>>);

#[derive(Default)]
struct Numbering {
    numbers: HashMap<Str, usize>,
    texts: Vec<Str>,
}

impl Dictionary {
    pub fn len(&self) -> usize {
        self.0.read().texts.len()
    }

    pub fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    fn number(&self, text: &Str) -> usize {
        let Numbering { numbers, texts } = &mut *self.0.write();
        *numbers.entry(text.clone()).or_insert_with(|| {
            texts.push(text.clone());
            texts.len() - 1
        })
    }
}

#[derive(Clone)]
pub struct TextSet {
    dictionary: Dictionary,
    words: Vec<u64>,
}

impl TextSet {
    pub fn new(dictionary: &Dictionary) -> Self {
        Self { dictionary: dictionary.clone(), words: Vec::new() }
    }

    pub fn dictionary(&self) -> &Dictionary {
        &self.dictionary
    }

    pub fn set(&mut self, text: &Str, is_member: bool) {
        let number = self.dictionary.number(text);
        self.words.resize(self.words.len().max(number / BITS + 1), 0);
        let (word, bit) = (&mut self.words[number / BITS], 1 << (number % BITS));
        *word = if is_member { *word | bit } else { *word & !bit };
    }

    pub fn contains(&self, text: &str) -> bool {
        let number = self.dictionary.0.read().numbers.get(text).copied();
        number.is_some_and(|number| self.word(number / BITS) >> (number % BITS) & 1 == 1)
    }

    pub fn len(&self) -> usize {
        self.words.iter().map(|word| word.count_ones() as usize).sum()
    }

    /// Up to `most` members, in the order in which the dictionary first saw them.
    pub fn first(&self, most: usize) -> Vec<Str> {
        let texts = &self.dictionary.0.read().texts;
        let occupied = self.words.iter().enumerate().filter(|(_, word)| **word != 0);
        let numbers = occupied
            .flat_map(|(at, word)| (0..BITS).filter(move |bit| word >> bit & 1 == 1).map(move |bit| at * BITS + bit));
        numbers.take(most).map(|number| texts[number].clone()).collect()
    }

    /// The set whose bits `rule` makes of this one's and the other's.
    pub fn combine(&self, other: &Self, rule: impl Fn(u64, u64) -> u64) -> Self {
        if !self.dictionary.is(&other.dictionary) {
            let mut translated = Self::new(&self.dictionary);
            other.first(usize::MAX).iter().for_each(|text| translated.set(text, true));
            return self.combine(&translated, rule);
        }
        let words = (0..self.words.len().max(other.words.len())).map(|at| rule(self.word(at), other.word(at)));
        Self { dictionary: self.dictionary.clone(), words: words.collect() }
    }

    fn word(&self, at: usize) -> u64 {
        self.words.get(at).copied().unwrap_or(0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn multiples(of: usize, dictionary: &Dictionary) -> TextSet {
        let mut set = TextSet::new(dictionary);
        (0..200).for_each(|number| set.set(&number.to_string().into(), number % of == 0));
        set
    }

    #[test]
    fn sets_combine_alike_within_and_across_dictionaries() {
        let own = Dictionary::default();
        for other in [own.clone(), Dictionary::default()] {
            let both = multiples(10, &own).combine(&multiples(7, &other), |a, b| a & b);
            assert_eq!(both.first(9), ["0", "70", "140"]);
            assert_eq!((both.len(), both.contains("70"), both.contains("7")), (3, true, false));
        }
    }
}
