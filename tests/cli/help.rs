//! `--help` and completions.

use crate::Project;

fn commands(project: &Project) -> Vec<String> {
    let help = project.succeed("--help");
    let lines = help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    lines.map(|line| line.split_whitespace().next().unwrap().into()).filter(|name| name != "help").collect()
}

#[test]
fn every_command_has_examples_whose_options_it_takes() {
    let project = Project::new();
    for command in commands(&project) {
        let help = project.succeed(&format!("{command} --help"));
        let (options, examples) = help.split_once("Examples:\n  kiln ").unwrap_or_else(|| panic!("{command} has none"));
        for option in examples.split_whitespace().filter(|word| word.starts_with("--")) {
            assert!(options.contains(option), "{command} {option}");
        }
    }
}

#[test]
fn completions_offer_the_visible_commands() {
    let project = Project::new();
    for shell in ["bash", "zsh", "fish", "powershell", "elvish"] {
        let script = project.succeed(&format!("completions {shell}"));
        assert!(commands(&project).iter().all(|command| script.contains(command)), "{shell}");
        assert!(script.contains("stats-format") && !script.contains("front-end"), "{shell}");
    }
}
