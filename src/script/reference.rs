//! The function reference, made from the functions' own signatures and doc comments.

use std::collections::BTreeMap;
use std::sync::Arc;

use rhai::{Engine, FuncInfo, Module};

pub use super::engine::documented;

/// All the forms of one name under one heading.
#[derive(serde::Serialize)]
pub struct Function {
    pub name: String,
    /// The parameters' names in each form, shortest first.
    pub forms: Vec<Vec<String>>,
    /// Markdown.
    pub text: String,
}

impl Function {
    pub fn signatures(&self) -> impl Iterator<Item = String> {
        self.forms.iter().map(|form| format!("{}({})", self.name, form.join(", ")))
    }
}

/// The reference opens with these, in this order.
const MOST_USED: [&str; 20] = [
    "ensure",
    "prune",
    "children",
    "lookup",
    "list",
    "set_status",
    "set_condition",
    "event",
    "patch",
    "delete",
    "deny",
    "now",
    "wake_after",
    "has_come",
    "health",
    "where",
    "pluck",
    "merged",
    "read_file",
    "write_file",
];
/// It ends with these, each of which was made for one or two built-in controllers.
const SPECIALISTS: [&str; 11] = [
    "gather",
    "hash_number",
    "of_address_family",
    "portion_down",
    "portion_up",
    "reshape",
    "run_selection",
    "shard",
    "template_with_defaults",
    "tolerates",
    "total_resources",
];
const SPECIAL_HEADINGS: [&str; 2] = ["Text sets", "Index sets"];

pub type Chapter = (&'static str, Vec<Function>);

/// The whole reference. `in_tests` has the functions that only tests have.
pub fn chapters(in_tests: Module) -> Vec<Chapter> {
    let mut chapters = Vec::<Chapter>::new();
    for (heading, module) in documented().into_iter().chain([("In tests", in_tests)]) {
        match chapters.iter_mut().find(|(known, _)| *known == heading) {
            Some((_, functions)) => functions.extend(functions_of(module)),
            None => chapters.push((heading, functions_of(module))),
        }
    }
    let mut take = |name: &&str| {
        let mut lists = chapters.iter_mut().map(|(_, functions)| functions);
        lists.find_map(|functions| functions.extract_if(.., |it| it.name == *name).next())
    };
    let first = ("The twenty that most scripts need", MOST_USED.iter().filter_map(&mut take).collect());
    let specialists = ("Specialists", SPECIALISTS.iter().filter_map(&mut take).collect());
    let (last, usual): (Vec<_>, Vec<_>) =
        chapters.into_iter().partition(|(heading, _)| SPECIAL_HEADINGS.contains(heading));
    [first]
        .into_iter()
        .chain(usual)
        .chain([specialists])
        .chain(last)
        .filter(|(_, functions)| !functions.is_empty())
        .collect()
}

/// These functions as a `.d.rhai` file.
pub fn definitions<'a>(functions: impl IntoIterator<Item = &'a Function>) -> String {
    let mut text = String::from("module static;\n");
    for (function, form) in functions.into_iter().flat_map(|it| it.forms.iter().map(move |form| (it, form))) {
        let comment: String =
            function.text.lines().map(|line| format!("/// {line}").trim_end().to_owned() + "\n").collect();
        let parameters: Vec<_> = form.iter().map(|name| format!("{name}: ?")).collect();
        text += &format!("\n{comment}fn {}({}) -> ?;\n", function.name, parameters.join(", "));
    }
    text
}

/// Rhai's own.
pub fn standard_functions() -> Vec<Function> {
    functions_of((**super::guards::STANDARD).clone())
}

/// In order of name. Operators and getters are told of by the functions that make their operands.
pub fn functions_of(module: Module) -> Vec<Function> {
    let mut engine = Engine::new_raw();
    engine.register_global_module(Arc::new(module));
    let describe = |function: FuncInfo| {
        let about = function.metadata;
        let parameters = about.params_info.iter().take(about.num_params);
        let names =
            parameters.map(|it| it.split(':').next().unwrap_or_default().trim_matches([' ', '_']).replace("r#", ""));
        let lines = about.comments.iter().flat_map(|comment| comment.lines());
        let lines = lines.map(|line| line.trim_start().trim_start_matches("///"));
        let text = lines.map(|line| line.strip_prefix(' ').unwrap_or(line)).collect::<Vec<_>>().join("\n");
        (rhai::is_valid_identifier(&about.name) && about.name != "to_debug")
            .then(|| (about.name.to_string(), names.collect::<Vec<_>>(), text))
    };
    let mut found = engine.collect_fn_metadata(None, describe, true);
    found.sort_by(|a, b| (a.1.len(), a.2.is_empty(), a).cmp(&(b.1.len(), b.2.is_empty(), b)));
    let mut functions = BTreeMap::new();
    for (name, form, text) in found {
        let function =
            functions.entry(name.clone()).or_insert(Function { name, forms: Vec::new(), text: String::new() });
        if !function.forms.iter().any(|known| known.len() == form.len()) {
            function.forms.push(form);
        }
        if !text.is_empty() {
            function.text.extend([if function.text.is_empty() { "" } else { "\n\n" }, &text]);
        }
    }
    functions.into_values().collect()
}
