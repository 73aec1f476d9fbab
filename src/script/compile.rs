//! From a file's text to a unit that can be called: imports resolved, constants worked out.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use rhai::{AST, Caches, Dynamic, EvalAltResult, EvalContext, Expr};
use rhai::{FnPtr, GlobalRuntimeState, Module, NativeCallContext, Position, Scope, Stmt};

use super::calls::with_own_calls_renamed;
use super::engine::ENGINE;
use super::error::ScriptError;
use super::layers::{self, Layer};
use super::limits::{self, Halt};
use super::sources::{Origin, Sources, is_test_file};
use super::value::ScriptResult;
use super::{as_written, coverage, error, imports, observer, shared_map};
use crate::object::{Diagnostic, nearest, yaml};

/// One compiled file.
pub struct Unit {
    /// From the controllers folder, as in `lib/pods.rhai`.
    pub path: String,
    /// Its topmost layer as messages name it.
    pub label: String,
    /// Most files are their only layer.
    pub layers: Vec<Layer>,
    /// Of all its layers, as one.
    pub text: Cow<'static, str>,
    /// What Rhai calls that.
    source: String,
    pub origin: Origin,
    /// An imported file runs from another tree than this one, which is therefore made again when it is needed.
    ast: OnceLock<AST>,
    /// By the name that each is imported as.
    pub imports: Vec<(String, Arc<Unit>)>,
    pub module: Arc<Module>,
    /// Quick getters and setters for the field names that scripts use.
    fields: Arc<Module>,
}

impl Unit {
    /// As written, for checks and messages. What runs is `module`.
    pub fn ast(&self) -> &AST {
        self.ast.get_or_init(|| ENGINE.compile(&self.text).expect("it has compiled before"))
    }

    /// This file and all that it imports, directly or not.
    pub fn files(&self) -> Vec<&Self> {
        let mut files = vec![self];
        for file in self.imports.iter().flat_map(|(_, unit)| unit.files()) {
            if !files.iter().any(|known| known.path == file.path) {
                files.push(file);
            }
        }
        files
    }

    pub fn has_function(&self, name: &str, parameters: usize) -> bool {
        self.module.get_script_fn(name, parameters).is_some()
    }

    /// What a call into this file starts from.
    pub fn runtime(&self) -> GlobalRuntimeState {
        let mut global = ENGINE.new_global_runtime_state();
        global.lib.extend([self.fields.clone(), self.module.clone()]);
        global
    }

    /// The layers of this file and of all that it imports.
    pub fn all_layers(&self) -> impl Iterator<Item = &Layer> {
        self.files().into_iter().flat_map(|file| &file.layers)
    }

    pub fn text_of(&self, label: &str) -> Option<&str> {
        self.all_layers().find(|layer| layer.label == label).map(|layer| &*layer.text)
    }

    /// A message about a place in this file, or in the import that Rhai calls `source`.
    pub fn at(&self, source: Option<&str>, position: Position, message: impl Into<String>) -> Diagnostic {
        error::located(source.unwrap_or(&self.source), |label| self.text_of(label), position, message)
    }

    pub fn at_function(&self, name: &str, message: String) -> Diagnostic {
        let function = self.ast().iter_fn_def().find(|function| function.name == name);
        let line = function.and_then(|function| function.body.start_position().line()?.try_into().ok());
        self.at(None, line.map_or(Position::NONE, |line| Position::new(line, 1)), message)
    }

    pub fn at_controls(&self, message: String) -> Diagnostic {
        self.at(None, self.controls_position(), message)
    }

    pub fn controls_position(&self) -> Position {
        declaration(self.ast(), "CONTROLS").unwrap_or_default()
    }

    pub fn is_test(&self) -> bool {
        is_test_file(&self.path)
    }

    /// Called after each call into this file.
    pub fn report_slips(&self) {
        fn source(layer: &Layer) -> observer::Source<'_> {
            let Layer { label, text, is_built_in, path, .. } = layer;
            observer::Source { label, text, is_built_in: *is_built_in, is_test: is_test_file(path) }
        }
        if observer::has_news() {
            observer::report(&self.all_layers().map(source).collect::<Vec<_>>());
        }
    }

    /// Why a call of `function` has failed, if it has. An error with no line of its own gets the function's.
    pub fn failure<T>(
        &self,
        function: &str,
        result: ScriptResult<T>,
        halt: Option<Halt>,
    ) -> Result<T, Box<ScriptError>> {
        let mut error = match (result.map_err(|error| self.explain(*error)), halt) {
            (result, Some(Halt::Limit(limit))) => {
                ScriptError::at_limit(result.err().map(|error| error.diagnostic).unwrap_or_default(), limit)
            }
            (Ok(value), _) => return Ok(value),
            (Err(error), _) => error,
        };
        if error.diagnostic.place.is_none() {
            let Diagnostic { file, place, .. } = self.at_function(function, String::new());
            (error.diagnostic.file, error.diagnostic.place) = (file, place);
        }
        Err(Box::new(error))
    }

    fn explain(&self, error: EvalAltResult) -> ScriptError {
        error::from_run(&self.source, error, |label| self.text_of(label))
    }
}

pub fn call(
    global: &mut GlobalRuntimeState,
    caches: &mut Caches,
    name: &str,
    args: &mut [&mut Dynamic],
) -> ScriptResult<Dynamic> {
    match EvalContext::new(&ENGINE, global, caches, &mut Scope::new(), None).call_fn_raw(name, false, false, args) {
        Err(error) if matches!(*error, EvalAltResult::Exit(..)) => Ok(Dynamic::UNIT),
        outcome => outcome,
    }
}

pub fn call_closure(global: &GlobalRuntimeState, closure: &FnPtr, args: Vec<Dynamic>) -> ScriptResult<Dynamic> {
    let context = NativeCallContext::new_with_all_fields(&ENGINE, closure.fn_name(), None, global, Position::NONE);
    closure.call_raw(&context, None, args)
}

/// Compiles each file once, however many import it.
pub struct Compiler<'a> {
    sources: &'a Sources,
    fields: Arc<Module>,
    /// `None` while the file's imports are being compiled.
    units: BTreeMap<(String, Role), Option<Compiled>>,
}

type Compiled = Result<Arc<Unit>, Diagnostic>;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Role {
    Main,
    Imported,
}

impl<'a> Compiler<'a> {
    /// Ready for the files that pass `wanted`; others work too, only slower.
    pub fn new(sources: &'a Sources, wanted: impl Fn(&str) -> bool) -> Self {
        let texts: Vec<_> = sources
            .paths()
            .into_iter()
            .filter(|path| wanted(path))
            .filter_map(|path| sources.text(path)?.ok())
            .collect();
        Self { sources, fields: Arc::new(shared_map::fields(texts.iter().map(|text| &**text))), units: BTreeMap::new() }
    }

    pub fn compile(&mut self, path: &str) -> Result<Arc<Unit>, Diagnostic> {
        // An `EXTENDS` is compiled with the built-in that it names.
        let target = self.sources.target_of(path);
        if target != path && (Sources::built_in(target).is_none() || is_test_file(target)) {
            return Err(self.no_such_built_in(path, target));
        }
        self.build(target, Role::Main)
    }

    fn no_such_built_in(&self, path: &str, target: &str) -> Diagnostic {
        let (text, all) = (self.sources.text(path).and_then(Result::ok).unwrap_or_default(), Sources::default());
        let name = target.trim_end_matches(".rhai");
        let hint = match nearest(name, all.paths().iter().filter_map(|path| path.strip_suffix(".rhai"))) {
            Some(meant) => format!("did you mean \"{meant}\"?"),
            None => "name a built-in controller or module, as in \"app\" or \"lib/pods\"".into(),
        };
        let (line, column) = yaml::line_and_column(&text, text.find("EXTENDS").unwrap_or(0));
        Diagnostic::new(self.sources.label(path), format!("there is no built-in {name:?} to extend"))
            .at(line, column, Some(&text))
            .hint(hint)
    }

    fn build(&mut self, path: &str, role: Role) -> Result<Arc<Unit>, Diagnostic> {
        let mut layers = self.sources.layers(path)?;
        let missing = || Diagnostic::new(self.sources.label(path), "there is no such file");
        let label = layers.last().ok_or_else(missing)?.label.clone();
        let parse_alone = |it: &Layer| {
            ENGINE.compile(&it.text).map_err(|error| error::from_parse(&it.label, |_| Some(&it.text), &error))
        };
        let stacked = layers::stack(&mut layers, |layer| parse_alone(layer).map(|_| as_written::parse(&layer.text)))?;
        let (source, text) = (layers::source_of(&layers), &stacked.text);
        let text_of = |label: &str| layers.iter().find(|layer| layer.label == label).map(|layer| &*layer.text);
        let parse = |code: &str| {
            let mut ast = ENGINE.compile(code).map_err(|error| error::from_parse(&source, text_of, &error))?;
            ast.set_source(source.as_str());
            Ok(ast)
        };
        let ast = parse(text)?;

        let (mut imports, mut modules) = (Vec::new(), Vec::new());
        for statement in ast.statements() {
            if let Stmt::Import(import, _) = statement
                && let Expr::StringConstant(given, at) = &import.0
            {
                let importer =
                    layers.iter().rfind(|layer| Some(layer.start) < at.line()).map_or(path, |layer| &layer.path);
                let unit = self.import(importer, given, |message| error::located(&source, text_of, *at, message))?;
                modules.push((given.to_string(), unit.module.clone()));
                imports.push((import.1.name.to_string(), unit));
            }
        }

        let explain = |error| error::from_run(&source, error, text_of).diagnostic;
        let (mut code, mut scope) = (Cow::Borrowed(&**text), Scope::new());
        if self.sources.is_covered && !is_test_file(path) {
            code = coverage::instrument(&source, &code).into();
        }
        if !stacked.replaced.is_empty() {
            let first = self.evaluate(&parse(&stacked.exporting_final_values())?, Scope::new(), &modules, explain)?;
            first
                .iter_var()
                .filter(|(name, _)| name.starts_with("final_"))
                .for_each(|(name, value)| _ = scope.push_constant_dynamic(name, value.clone()));
            code = stacked.with_final_values(&code).into();
        }
        let mut runnable = if code == *text { ast.clone() } else { parse(&code)? };
        if role == Role::Imported {
            runnable = with_own_calls_renamed(&runnable, &code, path, parse)?;
        } else if declaration(&ast, "CONTROLS").is_some() {
            runnable.combine(parse("export CONTROLS;")?);
        }
        runnable.set_source(source.as_str());
        let module = self.evaluate(&runnable, scope, &modules, explain)?;
        let (origin, fields, text) = (self.sources.origin(path), self.fields.clone(), stacked.text);
        let ast = if role == Role::Main { ast.into() } else { OnceLock::new() };
        Ok(Arc::new(Unit { path: path.into(), label, layers, text, source, origin, ast, imports, module, fields }))
    }

    fn import(
        &mut self,
        importer: &str,
        given: &str,
        fault: impl Fn(String) -> Diagnostic,
    ) -> Result<Arc<Unit>, Diagnostic> {
        let path = self.sources.imported(importer, given);
        if self.sources.text(&path).is_none() {
            let paths = self.sources.paths();
            let hint = match nearest(given, paths.iter().filter_map(|path| path.strip_suffix(".rhai"))) {
                Some(meant) => format!("did you mean \"{meant}\"?"),
                None => "the path starts in the controllers folder, as in \"lib/pods\"".into(),
            };
            return Err(fault(format!("there is no module {given:?}")).hint(hint));
        }
        let key = (path, Role::Imported);
        match self.units.get(&key) {
            Some(Some(unit)) => return unit.clone(),
            Some(None) => {
                return Err(
                    fault(format!("{given:?} ends up importing itself")).hint("move what they share to a third file")
                );
            }
            None => self.units.insert(key.clone(), None),
        };
        let unit = self.build(&key.0, Role::Imported);
        self.units.insert(key, Some(unit.clone()));
        unit
    }

    /// Runs the statements outside the functions.
    fn evaluate(
        &self,
        ast: &AST,
        mut scope: Scope,
        imports: &[(String, Arc<Module>)],
        explain: impl Fn(EvalAltResult) -> Diagnostic,
    ) -> Result<Arc<Module>, Diagnostic> {
        let mut global = ENGINE.new_global_runtime_state();
        global.lib.push(self.fields.clone());
        let run = || Module::eval_ast_as_new_raw(&ENGINE, &mut scope, &mut global, ast);
        let (module, halt) = imports::offering(imports.into(), || limits::metered(run));
        let module = module.map(Arc::new).map_err(|error| explain(*error));
        let Some(Halt::Limit(limit)) = halt else { return module };
        let stopped =
            module.err().unwrap_or_else(|| explain(EvalAltResult::ErrorTerminated(Dynamic::UNIT, Position::NONE)));
        Err(ScriptError::at_limit(stopped, limit).diagnostic)
    }
}

/// Where a file declares this variable or constant at its top: the last place that writes out a map, or else the first.
fn declaration(ast: &AST, name: &str) -> Option<Position> {
    let all = ast.statements().iter().filter_map(|statement| match statement {
        Stmt::Var(variable, ..) if variable.0.name == name => Some(variable),
        _ => None,
    });
    let written = all.clone().rfind(|variable| matches!(variable.1, Expr::Map(..) | Expr::DynamicConstant(..)));
    written.or(all.clone().next()).map(|variable| variable.0.pos)
}

/// Runs `code` with `m` as its one variable.
#[cfg(test)]
pub fn evaluate(code: &str, mut m: Dynamic) -> Result<Dynamic, Diagnostic> {
    let sources = Sources::default().with_only([("it.rhai".into(), format!("fn it(m) {{ {code} }}"))]);
    let unit = Compiler::new(&sources, |path| path == "it.rhai").compile("it.rhai")?;
    let (result, _) = limits::metered(|| call(&mut unit.runtime(), &mut Caches::new(), "it", &mut [&mut m]));
    result.map_err(|error| unit.explain(*error).diagnostic)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn run(files: &[(&str, &str)]) -> Result<String, String> {
        let sources =
            Sources::default().with_only(files.iter().map(|(path, text)| (path.to_string(), text.to_string())));
        let unit = Compiler::new(&sources, |_| false).compile(files[0].0).map_err(|error| error.to_string())?;
        let (result, _) = limits::metered(|| call(&mut unit.runtime(), &mut Caches::new(), "it", &mut []));
        result.map(|value| value.to_string()).map_err(|error| unit.explain(*error).diagnostic.to_string())
    }

    #[test]
    fn functions_and_closures_see_the_constants_of_their_own_file() {
        let main = "import \"lib/m\" as m; const N = m::N + 1; fn it() { [N, m::n(), [0].map(|x| x + N)[0]] }";
        assert_eq!(run(&[("a.rhai", main), ("lib/m.rhai", "export const N = 1; fn n() { N }")]).unwrap(), "[2, 1, 2]");
    }

    #[test]
    fn a_module_and_its_importer_may_each_have_a_function_of_one_name() {
        let main = "import \"m\" as m; fn f() { 1 } fn it() { [f(), f(), f(), m::g(), m::g(), f(), m::f()] }";
        let module = "fn f() { 2 }\nfn g() { `${f()}`.parse_int() + [0].map(|x| f())[0] }";
        assert_eq!(run(&[("a.rhai", main), ("m.rhai", module)]).unwrap(), "[1, 1, 1, 4, 4, 1, 2]");
    }

    #[test]
    fn errors_name_file_line_and_remedy() {
        let cases: [(&[(&str, &str)], &str); 7] = [
            (&[("a.rhai", "import \"/etc/passwd\" as x;")], "a.rhai:1:8: there is no module \"/etc/passwd\""),
            (
                &[("a.rhai", "import \"b\" as b;"), ("b.rhai", "import \"b\" as b;")],
                "b.rhai:1:8: \"b\" ends up importing",
            ),
            (&[("a.rhai", "fn it() {\n#{ default: 1 } }")], "quote it: \"default\""),
            (&[("a.rhai", "fn it() { eval(\"1\") }")], "`eval` is off"),
            (&[("a.rhai", "fn it() { sleep(1) }")], "a.rhai:1:11: a script can't sleep"),
            (&[("a.rhai", "loop {}")], ": stopped at the limit of"),
            (
                &[("a.rhai", "import \"b\" as b; fn it() { b::f(#{}) }"), ("b.rhai", "\nfn f(x) { x.spec.size }")],
                "b.rhai:2:18: there is no `size`, because what stands before it is (); if it may be missing, write `?.size`",
            ),
        ];
        for (files, expected) in cases {
            let error = run(files).unwrap_err();
            assert!(error.contains(expected), "{error}");
        }
    }
}
