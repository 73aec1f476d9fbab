//! Finding and pulling images.

use std::fs::OpenOptions;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::{Arc, LazyLock, Weak};
use std::time::{Duration, Instant};

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use foldhash::HashMap;
use tokio::io::{AsyncBufReadExt, BufReader};

use super::{Error, command, error_message, podman};
use crate::node::runtime::{Image, ImageRequest, Waiting};
use crate::object::{Map, Value, json};

const REPORT_EVERY: Duration = Duration::from_secs(2);

pub async fn fetch(request: ImageRequest<'_>) -> Result<Image, Waiting> {
    let ImageRequest { pod, spec, progress, .. } = request;
    let (name, policy) = (spec["image"].str(), spec["imagePullPolicy"].str());
    let Some(full_name) = full_name(name) else {
        return Err(Waiting::new(
            "InvalidImageName",
            format!("Failed to apply default image tag {name:?}: invalid reference format"),
        ));
    };
    // Replicas that start together pull once.
    let lock = pull_lock(&full_name);
    progress(format!("Looking for image {name:?}"));
    let _pulling = lock.lock().await;
    let present = match find(name, &full_name).await {
        Err(Error::Missing) => {
            let remedy = "Install it (`apt install podman slirp4netns catatonit`), or use `image: host` to run the command on this machine";
            return Err(Waiting::new(
                "ContainerRuntimeMissing",
                format!("Image {name:?} needs Podman, which is not installed. {remedy}"),
            ));
        }
        present => present.ok(),
    };
    // No registry stands behind the `localhost/` that Podman puts before the names of images built here.
    match present.filter(|(_, is_built_here)| policy != "Always" || *is_built_here) {
        Some((image, _)) => {
            pod.event("Pulled", &format!("Container image {name:?} already present on machine"));
            Ok(image)
        }
        None if policy == "Never" => Err(Waiting::new(
            "ErrImageNeverPull",
            format!("Container image {name:?} is not present with pull policy of Never"),
        )),
        None => {
            pod.event("Pulling", &format!("Pulling image {name:?}"));
            let began = Instant::now();
            let pulled = async {
                pull(&request, &full_name).await?;
                inspect(&full_name).await
            }
            .await;
            let image = pulled
                .map_err(|error| Waiting::new("ErrImagePull", format!("Failed to pull image {name:?}: {error}")))?;
            pod.event(
                "Pulled",
                &format!("Successfully pulled image {name:?} in {:.1}s", began.elapsed().as_secs_f64()),
            );
            Ok(image)
        }
    }
}

fn pull_lock(image: &str) -> Arc<tokio::sync::Mutex<()>> {
    static LOCKS: LazyLock<parking_lot::Mutex<HashMap<String, Weak<tokio::sync::Mutex<()>>>>> =
        LazyLock::new(Default::default);
    let mut locks = LOCKS.lock();
    locks.retain(|_, lock| lock.strong_count() > 0);
    let lock = locks.get(image).and_then(Weak::upgrade).unwrap_or_default();
    locks.insert(image.to_owned(), Arc::downgrade(&lock));
    lock
}

/// The name with its registry, as Kubernetes reads it. `None` if it isn't an image's name.
fn full_name(name: &str) -> Option<String> {
    let (registry, path) = match name.split_once('/') {
        Some((first, rest)) if first.contains(['.', ':']) || first == "localhost" => (first, rest.to_owned()),
        Some(_) => ("docker.io", name.to_owned()),
        None => ("docker.io", format!("library/{name}")),
    };
    let (tagged, digest) = path.split_once('@').unwrap_or((&path, "sha256:0"));
    let (repository, tag) = tagged.split_once(':').unwrap_or((tagged, "latest"));
    let (host, port) = registry.split_once(':').unwrap_or((registry, "0"));
    let is_word = |text: &str, extra: &str| {
        text.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
            && text.chars().all(|c| c.is_ascii_alphanumeric() || extra.contains(c))
    };
    let is_valid = is_word(host, ".-")
        && port.parse::<u16>().is_ok()
        && repository.split('/').all(|part| is_word(part, "._-") && part == part.to_ascii_lowercase())
        && is_word(tag, "._-")
        && is_word(digest, ":");
    is_valid.then(|| format!("{registry}/{path}"))
}

/// The image in Podman's storage, and whether it was built on this machine. Asked for `nginx`, Podman would give any
/// registry's, so it is asked for whole names only.
async fn find(name: &str, full_name: &str) -> Result<(Image, bool), Error> {
    let digits = name.trim_start_matches("sha256:");
    let is_id = digits.len() >= 12 && digits.bytes().all(|byte| byte.is_ascii_hexdigit());
    let local = if is_id { name.into() } else { format!("localhost/{}", name.trim_start_matches("localhost/")) };
    match inspect(&local).await {
        Err(Error::Refused(_)) if local != full_name => Ok((inspect(full_name).await?, false)),
        found => Ok((found?, true)),
    }
}

async fn inspect(name: &str) -> Result<Image, Error> {
    let text = podman(&["image", "inspect", "--", name]).await?;
    let found = &json::parse(text.as_bytes()).map_err(|error| Error::Refused(error.to_string()))?[0];
    Ok(Image { id: format!("sha256:{}", found["Id"].str()).into(), user: found["User"].str().to_owned() })
}

async fn pull(request: &ImageRequest<'_>, name: &str) -> Result<(), Error> {
    let credentials = Credentials::of(request).map_err(Error::Io)?;
    let mut pull = command(["pull"]);
    if let Some(Credentials(file)) = &credentials {
        pull.arg("--authfile").arg(file);
    }
    let mut child =
        pull.arg(format!("docker://{name}")).stdout(Stdio::null()).stderr(Stdio::piped()).kill_on_drop(true).spawn()?;
    let mut lines = BufReader::new(child.stderr.take().ok_or(Error::Missing)?).lines();
    let (began, mut latest, mut reports) = (Instant::now(), String::new(), tokio::time::interval(REPORT_EVERY));
    loop {
        tokio::select! {
            line = lines.next_line() => match line {
                Ok(Some(line)) if latest.starts_with("Error: ") => latest += &line,
                Ok(Some(line)) => latest = line,
                _ => break,
            },
            _ = reports.tick() => (request.progress)(format!("Pulling image {name:?} for {}s. {latest}", began.elapsed().as_secs()).trim_end().to_owned()),
        }
    }
    if child.wait().await?.success() { Ok(()) } else { Err(Error::Refused(error_message(&latest))) }
}

/// A file with the Pod's `imagePullSecrets`, which is there only during a pull.
struct Credentials(PathBuf);

impl Credentials {
    fn of(request: &ImageRequest) -> std::io::Result<Option<Self>> {
        let (pod, mut logins) = (request.pod, Map::new());
        for reference in pod.object["spec"]["imagePullSecrets"].items() {
            let Some(secret) = (request.secret)(reference["name"].str()) else {
                pod.warn(
                    "FailedToRetrieveImagePullSecret",
                    &format!("Unable to retrieve the image pull secret {}", reference["name"]),
                );
                continue;
            };
            let decode = |key: &str| {
                json::parse(&BASE64.decode(secret["data"][key].str()).unwrap_or_default()).unwrap_or_default()
            };
            for (registry, login) in
                [decode(".dockerconfigjson")["auths"].clone(), decode(".dockercfg")].iter().flat_map(Value::entries)
            {
                let pair = || BASE64.encode(format!("{}:{}", login["username"].str(), login["password"].str()));
                logins
                    .set_default(registry, value!({ "auth": login["auth"].as_str().map_or_else(pair, str::to_owned) }));
            }
        }
        if logins.is_empty() {
            return Ok(None);
        }
        std::fs::create_dir_all(pod.folder)?;
        let credentials = Self(pod.folder.join(format!("logins-{:x}", fastrand::u64(..))));
        let mut file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(&credentials.0)?;
        file.write_all(value!({ "auths": logins }).to_string().as_bytes()).map(|()| Some(credentials))
    }
}

impl Drop for Credentials {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_names_get_the_usual_registry_and_other_text_is_no_name() {
        for (name, full) in [
            ("nginx:1.27", "docker.io/library/nginx:1.27"),
            ("team/app", "docker.io/team/app"),
            ("localhost/app@sha256:ab", "localhost/app@sha256:ab"),
            ("registry.test:5000/a/b:V1", "registry.test:5000/a/b:V1"),
        ] {
            assert_eq!(full_name(name).as_deref(), Some(full));
        }
        for name in ["--help", "Nginx", "a b", "dir:/etc", "oci-archive:/tmp/x", "a:", ""] {
            assert_eq!(full_name(name), None, "{name}");
        }
    }
}
