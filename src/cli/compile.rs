//! `kiln compile`

use super::batch_args::{BatchArgs, Finished};
use super::console;
use super::depfile::Depfile;
use super::{Fatal, Outcome};
use shaderkiln::Target;
use shaderkiln::batch::{Emit, JobReport, OutputFolder};
use shaderkiln::report::{StatsFormat, StatsWriter};
use std::io;
use std::path::{Path, PathBuf};

const EXAMPLES: &str = "Examples:
  kiln compile shaders --stats - --stats-format table
  kiln compile shaders -t gfx1030 -t gfx1100 -o out --emit elf,asm
  kiln compile game.foz --stats before.csv --stats-format fossil
  kiln compile blur.hlsl --stage comp --entry Blur -D RADIUS=4 -I include -o out";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Write DIR/TARGET/NAME.STAGE.EXTENSION
    #[arg(short, long, alias = "out", value_name = "DIR")]
    output: Option<PathBuf>,
    /// The kinds of file to write
    #[arg(long, value_name = "LIST", value_delimiter = ',', default_value = "elf", ignore_case = true)]
    emit: Vec<Emit>,
    /// Write a row of statistics for each shader and target; `-` is standard output
    #[arg(long, value_name = "FILE")]
    stats: Option<PathBuf>,
    /// The format of the statistics
    #[arg(long, value_name = "F", default_value = "csv", ignore_case = true)]
    stats_format: StatsFormat,
    /// Write Make rules that list the files that each output was made from
    #[arg(long, value_name = "FILE")]
    depfile: Option<PathBuf>,
    #[command(flatten)]
    batch: BatchArgs,
}

/// The files that cover the whole batch.
struct Records<'a> {
    stats: Option<(&'a Path, StatsWriter<'a>)>,
    depfile: Option<(&'a Path, Depfile<'a>)>,
}

pub fn run(args: &Args) -> Outcome {
    if args.output.is_none() && args.emit != [Emit::Elf] {
        console::complain("warning: --emit writes nothing without -o DIR");
    }
    if args.stats.is_none() && args.stats_format != StatsFormat::Csv {
        console::complain("warning: --stats-format prints nothing without --stats FILE or --stats -");
    }
    let keeps_ir = args.output.is_some() && args.emit.contains(&Emit::Ir);
    let compiler = args.batch.compiler.compiler(|options| options.keep_ir = keeps_ir)?;
    let (targets, loader) = (&compiler.options().targets, args.batch.loader()?);
    let mut stdout = io::stdout();
    let mut records = Records::create(args, targets, &mut stdout)?;
    let create = |root| OutputFolder::create(root, targets, &args.emit).map_err(writing(root));
    let output = args.output.as_deref().map(create).transpose()?;

    let output = args.output.as_deref().zip(output.as_ref());
    let Finished { summary, all_compiled } =
        args.batch.run(&compiler, &loader, output, |report| records.add(report))?;
    // A misspelt path must not cost the earlier statistics.
    let prints_rows = args.stats.as_deref().is_some_and(is_standard_output);
    if prints_rows || args.batch.inputs.paths().iter().any(|path| path.exists()) {
        records.finish()?;
    }
    match (args.batch.quiet, prints_rows) {
        (true, _) => {}
        (false, true) => console::complain(summary),
        (false, false) => console::print(summary)?,
    }
    Ok(all_compiled)
}

impl<'a> Records<'a> {
    fn create(args: &'a Args, targets: &[Target], stdout: &'a mut io::Stdout) -> Result<Records<'a>, Fatal> {
        let stats_file = args.stats.as_deref().filter(|path| !is_standard_output(path));
        if args.depfile.is_some() && args.output.is_none() && stats_file.is_none() {
            return Err(Fatal::usage("--depfile needs outputs to write rules for: give -o or --stats"));
        }
        let state_file = args.batch.inputs.state_file();
        let written = [("--stats", stats_file), ("--depfile", args.depfile.as_deref())];
        super::check_destinations(&written, &[state_file])?;
        let stats = match args.stats.as_deref() {
            None => None,
            Some(path) if stats_file.is_some() => Some((path, StatsWriter::create(path, args.stats_format, targets))),
            Some(_) if args.stats_format.is_for_one_target() && targets.len() > 1 => {
                return Err(Fatal::usage("this format needs a file for each target, so --stats must name a file"));
            }
            Some(_) => Some((Path::new("to standard output"), StatsWriter::new(stdout, args.stats_format))),
        };
        let depfile = args.depfile.as_deref().map(|path| (path, Depfile::create(path, stats_file, state_file)));
        Ok(Records { stats: stats.map(opened).transpose()?, depfile: depfile.map(opened).transpose()? })
    }

    fn add(&mut self, report: &JobReport) -> Result<(), Fatal> {
        self.stats.as_mut().map_or(Ok(()), |(path, stats)| stats.add(report).map_err(writing(path)))?;
        self.depfile.as_mut().map_or(Ok(()), |(path, depfile)| depfile.add(report).map_err(writing(path)))
    }

    fn finish(self) -> Result<(), Fatal> {
        self.stats.map_or(Ok(()), |(path, stats)| stats.finish().map_err(writing(path)))?;
        self.depfile.map_or(Ok(()), |(path, depfile)| depfile.finish().map_err(writing(path)))
    }
}

fn is_standard_output(path: &Path) -> bool {
    path == Path::new("-") || path == Path::new("/dev/stdout")
}

fn opened<T>((path, result): (&Path, io::Result<T>)) -> Result<(&Path, T), Fatal> {
    Ok((path, result.map_err(writing(path))?))
}

fn writing(path: &Path) -> impl Fn(io::Error) -> Fatal {
    |error| Fatal::cannot_write(path.display(), error)
}
