//! URLs as Go's `net/url` takes them apart. Unlike a browser it mends nothing, so what it refuses is refused here.

use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, percent_encode};

const NOT_IN_A_PATH: &AsciiSet = &CONTROLS
    .add(b' ')
    .add(b'"')
    .add(b'#')
    .add(b'%')
    .add(b'<')
    .add(b'>')
    .add(b'?')
    .add(b'\\')
    .add(b'^')
    .add(b'`')
    .add(b'{')
    .add(b'|')
    .add(b'}');

#[derive(Clone, PartialEq, Eq, Debug, Default)]
pub struct Url {
    pub scheme: String,
    /// With its port, and with the brackets of an IPv6 address.
    pub host: String,
    path: String,
    pub query: String,
}

impl Url {
    /// Takes a URL with a scheme, or an absolute path.
    pub fn parse(text: &str) -> Option<Self> {
        Self::parts(text, true)?;
        Self::parts(text.split('#').next()?, false)
    }

    /// In a request, `#` is a character like any other, and `//` without a scheme begins a path.
    fn parts(text: &str, is_request: bool) -> Option<Self> {
        if text.is_empty() || text.contains(|it: char| it.is_ascii_control()) {
            return None;
        }
        let is_scheme = |name: &str| name.starts_with(|it: char| it.is_ascii_alphabetic()) && only(name, "+-.");
        let (scheme, rest) = text.split_once(':').filter(|(name, _)| is_scheme(name)).unwrap_or(("", text));
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let mut url = Self { scheme: scheme.to_ascii_lowercase(), query: query.into(), ..Self::default() };
        if !rest.starts_with('/') && text != "*" {
            return (!scheme.is_empty()).then_some(url);
        }
        url.path = rest.into();
        let may_have_host = !scheme.is_empty() || !(is_request || rest.starts_with("///"));
        if let Some(rest) = rest.strip_prefix("//").filter(|_| may_have_host) {
            let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
            let (user, host) = authority.rsplit_once('@').unwrap_or(("", authority));
            (url.host, url.path) = (host.into(), path.into());
            let after_name = if host.starts_with('[') {
                host.rsplit_once(']')?.1
            } else {
                &host[host.rfind(':').unwrap_or(host.len())..]
            };
            let has_good_port =
                after_name.is_empty() || after_name.strip_prefix(':')?.bytes().all(|it| it.is_ascii_digit());
            let has_good_name =
                only(&host.replace(|it: char| !it.is_ascii(), "").replace("%25", ""), "-_.~!$&'()*+,;=:[]<>\"");
            if !(has_good_port && has_good_name && only(user, "-._:~!$&'()*+,;=%@") && has_whole_escapes(user)) {
                return None;
            }
        }
        has_whole_escapes(&url.path).then_some(url)
    }

    pub fn hostname_and_port(&self) -> (&str, &str) {
        let with_port = self.host.rsplit_once(':').filter(|(_, port)| port.bytes().all(|it| it.is_ascii_digit()));
        let (name, port) = with_port.unwrap_or((&self.host, ""));
        (name.strip_prefix('[').and_then(|inner| inner.strip_suffix(']')).unwrap_or(name), port)
    }

    /// The path as it was written, if that is a valid spelling.
    pub fn escaped_path(&self) -> String {
        if only(&self.path, "-_.~!$&'()*+,;=:@[]%/") {
            return self.path.clone();
        }
        percent_encode(&percent_decode_str(&self.path).collect::<Vec<u8>>(), NOT_IN_A_PATH).to_string()
    }
}

/// Whether the text has nothing but ASCII's letters and digits, and these marks.
fn only(text: &str, marks: &str) -> bool {
    text.chars().all(|it| it.is_ascii_alphanumeric() || marks.contains(it))
}

fn has_whole_escapes(text: &str) -> bool {
    text.split('%').skip(1).all(|after| after.bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2)
}
