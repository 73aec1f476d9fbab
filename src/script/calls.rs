//! The calls in a file's syntax tree: visiting them, and renaming those that a module makes of its own functions.

use std::sync::Arc;

use rhai::{AST, ASTNode, Expr, FnAccess, FnCallExpr, Module, Position, ScriptFuncDef, Stmt};

use crate::object::Diagnostic;

/// Visits each call in a file: the call, its place, and whether it is a method's.
pub fn for_each_call(ast: &AST, mut visit: impl FnMut(&FnCallExpr, Position, bool)) {
    ast.walk(&mut |path: &[ASTNode]| {
        match path.last() {
            Some(ASTNode::Expr(Expr::FnCall(call, at)) | ASTNode::Stmt(Stmt::FnCall(call, at))) => {
                visit(call, *at, false)
            }
            Some(ASTNode::Expr(Expr::MethodCall(call, at))) => visit(call, *at, true),
            _ => {}
        }
        true
    });
}

/// Rhai remembers which function a name meant, without regard to the file that the call is in. So that a module and
/// its importer can each have a function of one name, the module's calls to its own get names that nobody else has.
pub fn with_own_calls_renamed(
    ast: &AST,
    text: &str,
    path: &str,
    parse: impl Fn(&str) -> Result<AST, Diagnostic>,
) -> Result<AST, Diagnostic> {
    let suffix: String = format!("/{path}").chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).collect();
    let (mut ends, mut called) = (Vec::new(), Vec::new());
    for_each_call(ast, |call, at, is_method| {
        let is_own = |own: &Arc<ScriptFuncDef>| own.name == call.name && own.params.len() == call.args.len();
        if !is_method && !call.is_qualified() && ast.iter_fn_def().any(is_own) {
            called.push(call.name.clone());
            ends.extend(at.line().zip(at.position()).map(|(line, column)| (line - 1, column - 1 + call.name.len())));
        }
    });
    if ends.is_empty() {
        return Ok(ast.clone());
    }
    ends.sort_unstable();
    ends.dedup();
    let mut lines: Vec<String> = text.split('\n').map(String::from).collect();
    for (line, column) in ends.into_iter().rev() {
        if let Some((at, _)) = lines[line].char_indices().nth(column) {
            lines[line].insert_str(at, &suffix);
        }
    }
    let mut renamed = parse(&lines.join("\n"))?;
    let mut twins = Module::new();
    for own in renamed.iter_fn_def().filter(|own| called.contains(&own.name)) {
        let name = format!("{}{suffix}", own.name).into();
        twins.set_script_fn(ScriptFuncDef { name, access: FnAccess::Private, ..(**own).clone() });
    }
    renamed.combine(AST::new_from_module(twins));
    Ok(renamed)
}
