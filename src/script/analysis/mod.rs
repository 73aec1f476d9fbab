//! Follows kinds and types through scripts without running them. That gives what a script needs of a cluster, the slips
//! that `check` names, and the fields that an editor offers.

mod calls;
mod effects;
mod flow;
mod natives;
mod part;
mod paths;
mod shape;
mod sites;
mod store_calls;
mod syntax;
#[cfg(test)]
mod tests;
mod writes;

use std::collections::BTreeSet;

use self::flow::Flow;
use self::part::Part;
use self::shape::{HOLE, Shape, Sort};
use self::sites::{Doubt, Sites};
use self::store_calls::{named, naming};
use self::syntax::{FileId, Program, Spot};
use super::compile::Unit;
use super::controls::Controls;
use super::needs::{Act, Need};
use crate::kinds::{Registry, Schema};
use crate::object::Findings;

/// A script as the analysis needs it.
#[derive(Clone, Copy)]
pub struct Entry<'a> {
    pub unit: &'a Unit,
    pub controls: &'a Controls,
}

/// Which of a script's functions to start from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Passes,
    Rules,
}

/// What a script may do to which kinds. Those of its passes start with the need to read its own kind.
pub fn needs(script: Entry, role: Role) -> Vec<Need> {
    let program = Program::of([script.unit]);
    let mut flow = Flow::of_script(&program, None, script);
    let (subject, whole) = (flow.subject.clone(), Spot { file: 0, at: script.unit.controls_position() });
    if role == Role::Passes {
        flow.add_need(Act::Read, &subject, whole);
    }
    flow.follow(role);
    if role == Role::Passes && flow.is_cut_short {
        flow.add_need(Act::Ensure, &Shape::unknown(), whole);
    }
    // It deletes the children of an object that no longer has its labels.
    if !script.controls.labels.is_everything() && flow.needs.iter().any(|need| need.act == Act::Ensure) {
        flow.add_need(Act::Prune, &subject, whole);
    }
    flow.needs
}

/// The slips in those files that pass `is_wanted`. `others` are tests, and modules that may not be imported.
pub fn slips(scripts: &[Entry], others: &[&Unit], kinds: &Registry, is_wanted: impl Fn(&Unit) -> bool) -> Findings {
    let program = Program::of(scripts.iter().map(|script| script.unit).chain(others.iter().copied()));
    let (sites, _) = survey(&program, scripts, kinds, None, |file| is_wanted(program.files[file].unit));
    sites.findings(&program, kinds, |spot| is_wanted(program.files[spot.file].unit))
}

/// A field that could stand at some place.
pub struct Choice {
    pub name: String,
    /// For a field of a stored object: the kind, the whole path and the schema.
    pub stored: Option<(String, String, Schema)>,
}

/// The fields that could stand in the place of `word`, on this line of `file`.
pub fn choices(scripts: &[Entry], file: &Unit, kinds: &Registry, line: usize, word: &str) -> Vec<Choice> {
    let program = Program::of([file].into_iter().chain(scripts.iter().map(|script| script.unit)));
    let focus = Focus { line, word: word.into(), offered: Shape::default() };
    let offered = survey(&program, scripts, kinds, Some(focus), |file| file == 0).1.map(|it| it.offered);
    let (offered, mut seen) = (offered.unwrap_or_default(), BTreeSet::new());
    let stored = offered.parts.iter().flat_map(|part| {
        part.declared().iter().map(|field| Choice {
            name: field.name.to_string(),
            stored: Some((part.kind().into(), part.path_to(&field.name), field.schema.clone())),
        })
    });
    let own = offered.fields.keys().filter(|name| !name.contains(HOLE));
    let all = stored.chain(own.map(|name| Choice { name: name.to_string(), stored: None }));
    all.filter(|choice| seen.insert(choice.name.clone())).collect()
}

/// The word that an editor asks about, in the program's first file.
pub struct Focus {
    line: usize,
    word: String,
    /// All that the word may be a field of.
    offered: Shape,
}

/// Follows each script, and then the functions of the wanted files that none has reached.
fn survey(
    program: &Program,
    scripts: &[Entry],
    kinds: &Registry,
    mut focus: Option<Focus>,
    is_wanted: impl Fn(FileId) -> bool,
) -> (Sites, Option<Focus>) {
    let (mut sites, mut entered) = (Sites::default(), BTreeSet::new());
    for script in scripts {
        let walk = |focus, recalled| {
            let mut flow = Flow::of_script(program, Some(kinds), *script);
            (flow.focus, flow.recalled) = (focus, recalled);
            flow.check_controls();
            [Role::Passes, Role::Rules].into_iter().for_each(|role| flow.follow(role));
            flow
        };
        let mut flow = walk(focus, None);
        // What `recall` gives is known only after a walk. Whatever was unknown in it may have come from `recall` itself.
        if !flow.remembered.fields.is_empty() {
            flow.remembered.is_unknown = false;
            flow = walk(flow.focus, Some(flow.remembered));
        }
        let doubt = match () {
            () if flow.is_cut_short => Doubt::Unknown,
            () if flow.tells_apart => Doubt::Branches,
            () => Doubt::None,
        };
        sites.merge(flow.sites, doubt);
        entered.extend(flow.entered);
        focus = flow.focus;
    }
    let mut rest = Sites::default();
    for (id, file) in program.files.iter().enumerate().filter(|(id, _)| is_wanted(*id)) {
        let mut flow = Flow::new(program, Some(kinds));
        flow.focus = focus;
        flow.globals(id);
        for (at, body) in file.functions.iter().enumerate() {
            if !entered.contains(&(id, at)) && !flow.entered.contains(&(id, at)) {
                flow.enter((id, at), &Shape::unknown(), &vec![Shape::unknown(); body.parameters.len()]);
            }
        }
        // Nothing says what these functions are called with.
        rest.merge(flow.sites, Doubt::Branches);
        focus = flow.focus;
    }
    sites.fill(rest);
    (sites, focus)
}

impl<'a> Flow<'a> {
    fn of_script(program: &'a Program<'a>, kinds: Option<&'a Registry>, Entry { unit, controls }: Entry<'a>) -> Self {
        let mut flow = Self::new(program, kinds);
        flow.script = Some((controls, program.id_of(unit)));
        let listed = controls.rules.iter().flat_map(|rules| &rules.kinds).map(|kind| match &kind.group {
            Some(group) if !group.is_empty() && kinds.is_some() => format!("{}.{group}", kind.name),
            _ => kind.name.to_string(),
        });
        let names: Shape = listed.map(|name| Shape::text(&name, None)).collect();
        flow.subject = flow.stored(&match controls.kind {
            Some(kind) => named(kind.name(), &controls.api_version),
            None if names.is_unset() => naming(Shape::text("*", None), Shape::default()),
            None => naming(names, Shape::default()),
        });
        flow
    }

    fn follow(&mut self, role: Role) {
        let Some((controls, main)) = self.script else { return };
        let (subject, [text, flag]) = (self.subject.clone(), [Sort::Text, Sort::Flag].map(Shape::of));
        let entries = match role {
            Role::Passes => {
                let old = controls.migrates.then(|| ("migrate", vec![Shape::of_part(Part::any_object())]));
                [("reconcile", vec![subject.clone()]), ("finalize", vec![subject.clone()])]
                    .into_iter()
                    .chain(old)
                    .collect()
            }
            Role::Rules if controls.rules.is_none() => Vec::new(),
            Role::Rules => {
                let about =
                    [("old", subject.clone()), ("operation", text.clone()), ("template", flag), ("writer", text)];
                let forms = [vec![subject.clone()], vec![subject.clone(), Shape::record(about)]];
                ["mutate", "validate"].into_iter().flat_map(|name| forms.clone().map(|form| (name, form))).collect()
            }
        };
        self.is_in_rule = role == Role::Rules;
        for (name, arguments) in entries {
            let Some(id) = self.find(main, name, arguments.len()) else { continue };
            let returned = self.enter(id, &Shape::default(), &arguments);
            if ["mutate", "migrate"].contains(&name) {
                self.check_write(&returned, &subject);
            }
        }
    }

    /// The paths that `CONTROLS` has.
    fn check_controls(&mut self) {
        let Some((_, main)) = self.script else { return };
        let declared = self.globals(main).iter().rfind(|it| it.name == "CONTROLS").map(|it| it.shape.clone());
        let (declared, subject) = (declared.unwrap_or_default(), self.subject.clone());
        self.check_filter(&subject, &declared.field("fields"));
        self.check_paths(&subject, &declared.field("wake"));
        let from_object = declared.field("effects").field("from_object");
        for fields in
            [from_object.field("http"), from_object.field("folders"), declared.field("requests").field("secret_from")]
        {
            self.check_paths(&subject, &Shape::list(fields.clone()).with(&fields));
        }
        let columns = declared.field("columns").item();
        for (path, spot) in columns.texts.iter().chain(&columns.field("path").texts) {
            // A column may be JSONPath, which is followed as far as it is a plain path too.
            let end = ["[?", "[*", "['", "[\"", "[-", ":", "\\", "*", ".."].iter().filter_map(|it| path.find(it)).min();
            let plain = end.map_or(path.to_string(), |end| format!("{}{HOLE}", &path[..end]));
            self.follow_path(&subject, &plain, *spot, Doubt::None);
        }
    }

    /// Notes what `word` is a field of, if it is the one in focus.
    fn offer(&mut self, spot: Spot, word: &str, from: &Shape) {
        let is_here = |focus: &&mut Focus| spot.file == 0 && spot.at.line() == Some(focus.line) && focus.word == word;
        self.focus.iter_mut().filter(is_here).for_each(|focus| focus.offered.join(from));
    }
}
