//! The names after `setpoint run`. The App's script acts on them; this has it do so before any Pod can start.

use std::time::{Duration, Instant};

use super::StartError;
use super::controllers::Controllers;
use crate::object::{KindId, Object, nearest, time};
use crate::script::SELECTION_NOTE;
use crate::store::{Query, Store};

const LONGEST_WAIT: Duration = Duration::from_secs(10);

pub fn record(store: &Store, names: &[String]) {
    let selection = value!({ "names": names.to_vec(), "since": time::format_micro(store.now()) });
    store.set_note(SELECTION_NOTE.0, SELECTION_NOTE.1, (!names.is_empty()).then_some(selection));
}

/// Returns once the controllers have taken the other Apps' Pods away. Fails if a name is no App's or Stack's.
pub async fn settle(names: &[String], controllers: &Controllers) -> Result<(), StartError> {
    let all = |kind| controllers.store.list(&Query::all(KindId::new("setpoint.local", kind)));
    if names.is_empty() {
        for app in all("App").iter().filter(|app| is_stopped_by_hand(app)) {
            tracing::info!("App/{0} is stopped; `setpoint start {0}` starts it", app.name());
        }
        return Ok(());
    }
    let started = Instant::now();
    while controllers.reconciler.busy() > 0 && started.elapsed() < LONGEST_WAIT {
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
    let known = [all("App"), all("Stack")].concat();
    let Some(stranger) = names.iter().find(|name| known.iter().all(|it| it.name() != *name)) else { return Ok(()) };
    let hint = nearest(stranger, known.iter().map(Object::name)).map(|meant| format!("did you mean {meant}?"));
    let hint = hint.unwrap_or("`setpoint check` shows whether a file is at fault".into());
    Err(StartError::new(format!("there is no App or Stack {stranger:?}; {hint}")))
}

fn is_stopped_by_hand(app: &Object) -> bool {
    app.annotation("setpoint.local/stopped").is_some_and(|at| app["status"]["lastCommand"] == at)
}
