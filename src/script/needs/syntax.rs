//! Rhai's syntax tree in the forms that are easier to walk.

use rhai::{AST, ASTFlags, ASTNode, Expr, FnCallExpr, Module, Position, ScriptFuncDef, Stmt};

use crate::script::compile::Unit;

pub struct Body<'a> {
    pub unit: &'a Unit,
    pub function: &'a ScriptFuncDef,
    pub statements: Vec<Stmt>,
}

/// Every function of a file and of its imports, closures among them.
pub fn bodies(main: &Unit) -> Vec<Body<'_>> {
    let functions = main.files().into_iter().flat_map(|unit| unit.ast.iter_fn_def().map(move |own| (unit, own)));
    let bodies = functions.map(|(unit, function)| {
        // Rhai shows a function's statements only to a walk.
        let (mut alone, mut statements) = (Module::new(), Vec::new());
        alone.set_script_fn(function.clone());
        AST::new_from_module(alone).walk(&mut |path: &[ASTNode]| {
            if let [ASTNode::Stmt(statement)] = path {
                statements.push((*statement).clone());
            }
            true
        });
        Body { unit, function, statements }
    });
    bodies.collect()
}

pub enum Step<'a> {
    Field(&'a str),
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
            Expr::Property(property, _) => Step::Field(&property.2),
            Expr::StringConstant(name, _) => Step::Field(name),
            Expr::MethodCall(call, at) => Step::Method(call, *at),
            index => Step::Index(index),
        });
        link = rest;
    }
    (&first.lhs, steps)
}
