//! Lays one script over another, as `EXTENDS` asks.
//!
//! Their texts become one, in which each replaced function and constant has another name. So every call, the lower
//! layer's too, reaches the replacement, and `base::` reaches the original. Each layer keeps its lines.

use std::borrow::Cow;
use std::collections::BTreeSet;

use regex::{Captures, Regex};
use rhai::{AST, ASTFlags, ASTNode, Expr, Position, Stmt};

use crate::object::{Diagnostic, nearest};

/// `base1_` takes the place of `base::`, and must be as long.
const MOST_LAYERS: usize = 10;

#[derive(Clone)]
pub struct Layer {
    /// From the controllers folder, as in `lib/pods.rhai`.
    pub path: String,
    /// The file as messages name it.
    pub label: String,
    pub text: Cow<'static, str>,
    pub is_built_in: bool,
    /// Whether it says `EXTENDS`.
    pub extends: bool,
    /// How many lines of the whole come before its first.
    pub start: usize,
    /// Its functions and constants that replace nothing, each with the nearest that it could have replaced.
    pub additions: Vec<(String, Position, Option<String>)>,
}

impl Layer {
    pub fn new(path: &str, label: String, text: Cow<'static, str>, is_built_in: bool) -> Self {
        Self { path: path.into(), label, text, is_built_in, extends: false, start: 0, additions: Vec::new() }
    }

    pub fn at(&self, position: Position, message: impl Into<String>) -> Diagnostic {
        let diagnostic = Diagnostic::new(&self.label, message);
        let Some(line) = position.line() else { return diagnostic };
        diagnostic.at(line, position.position().unwrap_or(1), Some(&self.text))
    }
}

/// What Rhai is told that the whole is called. It hands that back with each call and error, for `place` to read.
pub fn source_of(layers: &[Layer]) -> String {
    let later = layers[1..].iter().map(|layer| format!("\0{}\0{}", layer.start, layer.label));
    [layers[0].label.clone()].into_iter().chain(later).collect()
}

/// The label of the file that a line of the whole comes from, and its line there.
pub fn place(source: &str, line: usize) -> (&str, usize) {
    let mut parts = source.split('\0');
    let mut found = (parts.next().unwrap_or_default(), line);
    while let Some((start, label)) = parts.next().and_then(|start| start.parse().ok()).zip(parts.next()) {
        found = line.checked_sub(start).filter(|own| *own > 0).map_or(found, |own| (label, own));
    }
    found
}

/// The layers as one script.
#[derive(Default)]
pub struct Stacked {
    pub text: Cow<'static, str>,
    /// The constants that are replaced. Others may be derived from them before their new values are known, so the whole is
    /// run once to learn those, and then once more with `with_final_values`.
    pub replaced: BTreeSet<String>,
}

impl Stacked {
    /// It exports each replaced constant as `final_NAME`.
    pub fn exporting_final_values(&self) -> String {
        let exports = self.replaced.iter().map(|name| format!("export const final_{name} = {name};"));
        [self.text.to_string()].into_iter().chain(exports).collect()
    }

    /// Where a lower layer declares a replaced constant, it takes that from `final_NAME`.
    pub fn with_final_values(&self, text: &str) -> String {
        let take = |text: String, name| {
            pattern(&format!(r"const {name} = base\d_{name};"))
                .replace_all(&text, format!("const {name} = final_{name};"))
                .into()
        };
        self.replaced.iter().fold(text.into(), take)
    }
}

fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("only names are put into these patterns")
}

/// A function with its number of parameters, or else a constant.
#[derive(PartialEq)]
struct Item(String, Option<usize>);

fn items_of(ast: &AST) -> Vec<(Item, Position)> {
    let functions = ast.iter_fn_def().filter(|function| rhai::is_valid_identifier(&function.name));
    let functions = functions.map(|it| (Item(it.name.to_string(), Some(it.params.len())), it.body.start_position()));
    let constants = ast.statements().iter().filter_map(|statement| match statement {
        Stmt::Var(it, flags, _) if flags.contains(ASTFlags::CONSTANT) && it.0.name != "EXTENDS" => {
            Some((Item(it.0.name.to_string(), None), it.0.pos))
        }
        _ => None,
    });
    functions.chain(constants).collect()
}

fn imports_of(ast: &AST) -> Vec<(String, String)> {
    let import = |statement: &Stmt| match statement {
        Stmt::Import(import, _) => Some((import.1.name.to_string(), import.0.get_literal_value(None)?.to_string())),
        _ => None,
    };
    ast.statements().iter().filter_map(import).collect()
}

/// Each `base::name`.
fn uses_of_base(ast: &AST) -> Vec<(String, Position)> {
    let mut uses = Vec::new();
    ast.walk(&mut |path: &[ASTNode]| {
        let (module, name, at) = match path.last() {
            Some(ASTNode::Expr(Expr::FnCall(call, at)) | ASTNode::Stmt(Stmt::FnCall(call, at))) => {
                (&call.namespace, &call.name, at)
            }
            Some(ASTNode::Expr(Expr::Variable(variable, _, at))) => (&variable.2, &variable.1, at),
            _ => return true,
        };
        uses.extend(module.path.first().filter(|module| module.name == "base").map(|_| (name.to_string(), *at)));
        true
    });
    uses
}

/// Sets each layer's `start` and `additions`. `parse` gives a layer's syntax tree as it is written.
pub fn stack(layers: &mut [Layer], parse: impl Fn(&Layer) -> Result<AST, Diagnostic>) -> Result<Stacked, Diagnostic> {
    if let [only] = layers {
        return Ok(Stacked { text: only.text.clone(), ..Stacked::default() });
    }
    if let Some(layer) = layers.get(MOST_LAYERS) {
        return Err(Diagnostic::new(
            &layer.label,
            format!("at most {} files can extend one built-in", MOST_LAYERS - 1),
        ));
    }
    let (mut texts, mut replaced) = (Vec::<String>::new(), BTreeSet::new());
    // What the layers so far declare, each with the layer that has the last word.
    let (mut visible, mut imports) = (Vec::<(Item, usize)>::new(), Vec::<(String, String)>::new());
    for (level, layer) in layers.iter_mut().enumerate() {
        let (ast, prefix) = (parse(layer)?, format!("base{level}_"));
        let (items, own_imports, mut text) = (items_of(&ast), imports_of(&ast), format!("{}\n", layer.text));
        let holder = |item: &Item| visible.iter().rfind(|(known, _)| known == item).map(|(_, level)| *level);
        let near = |name: &str| nearest(name, visible.iter().map(|(item, _)| item.0.as_str()));
        let has_own_base = own_imports.iter().any(|(alias, _)| alias == "base");
        for (name, at) in uses_of_base(&ast).into_iter().filter(|_| layer.extends && !has_own_base) {
            if visible.iter().all(|(item, _)| item.0 != name) {
                let hint =
                    near(&name).map_or("this release may have dropped it".into(), |it| format!("did you mean `{it}`?"));
                return Err(layer.at(at, format!("the built-in has no `{name}`")).hint(hint));
            }
            let is_replaced = items.iter().any(|(item, _)| item.0 == name && holder(item).is_some());
            let start = if is_replaced { &prefix } else { "      " };
            text =
                pattern(&format!(r"(?-u:\b)base::{name}(?-u:\b)")).replace_all(&text, format!("{start}{name}")).into();
        }
        for (item @ Item(name, parameters), at) in &items {
            match (holder(item), parameters) {
                (None, _) => layer.additions.push((name.clone(), *at, near(name).map(String::from))),
                (Some(below), Some(count)) => {
                    texts[below] = with_function_renamed(&texts[below], name, *count, &prefix)
                }
                (Some(below), None) => {
                    texts[below] = with_constant_renamed(&texts[below], name, &prefix);
                    if name == "CONTROLS" {
                        text += &format!("; const CONTROLS = {prefix}CONTROLS.merged(CONTROLS);\n");
                    } else {
                        replaced.insert(name.clone());
                    }
                }
            }
        }
        for (alias, _) in
            own_imports.iter().filter(|(alias, path)| imports.iter().any(|it| it.0 == *alias && it.1 != *path))
        {
            let uses = pattern(&format!(r"( as ){alias}(;)|(?-u:\b)(){alias}(::)"));
            texts
                .iter_mut()
                .for_each(|text| *text = uses.replace_all(text, format!("${{1}}{prefix}{alias}$2$4")).into());
        }
        visible.extend(items.into_iter().map(|(item, _)| (item, level)));
        imports.extend(own_imports);
        layer.start = texts.iter().map(|text| text.matches('\n').count()).sum();
        // Its last statement may lack its semicolon.
        texts.push(text + ";\n");
    }
    Ok(Stacked { text: texts.concat().into(), replaced })
}

fn with_function_renamed(text: &str, name: &str, parameters: usize, prefix: &str) -> String {
    let rename = |found: &Captures| {
        let is_meant = found[3].split(',').filter(|it| !it.trim().is_empty()).count() == parameters;
        format!("{}{}{name}{}{})", &found[1], if is_meant { prefix } else { "" }, &found[2], &found[3])
    };
    pattern(&format!(r"((?-u:\b)fn\s+){name}(\s*\()([^)]*)\)")).replace_all(text, rename).into()
}

/// The constant is declared again under its own name, just before whatever comes next.
fn with_constant_renamed(text: &str, name: &str, prefix: &str) -> String {
    let declaration = pattern(&format!(r"(?m)(?:^|;)[ \t]*((export\s+)?const\s+{name})(?-u:\b)"));
    let Some(found) = declaration.captures_iter(text).last() else { return text.into() };
    let (whole, export) = (found.get(1).map_or(0..0, |it| it.range()), found.get(2).map_or("", |it| it.as_str()));
    let next = pattern(r"(?m)^(export|const|let|import|fn|private)\s")
        .find_at(text, whole.end)
        .map_or(text.len(), |it| it.start());
    let again = format!("{export}const {name} = {prefix}{name}; ");
    format!("{}const {prefix}{name}{}{again}{}", &text[..whole.start], &text[whole.end..next], &text[next..])
}
