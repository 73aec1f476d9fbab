//! The rules as a local store's `AdmissionHook`.

use parking_lot::ReentrantMutexGuard;

use super::Rules;
use super::review::{Review, is_built_in, operation_of};
use crate::object::{KindId, Object};
use crate::script::{Operation, Sources};
use crate::store::{AdmissionHook, AdmissionRequest, FOLDER_WRITER, Refusal, Ruling, Subresource, Write};

/// Whether a user is behind the write: through a file, a client or a script. What the node agent and the scheduler write
/// only reports or carries out what was admitted before, and the built-in scripts keep up what every cluster has.
fn is_users(write: &Write, object: &Object) -> bool {
    let is_upkeep =
        || is_built_in(write.key.kind, object) && Sources::built_in(&format!("{}.rhai", write.writer)).is_some();
    write.from_client || write.writer == FOLDER_WRITER || write.depth > 0 && !is_upkeep()
}

impl Rules {
    /// `None` for a write that no script's rule can be for.
    fn review_of<'a>(&self, request: AdmissionRequest<'a>, new: Option<&Object>) -> Option<Review<'a>> {
        let AdmissionRequest { store, write, old } = request;
        // Only a rule that names Events is for them, and it is for all of them.
        if write.key.kind != KindId::EVENT && !is_users(write, new.or(old)?) {
            return None;
        }
        let operation = operation_of(write.subresource, old, new);
        let is_repeat = operation == Operation::Delete && old?.is_terminating();
        (!is_repeat).then_some(Review {
            store,
            kind: write.key.kind,
            operation,
            old,
            writer: &write.writer,
            is_template: false,
        })
    }
}

fn refuse_if_denied(write: &Write, ruling: &mut Ruling) -> Result<(), Refusal> {
    match ruling.denials.is_empty() {
        true => Ok(()),
        false => Err(Refusal::by_rules(&write.resource(), &write.key, std::mem::take(ruling))),
    }
}

impl AdmissionHook for Rules {
    fn turn(&self, write: &Write) -> Option<ReentrantMutexGuard<'_, ()>> {
        let is_serial = self.scripts.read().iter().any(|rule| rule.is_serial && rule.controls().covers(write.key.kind));
        (is_serial && write.subresource != Subresource::Status).then(|| self.turn.lock())
    }

    fn mutate(&self, request: AdmissionRequest, new: &mut Object, ruling: &mut Ruling) -> Result<(), Refusal> {
        let (write, kind) = (request.write, request.write.key.kind);
        if !self.scripts.read().iter().any(|rule| rule.script.mutate.is_some() && rule.controls().covers(kind)) {
            return Ok(());
        }
        // Scaling must start no rollout, and a write that changes nothing stays one.
        let is_open = |review: &Review| match write.subresource {
            Subresource::None => review.old != Some(new),
            subresource => subresource == Subresource::Status && review.operation == Operation::Status,
        };
        if let Some(review) = self.review_of(request, Some(new)).filter(is_open) {
            self.amend(&review, new, ruling);
        }
        refuse_if_denied(write, ruling)
    }

    fn validate(&self, request: AdmissionRequest, new: Option<&Object>, ruling: &mut Ruling) -> Result<(), Refusal> {
        let Some((review, object)) = self.review_of(request, new).zip(new.or(request.old)) else { return Ok(()) };
        self.judge(&review, object, ruling);
        let policies = self.policies.as_ref().filter(|_| is_users(request.write, object));
        let by_policy = policies.and_then(|policies| policies.judge(request, new, ruling));
        let is_all = ruling.denials.iter().all(|fault| fault.binding.is_some());
        refuse_if_denied(request.write, ruling).map_err(|refusal| match by_policy.filter(|_| is_all) {
            Some(as_kubernetes) => Refusal { ruling: refusal.ruling, ..as_kubernetes },
            None => refusal,
        })
    }
}
