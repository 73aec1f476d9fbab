//! Holds the keys and values that a script writes against the schema of what it writes them to.

use super::flow::Flow;
use super::part::Part;
use super::paths::unknown_field;
use super::shape::{HOLE, Shape, Sort};
use super::sites::{Doubt, Evidence, Slip};
use super::syntax::Spot;

impl Flow<'_> {
    /// `target` is what the same place holds once it is stored.
    pub fn check_write(&mut self, written: &Shape, target: &Shape) {
        // A test may write what is meant to be refused.
        if self.kinds.is_some() && (self.script.is_some() || self.focus.is_some()) {
            self.check_value(written, target, None);
        }
    }

    /// `key` is where the value's key is written.
    fn check_value(&mut self, value: &Shape, target: &Shape, key: Option<Spot>) {
        let parts: Vec<&Part> = target.parts.iter().collect();
        if let Some((key, part)) = key.zip(parts.first()) {
            // Its key has the same place, so the value goes by another word.
            let word = format!("{}:", part.path());
            let sorts = value.known_sorts().unwrap_or_default();
            if target.is_unknown || sorts.is_empty() || sorts.iter().any(|sort| parts.iter().any(|it| it.takes(*sort)))
            {
                self.sites.doubt(key, &word, Doubt::Fits);
            } else {
                return self.sites.slip(key, &word, wrong_sort(part, sorts[0]));
            }
        }
        let stored = Shape::from_iter(parts.iter().map(|part| Shape::of_part((*part).clone())));
        let stored = if target.is_unknown { stored.with(&Shape::unknown()) } else { stored };
        let records: Vec<&Part> = parts.iter().copied().filter(|part| part.is_closed()).collect();
        for (name, field) in value.fields.iter().filter(|(name, _)| !name.contains(HOLE)) {
            let Some(spot) = field.spot else { continue };
            self.offer(spot, name, &stored);
            if target.is_unknown || parts.iter().any(|part| part.schema().keeps(name)) {
                self.sites.doubt(spot, name, Doubt::Fits);
                self.check_value(&field.shape, &stored.field(name), Some(spot));
            } else if !records.is_empty() {
                // Taking away a field that the kind once had does no harm.
                let removes = field.shape.is_unset();
                let slip = unknown_field(&records, name);
                let evidence = if removes { Evidence::Likely } else { slip.evidence };
                if !removes || slip.meant.is_some() {
                    self.sites.slip(spot, name, Slip { evidence, ..slip });
                }
            }
        }
        if let Some(others) = value.others.as_ref().filter(|_| records.is_empty()) {
            self.check_value(others, &stored.values(), key);
        }
        if let Some(items) = &value.items {
            self.check_value(items, &stored.item(), key);
        }
    }
}

fn wrong_sort(part: &Part, given: Sort) -> Slip {
    let name = |sort: Sort| match sort {
        Sort::Unit => "()",
        Sort::Flag => "true or false",
        Sort::Number => "a number",
        Sort::Text => "a text",
        Sort::Quantity => "a quantity",
        Sort::List => "a list",
        Sort::Map => "a map",
    };
    let wanted = part.sorts().iter().copied().map(name).collect::<Vec<_>>().join(" or ");
    let message = format!("`{}` of {} takes {wanted}, and this is {}", part.path(), part.kind(), name(given));
    let slip = Slip::new(Evidence::Certain, message);
    match (part.sorts(), given) {
        ([Sort::Text], Sort::Number | Sort::Flag) => slip.remedy("make it a text, with quotes or as `${value}`"),
        ([Sort::Number], Sort::Text) => slip.remedy("leave out the quotes, or call `parse_int`"),
        ([Sort::List], _) => slip.remedy("put it in [ ]"),
        _ => slip,
    }
}
