//! `kiln completions`

use super::{Command, Outcome, console};
use clap::CommandFactory;

const EXAMPLES: &str = "Examples:
  kiln completions bash > ~/.local/share/bash-completion/completions/kiln
  kiln completions zsh > \"${fpath[1]}/_kiln\"
  kiln completions fish > ~/.config/fish/completions/kiln.fish";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[arg(ignore_case = true)]
    shell: clap_complete::Shell,
}

pub fn run(args: &Args) -> Outcome {
    // The generator would offer hidden commands too.
    let shown = Vec::from_iter(Command::command().get_subcommands().filter(|command| !command.is_hide_set()).cloned());
    let mut command = clap::Command::new("kiln").version(env!("CARGO_PKG_VERSION")).subcommands(shown);
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut command, "kiln", &mut script);
    console::print(String::from_utf8_lossy(&script).trim_end()).map(|()| true)
}
