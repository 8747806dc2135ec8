//! `kiln explain`

use super::compiler_args::CompilerArgs;
use super::input_args::InputArgs;
use super::{Fatal, Outcome, console};
use shaderkiln::batch::AtomicFile;
use shaderkiln::explain::{self, Part};
use shaderkiln::inputs::{Buffers, Loader};
use std::path::PathBuf;

const EXAMPLES: &str = "Examples:
  kiln explain blur.comp
  kiln explain lit.vert lit.frag -t gfx1100 --show lines
  kiln explain game.foz --only 1f0c43a7d2b8e965 --html pipeline.html";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// What to print after the occupancy [default: all, or nothing with --html]
    #[arg(long, value_name = "LIST", value_delimiter = ',', ignore_case = true)]
    show: Vec<Part>,
    /// Write a page that works offline
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Print everything as an array with an object for each shader
    #[arg(long, conflicts_with = "show")]
    json: bool,
    #[command(flatten)]
    compiler: CompilerArgs,
    #[command(flatten)]
    inputs: InputArgs,
}

pub fn run(args: &Args) -> Outcome {
    super::check_destinations(&[("--html", args.html.as_deref())], &[args.inputs.state_file()])?;
    let (compiler, mut options) = (args.compiler.compiler(|_| {})?, args.inputs.load_options(true)?);
    options.sources.line_info = true;
    let (loader, mut buffers) = (Loader::new(options), Buffers::default());
    let shows_all = args.show.is_empty() && args.html.is_none();
    let parts = if shows_all { &[Part::Lines, Part::Flow, Part::Listing] } else { &args.show[..] };
    let (mut kept, mut pipelines, mut stageless, mut all_compiled) = (Vec::new(), 0, 0, true);
    for job in args.inputs.jobs(None) {
        let loaded = loader.load(&job, &mut buffers);
        stageless += u64::from(loaded.is_stageless);
        loaded.warning.inspect(|warning| console::complain(format_args!("warning: {warning}")));
        for found in loaded.pipelines {
            pipelines += 1;
            let (place, targets) = (console::place(&job, &found.name), &compiler.options().targets);
            let (mut explained, mut failures) = (Vec::new(), Vec::new());
            match found.pipeline.map(|pipeline| explain::explain(&compiler, &found.name, &pipeline)) {
                Err(error) => failures.push(error.to_string()),
                Ok(results) => results.into_iter().zip(targets).for_each(|(result, target)| match result {
                    Ok(shaders) => explained.extend(shaders),
                    Err(error) if targets.len() > 1 => failures.push(format!("{place}: {target}: {error}")),
                    Err(error) => failures.push(format!("{place}: {error}")),
                }),
            }
            all_compiled &= failures.is_empty();
            failures.iter().for_each(console::complain);
            for explanation in explained {
                if !args.json {
                    console::print(explanation.to_text(parts))?;
                }
                kept.extend((args.json || args.html.is_some()).then_some(explanation));
            }
        }
    }
    args.inputs.check_found(pipelines, stageless)?;
    if args.json {
        console::print(serde_json::to_string(&kept).expect("it has only text and numbers"))?;
    }
    if let Some(path) = args.html.as_ref().filter(|_| !kept.is_empty()) {
        AtomicFile::save(path, explain::page(&kept).as_bytes())
            .map_err(|error| Fatal::cannot_write(path.display(), error))?;
    }
    Ok(all_compiled)
}
