//! The commands of `setpoint --help`, in groups. clap itself has one list for them.

use std::fmt::Write;

use clap::builder::StyledStr;

const GROUPS: [(&str, &[&str]); 6] = [
    ("Everyday commands", &["run", "status", "logs", "restart", "stop", "start", "exec", "attach", "down", "ui"]),
    ("Starting a project", &["init", "import", "check", "plan"]),
    ("Looking at objects", &["get", "describe", "why", "tree", "top", "wait"]),
    ("Changing objects", &["scale", "rollout", "delete", "confirm"]),
    ("Writing controllers and rules", &["controllers", "test", "pass", "eval", "audit", "lsp", "bundle"]),
    ("Looking after it", &["service", "volumes", "backup", "restore", "schema", "completions"]),
];

pub fn grouped(command: clap::Command) -> clap::Command {
    let (heading, literal) = (*command.get_styles().get_header(), *command.get_styles().get_literal());
    let mut template = StyledStr::from("{about}\n\n{usage-heading} {usage}\n");
    for (title, names) in GROUPS {
        _ = writeln!(template, "\n{heading}{title}:{heading:#}");
        for each in names.iter().filter_map(|name| command.find_subcommand(name)) {
            _ = writeln!(
                template,
                "  {literal}{:12}{literal:#} {}",
                each.get_name(),
                each.get_about().unwrap_or_default()
            );
        }
    }
    _ = write!(template, "\n{heading}Options:{heading:#}\n{{options}}{{after-help}}");
    command.help_template(template)
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    #[test]
    fn every_command_is_in_one_group() {
        let command = crate::cli::Cli::command();
        let mut all: Vec<&str> = command.get_subcommands().map(clap::Command::get_name).collect();
        let mut grouped: Vec<&str> = super::GROUPS.iter().flat_map(|(_, names)| *names).copied().collect();
        [&mut all, &mut grouped].into_iter().for_each(|names| names.sort_unstable());
        assert_eq!(grouped, all);
    }
}
