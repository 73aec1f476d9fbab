//! The image that stands for a process of this machine.

/// Whether a container with this image runs as a host process: `host`, with or without a tag.
/// In `host:5000/app`, `host:5000` is a registry.
pub fn is_host_image(image: &str) -> bool {
    image.strip_prefix("host").is_some_and(|tag| tag.is_empty() || tag.starts_with(':') && !tag.contains(['/', '@']))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// App's script has the same rule, and its tests hold the cases for both.
    fn cases(constant: &str) -> Vec<String> {
        let start = format!("const {constant} = ");
        let line = include_str!("../../../controllers/app.test.rhai").lines().find_map(|it| it.strip_prefix(&start));
        serde_json::from_str(line.unwrap().trim_end_matches(';')).unwrap()
    }

    #[test]
    fn only_host_with_or_without_a_tag_is_a_host_image() {
        cases("HOST_IMAGES").iter().for_each(|image| assert!(is_host_image(image), "{image}"));
        cases("CONTAINER_IMAGES").iter().for_each(|image| assert!(!is_host_image(image), "{image}"));
    }
}
