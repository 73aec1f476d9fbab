//! Texts that have a form of their own: templates, URLs, versions and numbers.

use minijinja::syntax::SyntaxConfig;
use minijinja::{AutoEscape, Environment, ErrorKind, UndefinedBehavior};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use rhai::INT;
use rhai::plugin::*;
use semver::{Version, VersionReq};

use super::text::WithinLimit;
use crate::object::Map;
use crate::script::limits;
use crate::script::value::{ScriptResult, to_dynamic, to_map, to_value};

/// All but what RFC 3986 calls unreserved.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
const LONGEST_TEMPLATE: usize = 1 << 20;
const MOST_TEMPLATE_STEPS: u64 = 5_000_000;

fn version(text: &str) -> ScriptResult<Version> {
    let parsed = Version::parse(text.trim().trim_start_matches('v'));
    Ok(parsed.map_err(|error| format!("{text:?} is not a version such as \"1.2.3\": {error}"))?)
}

fn rendered(template: &str, values: &Map) -> Result<Vec<u8>, minijinja::Error> {
    let mut environment = Environment::new();
    environment
        .set_syntax(SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).keep_trailing_newline(true).build()?);
    environment.set_undefined_behavior(UndefinedBehavior::SemiStrict);
    environment.set_auto_escape_callback(|_| AutoEscape::None);
    environment.set_fuel(Some(MOST_TEMPLATE_STEPS));
    environment.set_recursion_limit(limits::CALL_LEVELS);
    environment.set_formatter(|output, state, value| match value.kind() {
        minijinja::value::ValueKind::None => Err(minijinja::Error::new(ErrorKind::UndefinedError, "it is ()")),
        // As configuration files spell it, and not as Python does.
        minijinja::value::ValueKind::Bool => Ok(output.write_str(if value.is_true() { "true" } else { "false" })?),
        _ => minijinja::escape_formatter(output, state, value),
    });
    let mut text = WithinLimit(Vec::new());
    environment.template_from_str(template)?.render_captured_to(minijinja::value::Serde(values), &mut text)?;
    Ok(text.0)
}

#[export_module]
pub mod functions {
    /// Fills in a [Jinja template](https://docs.rs/minijinja/latest/minijinja/syntax/) from a map. It throws if it would
    /// print a value that is missing or `()`. A line that holds only a `{% … %}` leaves nothing behind. Nothing is escaped
    /// unless the template says `| escape` or `| tojson`.
    ///
    /// ```rhai
    /// render("{% for host in hosts %}server {{ host }};\n{% endfor %}", #{ hosts: ["a", "b"] })
    /// ```
    #[rhai_fn(return_raw)]
    pub fn render(template: &str, values: Dynamic) -> ScriptResult<String> {
        if template.len() > LONGEST_TEMPLATE {
            return Err(format!("a template may have at most {} MiB", LONGEST_TEMPLATE >> 20).into());
        }
        let text = rendered(template, &to_map(&values)?);
        limits::check()?;
        let text = text.map_err(|error| {
            let line = error.line().unwrap_or(1);
            let detail = error.detail().map(|detail| format!(": {detail}")).unwrap_or_default();
            let source: String = template.lines().nth(line - 1).unwrap_or_default().trim().chars().take(80).collect();
            format!("in line {line} of the template, `{source}`: {}{detail}", error.kind())
        })?;
        Ok(String::from_utf8_lossy(&text).into())
    }

    /// A text as one step of a URL's path, or one value of its query.
    #[rhai_fn(return_raw)]
    pub fn url_encode(text: &str) -> ScriptResult<String> {
        limits::reserve_memory(text.len() * 3).map(|()| utf8_percent_encode(text, ESCAPED).to_string())
    }

    /// The reverse of `url_encode`. A `+` stays as it is.
    #[rhai_fn(return_raw)]
    pub fn url_decode(text: &str) -> ScriptResult<String> {
        Ok(percent_decode_str(text).decode_utf8().map_err(|_| "the escapes stand for bytes that are not text")?.into())
    }

    /// A map as a URL's query or a form's body. A list repeats its key, and `()` leaves it out.
    #[rhai_fn(return_raw)]
    pub fn to_query(values: Dynamic) -> ScriptResult<String> {
        let mut query = form_urlencoded::Serializer::new(String::new());
        for (key, values) in &to_map(&values)? {
            for value in
                values.as_list().map_or(std::slice::from_ref(values), |values| values).iter().filter(|it| !it.is_null())
            {
                limits::check()?;
                query.append_pair(key, &value.as_str().map_or_else(|| value.to_string(), String::from));
            }
        }
        Ok(query.finish())
    }

    /// A query or a form's body as a map of texts. Of a repeated key the last counts.
    #[rhai_fn(return_raw)]
    pub fn parse_query(text: &str) -> ScriptResult<rhai::Map> {
        let pairs = form_urlencoded::parse(text.trim_start_matches('?').as_bytes());
        pairs.map(|(key, value)| limits::check().map(|()| ((*key).into(), value.into_owned().into()))).collect()
    }

    /// A semantic version, with or without a `v`, as `#{ major, minor, patch, pre }`; or `()` if the text is none.
    pub fn parse_version(text: &str) -> Dynamic {
        let parts = |it: Version| value!({ "major": it.major as i64, "minor": it.minor as i64, "patch": it.patch as i64, "pre": it.pre.as_str() });
        to_dynamic(&version(text).map(parts).unwrap_or_default())
    }

    /// -1, 0 or 1, as the first version is older, the same or newer.
    ///
    /// ```rhai
    /// tags.sort(|a, b| compare_versions(a, b));
    /// ```
    #[rhai_fn(return_raw)]
    pub fn compare_versions(first: &str, second: &str) -> ScriptResult<INT> {
        Ok(version(first)?.cmp_precedence(&version(second)?) as INT)
    }

    /// Whether a version is in a range as Cargo writes them, such as `">=1.2, <2"`, `"~1.4"` or `"1.*"`.
    #[rhai_fn(return_raw)]
    pub fn version_matches(version: &str, range: &str) -> ScriptResult<bool> {
        let parsed =
            VersionReq::parse(range).map_err(|error| format!("{range:?} is not a range of versions: {error}"))?;
        Ok(parsed.matches(&super::version(version)?))
    }

    /// A number in a format of C's `printf`, such as `"%.2f"`, `"%05d"` or `"%x"`.
    #[rhai_fn(return_raw)]
    pub fn format_number(number: Dynamic, format: &str) -> ScriptResult<String> {
        let number = to_value(&number)?;
        let (whole, float) = (number.as_int(), number.as_float().ok_or_else(|| format!("{number} is not a number"))?);
        if format.split(|it: char| !it.is_ascii_digit()).any(|digits| digits.len() > 3) {
            return Err("a width or a precision has at most three digits".into());
        }
        let as_whole = whole.and_then(|whole| sprintf::vsprintf(format, &[&whole]).ok());
        let text = as_whole.or_else(|| sprintf::vsprintf(format, &[&float]).ok());
        Ok(text.ok_or_else(|| {
            format!("{format:?} is no format for {number}; try \"%.2f\", or for a whole number \"%d\"")
        })?)
    }

    /// A number of bytes for people, such as `"1.5 MiB"`.
    pub fn format_bytes(bytes: INT) -> String {
        humansize::format_size_i(bytes, humansize::BINARY.decimal_places(1))
    }
}
