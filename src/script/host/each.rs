//! `each`: calls a function for each object of a list, and in later passes only for those whose reads have changed.

use std::sync::Arc;

use jiff::Timestamp;
use rhai::FnPtr;
use rhai::plugin::*;

use super::reads::LIST_OPTIONS;
use crate::kinds::Kind;
use crate::object::{KindId, Map, Object, ObjectKey, Value, hash_of};
use crate::script::options::{self, Wake};
use crate::script::pass::{self, Pass, ReadTracker};
use crate::script::results::{ResultTable, Results};
use crate::script::sub_pass::{Claims, Series, Signature, SubPassId};
use crate::script::value::{ScriptResult, from_object, to_value};
use crate::store::Query;

/// One call of `each` or `each_child`.
struct Each<'a> {
    context: NativeCallContext<'a>,
    function: FnPtr,
    filter: Map,
    queries: Vec<(Arc<Kind>, Query)>,
    is_for_children: bool,
}

fn each(
    context: NativeCallContext,
    kind: &str,
    filter: &Dynamic,
    function: FnPtr,
    is_for_children: bool,
) -> ScriptResult<Results> {
    let filter = options::read(filter, LIST_OPTIONS, "a filter")?;
    let find = if is_for_children { Pass::queries_for_children } else { Pass::queries };
    let queries = pass::repeatable(|pass| find(pass, kind, &filter))?;
    let each = Each { context, function, filter, queries, is_for_children };
    let captured = each.captured();
    let table = match pass::repeatable(|pass| Ok(each.signature(pass, &captured)))? {
        Some(signature) => each.run_changed(signature),
        None => each.run_all(),
    }?;
    // The change would be missing from each later pass in which the function doesn't run.
    if each.captured() != captured {
        return Err(
            "the function given to `each` has changed a variable from outside it; return a value instead".into()
        );
    }
    Ok(Results::all_of(table))
}

impl Each<'_> {
    /// `None` in the place of one that can't be compared, such as a function.
    fn captured(&self) -> Vec<Option<Value>> {
        self.function.iter_curry().map(|value| to_value(value).ok()).collect()
    }

    /// `None` where results can't be kept.
    fn signature(&self, pass: &Pass, captured: &[Option<Value>]) -> Option<Signature> {
        let subject = pass.subject.as_ref().filter(|_| pass.tracker.is_some() && pass.sub_pass.is_none())?;
        // The pass has to see these objects itself, to hide their values or to refuse to delete them.
        let is_guarded = self.queries.iter().any(|(kind, _)| kind.id == KindId::SECRET)
            || options::unset_in_filter(&self.filter).is_some();
        let (script, object) = (Arc::as_ptr(&subject.controller).cast::<()>(), subject.latest());
        (!is_guarded && pass.can_use_views(&self.filter)).then_some(Signature {
            function: self.function.fn_name().into(),
            captured: captured.iter().cloned().collect::<Option<_>>()?,
            queries: self.queries.iter().map(|(kind, query)| (query.clone(), kind.revision)).collect(),
            subject: hash_of((script, object.uid(), object.is_terminating(), object.finalizers())),
        })
    }

    fn call(&self, object: Object) -> ScriptResult<Value> {
        to_value(&self.function.call_raw(&self.context, None, [from_object(object)])?)
    }

    fn is_meant(&self, pass: &Pass, object: &Object) -> bool {
        !self.is_for_children || pass.subject.as_ref().is_some_and(|subject| subject.owns(object))
    }

    fn list(&self, pass: &mut Pass) -> ScriptResult<Vec<(ObjectKey, Object)>> {
        let mut all = Vec::new();
        for query in &self.queries {
            let found = pass.read_all(std::slice::from_ref(query), &self.filter)?;
            all.extend(found.into_iter().filter(|it| self.is_meant(pass, it)).map(|it| (it.key(query.0.id), it)));
        }
        Ok(all)
    }

    /// As `list(…).map(…)` would.
    fn run_all(&self) -> ScriptResult<Arc<ResultTable>> {
        let mut table = ResultTable::default();
        for (key, object) in pass::repeatable(|pass| self.list(pass))? {
            table.set(&key, self.call(object)?);
        }
        Ok(Arc::new(table))
    }

    fn run_changed(&self, signature: Signature) -> ScriptResult<Arc<ResultTable>> {
        let mut series = pass::repeatable(|pass| self.take_up(pass, &signature))?;
        let due: Vec<ObjectKey> = series.due.iter().cloned().collect();
        let outcome = due.iter().try_for_each(|key| self.run_sub_pass(&mut series, key));
        let table = series.table.clone();
        // The series is kept after an error too. The sub-passes that were not reached are still due.
        let kept = pass::repeatable(|pass| {
            for claims in series.claims.values() {
                pass.wake = earliest(pass.wake, claims.timer);
                pass.wanted_children.extend(claims.children.iter().cloned());
            }
            pass.memory.series.insert(signature, series);
            Ok(table)
        });
        outcome.and(kept)
    }

    /// The series that an earlier pass has left or else a new one, with all that is due marked as such.
    fn take_up(&self, pass: &mut Pass, signature: &Signature) -> ScriptResult<Series> {
        let now = pass.store.now();
        let wake = Wake::parse(&self.filter["wake"])?;
        self.queries.iter().try_for_each(|(_, query)| pass.prepare(query, wake.as_ref()))?;
        let left = pass.memory.series.remove(signature).filter(|series| series.last_used <= now);
        let mut series = match left.and_then(|series| Some((tracker(pass).take_changed(series.id)?, series))) {
            Some((changed, mut series)) => {
                let timed = series.claims.iter().filter(|(_, claims)| claims.timer.is_some_and(|timer| timer <= now));
                series.due.extend(timed.map(|(key, _)| key.clone()).chain(changed));
                series
            }
            None => {
                let mut series = Series::new(now);
                tracker(pass).begin_series(series.id, &mut self.queries.iter().map(|(_, query)| query));
                series.due.extend(self.list(pass)?.into_iter().map(|(key, _)| key));
                series
            }
        };
        (series.last_used, series.is_used) = (now, true);
        Arc::get_mut(&mut series.table).into_iter().for_each(ResultTable::drop_idle_indexes);
        Ok(series)
    }

    /// The object under this key, if it is in the list.
    fn find(&self, pass: &mut Pass, key: &ObjectKey) -> Option<Object> {
        let stored = pass.store.get(key)?;
        let (kind, _) = self.queries.iter().find(|(_, query)| query.kind == key.kind && query.matches(&stored))?;
        let object = Some(kind.present(stored)).filter(|object| self.is_meant(pass, object))?;
        pass.hand_over(kind, std::slice::from_ref(&object));
        Some(object)
    }

    fn run_sub_pass(&self, series: &mut Series, key: &ObjectKey) -> ScriptResult<()> {
        let id = SubPassId { series: series.id, object: Some(key.clone()) };
        let (object, outer_timer, outer_children) = pass::repeatable(|pass| {
            tracker(pass).forget_reads(&id);
            let object = self.find(pass, key);
            (pass.sub_pass, pass.is_repeatable) = (Some(id), true);
            Ok((object, pass.wake.take(), std::mem::take(&mut pass.wanted_children)))
        })?;
        let result = object.map_or(Ok(Value::Null), |object| self.call(object));
        let left = pass::repeatable(|pass| {
            let timer = std::mem::replace(&mut pass.wake, outer_timer);
            let children = std::mem::replace(&mut pass.wanted_children, outer_children).into_iter().collect();
            pass.sub_pass = None;
            Ok((Claims { timer, children }, pass.is_repeatable))
        });
        // Only a limit makes that fail. The function's own error has the line.
        let (claims, is_repeatable) = match left {
            Ok(left) => left,
            Err(error) => return result.and(Err(error)),
        };
        if claims.timer.is_some() || !claims.children.is_empty() {
            series.claims.insert(key.clone(), claims);
        } else {
            series.claims.remove(key);
        }
        Arc::make_mut(&mut series.table).set(key, result?);
        if is_repeatable {
            series.due.remove(key);
        }
        Ok(())
    }
}

fn tracker(pass: &Pass) -> &dyn ReadTracker {
    pass.tracker.as_deref().expect("a pass without one has no signature for a series")
}

fn earliest(first: Option<Timestamp>, second: Option<Timestamp>) -> Option<Timestamp> {
    first.into_iter().chain(second).min()
}

#[export_module]
pub mod functions {
    /// Calls `function` for each object that `list` would give, and returns the results that are not `()`. A later pass
    /// calls it again only for the objects that have changed, or for which something that it read has. So a plain loop
    /// over 5,000 Nodes costs, after the first time, as much as has changed.
    ///
    /// ```rhai
    /// let nodes = each("Node", |node| #{
    ///     name: node.metadata.name,
    ///     pods: count("Pod", #{ namespace: "*", fields: #{ "spec.nodeName": node.metadata.name } }),
    /// });
    /// set_status(#{ idle: nodes.count(#{ pods: 0 }) });
    /// ```
    #[rhai_fn(return_raw, volatile, name = "each")]
    pub fn each_with(call: NativeCallContext, kind: &str, filter: Dynamic, function: FnPtr) -> ScriptResult<Results> {
        super::each(call, kind, &filter, function, false)
    }

    #[rhai_fn(return_raw, volatile)]
    pub fn each(call: NativeCallContext, kind: &str, function: FnPtr) -> ScriptResult<Results> {
        each_with(call, kind, Dynamic::UNIT, function)
    }

    /// As `each`, for the objects that `children` would give.
    #[rhai_fn(return_raw, volatile, name = "each_child")]
    pub fn each_child_with(
        call: NativeCallContext,
        kind: &str,
        filter: Dynamic,
        function: FnPtr,
    ) -> ScriptResult<Results> {
        super::each(call, kind, &filter, function, true)
    }

    #[rhai_fn(return_raw, volatile)]
    pub fn each_child(call: NativeCallContext, kind: &str, function: FnPtr) -> ScriptResult<Results> {
        each_child_with(call, kind, Dynamic::UNIT, function)
    }
}
