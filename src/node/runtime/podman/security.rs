//! A `securityContext` as options of `podman create`. A restriction that can't be had keeps the container from starting.

use super::options::Options;
use crate::linux::system;
use crate::node::runtime::{ContainerConfig, Waiting};

pub fn cannot_honour(field: &str, why: &str) -> Waiting {
    Waiting::config(format!("{field} restricts the container, and can't be honoured: {why}"))
}

pub fn identity(config: &ContainerConfig, options: &mut Options) -> Result<(), Waiting> {
    let of_image = config.image.user.split(':').next().filter(|user| !user.is_empty()).unwrap_or("0");
    let asked = config.security("runAsUser").as_int();
    let user = asked.map_or_else(|| of_image.to_owned(), |uid| uid.to_string());
    if config.security("runAsNonRoot").is_true() {
        match user.parse::<u32>() {
            Ok(0) => return Err(Waiting::config("container has runAsNonRoot and image will run as root")),
            Ok(_) => {}
            Err(_) => {
                return Err(Waiting::config(format!(
                    "container has runAsNonRoot and image has non-numeric user ({user}); set runAsUser"
                )));
            }
        }
    }
    match config.security("runAsGroup").as_int() {
        Some(group) => options.add("user", format_args!("{user}:{group}")),
        None if asked.is_some() => options.add("user", user),
        None => {}
    }
    config.extra_groups().into_iter().for_each(|group| options.add("group-add", group));
    Ok(())
}

pub fn confinement(config: &ContainerConfig, options: &mut Options) -> Result<(), Waiting> {
    let object = &config.pod.object;
    for (field, option) in [("add", "cap-add"), ("drop", "cap-drop")] {
        config.security("capabilities")[field].items().iter().for_each(|name| options.add(option, name.str()));
    }
    let flags = [
        (config.security("privileged").is_true(), "--privileged"),
        (config.security("readOnlyRootFilesystem").is_true(), "--read-only"),
        (config.security("readOnlyRootFilesystem").is_true(), "--read-only-tmpfs=false"),
        (config.security("allowPrivilegeEscalation").as_bool() == Some(false), "--security-opt=no-new-privileges"),
        (config.security("procMount") == "Unmasked", "--security-opt=unmask=ALL"),
        (config.security("seccompProfile")["type"] == "Unconfined", "--security-opt=seccomp=unconfined"),
        (object["spec"]["hostPID"].is_true(), "--pid=host"),
    ];
    options.arguments.extend(flags.into_iter().filter(|(is_set, _)| *is_set).map(|(_, flag)| flag.to_owned()));

    if let Some(profile) = config.security("seccompProfile")["localhostProfile"].as_str() {
        let path = config.pod.project.join(profile);
        if !path.is_file() {
            return Err(cannot_honour("seccompProfile", &format!("{} is not a file", path.display())));
        }
        options.add("security-opt", format_args!("seccomp={}", path.display()));
    }
    let app_armor = config.security("appArmorProfile");
    let has_app_armor = system::has_app_armor() && rustix::process::geteuid().is_root();
    match app_armor["type"].str() {
        "Unconfined" if has_app_armor => options.add("security-opt", "apparmor=unconfined"),
        "Localhost" if has_app_armor => {
            options.add("security-opt", format_args!("apparmor={}", app_armor["localhostProfile"].str()))
        }
        "Localhost" | "RuntimeDefault" if !has_app_armor => {
            return Err(cannot_honour("appArmorProfile", "it takes AppArmor and root"));
        }
        _ => {}
    }
    match config.security("seLinuxOptions").entries() {
        // Volumes carry the labels of the state folder, which a labelled container could not read.
        [] => options.add("security-opt", "label=disable"),
        _ if !system::enforces_selinux() => {
            return Err(cannot_honour("seLinuxOptions", "SELinux is not enforcing"));
        }
        labels => labels
            .iter()
            .for_each(|(part, label)| options.add("security-opt", format_args!("label={part}:{}", label.str()))),
    }
    if config.security("supplementalGroupsPolicy") == "Strict" {
        return Err(cannot_honour(
            "supplementalGroupsPolicy: Strict",
            "Podman always adds the groups that the image lists",
        ));
    }
    Ok(())
}
