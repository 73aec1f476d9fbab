//! What a request's path names.

use percent_encoding::percent_decode_str;

/// A collection, an object or a subresource, before anything is looked up.
#[derive(Debug, Default, PartialEq)]
pub struct Address {
    pub api_version: String,
    pub namespace: Option<String>,
    pub plural: String,
    pub name: Option<String>,
    pub subresource: Option<String>,
    /// The path has the older form of a watch, `/api/v1/watch/pods`.
    pub watch: bool,
}

#[derive(Debug, PartialEq)]
pub enum Route {
    Health,
    Version,
    /// `/api`
    CoreVersions,
    /// `/apis`
    Groups,
    Group(String),
    Resources {
        api_version: String,
    },
    OpenApiV2,
    OpenApiIndex,
    OpenApi {
        api_version: String,
    },
    Objects(Address),
    /// Not part of Kubernetes' API, but perhaps one of Setpoint's own endpoints.
    Other,
}

/// Where an API version's paths begin: `api/v1` or `apis/apps/v1`.
pub fn root(api_version: &str) -> String {
    format!("{}/{api_version}", if api_version.contains('/') { "apis" } else { "api" })
}

impl Route {
    pub fn parse(path: &str) -> Self {
        let decode = |segment| percent_decode_str(segment).decode_utf8_lossy();
        let decoded: Vec<_> = path.trim_matches('/').split('/').map(decode).collect();
        let segments: Vec<&str> = decoded.iter().map(AsRef::as_ref).collect();
        match segments[..] {
            _ if segments.contains(&"") => Self::Other,
            ["healthz" | "livez" | "readyz"] | ["healthz" | "livez" | "readyz", "ping"] => Self::Health,
            ["version"] => Self::Version,
            ["api"] => Self::CoreVersions,
            ["apis"] => Self::Groups,
            ["apis", group] => Self::Group(group.into()),
            ["api", version, ref rest @ ..] => Self::within(version.into(), rest),
            ["apis", group, version, ref rest @ ..] => Self::within(format!("{group}/{version}"), rest),
            ["openapi", "v2"] => Self::OpenApiV2,
            ["openapi", "v3"] => Self::OpenApiIndex,
            ["openapi", "v3", "api", version] => Self::OpenApi { api_version: version.into() },
            ["openapi", "v3", "apis", group, version] => Self::OpenApi { api_version: format!("{group}/{version}") },
            _ => Self::Other,
        }
    }

    fn within(api_version: String, segments: &[&str]) -> Self {
        let (watch, segments) = match segments {
            ["watch", rest @ ..] if !rest.is_empty() => (true, rest),
            _ => (false, segments),
        };
        let (namespace, segments) = match segments {
            // These are a Namespace's own subresources, not collections inside it.
            ["namespaces", _, "status" | "finalize"] if api_version == "v1" => (None, segments),
            ["namespaces", namespace, rest @ ..] if !rest.is_empty() => (Some(namespace.to_string()), rest),
            _ => (None, segments),
        };
        let segment = |place: usize| segments.get(place).map(ToString::to_string);
        match segment(0) {
            None => Self::Resources { api_version },
            Some(_) if segments.len() > 3 => Self::Other,
            Some(plural) => {
                let (name, subresource) = (segment(1), segment(2));
                Self::Objects(Address { api_version, namespace, plural, name, subresource, watch })
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `apiVersion|namespace|plural|name|subresource`
    fn parts(path: &str) -> String {
        let Route::Objects(at) = Route::parse(path) else { panic!("{path} names no objects") };
        let (namespace, name) = (at.namespace.unwrap_or_default(), at.name.unwrap_or_default());
        [at.api_version, namespace, at.plural, name, at.subresource.unwrap_or_default()].join("|")
    }

    #[test]
    fn paths_name_collections_objects_and_subresources() {
        for (path, expected) in [
            ("/api/v1/pods", "v1||pods||"),
            ("/api/v1/namespaces/a/pods/", "v1|a|pods||"),
            ("/api/v1/watch/namespaces/a/pods/b", "v1|a|pods|b|"),
            ("/apis/apps/v1/namespaces/a/deployments/b/scale", "apps/v1|a|deployments|b|scale"),
            ("/api/v1/namespaces/a", "v1||namespaces|a|"),
            ("/api/v1/namespaces/a/finalize", "v1||namespaces|a|finalize"),
            ("/apis/x.io/v1/things/a%3Ab+c=d", "x.io/v1||things|a:b+c=d|"),
        ] {
            assert_eq!(parts(path), expected);
        }
    }

    #[test]
    fn only_exact_paths_are_health_checks() {
        assert_eq!(Route::parse("/readyz"), Route::Health);
        for path in ["/readyz/../api/v1/secrets", "/readyz/x", "/api/v1/namespaces//pods", "/"] {
            assert_eq!(Route::parse(path), Route::Other, "{path}");
        }
    }
}
