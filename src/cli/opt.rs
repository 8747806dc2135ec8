//! `kiln opt`

use super::compiler_args::CompilerArgs;
use super::input_args::InputArgs;
use super::{Fatal, Outcome, console};
use kiln_engine::ir::Phase;
use kiln_engine::ir::text::{self, Dialect};
use kiln_engine::system::AnySystem;
use kiln_engine::{Error, RunOptions, Shader, Workspace};
use kiln_passes::validate::validate_structure;
use shaderkiln::inputs::Buffers;
use shaderkiln::{Compiler, Stretch};
use std::fmt::Display;
use std::path::Path;

const EXAMPLES: &str = "Examples:
  kiln opt blur.comp
  kiln opt blur.comp -t gfx1100 -p lower,select";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The passes to run. Those that are not optional and come before the last one run too
    #[arg(short, long, value_name = "PASS", value_delimiter = ',')]
    passes: Vec<String>,
    #[command(flatten)]
    compiler: CompilerArgs,
    #[command(flatten)]
    inputs: InputArgs,
}

type Step<'a> = (&'a dyn AnySystem, &'a RunOptions);

pub fn run(args: &Args) -> Outcome {
    let compiler = args.compiler.compiler(|options| options.validate = true)?;
    let ([target], [back_end]) = (&compiler.options().targets[..], compiler.back_ends()) else {
        return Err(Fatal::usage("`kiln opt` takes one target"));
    };
    let (dialect, all) = (target.dialect(), steps(&[compiler.front(), back_end], &args.passes)?);
    let is_text = |path: &Path| path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("kir"));
    match args.inputs.paths() {
        [path] if is_text(path) => {
            let shader = read(path, &*dialect).map_err(|error| failure(path.display(), error))?;
            show(path.display(), shader, &all, &*dialect)?;
        }
        [_] => {
            // A shader has been through the passes before linking.
            let rest: Vec<_> = all.into_iter().filter(|(_, run)| std::ptr::eq(*run, &back_end.run)).collect();
            show_shaders(args, &compiler, &rest, &*dialect)?;
        }
        _ => return Err(Fatal::usage("`kiln opt` takes one file")),
    }
    Ok(true)
}

fn failure(name: impl Display, cause: impl Display) -> Fatal {
    Fatal::Failed(format!("{name}: {cause}"))
}

/// The pipeline up to the last of the named passes, without the optional ones that are not named.
fn steps<'a>(stretches: &[&'a Stretch], names: &[String]) -> Result<Vec<Step<'a>>, Fatal> {
    let of_stretch = |stretch: &&'a Stretch| stretch.schedule.systems().map(|system| (system, &stretch.run));
    let (mut steps, mut end): (Vec<Step<'a>>, _) = (stretches.iter().flat_map(of_stretch).collect(), 0);
    for name in names {
        let places = || (0..steps.len()).filter(|&place| steps[place].0.name() == name);
        let Some(place) = places().find(|&place| place >= end).or_else(|| places().next()) else {
            let known: Vec<_> = steps.iter().map(|(system, _)| system.name()).collect();
            return Err(Fatal::usage(format_args!("unknown pass `{name}`; in order, they are {}", known.join(", "))));
        };
        end = end.max(place + 1);
    }
    steps.truncate(end);
    steps.retain(|(system, _)| !system.is_optional() || names.iter().any(|name| name == system.name()));
    Ok(steps)
}

fn read(path: &Path, dialect: &dyn Dialect) -> Result<Shader, Error> {
    let shader = text::parse(&shaderkiln::inputs::read_text(path).map_err(Error::invalid)?, dialect)?;
    validate_structure(&shader, dialect).map_err(|error| Error::invalid(error.message()))?;
    Ok(shader)
}

fn show_shaders(args: &Args, compiler: &Compiler, steps: &[Step<'_>], dialect: &dyn Dialect) -> Result<(), Fatal> {
    let (loader, mut buffers, mut count) = (args.inputs.loader(true)?, Buffers::default(), 0);
    for named in args.inputs.jobs(None).flat_map(|job| loader.load(&job, &mut buffers).pipelines) {
        let pipeline = named.pipeline.map_err(|error| Fatal::Failed(error.to_string()))?;
        for shader in compiler.prepare(&pipeline).map_err(|error| failure(&named.name, error))? {
            show(&named.name, shader, steps, dialect)?;
        }
        count += 1;
    }
    args.inputs.check_found(count, 0)
}

fn show(name: impl Display, mut shader: Shader, steps: &[Step<'_>], dialect: &dyn Dialect) -> Result<(), Fatal> {
    if shader.phase != Phase::Mid && !steps.is_empty() {
        return Err(failure(name, "passes start from mid-level IR, since the text of machine code lacks its ABI"));
    }
    let ran = Workspace::with(|workspace| {
        steps.iter().try_for_each(|(system, run)| run.run(*system, &mut shader, workspace))
    });
    ran.map_err(|error| failure(name, error))?;
    console::print(text::print(&shader, dialect).trim_end())
}
