//! `setpoint completions`: clap's script for commands and flags, and a call back for the names of objects.

use clap::{Args, CommandFactory};
use clap_complete::Shell;

use crate::cli::client::Client;
use crate::cli::output::{print_bytes, print_line};
use crate::cli::{Cli, Folders, Outcome};

const EXAMPLES: &str = "\
Examples:
  setpoint completions bash > ~/.local/share/bash-completion/completions/setpoint
  setpoint completions zsh > ~/.zfunc/_setpoint
  setpoint completions fish > ~/.config/fish/completions/setpoint.fish";

const TAKE_NAMES: &str = "run logs restart stop start exec attach get describe why tree wait scale rollout delete pass";

const BASH: &str = r#"
_setpoint_with_names() {
    _setpoint "$@"
    [[ ${COMP_WORDS[COMP_CWORD]} == -* ]] && return
    local names
    mapfile -t names < <("$1" completions bash -- "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null)
    ((${#names[@]})) && COMPREPLY=("${names[@]}")
    return 0
}
complete -F _setpoint_with_names -o bashdefault -o default setpoint
"#;
const ZSH: &str = r#"_setpoint_names() {
    local -a typed=(${${(z)${LBUFFER%$PREFIX}}[2,-1]})
    compadd -- ${(f)"$(setpoint completions zsh -- $typed "$PREFIX" 2>/dev/null)"}
}

"#;
const FISH: &str = "complete -c setpoint -n '__fish_seen_subcommand_from COMMANDS' -f -a '(setpoint completions fish -- (commandline -opc)[2..] (commandline -ct | string collect -a) 2>/dev/null)'\n";

/// Print a script that completes commands, flags and names in a shell
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Completions {
    shell: Shell,
    /// For those scripts: a command's words, of which the last is to be completed as a name
    #[arg(last = true, hide = true)]
    typed: Vec<String>,
}

impl Completions {
    pub fn run(self, folders: &Folders) -> Outcome {
        if let Some((start, before)) = self.typed.split_last() {
            names(folders, before, start).unwrap_or_default().into_iter().for_each(print_line);
            return Ok(());
        }
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "setpoint", &mut script);
        let script = String::from_utf8_lossy(&script);
        let whole = match self.shell {
            Shell::Bash => script + BASH,
            Shell::Fish => format!("{script}{}", FISH.replace("COMMANDS", TAKE_NAMES)).into(),
            Shell::Zsh => for_zsh(&script).into(),
            _ => script,
        };
        print_bytes(whole.as_bytes());
        Ok(())
    }
}

/// Has the positional arguments that name objects call back.
fn for_zsh(script: &str) -> String {
    let is_names = |line: &str| {
        ["word -- ", "words -- ", "names -- "]
            .iter()
            .any(|it| line.trim_start_matches(['\'', '*', ':']).starts_with(it))
    };
    let lines = script
        .split_inclusive('\n')
        .map(|line| if is_names(line) { line.replace(":_default'", ":_setpoint_names'") } else { line.into() });
    lines.collect::<String>().replacen("_setpoint() {", &format!("{ZSH}_setpoint() {{"), 1)
}

/// The live names that begin with `start`. `None` where no name belongs, or no daemon answers.
fn names(folders: &Folders, before: &[String], start: &str) -> Option<Vec<String>> {
    let (command, last) = (before.first()?, before.last()?);
    let cli = Cli::command();
    let is_flag = |it: &&clap::Arg| {
        last.strip_prefix("--").is_some_and(|long| it.get_long() == Some(long))
            || it.get_short().is_some_and(|short| *last == format!("-{short}"))
    };
    let wants_value = cli
        .find_subcommand(command)?
        .get_arguments()
        .chain(cli.get_arguments())
        .find(is_flag)
        .is_some_and(|it| it.get_action().takes_values());
    if !TAKE_NAMES.split(' ').any(|it| it == command)
        || wants_value
        || last == "rollout"
        || before.iter().any(|it| it == "--")
    {
        return None;
    }
    let value_of =
        |flags: &[&str]| before.windows(2).rfind(|pair| flags.contains(&pair[0].as_str())).map(|pair| pair[1].as_str());
    let namespace = value_of(&["-n", "--namespace"]).unwrap_or("default");
    let client = Client::connect(value_of(&["--state"]).map_or(&*folders.state, |state| state.as_ref())).ok()?;
    let of_kind = |kind: &str| -> Option<Vec<String>> {
        Some(
            client
                .list(&client.resource(kind).ok()?, Some(namespace), &[])
                .ok()?
                .iter()
                .map(|it| it.name().to_owned())
                .collect(),
        )
    };
    let mut all: Vec<String> = match (start.split_once('/'), of_kind(last).filter(|_| before.len() > 1)) {
        (Some((kind, _)), _) => {
            of_kind(kind).into_iter().flatten().map(|name: String| format!("{kind}/{name}")).collect::<Vec<_>>()
        }
        (None, Some(names)) => names,
        (None, None) => {
            let known = client.get("/setpoint/v1/names", &[("namespace", namespace)]).ok()?;
            let only_apps = ["run", "stop", "start", "restart"].contains(&command.as_str());
            let fits =
                |kind: &str| !only_apps || ["App", "Stack", "Deployment", "StatefulSet", "CronJob"].contains(&kind);
            let names = known.items().iter().filter(|it| fits(it["kind"].str())).map(|it| it["name"].str().to_owned());
            let kinds = (command == "get").then(|| client.resources().unwrap_or_default()).into_iter().flatten();
            names.chain(kinds.map(|kind| kind.plural.to_string())).collect()
        }
    };
    // A shell puts these on its line as they are.
    all.retain(|name| {
        name.starts_with(start) && name.chars().all(|it| it.is_ascii_alphanumeric() || "-./".contains(it))
    });
    all.sort();
    all.dedup();
    Some(all)
}
