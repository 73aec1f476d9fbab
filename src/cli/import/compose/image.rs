//! A service's image, and the command that builds it.

use super::Service;
use crate::cli::Failure;
use crate::cli::import::stack::label;
use crate::cli::import::variables::shell_word;

/// Returns whether the service has an image to run.
pub fn read(service: &mut Service<'_>, stack: &str) -> Result<bool, Failure> {
    let build = service.field.get("build");
    let given = service.reader.text(service.field.get("image"))?.map(|image| image.trim_end_matches(':').to_owned());
    let Some(mut image) = given.or(build.is_given().then(|| format!("localhost/{stack}-{}", label(service.field.key))))
    else {
        return Ok(false);
    };
    // To Setpoint this name means the machine itself.
    if image == "host" || image.starts_with("host:") && !image.contains('/') {
        image.insert_str(0, if build.is_given() { "localhost/" } else { "library/" });
    }
    if build.is_given() {
        let command = build_command(service, &image)?;
        service.app.note(format!("build its image first: {command}"));
    }
    service.app.set("image", image);
    Ok(true)
}

/// To be run in the project's folder.
fn build_command(service: &mut Service<'_>, image: &str) -> Result<String, Failure> {
    let (build, reader) = (service.field.get("build"), &mut service.reader);
    let context = reader.text(if build.is_map() { build.get("context") } else { build })?.unwrap_or_else(|| ".".into());
    let is_remote = context.contains("://") || context.starts_with("git@");
    let mut words = ["podman", "build", "-t", image].map(String::from).to_vec();
    if let Some(file) = reader.text(build.get("dockerfile"))? {
        let is_elsewhere = is_remote || file.starts_with('/');
        words.extend(["-f".into(), if is_elsewhere { file } else { reader.source.path(&format!("{context}/{file}")) }]);
    }
    words.extend(reader.text(build.get("target"))?.map(|target| ["--target".into(), target]).into_iter().flatten());
    // A reader of its own, for these variables are the shell's to fill in, and not the App's.
    let mut of_shell = crate::cli::import::variables::Reader::new(reader.source);
    for (item, name, value) in build.get("args").settings()? {
        let value = value.map(|value| of_shell.template(item, value)).transpose()?;
        words.extend(["--build-arg".into(), value.map_or(name.into(), |value| format!("{name}={value}"))]);
    }
    let context = if is_remote { context } else { reader.source.path(&context) };
    words.push(if context.starts_with('-') { format!("./{context}") } else { context });
    Ok(words.iter().map(|word| shell_word(word)).collect::<Vec<_>>().join(" "))
}
