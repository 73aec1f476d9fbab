//! `.env` files, as Compose and the dotenv libraries write them. `$` has no meaning here. No error quotes a value.

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum DotenvError {
    #[error("line {0} is not of the form NAME=value")]
    NotASetting(usize),
    #[error("the quote that opens on line {0} is never closed")]
    OpenQuote(usize),
    #[error("line {0} goes on after its closing quote")]
    AfterQuote(usize),
}

/// The settings in their order.
pub fn parse(text: &str) -> Result<Vec<(String, String)>, DotenvError> {
    let (mut settings, mut rest) = (Vec::new(), text.trim_start());
    while !rest.is_empty() {
        let line_number = || text[..text.len() - rest.len()].split('\n').count();
        let (line, mut next) = first_line(rest);
        if !line.starts_with('#') {
            let (name, value) = line.split_once('=').ok_or_else(|| DotenvError::NotASetting(line_number()))?;
            let from_value = rest[name.len() + 1..].trim_start_matches([' ', '\t']);
            let name = name.strip_prefix("export ").unwrap_or(name).trim();
            if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c)) {
                return Err(DotenvError::NotASetting(line_number()));
            }
            let value = if from_value.starts_with(['"', '\'']) {
                let (value, after) = quoted(from_value).ok_or_else(|| DotenvError::OpenQuote(line_number()))?;
                let trailing;
                (trailing, next) = first_line(after);
                if !trailing.trim().is_empty() && !trailing.trim_start().starts_with('#') {
                    return Err(DotenvError::AfterQuote(line_number()));
                }
                value
            } else {
                let comment = [" #", "\t#"].iter().filter_map(|mark| value.find(mark)).min();
                value[..comment.unwrap_or(value.len())].trim().to_owned()
            };
            settings.push((name.to_owned(), value));
        }
        rest = next.trim_start();
    }
    Ok(settings)
}

fn first_line(text: &str) -> (&str, &str) {
    text.split_once('\n').unwrap_or((text, ""))
}

/// The value in the quotes that `text` starts with, and what follows them.
fn quoted(text: &str) -> Option<(String, &str)> {
    let mut characters = text.chars();
    let (quote, mut value) = (characters.next()?, String::new());
    loop {
        match characters.next()? {
            character if character == quote => return Some((value, characters.as_str())),
            '\\' if quote == '"' => match characters.next()? {
                'n' => value.push('\n'),
                'r' => value.push('\r'),
                't' => value.push('\t'),
                escaped @ ('"' | '\\' | '$') => value.push(escaped),
                other => value.extend(['\\', other]),
            },
            character => value.push(character),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn settings_are_read_in_their_usual_forms() {
        let cases = [
            ("# note\n\n  A = b c  \n", "b c"),
            ("export A=x#y=z # note", "x#y=z"),
            ("A=", ""),
            ("A= # note", ""),
            ("A=$HOME", "$HOME"),
            ("A='x \\n # y' # note", "x \\n # y"),
            ("A=\"one\ntwo\\n\\\"C:\\dir\"", "one\ntwo\n\"C:\\dir"),
        ];
        for (text, value) in cases {
            assert_eq!(parse(text).unwrap(), [("A".into(), value.into())], "{text:?}");
        }
    }

    #[test]
    fn errors_name_the_line() {
        assert_eq!(parse("A=1\n\nhunter2\n"), Err(DotenvError::NotASetting(3)));
        assert_eq!(parse("A='1\n2'\nB=\"x\nC=3"), Err(DotenvError::OpenQuote(3)));
        assert_eq!(parse("A='it's'"), Err(DotenvError::AfterQuote(1)));
    }
}
