//! A definition's names are its own, and one that is being deleted gets no new objects.

use super::Request;
use crate::object::{FieldError, KindId, Object, Problem};
use crate::store::refusal::Refusal;

pub fn check_served(request: &Request) -> Result<(), Refusal> {
    if !request.write.kind.is_custom {
        return Ok(());
    }
    let definition = request.store.find(KindId::CUSTOM_RESOURCE_DEFINITION, "", &request.write.resource());
    if definition.is_none_or(|definition| definition.is_terminating()) {
        return Err(request.forbid("its CustomResourceDefinition is being deleted"));
    }
    Ok(())
}

pub fn check_names(request: &Request, definition: &Object) -> Result<(), Refusal> {
    let (group, names) = (definition["spec"]["group"].str(), &definition["spec"]["names"]);
    let is_itself = |kind: &crate::kinds::Kind| kind.is_custom && names["plural"] == kind.plural.as_str();
    let kinds = request.store.kinds().stored();
    for other in kinds.iter().filter(|kind| kind.group() == group && !is_itself(kind)) {
        for (field, taken) in [("kind", &other.name), ("plural", &other.plural), ("singular", &other.singular)] {
            if names[field] == taken.as_str() {
                let why = format!("{taken:?} is in use by {}.{group}", other.plural);
                let cause = FieldError::new(format_args!("spec.names.{field}"), Problem::Duplicate, why);
                return Err(Refusal::invalid(&request.write.key, vec![cause]));
            }
        }
    }
    Ok(())
}
