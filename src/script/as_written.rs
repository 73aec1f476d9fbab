//! A script's syntax tree as it is written, for what looks at a script and doesn't run it.

use std::sync::LazyLock;

use rhai::{AST, ASTNode, Engine, Module, OptimizationLevel, Stmt};

use super::limits::DEEPEST_EXPRESSION;

/// The optimiser folds constants, and with them the places of their keys.
static PARSER: LazyLock<Engine> = LazyLock::new(|| {
    let mut engine = Engine::new_raw();
    engine.set_optimization_level(OptimizationLevel::None).set_max_expr_depths(DEEPEST_EXPRESSION, DEEPEST_EXPRESSION);
    engine
});

/// Empty for a text that doesn't parse, which the compiler reports.
pub fn parse(text: &str) -> AST {
    PARSER.compile(text).unwrap_or_default()
}

/// Each function of a file with its statements, which Rhai shows only to a walk.
pub fn functions_of(ast: &AST) -> Vec<(rhai::Shared<rhai::ScriptFuncDef>, Vec<Stmt>)> {
    let with_statements = |function: &rhai::Shared<rhai::ScriptFuncDef>| {
        let (mut alone, mut statements) = (Module::new(), Vec::new());
        alone.set_script_fn(function.clone());
        AST::new_from_module(alone).walk(&mut |path: &[ASTNode]| {
            if let [ASTNode::Stmt(statement)] = path {
                statements.push((*statement).clone());
            }
            true
        });
        (function.clone(), statements)
    };
    ast.iter_fn_def().map(with_statements).collect()
}

/// Visits each statement and expression, at any depth.
pub fn visit(statements: &[Stmt], mut visitor: impl FnMut(&ASTNode)) {
    for statement in statements {
        statement.walk(&mut Vec::new(), &mut |path: &[ASTNode]| {
            path.last().into_iter().for_each(&mut visitor);
            true
        });
    }
}
