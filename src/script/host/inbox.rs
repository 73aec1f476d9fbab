//! The requests that wait for a controller's object.

use rhai::Array;
use rhai::plugin::*;

use crate::object::Object;
use crate::script::options::Wake;
use crate::script::pass::{self, Pass};
use crate::script::requests::{self, RequestControls};
use crate::script::value::{ScriptResult, from_object};

impl Pass {
    fn request_controls(&self) -> ScriptResult<&RequestControls> {
        let declared = self.subject()?.controller.controls().requests.as_ref();
        Ok(declared.ok_or("this script takes no requests; add `requests` to its CONTROLS")?)
    }
}

#[export_module]
pub mod functions {
    /// The requests that wait for the controller's object, oldest first. Each is a WebhookRequest whose `spec` has
    /// `headers`, `query`, and `body` or, if that is not text, `base64`. It stays until it is given to `delete`.
    #[rhai_fn(return_raw, volatile)]
    pub fn requests() -> ScriptResult<Array> {
        pass::with(|pass| {
            pass.request_controls()?;
            let kind = pass.kind(requests::KIND, &requests::API_VERSION.into())?;
            let query = requests::waiting_for(&pass.subject()?.object);
            let mut waiting = pass.read(&kind, &query, Some(&Wake::Always), false)?;
            waiting.sort_by_key(Object::version);
            Ok(waiting.into_iter().map(from_object).collect())
        })
    }

    /// Where to send requests for the controller's object.
    #[rhai_fn(return_raw, volatile)]
    pub fn request_url() -> ScriptResult<String> {
        pass::with(|pass| Ok(pass.request_controls()?.url_of(&pass.store, &pass.subject()?.key)))
    }
}
