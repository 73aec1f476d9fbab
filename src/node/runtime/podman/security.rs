//! A `securityContext` as options of `podman create`. A restriction that can't be had keeps the container from starting.

use std::fs;

use super::options::Options;
use crate::node::pod::Waiting;
use crate::node::runtime::Plan;

pub fn cannot_honour(field: &str, why: &str) -> Waiting {
    Waiting::config(format!("{field} restricts the container, and can't be honoured: {why}"))
}

pub fn identity(plan: &Plan, options: &mut Options) -> Result<(), Waiting> {
    let of_image = plan.image.user.split(':').next().filter(|user| !user.is_empty()).unwrap_or("0");
    let asked = plan.security("runAsUser").as_int();
    let user = asked.map_or_else(|| of_image.to_owned(), |uid| uid.to_string());
    if plan.security("runAsNonRoot").is_true() {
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
    match plan.security("runAsGroup").as_int() {
        Some(group) => options.add("user", format_args!("{user}:{group}")),
        None if asked.is_some() => options.add("user", user),
        None => {}
    }
    plan.extra_groups().into_iter().for_each(|group| options.add("group-add", group));
    Ok(())
}

pub fn confinement(plan: &Plan, options: &mut Options) -> Result<(), Waiting> {
    let object = plan.pod.object();
    let is_on = |path, expected: &str| fs::read_to_string(path).is_ok_and(|text| text.trim() == expected);
    for (field, option) in [("add", "cap-add"), ("drop", "cap-drop")] {
        plan.security("capabilities")[field].items().iter().for_each(|name| options.add(option, name.str()));
    }
    let flags = [
        (plan.security("privileged").is_true(), "--privileged"),
        (plan.security("readOnlyRootFilesystem").is_true(), "--read-only"),
        (plan.security("readOnlyRootFilesystem").is_true(), "--read-only-tmpfs=false"),
        (plan.security("allowPrivilegeEscalation").as_bool() == Some(false), "--security-opt=no-new-privileges"),
        (plan.security("procMount") == "Unmasked", "--security-opt=unmask=ALL"),
        (plan.security("seccompProfile")["type"] == "Unconfined", "--security-opt=seccomp=unconfined"),
        (object["spec"]["hostPID"].is_true(), "--pid=host"),
    ];
    options.arguments.extend(flags.into_iter().filter(|(is_set, _)| *is_set).map(|(_, flag)| flag.to_owned()));

    if let Some(profile) = plan.security("seccompProfile")["localhostProfile"].as_str() {
        let path = plan.pod.node.home.join(profile);
        if !path.is_file() {
            return Err(cannot_honour("seccompProfile", &format!("{} is not a file", path.display())));
        }
        options.add("security-opt", format_args!("seccomp={}", path.display()));
    }
    let armour = plan.security("appArmorProfile");
    let has_app_armor = is_on("/sys/module/apparmor/parameters/enabled", "Y") && rustix::process::geteuid().is_root();
    match armour["type"].str() {
        "Unconfined" if has_app_armor => options.add("security-opt", "apparmor=unconfined"),
        "Localhost" if has_app_armor => {
            options.add("security-opt", format_args!("apparmor={}", armour["localhostProfile"].str()))
        }
        "Localhost" | "RuntimeDefault" if !has_app_armor => {
            return Err(cannot_honour("appArmorProfile", "it takes AppArmor and root"));
        }
        _ => {}
    }
    match plan.security("seLinuxOptions").entries() {
        // Volumes carry the labels of the state folder, which a labelled container could not read.
        [] => options.add("security-opt", "label=disable"),
        _ if !is_on("/sys/fs/selinux/enforce", "1") => {
            return Err(cannot_honour("seLinuxOptions", "SELinux is not enforcing"));
        }
        labels => labels
            .iter()
            .for_each(|(part, label)| options.add("security-opt", format_args!("label={part}:{}", label.str()))),
    }
    if plan.security("supplementalGroupsPolicy") == "Strict" {
        return Err(cannot_honour(
            "supplementalGroupsPolicy: Strict",
            "Podman always adds the groups that the image lists",
        ));
    }
    Ok(())
}
