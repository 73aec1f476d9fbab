//! Walks all the code that a function can reach, taking every branch, with shapes in place of values.

use std::collections::BTreeMap;

use rhai::{ASTFlags, Expr, FnCallExpr, Position, Stmt};

use super::shape::{Function, Shape};
use super::syntax::{Body, Step, chain};
use crate::script::compile::Unit;

const MOST_CALLS: usize = 20_000;
const DEEPEST_CALL: usize = 48;

/// A call of a function that no script defines. A method's receiver is its first argument.
pub struct Call<'a> {
    pub name: &'a str,
    pub arguments: &'a [Shape],
    pub is_method: bool,
    pub unit: &'a Unit,
    pub at: Position,
}

pub struct Flow<'a, H> {
    bodies: &'a [Body<'a>],
    /// Gives the result of the calls that it knows.
    host: H,
    /// By path, the variables at the top of each file.
    globals: BTreeMap<&'a str, Vec<(&'a str, Shape)>>,
    results: BTreeMap<Function, Shape>,
    stack: Vec<(&'a str, &'a str)>,
    /// Some calls were not followed, because there were too many.
    pub is_cut_short: bool,
}

struct Frame<'a> {
    unit: &'a Unit,
    variables: Vec<(&'a str, Shape)>,
    returned: Shape,
}

impl Frame<'_> {
    fn add_to(&mut self, target: &Expr, value: Shape) {
        let name = match target {
            Expr::Variable(variable, ..) => variable.1.as_str(),
            Expr::ThisPtr(_) => "this",
            _ => return,
        };
        if let Some((_, held)) = self.variables.iter_mut().rfind(|(known, _)| *known == name) {
            held.join(value);
        }
    }
}

impl<'a, H: FnMut(&Call) -> Option<Shape>> Flow<'a, H> {
    pub fn new(bodies: &'a [Body<'a>], host: H) -> Self {
        let (globals, results, stack) = Default::default();
        Self { bodies, host, globals, results, stack, is_cut_short: false }
    }

    /// `None` if the file has no such function.
    pub fn enter(&mut self, unit: &'a Unit, name: &str, this: &Shape, arguments: &[Shape]) -> Option<Shape> {
        let Body { function, statements, .. } =
            self.bodies.iter().find(|Body { unit: default_namespace, function, .. }| {
                function.name == name && function.params.len() == arguments.len() && default_namespace.path == unit.path
            })?;
        let bound = arguments.iter().chain([this]).cloned().collect();
        let (key, place) =
            (Function { file: unit.path.clone(), name: name.into(), bound }, (&*unit.path, &*function.name));
        if let Some(known) = self.results.get(&key) {
            return Some(known.clone());
        }
        // A second round shows what a function that calls itself hands down.
        if self.stack.iter().filter(|outer| **outer == place).count() > 1 {
            return Some(Shape::default());
        }
        if self.results.len() > MOST_CALLS || self.stack.len() > DEEPEST_CALL {
            self.is_cut_short = true;
            return Some(Shape::unknown());
        }
        let names = function.params.iter().map(|name| name.as_str()).chain(["this"]);
        let mut frame = Frame { unit, variables: names.zip(key.bound.clone()).collect(), returned: Shape::default() };
        self.stack.push(place);
        let last = self.block(&mut frame, statements);
        self.stack.pop();
        frame.returned.join(last);
        self.results.insert(key, frame.returned.clone());
        Some(frame.returned)
    }

    fn global(&mut self, unit: &'a Unit, name: &str) -> Option<Shape> {
        if !self.globals.contains_key(&*unit.path) {
            self.globals.insert(&unit.path, Vec::new());
            let mut frame = Frame { unit, variables: Vec::new(), returned: Shape::default() };
            unit.ast.statements().iter().for_each(|statement| drop(self.statement(&mut frame, statement)));
            self.globals.insert(&unit.path, frame.variables);
        }
        self.globals[&*unit.path].iter().rfind(|(known, _)| *known == name).map(|(_, shape)| shape.clone())
    }

    fn block(&mut self, frame: &mut Frame<'a>, statements: &'a [Stmt]) -> Shape {
        let outer = frame.variables.len();
        let last = statements.iter().fold(Shape::default(), |_, statement| self.statement(frame, statement));
        frame.variables.truncate(outer);
        last
    }

    /// Twice if the first round changed a variable, which the next may use.
    fn repeat(&mut self, frame: &mut Frame<'a>, body: &'a [Stmt]) -> Shape {
        let before = frame.variables.clone();
        self.block(frame, body);
        if frame.variables != before {
            self.block(frame, body);
        }
        Shape::unknown()
    }

    fn statement(&mut self, frame: &mut Frame<'a>, statement: &'a Stmt) -> Shape {
        match statement {
            Stmt::If(flow, _) | Stmt::TryCatch(flow, _) => {
                self.expression(frame, &flow.expr);
                [&flow.body, &flow.branch].map(|block| self.block(frame, block.statements())).into_iter().collect()
            }
            Stmt::Switch(switch, _) => {
                self.expression(frame, &switch.0);
                switch.1.expressions.iter().for_each(|case| drop(self.expression(frame, &case.lhs)));
                switch.1.expressions.iter().map(|case| self.expression(frame, &case.rhs)).collect()
            }
            Stmt::While(flow, _) | Stmt::Do(flow, ..) => {
                self.expression(frame, &flow.expr);
                self.repeat(frame, flow.body.statements())
            }
            Stmt::For(walk, _) => {
                let items = self.expression(frame, &walk.2.expr);
                frame.variables.push((&walk.0.name, items));
                let result = self.repeat(frame, walk.2.body.statements());
                frame.variables.pop();
                result
            }
            Stmt::Var(variable, ..) => {
                let value = self.expression(frame, &variable.1);
                frame.variables.push((&variable.0.name, value));
                Shape::default()
            }
            Stmt::Assignment(assignment) => {
                self.expression(frame, &assignment.1.lhs);
                let ((target, steps), value) = (chain(&assignment.1.lhs), self.expression(frame, &assignment.1.rhs));
                frame.add_to(target, nested(&steps, value));
                Shape::default()
            }
            Stmt::Return(Some(value), flags, _) => {
                let value = self.expression(frame, value);
                // With this flag it is a `throw`.
                if !flags.contains(ASTFlags::BREAK) {
                    frame.returned.join(value);
                }
                Shape::default()
            }
            Stmt::FnCall(call, at) => self.call(frame, call, None, *at),
            Stmt::Block(block) => self.block(frame, block.statements()),
            Stmt::Expr(value) | Stmt::BreakLoop(Some(value), ..) => self.expression(frame, value),
            _ => Shape::default(),
        }
    }

    fn expression(&mut self, frame: &mut Frame<'a>, expression: &'a Expr) -> Shape {
        match expression {
            Expr::DynamicConstant(constant, _) => Shape::of_constant(&frame.unit.path, constant),
            Expr::StringConstant(text, _) => Shape::text(text),
            Expr::InterpolatedString(parts, _) => {
                parts.iter().for_each(|part| drop(self.expression(frame, part)));
                Shape::unknown()
            }
            Expr::Array(items, _) => items.iter().map(|item| self.expression(frame, item)).collect(),
            Expr::And(items, _) | Expr::Or(items, _) | Expr::Coalesce(items, _) => {
                items.iter().map(|item| self.expression(frame, item)).collect()
            }
            Expr::Map(map, _) => {
                Shape::map(map.0.iter().map(|(key, value)| (&*key.name, self.expression(frame, value))))
            }
            Expr::Variable(variable, ..) => match variable.2.path.first() {
                Some(module) => {
                    self.global(imported(frame.unit, &module.name), &variable.1).unwrap_or_else(Shape::unknown)
                }
                None => self.variable(frame, &variable.1),
            },
            Expr::ThisPtr(_) => self.variable(frame, "this"),
            Expr::Stmt(block) => self.block(frame, block.statements()),
            Expr::FnCall(call, at) => self.call(frame, call, None, *at),
            Expr::Dot(..) | Expr::Index(..) => self.follow_chain(frame, expression),
            _ => Shape::default(),
        }
    }

    fn variable(&mut self, frame: &Frame<'a>, name: &str) -> Shape {
        let local = frame.variables.iter().rfind(|(known, _)| *known == name).map(|(_, shape)| shape.clone());
        local.or_else(|| self.global(frame.unit, name)).unwrap_or_else(|| {
            let is_function = frame.unit.ast.iter_functions().any(|function| function.name == name);
            if is_function { Shape::function(&frame.unit.path, name) } else { Shape::unknown() }
        })
    }

    fn follow_chain(&mut self, frame: &mut Frame<'a>, whole: &'a Expr) -> Shape {
        let (start, steps) = chain(whole);
        let mut value = self.expression(frame, start);
        for (done, step) in steps.iter().enumerate() {
            value = match *step {
                Step::Field(name) => value.field(name),
                Step::Index(index) => value.part(&self.expression(frame, index)),
                Step::Method(call, at) => self.call(frame, call, Some(value), at),
            };
            if matches!(step, Step::Method(call, _) if ADDING.contains(&&*call.name)) {
                frame.add_to(start, nested(&steps[..done], value.clone()));
            }
        }
        value
    }

    fn call(&mut self, frame: &mut Frame<'a>, call: &'a FnCallExpr, receiver: Option<Shape>, at: Position) -> Shape {
        let given: Vec<Shape> = call.args.iter().map(|argument| self.expression(frame, argument)).collect();
        let (name, is_method, this) = (call.name.as_str(), receiver.is_some(), receiver.unwrap_or_default());
        let unit = call.namespace.path.first().map_or(frame.unit, |module| imported(frame.unit, &module.name));
        if let Some(result) = self.enter(unit, name, &this, &given) {
            return result;
        }
        if let Some(member) = this.fields.get(name).filter(|member| !member.functions.is_empty()) {
            return self.apply(member, |_| given.clone());
        }
        let arguments: Vec<Shape> = is_method.then_some(this).into_iter().chain(given).collect();
        let hosted = (self.host)(&Call { name, arguments: &arguments, is_method, unit, at });
        hosted.unwrap_or_else(|| self.native(unit, name, arguments))
    }

    /// Most of the language's functions hand on some of their first argument.
    fn native(&mut self, unit: &Unit, name: &str, arguments: Vec<Shape>) -> Shape {
        let Some((first, rest)) = arguments.split_first() else { return Shape::unknown() };
        match name {
            "Fn" => first.texts.iter().map(|name| Shape::function(&unit.path, name)).collect(),
            "call" => self.apply(first, |_| rest.to_vec()),
            "curry" => {
                // Captured functions lose their own captures, or closures could nest without end.
                let plain =
                    |shape: &Shape| Shape { functions: shape.functions.iter().map(shallow).collect(), ..shape.clone() };
                let bind = |own: &Function| Function {
                    bound: own.bound.iter().chain(rest).map(plain).collect(),
                    ..own.clone()
                };
                Shape { functions: first.functions.iter().map(bind).collect(), ..Shape::default() }
            }
            "values" => first.any_part(),
            "get" | "remove" => rest.iter().map(|index| first.part(index)).collect(),
            "get_path" | "pluck" => rest.iter().map(|paths| first.at(paths)).collect(),
            "parse_json" | "parse_yaml" | "reshape" => Shape::unknown(),
            "len" | "count" | "-" => Shape::default(),
            _ if ["+", "merged", "plus"].contains(&name) || ADDING.contains(&name) => arguments.into_iter().collect(),
            _ => {
                let made: Shape =
                    rest.iter().map(|each| self.apply(each, |count| vec![first.clone(); count])).collect();
                if ["map", "find_map", "reduce"].contains(&name) { made } else { first.clone() }
            }
        }
    }

    /// Calls each function that `callee` may be. `arguments` is told how many more it takes.
    fn apply(&mut self, callee: &Shape, arguments: impl Fn(usize) -> Vec<Shape>) -> Shape {
        let mut result = Shape::default();
        for Function { file, name, bound } in &callee.functions {
            let Some(unit) = self.bodies.iter().map(|body| body.unit).find(|unit| unit.path == *file) else { continue };
            let own = unit.ast.iter_functions().find(|own| own.name == name);
            let is_own = own.is_some();
            let more = own.map_or(1, |own| own.params.len().saturating_sub(bound.len()));
            let (this, arguments) = (arguments(1).pop().unwrap_or_default(), [bound.clone(), arguments(more)].concat());
            let call = Call { name, arguments: &arguments, is_method: false, unit, at: Position::NONE };
            let made = if is_own { self.enter(unit, name, &this, &arguments) } else { (self.host)(&call) };
            result.join(made.unwrap_or_else(Shape::unknown));
        }
        result
    }
}

/// The methods that put their arguments into their receiver.
const ADDING: [&str; 5] = ["push", "append", "insert", "mixin", "fill_with"];

fn shallow(function: &Function) -> Function {
    let bound = function.bound.iter().map(|shape| Shape { functions: Default::default(), ..shape.clone() });
    Function { bound: bound.collect(), ..function.clone() }
}

/// `global::` and any other name that was not imported mean the file itself.
fn imported<'a>(unit: &'a Unit, module: &str) -> &'a Unit {
    unit.imports.iter().find(|(name, _)| name == module).map_or(unit, |(_, imported)| imported)
}

/// What has `value` at the end of these steps.
fn nested(steps: &[Step], value: Shape) -> Shape {
    steps.iter().rev().fold(value, |inner, step| match step {
        Step::Field(name) => Shape::map([(*name, inner)]),
        // One more entry leaves the fields that are known as they are.
        _ => Shape { has_more: inner.has_more || inner.is_unknown, is_unknown: false, ..inner },
    })
}
