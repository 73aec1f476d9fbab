//! Which lines of scripts have run. Rhai has no cheap hook for that, so a call is written into the text before each
//! line's first statement.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use rhai::{ASTNode, Expr, FuncRegistration, INT, Module, Position, Stmt, StmtBlock};
use serde::Serialize;

use super::as_written::{self, functions_of, visit};
use super::layers;

const PROBE: &str = "__ran";

/// What Rhai calls each file, and for each line on which a statement starts, whether one has run.
static FILES: Mutex<Vec<(String, BTreeMap<usize, bool>)>> = Mutex::new(Vec::new());

#[derive(Serialize)]
pub struct FileCoverage {
    pub file: String,
    /// On which a statement starts, inside a function.
    pub lines: usize,
    pub missed: Vec<usize>,
}

/// Of the files that have been compiled since the last call, in order.
pub fn take() -> Vec<FileCoverage> {
    let mut files = BTreeMap::<String, FileCoverage>::new();
    for (source, lines) in std::mem::take(&mut *FILES.lock()) {
        for ((file, line), has_run) in lines.into_iter().map(|(line, has_run)| (layers::place(&source, line), has_run))
        {
            let covered =
                files.entry(file.into()).or_insert(FileCoverage { file: file.into(), lines: 0, missed: Vec::new() });
            covered.lines += 1;
            covered.missed.extend((!has_run).then_some(line));
        }
    }
    files.into_values().collect()
}

pub fn functions() -> Module {
    let mut module = Module::new();
    FuncRegistration::new(PROBE).with_volatility(true).set_into_module(&mut module, |file: INT, line: INT| {
        let mut files = FILES.lock();
        let known = files.get_mut(file as usize).and_then(|(_, lines)| lines.get_mut(&(line as usize)));
        known.into_iter().for_each(|has_run| *has_run = true);
    });
    module
}

/// The same script, on the same lines, which notes the lines that run.
pub fn instrument(source: &str, text: &str) -> String {
    let mut lines: Vec<Vec<char>> = text.split('\n').map(|line| line.chars().collect()).collect();
    // By the line that each stands for: the line and the offset at which it goes.
    let mut probes = BTreeMap::<usize, (usize, usize)>::new();
    for (function, statements) in functions_of(&as_written::parse(text)) {
        let mut add = |brace: Position, statements: &[Stmt]| {
            for (line, at) in places(&lines, brace, statements) {
                probes.entry(line).and_modify(|first| *first = at.min(*first)).or_insert(at);
            }
        };
        add(function.body.start_position(), &statements);
        visit(&statements, |node| blocks_of(node).into_iter().for_each(|it| add(it.position(), it.statements())));
    }
    let mut files = FILES.lock();
    let file = files.iter().position(|(known, _)| known == source).unwrap_or_else(|| {
        files.push((source.into(), probes.keys().map(|line| (*line, false)).collect()));
        files.len() - 1
    });
    let mut probes: Vec<_> = probes.into_iter().map(|(line, at)| (at, line)).collect();
    probes.sort_unstable();
    for ((row, offset), line) in probes.into_iter().rev() {
        lines[row - 1].splice(offset..offset, format!("{PROBE}({file}, {line});").chars());
    }
    lines.iter().map(String::from_iter).collect::<Vec<_>>().join("\n")
}

fn blocks_of<'a>(node: &ASTNode<'a>) -> Vec<&'a StmtBlock> {
    match node {
        ASTNode::Stmt(Stmt::If(flow, _) | Stmt::TryCatch(flow, _)) => vec![&flow.body, &flow.branch],
        ASTNode::Stmt(Stmt::While(flow, _) | Stmt::Do(flow, ..)) => vec![&flow.body],
        ASTNode::Stmt(Stmt::For(walk, _)) => vec![&walk.2.body],
        ASTNode::Stmt(Stmt::Block(block)) | ASTNode::Expr(Expr::Stmt(block)) => vec![block],
        _ => Vec::new(),
    }
}

/// For each statement of a block, its line and a place before it where another can go. There are none unless the block
/// has braces, which that of `else if` or of `|x| x + 1` lacks.
fn places(lines: &[Vec<char>], brace: Position, statements: &[Stmt]) -> Vec<(usize, (usize, usize))> {
    let opened = brace.line().zip(brace.position()).filter(|(line, column)| {
        let before = lines[line - 1].get(..*column).unwrap_or_default();
        before.ends_with(&['{']) && !before.ends_with(&['$', '{'])
    });
    let Some(opened) = opened else { return Vec::new() };
    let place = |(index, statement): (usize, &Stmt)| {
        // A statement's own position may be that of an operator in its middle.
        let mut all = Vec::new();
        visit(std::slice::from_ref(statement), |node| {
            all.extend(node.position().line().zip(node.position().position()))
        });
        let (line, column) = all.into_iter().min()?;
        let start = lines[line - 1].get(..column - 1)?.iter().rposition(|it| ";}".contains(*it)).map_or(0, |at| at + 1);
        let before = lines[..line - 1].iter().rev().find_map(|line| line.iter().rfind(|it| !it.is_whitespace()));
        let is_continued = start == 0 && before == Some(&'(');
        (index == 0 || !is_continued).then_some((line, if index == 0 { opened } else { (line, start) }))
    };
    statements.iter().enumerate().filter_map(place).collect()
}
