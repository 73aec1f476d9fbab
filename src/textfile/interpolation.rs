//! `$NAME` and `${NAME:-default}`, as Compose documents them. No error quotes a value.

const DEEPEST: usize = 20;
/// Of a result. Values that repeat each other could otherwise double at each step.
pub const LONGEST: usize = 1 << 20;

/// Where the values of variables come from.
pub trait Variables {
    fn get(&mut self, name: &str) -> Result<Option<String>, String>;

    /// What stands for a variable that is not set and has no default.
    fn missing(&mut self, name: &str) -> String;

    /// How text of the template's own is spelt in the result.
    fn literal(&self, text: &str) -> String {
        text.into()
    }
}

pub fn interpolate(template: &str, variables: &mut impl Variables) -> Result<String, String> {
    within(DEEPEST, template, variables)
}

fn name_at(text: &str) -> &str {
    let end = text.find(|it: char| !it.is_ascii_alphanumeric() && it != '_').unwrap_or(text.len());
    if text.starts_with(|it: char| it.is_ascii_digit()) { "" } else { &text[..end] }
}

fn within(levels: usize, mut rest: &str, variables: &mut impl Variables) -> Result<String, String> {
    let (mut result, levels) = (String::new(), levels.checked_sub(1).ok_or("defaults are nested too deeply")?);
    while let Some((before, after)) = rest.split_once('$') {
        result += &variables.literal(before);
        let (value, length) = match (after.strip_prefix('{'), name_at(after)) {
            (Some(inside), _) => {
                let end = closing_brace(inside).ok_or("a `${` is never closed; write `$$` for a dollar sign")?;
                (braced(levels, &inside[..end], variables)?, end + 2)
            }
            (None, "") => (variables.literal("$"), usize::from(after.starts_with('$'))),
            (None, name) => (variables.get(name)?.unwrap_or_else(|| variables.missing(name)), name.len()),
        };
        (result, rest) = (result + value.as_str(), &after[length..]);
        if result.len() > LONGEST {
            return Err(format!("it expands to more than {} MiB", LONGEST >> 20));
        }
    }
    Ok(result + variables.literal(rest).as_str())
}

fn closing_brace(inside: &str) -> Option<usize> {
    let mut open = 1;
    inside.bytes().position(|byte| {
        open += i32::from(byte == b'{') - i32::from(byte == b'}');
        open == 0
    })
}

fn braced(levels: usize, inside: &str, variables: &mut impl Variables) -> Result<String, String> {
    const FORMS: &str = "`${…}` takes a name, and then at most one of :- - :+ + :? ?; write `$$` for a dollar sign";
    let name = Some(name_at(inside)).filter(|name| !name.is_empty()).ok_or(FORMS)?;
    let (rest, value) = (&inside[name.len()..], variables.get(name)?);
    if rest.is_empty() {
        return Ok(value.unwrap_or_else(|| variables.missing(name)));
    }
    // After a colon, an empty value counts as none.
    let (rest, value) =
        rest.strip_prefix(':').map_or((rest, value.clone()), |rest| (rest, value.filter(|it| !it.is_empty())));
    match (rest.split_at_checked(1), value) {
        (Some(("-" | "?", _)), Some(value)) => Ok(value),
        (Some(("-", other)), None) | (Some(("+", other)), Some(_)) => within(levels, other, variables),
        (Some(("+", _)), None) => Ok(String::new()),
        (Some(("?", why)), None) => {
            Err(format!("{name} is required, and is not set: {why}").trim_end_matches([':', ' ']).into())
        }
        _ => Err(FORMS.into()),
    }
}
