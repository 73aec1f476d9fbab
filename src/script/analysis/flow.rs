//! Walks all the code that a function can reach, taking every branch, with shapes in place of values.

use std::collections::{BTreeMap, BTreeSet};

use rhai::{ASTFlags, Expr, FnPtr, Position, Stmt};

use super::Focus;
use super::shape::{Function, Shape, Sort};
use super::sites::{Evidence, Sites, Slip};
use super::syntax::{FileId, Program, Spot, Step, chain};
use crate::kinds::Registry;
use crate::object::nearest;
use crate::script::controls::Controls;
use crate::script::needs::Need;

const MOST_STEPS: usize = 500_000;
const DEEPEST_CALL: usize = 48;

/// A function, by its file and its place among that file's.
pub type FunctionId = (FileId, usize);

pub struct Flow<'a> {
    pub program: &'a Program<'a>,
    /// `None` if only the needs are wanted.
    pub kinds: Option<&'a Registry>,
    /// The script that is being followed, and its main file. `None` for code that no script reaches.
    pub script: Option<(&'a Controls, FileId)>,
    pub subject: Shape,
    pub is_in_rule: bool,
    pub needs: Vec<Need>,
    pub sites: Sites,
    pub focus: Option<Focus>,
    pub entered: BTreeSet<FunctionId>,
    /// Whether the code has asked for the kind or the type of something.
    pub tells_apart: bool,
    /// All that the code has given to `remember`, and what an earlier walk has found of that.
    pub remembered: Shape,
    pub recalled: Option<Shape>,
    /// Some code was not followed, because there was too much.
    pub is_cut_short: bool,
    /// The variables at the top of each file.
    globals: BTreeMap<FileId, Vec<Variable<'a>>>,
    /// By the arguments, of which `this` is the last.
    results: BTreeMap<(FunctionId, bool, Vec<Shape>), Shape>,
    stack: Vec<FunctionId>,
    steps: usize,
}

#[derive(Clone, PartialEq)]
pub struct Variable<'a> {
    pub name: &'a str,
    pub shape: Shape,
    is_constant: bool,
}

pub struct Frame<'a> {
    pub file: FileId,
    variables: Vec<Variable<'a>>,
    returned: Shape,
    /// Inside one of several reads that `??` chooses between.
    pub is_alternative: bool,
}

impl<'a> Frame<'a> {
    fn new(file: FileId) -> Self {
        Self { file, variables: Vec::new(), returned: Shape::default(), is_alternative: false }
    }

    pub fn spot(&self, at: Position) -> Spot {
        Spot { file: self.file, at }
    }

    fn declare(&mut self, name: &'a str, shape: Shape) {
        self.variables.push(Variable { name, shape, is_constant: false });
    }

    pub fn held(&mut self, name: &str) -> Option<&mut Shape> {
        self.variables.iter_mut().rfind(|known| known.name == name).map(|known| &mut known.shape)
    }
}

impl<'a> Flow<'a> {
    pub fn new(program: &'a Program<'a>, kinds: Option<&'a Registry>) -> Self {
        let (subject, needs, sites, entered, globals, results, stack) = Default::default();
        let [is_in_rule, tells_apart, is_cut_short] = [false; 3];
        Self {
            program,
            kinds,
            script: None,
            subject,
            is_in_rule,
            needs,
            sites,
            focus: None,
            entered,
            tells_apart,
            is_cut_short,
            remembered: Shape::default(),
            recalled: None,
            globals,
            results,
            stack,
            steps: 0,
        }
    }

    pub fn find(&self, file: FileId, name: &str, arguments: usize) -> Option<FunctionId> {
        let mut functions = self.program.files[file].functions.iter();
        functions.position(|body| body.name == name && body.parameters.len() == arguments).map(|at| (file, at))
    }

    pub fn enter(&mut self, id: FunctionId, this: &Shape, arguments: &[Shape]) -> Shape {
        let key = (id, self.is_in_rule, arguments.iter().chain([this]).cloned().collect::<Vec<_>>());
        if let Some(known) = self.results.get(&key) {
            return known.clone();
        }
        // A second round shows what a function that calls itself hands down.
        if self.stack.iter().filter(|outer| **outer == id).count() > 1 {
            return Shape::default();
        }
        if self.stack.len() > DEEPEST_CALL {
            self.is_cut_short = true;
            return Shape::unknown();
        }
        let (body, mut frame) = (&self.program.files[id.0].functions[id.1], Frame::new(id.0));
        let names = body.parameters.iter().map(String::as_str).chain(["this"]);
        names.zip(key.2.clone()).for_each(|(name, shape)| frame.declare(name, shape));
        self.entered.insert(id);
        self.stack.push(id);
        let last = self.block(&mut frame, &body.statements);
        self.stack.pop();
        frame.returned.join(&last);
        self.results.insert(key, frame.returned.clone());
        frame.returned
    }

    pub fn globals(&mut self, file: FileId) -> &[Variable<'a>] {
        if !self.globals.contains_key(&file) {
            self.globals.insert(file, Vec::new());
            let mut frame = Frame::new(file);
            self.program.files[file].ast.statements().iter().for_each(|it| drop(self.statement(&mut frame, it)));
            self.globals.insert(file, frame.variables);
        }
        &self.globals[&file]
    }

    fn block(&mut self, frame: &mut Frame<'a>, statements: &'a [Stmt]) -> Shape {
        let outer = frame.variables.len();
        let last = statements.iter().fold(Shape::of(Sort::Unit), |_, statement| self.statement(frame, statement));
        frame.variables.truncate(outer);
        last
    }

    /// Twice if the first round changed a variable, which the next may use. `declared` start afresh in each.
    fn repeat(&mut self, frame: &mut Frame<'a>, declared: &[(&'a str, Shape)], body: &'a [Stmt]) -> Shape {
        let before = frame.variables.clone();
        for _ in 0..2 {
            declared.iter().for_each(|(name, shape)| frame.declare(name, shape.clone()));
            self.block(frame, body);
            frame.variables.truncate(before.len());
            if frame.variables == before {
                break;
            }
        }
        Shape::unknown()
    }

    fn statement(&mut self, frame: &mut Frame<'a>, statement: &'a Stmt) -> Shape {
        match statement {
            Stmt::If(flow, _) => {
                self.value(frame, &flow.expr);
                [&flow.body, &flow.branch].map(|block| self.block(frame, block.statements())).into_iter().collect()
            }
            Stmt::TryCatch(flow, _) => {
                let (outer, tried) = (frame.variables.len(), self.block(frame, flow.body.statements()));
                if let Expr::Variable(caught, ..) = &flow.expr {
                    let [message, reason, code] = [Sort::Text, Sort::Text, Sort::Number].map(Shape::of);
                    let refusal = Shape::record([("message", message), ("reason", reason), ("code", code)]);
                    frame.declare(&caught.1, refusal.with(&Shape::unknown()));
                }
                let handled = self.block(frame, flow.branch.statements());
                frame.variables.truncate(outer);
                tried.with(&handled)
            }
            Stmt::Switch(switch, _) => {
                let tested = self.value(frame, &switch.0);
                self.note_comparison(&tested);
                switch.1.expressions.iter().for_each(|case| drop(self.value(frame, &case.lhs)));
                let unmatched = switch.1.def_case.is_none().then(|| Shape::of(Sort::Unit));
                switch.1.expressions.iter().map(|case| self.expression(frame, &case.rhs)).chain(unmatched).collect()
            }
            Stmt::While(flow, _) | Stmt::Do(flow, ..) => {
                self.value(frame, &flow.expr);
                let result = self.repeat(frame, &[], flow.body.statements());
                self.value(frame, &flow.expr);
                result
            }
            Stmt::For(walk, _) => {
                let walked = self.value(frame, &walk.2.expr);
                let counter = walk.1.iter().map(|counter| (counter.name.as_str(), Shape::of(Sort::Number)));
                let item = (walk.0.name.as_str(), walked.indexed(&Shape::of(Sort::Number)));
                self.repeat(frame, &counter.chain([item]).collect::<Vec<_>>(), walk.2.body.statements())
            }
            Stmt::Var(variable, flags, _) => {
                let (shape, is_constant) = (self.value(frame, &variable.1), flags.contains(ASTFlags::CONSTANT));
                frame.variables.push(Variable { name: &variable.0.name, shape, is_constant });
                Shape::of(Sort::Unit)
            }
            Stmt::Assignment(assignment) => {
                let operator = assignment.0.get_op_assignment_info().map(|(.., operator)| operator);
                self.assign(frame, &assignment.1.lhs, operator, &assignment.1.rhs);
                Shape::of(Sort::Unit)
            }
            Stmt::Return(value, flags, _) => {
                let value = value.as_ref().map_or(Shape::of(Sort::Unit), |value| self.expression(frame, value));
                // With this flag it is a `throw`.
                if !flags.contains(ASTFlags::BREAK) {
                    frame.returned.join(&value);
                }
                Shape::default()
            }
            Stmt::FnCall(call, at) => self.call(frame, call, None, *at),
            Stmt::Block(block) => self.block(frame, block.statements()),
            Stmt::Expr(value) | Stmt::BreakLoop(Some(value), ..) => self.expression(frame, value),
            _ => Shape::default(),
        }
    }

    /// An expression whose result is used.
    pub fn value(&mut self, frame: &mut Frame<'a>, expression: &'a Expr) -> Shape {
        let shape = self.expression(frame, expression);
        self.used(shape)
    }

    pub fn used(&mut self, mut shape: Shape) -> Shape {
        if let Some((spot, function)) = shape.void.take().filter(|_| shape.is_unset()) {
            let slip = Slip::new(Evidence::Certain, format!("`{function}` changes its value in place, and returns ()"));
            let copy = if function.starts_with("sort") { ", or take a sorted copy with `order_by`" } else { "" };
            self.sites.slip(
                spot,
                &function,
                slip.remedy(format!("call it as a statement, and then use the variable{copy}")),
            );
        }
        shape
    }

    fn expression(&mut self, frame: &mut Frame<'a>, expression: &'a Expr) -> Shape {
        self.steps += 1;
        if self.steps > MOST_STEPS {
            self.is_cut_short = true;
            return Shape::unknown();
        }
        match expression {
            Expr::Unit(_) => Shape::of(Sort::Unit),
            Expr::BoolConstant(..) => Shape::of(Sort::Flag),
            Expr::IntegerConstant(..) | Expr::FloatConstant(..) => Shape::of(Sort::Number),
            Expr::CharConstant(character, at) => Shape::text(&character.to_string(), Some(frame.spot(*at))),
            Expr::StringConstant(text, at) => Shape::text(text, Some(frame.spot(*at))),
            Expr::DynamicConstant(constant, _) => match constant.read_lock::<FnPtr>() {
                Some(pointer) => function(frame.file, pointer.fn_name()),
                None => Shape::unknown(),
            },
            Expr::InterpolatedString(parts, _) => {
                parts.iter().fold(Shape::text("", None), |start, part| start.spliced(&self.value(frame, part)))
            }
            Expr::Array(items, _) => Shape::tuple(items.iter().map(|item| self.value(frame, item)).collect()),
            Expr::Map(map, _) => map.0.iter().fold(Shape::of(Sort::Map), |all, (key, value)| {
                all.with(&Shape::entry(&key.name, Some(frame.spot(key.pos)), self.value(frame, value)))
            }),
            Expr::And(tests, _) | Expr::Or(tests, _) => {
                tests.iter().for_each(|test| drop(self.value(frame, test)));
                Shape::of(Sort::Flag)
            }
            Expr::Coalesce(choices, _) => {
                let is_read = |choice: &&Expr| matches!(chain(choice).1.last(), Some(Step::Field(..)));
                let outer = frame.is_alternative;
                frame.is_alternative |= choices.iter().filter(is_read).count() > 1;
                let any = choices.iter().map(|choice| self.value(frame, choice)).collect();
                frame.is_alternative = outer;
                any
            }
            Expr::Variable(variable, _, at) => match variable.2.path.first() {
                Some(module) => self.exported(&module.name, &variable.1, frame.spot(*at)),
                None => self.variable(frame, &variable.1, frame.spot(*at)),
            },
            Expr::ThisPtr(_) => frame.held("this").map_or_else(Shape::unknown, |this| this.clone()),
            Expr::Stmt(block) => self.block(frame, block.statements()),
            Expr::FnCall(call, at) => self.call(frame, call, None, *at),
            Expr::Dot(..) | Expr::Index(..) => self.follow_chain(frame, expression),
            _ => Shape::unknown(),
        }
    }

    fn variable(&mut self, frame: &mut Frame<'a>, name: &str, spot: Spot) -> Shape {
        if let Some(local) = frame.held(name) {
            return local.clone();
        }
        let file = &self.program.files[frame.file];
        let globals = self.globals(frame.file);
        let global = globals.iter().rfind(|known| known.name == name);
        if let Some(constant) = global.filter(|it| it.is_constant) {
            return constant.shape.clone();
        }
        if file.functions.iter().any(|body| body.name == name) {
            return function(frame.file, name);
        }
        let visible = frame.variables.iter().chain(globals.iter().filter(|it| it.is_constant)).map(|it| it.name);
        let slip = Slip::new(Evidence::Certain, format!("there is no variable `{name}`"));
        let slip = match global {
            Some(_) => slip.remedy("a function sees only the `const`s at the top of its file; make it one"),
            None => slip.meant(nearest(name, visible.filter(|it| *it != "this"))).remedy("declare it with `let`"),
        };
        if !file.has_dynamic_scope {
            self.sites.slip(spot, name, slip);
        }
        Shape::unknown()
    }

    /// `module::name`.
    fn exported(&mut self, module: &str, name: &str, spot: Spot) -> Shape {
        let imported = self.program.imported(spot.file, module);
        let offered = imported.map(|file| &self.program.files[file].unit.module);
        let held = self.globals(imported.unwrap_or(spot.file)).iter().rfind(|known| known.name == name);
        let shape = held.map(|held| held.shape.clone());
        let slip = match offered {
            Some(offered) if !offered.contains_var(name) => {
                Slip::new(Evidence::Certain, format!("`{module}` exports no `{name}`"))
                    .meant(nearest(name, offered.iter_var().map(|(name, _)| name)))
                    .remedy(format!("declare it there with `export const {name}`"))
            }
            None if module != "global" => Slip::new(Evidence::Certain, format!("no module is imported as `{module}`"))
                .remedy(format!("add: import \"lib/{module}\" as {module};")),
            _ => return shape.unwrap_or_else(Shape::unknown),
        };
        self.sites.slip(spot, name, slip);
        Shape::unknown()
    }
}

pub fn function(file: FileId, name: &str) -> Shape {
    Shape::functions([Function { file, name: name.into(), bound: Vec::new() }])
}
