//! Follows the manual as a reader would, and keeps its pages in step with the program.

use std::fs;
use std::path::{Path, PathBuf};

use crate::project::{Project, wait_until};

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// Whether `output` has each expected line in order, with `…` for anything and any amount of space alike.
fn shows(output: &str, expected: &[&str]) -> bool {
    let squeezed = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ");
    let mut lines = output.lines().map(squeezed);
    expected.iter().map(|line| squeezed(line)).all(|wanted| {
        lines.any(|line| wanted.split('…').try_fold(&*line, |rest, part| Some(rest.split_once(part)?.1)).is_some())
    })
}

fn run_session(project: &mut Project, session: &str) -> usize {
    let commands: Vec<Vec<&str>> = session.split("$ setpoint ").skip(1).map(|it| it.lines().collect()).collect();
    for command in &commands {
        let (arguments, expected) = (command[0].split(' ').collect::<Vec<_>>(), &command[1..]);
        let code = i32::from(expected.iter().any(|line| line.contains("FAIL") || line.starts_with("error:")));
        match arguments[0] {
            "run" => project.start(&arguments[1..]),
            "get" | "tree" | "logs" | "why" => wait_until(&format!("{command:#?}"), || {
                let outcome = project.outcome(&arguments);
                outcome.0 == code && shows(&outcome.1, expected)
            }),
            _ => {
                let outcome = project.outcome(&arguments);
                assert!(outcome.0 == code && shows(&outcome.1, expected), "{command:#?} gave:\n{}", outcome.1);
            }
        }
    }
    commands.len()
}

/// Returns how many commands it ran.
fn follow(page: &str, project: &mut Project) -> usize {
    let page = fs::read_to_string(root().join(page)).unwrap();
    let mut commands = 0;
    for (language, text) in page.split("```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap()) {
        match text.lines().next().and_then(|line| line.strip_prefix("// ").or(line.strip_prefix("# "))) {
            _ if language == "console" => commands += run_session(project, text),
            Some(path) => project.write(path, text),
            None => panic!("this block is neither a file nor a session:\n{text}"),
        }
    }
    commands
}

#[test]
fn the_tutorial_works_as_written() {
    assert!(follow("docs/tutorial.md", &mut Project::new()) >= 8);
}

#[test]
fn the_page_on_rules_works_as_written() {
    assert_eq!(follow("docs/rules.md", &mut Project::new()), 2);
}

#[test]
fn the_pages_on_checking_and_changing_scripts_work_as_written() {
    assert_eq!(["docs/checking.md", "docs/changing.md"].map(|page| follow(page, &mut Project::new())), [3, 1]);
}

#[test]
fn the_readme_works_as_written() {
    let mut project = Project::running("local");
    assert!(follow("README.md", &mut project) >= 4);
    assert!(project.read("controllers/greeting.rhai").lines().count() <= 10);
}

#[test]
fn the_function_reference_is_what_the_program_prints() {
    let printed = Project::new().run(&["controllers", "functions", "-o", "markdown"]);
    assert!(
        printed == fs::read_to_string(root().join("docs/functions.md")).unwrap(),
        "docs/contributing.md says how to renew it"
    );
    assert!(!printed.contains("`\n\n\n"), "a function has no doc comment");
}

fn pages() -> Vec<PathBuf> {
    let folders = ["docs", "examples"].map(|folder| walkdir::WalkDir::new(root().join(folder)).max_depth(2));
    let files = folders.into_iter().flatten().map(|entry| entry.unwrap().into_path()).chain([root().join("README.md")]);
    files.filter(|path| path.extension().is_some_and(|ending| ending == "md")).collect()
}

#[test]
fn every_link_within_the_project_leads_somewhere() {
    let anchor = |heading: &str| -> String {
        let kept = heading.trim_start_matches('#').trim().chars().filter(|c| c.is_alphanumeric() || " -_".contains(*c));
        kept.collect::<String>().to_lowercase().replace(' ', "-")
    };
    let mut broken = Vec::new();
    for page in pages() {
        let text = fs::read_to_string(&page).unwrap();
        let links = text.split("](").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0));
        for link in links.filter(|link| !link.contains("://")) {
            let (file, place) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let has_place = |text: String| text.lines().any(|line| line.starts_with('#') && anchor(line) == place);
            if !target.exists() || !(place.is_empty() || fs::read_to_string(&target).is_ok_and(has_place)) {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn every_test_that_a_promise_names_exists() {
    let files = ["src", "tests", "controllers", "examples"]
        .into_iter()
        .flat_map(|folder| walkdir::WalkDir::new(root().join(folder)));
    let code: String = files.filter_map(|entry| fs::read_to_string(entry.unwrap().path()).ok()).collect();
    let page = fs::read_to_string(root().join("docs/promises.md")).unwrap();
    let promises = page.split_once("## The long runs").unwrap().0.lines().filter(|line| line.ends_with("` |"));
    let names: Vec<_> =
        promises.flat_map(|line| line.rsplit(" | ").next().unwrap().split('`').skip(1).step_by(2)).collect();
    let exists =
        |name: &str| ["fn ", "fn test_", "def test_"].iter().any(|start| code.contains(&format!("{start}{name}")));
    assert!(names.len() > 50);
    assert_eq!(names.into_iter().filter(|name| !exists(name)).collect::<Vec<_>>(), [""; 0]);
}
