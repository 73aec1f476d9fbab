//! Chains such as `a.b[c].d()`, assignments to them, and calls of scripts' own functions.

use std::rc::Rc;

use rhai::{Expr, FnCallExpr, Position};

use super::flow::{Flow, Frame, function};
use super::shape::{Function, Shape, Sort};
use super::sites::Doubt;
use super::syntax::{ADDING, Spot, Step, chain, variable_name};

/// A call of a function that no script defines. A method's receiver is its first argument.
pub struct Call<'a> {
    pub name: &'a str,
    pub arguments: &'a [Shape],
    pub is_method: bool,
    pub spot: Spot,
}

impl Call<'_> {
    /// One that is not given counts as `()`.
    pub fn argument(&self, index: usize) -> Shape {
        self.arguments.get(index).cloned().unwrap_or_default()
    }
}

/// A part of a variable that a chain has reached, and that can be changed.
#[derive(Clone)]
pub struct Place<'a> {
    variable: &'a str,
    /// The keys that lead there, with `None` for an item of a list.
    keys: Vec<Option<Shape>>,
}

impl<'a> Place<'a> {
    fn of(start: &'a Expr) -> Option<Self> {
        variable_name(start).map(|variable| Self { variable, keys: Vec::new() })
    }

    /// From now on, the place may hold `value` too.
    fn add(&self, frame: &mut Frame, value: Shape) {
        let nested = self.keys.iter().rev().fold(value, |inner, key| match key {
            Some(key) => Shape::keyed(key, &inner),
            None => Shape::list(inner),
        });
        frame.held(self.variable).into_iter().for_each(|held| held.join(&nested));
    }

    /// Changes what the script has put there, if anything.
    fn revise(&self, frame: &mut Frame, change: impl Fn(&mut Shape)) {
        fn descend(shape: &mut Shape, keys: &[Option<Shape>], change: &dyn Fn(&mut Shape)) {
            let Some((key, rest)) = keys.split_first() else { return change(shape) };
            let is_meant = |name: &str| key.iter().any(|key| key.has_unknown_text() || key.texts.contains_key(name));
            let fields = shape.fields.iter_mut().filter(|(name, _)| is_meant(name)).map(|(_, field)| &mut field.shape);
            for inner in fields.chain(&mut shape.others).chain(&mut shape.items) {
                descend(Rc::make_mut(inner), rest, change);
            }
        }
        frame.held(self.variable).into_iter().for_each(|held| descend(held, &self.keys, &change));
    }
}

impl<'a> Flow<'a> {
    pub fn follow_chain(&mut self, frame: &mut Frame<'a>, whole: &'a Expr) -> Shape {
        let (start, steps) = chain(whole);
        self.follow_steps(frame, start, &steps, false).0
    }

    /// With `sets_last`, the last step is written and not read.
    fn follow_steps(
        &mut self,
        frame: &mut Frame<'a>,
        start: &'a Expr,
        steps: &[Step<'a>],
        sets_last: bool,
    ) -> (Shape, Option<Place<'a>>) {
        let (mut value, mut place) = (self.value(frame, start), Place::of(start));
        for (done, step) in steps.iter().enumerate() {
            let (from, key);
            from = self.used(value);
            (value, key) = match *step {
                Step::Field(name, at) => {
                    let (spot, doubt) =
                        (frame.spot(at), if frame.is_alternative { Doubt::Branches } else { Doubt::None });
                    self.offer(spot, name, &from);
                    let is_set = sets_last && done + 1 == steps.len();
                    let found = if is_set { Shape::default() } else { self.read(&from, name, spot, doubt) };
                    (found, Some(Shape::text(name, Some(spot))))
                }
                Step::Index(Expr::IntegerConstant(position, _)) => (from.item_at(*position), None),
                Step::Method(call, _)
                    if let ("get", [Expr::IntegerConstant(position, _)]) = (&*call.name, &call.args[..]) =>
                {
                    place = None;
                    (from.item_at(*position), None)
                }
                Step::Index(index) => {
                    let index = self.value(frame, index);
                    let is_item = index.is(Sort::Number) || from.is(Sort::List);
                    (from.indexed(&index), Some(index).filter(|_| !is_item))
                }
                Step::Method(call, at) => (self.call(frame, call, Some((from, place.take())), at), None),
            };
            place.iter_mut().for_each(|place| place.keys.push(key.clone()));
        }
        (value, place)
    }

    /// `operator` is the `+` of a `+=`.
    pub fn assign(&mut self, frame: &mut Frame<'a>, target: &'a Expr, operator: Option<&str>, value: &'a Expr) {
        let ((start, steps), mut value) = (chain(target), self.value(frame, value));
        let (held, Some(place)) = self.follow_steps(frame, start, &steps, operator.is_none()) else { return };
        if let Some(name) = operator {
            let appends = held.is(Sort::List) && !value.may_be(Sort::List) && !value.is_unknown;
            let arguments = &[held, if appends { Shape::list(value) } else { value }];
            value = self.native(&Call { name, arguments, is_method: false, spot: frame.spot(target.position()) });
            // What it held before is only the start of a text.
            place.revise(frame, Shape::forget_texts);
            value.forget_texts();
        }
        place.add(frame, value);
    }

    /// `receiver` is the value before the dot, and where that is kept.
    pub fn call(
        &mut self,
        frame: &mut Frame<'a>,
        call: &'a FnCallExpr,
        receiver: Option<(Shape, Option<Place<'a>>)>,
        at: Position,
    ) -> Shape {
        let (name, is_method) = (call.name.as_str(), receiver.is_some());
        if name == "curry" {
            self.note_captures(frame, call);
        }
        let given: Vec<Shape> = call.args.iter().map(|argument| self.value(frame, argument)).collect();
        let (this, place) = receiver.unwrap_or_else(|| (Shape::default(), call.args.first().and_then(Place::of)));
        let module = call.namespace.path.first().and_then(|module| self.program.imported(frame.file, &module.name));
        if let Some(id) = self.find(module.unwrap_or(frame.file), name, given.len()) {
            if is_method && self.program.files[id.0].functions[id.1].changes_this {
                place.iter().for_each(|place| place.add(frame, Shape::unknown()));
            }
            return self.enter(id, &this, &given);
        }
        if let Some(member) = this.fields.get(name).filter(|member| !member.shape.functions.is_empty()) {
            place.iter().for_each(|place| place.add(frame, Shape::unknown()));
            return self.apply(&member.shape, &this, &given);
        }
        let arguments: Vec<Shape> = is_method.then_some(this).into_iter().chain(given).collect();
        let call = Call { name, arguments: &arguments, is_method, spot: frame.spot(at) };
        place.iter().for_each(|place| self.change_in_place(frame, place, &call));
        self.hosted(&call)
    }

    fn hosted(&mut self, call: &Call) -> Shape {
        self.store_call(call).or_else(|| self.effect(call)).unwrap_or_else(|| self.native(call))
    }

    /// A closure shares the variables that it captures, so one that it changes may hold anything afterwards.
    fn note_captures(&mut self, frame: &mut Frame<'a>, call: &FnCallExpr) {
        let changed = &self.program.files[frame.file].changed_by_closures;
        for name in call.args.iter().filter_map(variable_name).filter(|name| changed.contains(*name)) {
            frame.held(name).into_iter().for_each(|held| held.is_unknown = true);
        }
    }

    /// What one of Rhai's own functions does to its first argument.
    fn change_in_place(&self, frame: &mut Frame, place: &Place, call: &Call) {
        let (first, last) = (call.argument(0), call.arguments.last().cloned().unwrap_or_default());
        let changes_this = |it: &Function| {
            self.program.files[it.file].functions.iter().any(|body| *body.name == *it.name && body.changes_this)
        };
        if ["sort", "sort_desc", "sort_by", "reverse", "shift", "remove", "retain", "drain", "dedup"]
            .contains(&call.name)
        {
            place.revise(frame, |held| held.positions.clear());
        }
        match call.name {
            "set" if !first.may_be(Sort::List) => place.add(frame, Shape::keyed(&call.argument(1), &last)),
            "append" | "mixin" | "fill_with" if !first.may_be(Sort::Text) => place.add(frame, last),
            name if ADDING.contains(&name) && !first.may_be(Sort::Text) => place.add(frame, Shape::list(last)),
            // A key that may be gone is not held against a write.
            "remove" | "retain" | "drain" | "clear" => place.revise(frame, |held| {
                let is_meant =
                    |name: &str| !last.is(Sort::Text) || last.has_unknown_text() || last.texts.contains_key(name);
                held.fields.iter_mut().filter(|(name, _)| is_meant(name)).for_each(|(_, field)| field.spot = None);
                held.forget_texts();
            }),
            "append" | "pad" | "set" | "pop" | "trim" | "replace" | "make_upper" | "make_lower" | "crop"
            | "truncate" => place.revise(frame, Shape::forget_texts),
            _ if call.arguments.iter().flat_map(|it| &it.functions).any(changes_this) => {
                place.add(frame, Shape::unknown())
            }
            _ => {}
        }
    }

    /// Calls each function that `callee` may be, with as many of `offered` as it takes.
    pub fn apply(&mut self, callee: &Shape, this: &Shape, offered: &[Shape]) -> Shape {
        let mut result = if callee.is_unknown { Shape::unknown() } else { Shape::default() };
        for Function { file, name, bound } in &callee.functions {
            let all = bound.iter().map(|shape| (**shape).clone()).chain(offered.iter().cloned());
            let mut arguments: Vec<Shape> = all.collect();
            let own = (0..=arguments.len()).rev().find_map(|count| Some((self.find(*file, name, count)?, count)));
            result.join(&match own {
                Some((id, count)) => self.enter(id, this, &arguments[..count]),
                None => {
                    arguments.truncate(bound.len() + 1);
                    let spot = Spot { file: *file, at: Position::NONE };
                    self.hosted(&Call { name, arguments: &arguments, is_method: false, spot })
                }
            });
        }
        result
    }

    /// `Fn`, `call` and `curry`.
    pub fn function_call(&mut self, call: &Call) -> Option<Shape> {
        let (first, rest) = call.arguments.split_first()?;
        let unknown = first.has_unknown_text().then(Shape::unknown);
        Some(match call.name {
            "Fn" => first.whole_texts().map(|(name, _)| function(call.spot.file, name)).chain(unknown).collect(),
            "call" if first.functions.is_empty() && !rest.is_empty() => {
                self.apply(&rest[0], first, &rest[1..]).with(&Shape::unknown())
            }
            "call" => self.apply(first, &Shape::default(), rest),
            "curry" => {
                let bind = |own: &Function| {
                    let bound = own.bound.iter().cloned().chain(rest.iter().cloned().map(Shape::kept));
                    Function { bound: bound.collect(), ..own.clone() }
                };
                [Shape::functions(first.functions.iter().map(bind))].into_iter().chain(unknown).collect()
            }
            _ => return None,
        })
    }
}
