//! The files under analysis, parsed as they are written, in forms that are easy to walk.

use foldhash::HashSet;
use rhai::{AST, ASTFlags, ASTNode, Expr, FnCallExpr, Position, Stmt};

use crate::script::as_written::{self, functions_of, visit};
use crate::script::compile::Unit;

/// The methods that put their arguments into their receiver.
pub const ADDING: [&str; 7] = ["push", "append", "insert", "mixin", "fill_with", "set", "pad"];

/// A place in `Program::files`.
pub type FileId = usize;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Spot {
    pub file: FileId,
    pub at: Position,
}

pub struct Program<'a> {
    pub files: Vec<File<'a>>,
}

pub struct File<'a> {
    pub unit: &'a Unit,
    pub ast: AST,
    /// Closures are among them, each with the variables that it captures as its first parameters.
    pub functions: Vec<Body>,
    /// Every key that the text gives to a map.
    pub keys: HashSet<String>,
    /// The variables that some closure changes.
    pub changed_by_closures: HashSet<String>,
    /// Whether a function may see its caller's variables, as `f!()` lets it.
    pub has_dynamic_scope: bool,
}

pub struct Body {
    pub name: String,
    pub parameters: Vec<String>,
    pub statements: Vec<Stmt>,
    pub changes_this: bool,
}

impl Body {
    pub fn is_closure(&self) -> bool {
        !rhai::is_valid_identifier(&self.name)
    }
}

impl<'a> Program<'a> {
    /// Of these files and all that they import.
    pub fn of(units: impl IntoIterator<Item = &'a Unit>) -> Self {
        let mut files: Vec<File> = Vec::new();
        for unit in units.into_iter().flat_map(Unit::files) {
            if files.iter().all(|file| file.unit.label != unit.label) {
                files.push(File::new(unit));
            }
        }
        Self { files }
    }

    pub fn id_of(&self, unit: &Unit) -> FileId {
        self.files.iter().position(|file| file.unit.label == unit.label).expect("the program was made of this file")
    }

    /// `None` for `global::`, and for any other name that was not imported.
    pub fn imported(&self, by: FileId, module: &str) -> Option<FileId> {
        self.files[by].unit.imports.iter().find(|(name, _)| name == module).map(|(_, unit)| self.id_of(unit))
    }
}

impl<'a> File<'a> {
    fn new(unit: &'a Unit) -> Self {
        let ast = as_written::parse(&unit.text);
        let (keys, changed_by_closures) = Default::default();
        let mut file = Self { unit, ast, functions: Vec::new(), keys, changed_by_closures, has_dynamic_scope: false };
        for (function, statements) in functions_of(&file.ast) {
            let mut changed = Vec::new();
            visit(&statements, |node| changed.extend(changed_by(node)));
            let body = Body {
                name: function.name.to_string(),
                parameters: function.params.iter().map(ToString::to_string).collect(),
                changes_this: changed.iter().any(|name| name == "this"),
                statements,
            };
            file.changed_by_closures.extend(changed.into_iter().filter(|_| body.is_closure()));
            file.functions.push(body);
        }
        file.functions.sort_by_key(|body| (body.is_closure(), body.statements.first().map(Stmt::position)));
        for statements in file.functions.iter().map(|body| &body.statements[..]).chain([file.ast.statements()]) {
            visit(statements, |node| {
                file.keys.extend(keys_given_by(node));
                file.has_dynamic_scope |=
                    call_in(node).is_some_and(|call| call.capture_parent_scope || call.name == "is_def_var");
            });
        }
        file
    }
}

fn call_in<'a>(node: &ASTNode<'a>) -> Option<&'a FnCallExpr> {
    match node {
        ASTNode::Expr(Expr::FnCall(call, _) | Expr::MethodCall(call, _)) | ASTNode::Stmt(Stmt::FnCall(call, _)) => {
            Some(call)
        }
        _ => None,
    }
}

/// The variable that a node assigns to, or adds to.
fn changed_by(node: &ASTNode) -> Option<String> {
    let adds = |step: &Step| matches!(step, Step::Method(call, _) if ADDING.contains(&&*call.name));
    let target = match node {
        ASTNode::Stmt(Stmt::Assignment(assignment)) => chain(&assignment.1.lhs).0,
        ASTNode::Expr(whole) => Some(chain(whole)).filter(|(_, steps)| steps.iter().any(adds))?.0,
        _ => return None,
    };
    variable_name(target).map(String::from)
}

fn keys_given_by(node: &ASTNode) -> Vec<String> {
    match node {
        ASTNode::Expr(Expr::Map(map, _)) => map.0.iter().map(|(key, _)| key.name.to_string()).collect(),
        ASTNode::Stmt(Stmt::Assignment(assignment)) => match chain(&assignment.1.lhs).1.last() {
            Some(Step::Field(name, _)) => vec![(*name).into()],
            _ => Vec::new(),
        },
        _ => Vec::new(),
    }
}

pub fn variable_name(expression: &Expr) -> Option<&str> {
    match expression {
        Expr::Variable(variable, ..) if variable.2.is_empty() => Some(&variable.1),
        Expr::ThisPtr(_) => Some("this"),
        _ => None,
    }
}

pub enum Step<'a> {
    Field(&'a str, Position),
    Index(&'a Expr),
    Method(&'a FnCallExpr, Position),
}

/// `a.b[c].d()` as its start and its steps. Rhai nests such a chain to the right.
pub fn chain(whole: &Expr) -> (&Expr, Vec<Step<'_>>) {
    let (Expr::Dot(first, ..) | Expr::Index(first, ..)) = whole else { return (whole, Vec::new()) };
    let (mut steps, mut link) = (Vec::new(), Some(whole));
    while let Some(this @ (Expr::Dot(pair, flags, _) | Expr::Index(pair, flags, _))) = link {
        let is_index = matches!(this, Expr::Index(..));
        let (step, rest) = match &pair.rhs {
            Expr::Dot(next, ..) | Expr::Index(next, ..) if !(is_index && flags.contains(ASTFlags::BREAK)) => {
                (&next.lhs, Some(&pair.rhs))
            }
            last => (last, None),
        };
        steps.push(match step {
            Expr::Property(property, at) => Step::Field(&property.2, *at),
            Expr::StringConstant(name, at) => Step::Field(name, *at),
            Expr::MethodCall(call, at) => Step::Method(call, *at),
            index => Step::Index(index),
        });
        link = rest;
    }
    (&first.lhs, steps)
}
