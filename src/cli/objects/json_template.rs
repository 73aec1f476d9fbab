//! The templates of `get -o jsonpath`, as kubectl takes them: text, `{.path}`, `{"\n"}`, and `{range .path}…{end}`.

use crate::cli::output::plain;
use crate::kinds::JsonPath;
use crate::object::Value;

const LONGEST: usize = 10_000;
const DEEPEST: usize = 10;

#[derive(Clone)]
pub struct Template(Vec<Piece>);

#[derive(Clone)]
enum Piece {
    Text(String),
    Path(JsonPath),
    Range(JsonPath, Template),
}

fn path(text: &str) -> Result<JsonPath, String> {
    let spelt = text.trim().trim_start_matches(['$', '@']);
    // Of comparisons there are only `==` and `!=`, and there are no unions.
    let is_known = !spelt.split(['"', '\'']).step_by(2).any(|part| part.contains(['<', '>', ',']));
    let dot = if spelt.is_empty() || spelt.starts_with(['.', '[']) { "" } else { "." };
    JsonPath::parse(&format!("{dot}{spelt}")).filter(|_| is_known).ok_or_else(|| {
        format!("{{{text}}} is not a path; it may have .field, ..field, [0], [1:3], [*] and [?(@.field==\"text\")]")
    })
}

impl Template {
    pub fn parse(mut rest: &str) -> Result<Self, String> {
        if rest.len() > LONGEST || !rest.contains('{') {
            return Err(format!("give a template of up to {LONGEST} characters, as in jsonpath='{{.status.url}}'"));
        }
        // Each `range` that is open, with what came before it.
        let (mut open, mut pieces) = (Vec::new(), Vec::new());
        while let Some((text, after)) = rest.split_once('{') {
            let mut is_quoted = false;
            let ends = |(at, it): &(usize, char)| {
                is_quoted ^= *it == '"' && !after[..*at].ends_with('\\');
                *it == '}' && !is_quoted
            };
            let (end, _) = after.char_indices().find(ends).ok_or("a `{` is never closed")?;
            pieces.push(Piece::Text(text.into()));
            match after[..end].trim() {
                "end" => {
                    let (over, before) = open.pop().ok_or("an {end} has no {range}")?;
                    let body = std::mem::replace(&mut pieces, before);
                    pieces.push(Piece::Range(over, Self(body)));
                }
                quoted if quoted.starts_with(['"', '\'']) => {
                    let text =
                        serde_json::from_str(&format!("\"{}\"", quoted.get(1..quoted.len() - 1).unwrap_or_default()));
                    pieces.push(Piece::Text(text.map_err(|_| format!("{quoted} is not a quoted text"))?));
                }
                action => match action.strip_prefix("range ") {
                    Some(_) if open.len() == DEEPEST => return Err(format!("ranges nest up to {DEEPEST} deep")),
                    Some(over) => open.push((path(over)?, std::mem::take(&mut pieces))),
                    None => pieces.push(Piece::Path(path(action)?)),
                },
            }
            rest = &after[end + 1..];
        }
        pieces.push(Piece::Text(rest.into()));
        if open.is_empty() { Ok(Self(pieces)) } else { Err("a {range} has no {end}".into()) }
    }

    pub fn render(&self, value: &Value) -> String {
        let render = |piece: &Piece| match piece {
            Piece::Text(text) => text.clone(),
            Piece::Path(path) => path.all(value).into_iter().map(plain).collect::<Vec<_>>().join(" "),
            Piece::Range(over, body) => over.all(value).into_iter().map(|item| body.render(item)).collect(),
        };
        self.0.iter().map(render).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn templates_print_what_kubectls_do() {
        let list = value!({ "items": [{ "name": "a", "n": 1, "in": { "n": 3 } }, { "name": "b", "n": 2 }] });
        for (template, printed) in [
            ("{.items[*].name}", "a b"),
            ("n={.items[-1:].n}, {.missing}.", "n=2, ."),
            ("{..n}", "1 3 2"),
            ("{.items[0].in}", r#"{"n":3}"#),
            (r#"{.items[?(@.name=="b")].n}"#, "2"),
            (r#"{range .items[*]}{@.name}{"\t}"}{.n}{'\n'}{end}"#, "a\t}1\nb\t}2\n"),
        ] {
            assert_eq!(Template::parse(template).unwrap().render(&list), printed);
        }
        for template in [".name", "{.name", "{end}", "{range .items[*]}", "{.items[?(@.n>1)]}", "{.items[0}"] {
            assert!(Template::parse(template).is_err(), "{template}");
        }
    }
}
