//! `kiln check`

use super::batch_args::{BatchArgs, Finished};
use super::{Fatal, Outcome, console};
use shaderkiln::batch::AtomicFile;
use shaderkiln::budget::Budget;
use shaderkiln::compare::{Comparison, Key, Metric, Record, Table};
use shaderkiln::pack::{self, Pack};
use shaderkiln::{Statistics, Target};
use std::fmt::Display;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

const EXAMPLES: &str = "Examples:
  kiln check shaders --budget budget.toml
  kiln check build/shaders.kpack --budget budget.toml
  kiln check shaders --baseline baseline.csv --update
  kiln check shaders --baseline baseline.csv --tolerance instructions=2 --tolerance vgprs=10";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES, group = clap::ArgGroup::new("limits").args(["budget", "baseline"]).multiple(true).required(true))]
pub struct Args {
    /// A TOML file of limits
    #[arg(long, value_name = "FILE")]
    budget: Option<PathBuf>,
    /// Statistics that no shader may fall behind
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,
    /// By how many percent one metric, or all, may be worse than the baseline. May be repeated
    #[arg(long, value_name = "[METRIC=]PERCENT", requires = "baseline", value_parser = tolerance)]
    tolerance: Vec<(Option<Metric>, f64)>,
    /// Rewrite the baseline, if everything compiles
    #[arg(long, requires = "baseline", conflicts_with_all = ["only", "shard"])]
    update: bool,
    #[command(flatten)]
    batch: BatchArgs,
}

fn tolerance(text: &str) -> Result<(Option<Metric>, f64), String> {
    let (name, percent) = text.split_once('=').map_or((None, text), |(name, percent)| (Some(name), percent));
    let percent = percent.trim_end_matches('%').parse().ok().filter(|&percent: &f64| percent >= 0.0);
    let metric = name.map(|name| super::report::metric_among(name, Metric::main)).transpose()?;
    Ok((metric, percent.ok_or("expected a percentage, as in 2.5 or vgprs=10")?))
}

pub fn run(args: &Args) -> Outcome {
    let updated = args.baseline.as_deref().filter(|_| args.update);
    super::check_destinations(&[("--baseline", updated)], &[args.budget.as_deref(), args.batch.inputs.state_file()])?;
    if let Some(path) = updated.filter(|path| is_pack(path)) {
        return Err(Fatal::usage(format!("--baseline would overwrite {}, which is a pack", path.display())));
    }
    let unusable = |error: shaderkiln::Error| Fatal::usage(error.message());
    let budget = args.budget.as_deref().map(Budget::read).transpose().map_err(unusable)?.unwrap_or_default();
    let baseline = args.baseline.as_deref().filter(|_| !args.update).map(read_baseline).transpose()?;

    let (mut current, mut failures) = (Table::default(), Vec::new());
    let mut is_used = vec![false; budget.entries.len()];
    let check = |name: &str, stage: &str, target: Target, statistics: &Statistics| {
        let key = Key { name: name.into(), stage: stage.into(), target: target.name() };
        let entries = budget.entries.iter().zip(&mut is_used);
        for (entry, is_used) in entries.filter(|(entry, _)| entry.applies_to(name, target)) {
            *is_used = true;
            failures
                .extend(entry.breaches(statistics).map(|breach| format!("{key}: {breach} for `{}`", entry.pattern())));
        }
        current.records.extend(args.baseline.is_some().then(|| Record::from_statistics(key, statistics)));
    };
    let finished = match args.batch.inputs.paths() {
        [path] if is_pack(path) => visit_pack(path, check)?,
        _ => visit_inputs(&args.batch, check)?,
    };

    for (entry, _) in budget.entries.iter().zip(is_used).filter(|&(_, is_used)| !is_used) {
        console::complain(format_args!("warning: the budget for `{}` matches no shader", entry.pattern()));
    }
    match (&baseline, args.baseline.as_deref()) {
        (Some(baseline), _) => failures.extend(regressions(baseline, &current, &args.tolerance)),
        (None, Some(path)) if finished.all_compiled => {
            current.records.sort_by(|a, b| a.key.cmp(&b.key));
            AtomicFile::save(path, &current.to_baseline())
                .map_err(|error| Fatal::cannot_write(path.display(), error))?;
        }
        (None, Some(path)) => console::complain(format_args!("{}: not updated, as some inputs failed", path.display())),
        (None, None) => {}
    }
    failures.iter().for_each(console::complain);
    if !args.batch.quiet {
        console::print(format_args!(
            "{}; {} broken",
            finished.summary,
            console::count(failures.len() as u64, "limit")
        ))?;
    }
    Ok(finished.all_compiled && failures.is_empty())
}

fn has_figures(table: &Table, metric: Metric) -> bool {
    table.records.iter().any(|record| record.get(metric).is_some())
}

/// A baseline without a metric's figures would let any change in it pass.
fn read_baseline(path: &Path) -> Result<Table, Fatal> {
    let table = Table::read(path).map_err(|error| Fatal::usage(error.message()))?;
    let lacking = Vec::from_iter(Metric::main().filter(|&metric| !has_figures(&table, metric)).map(Metric::name));
    let cause = format!("{}: it has no figures for {}", path.display(), lacking.join(", "));
    match lacking.len() {
        count if count == 0 || table.records.is_empty() => {}
        count if count == Metric::main().count() => return Err(Fatal::usage(cause)),
        _ => console::complain(format_args!("warning: {cause}, so those are not checked")),
    }
    Ok(table)
}

/// By its first bytes, since a manifest may give a pack any name.
fn is_pack(path: &Path) -> bool {
    let mut start = *pack::MAGIC;
    path.is_file() && File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok() && start == *pack::MAGIC
}

fn visit_pack(path: &Path, mut visit: impl FnMut(&str, &str, Target, &Statistics)) -> Result<Finished, Fatal> {
    let failed = |cause: &dyn Display| Fatal::Failed(format!("{}: {cause}", path.display()));
    let pack = Pack::open(path).map_err(|error| failed(&error))?;
    if pack.is_empty() {
        return Err(Fatal::Failed(format!("found no shaders in {}", path.display())));
    }
    for shader in pack.iter() {
        let target = Target::find(shader.target).map_err(|error| failed(&error.message()))?;
        visit(shader.name, shader.stage, target, &shader.statistics().map_err(|error| failed(&error))?);
    }
    Ok(Finished { summary: format!("read {}", console::count(pack.len() as u64, "shader")), all_compiled: true })
}

fn visit_inputs(
    batch: &BatchArgs,
    mut visit: impl FnMut(&str, &str, Target, &Statistics) + Send,
) -> Result<Finished, Fatal> {
    batch.run(&batch.compiler.compiler(|_| {})?, &batch.loader()?, None, |report| {
        for pipeline in &report.pipelines {
            for shader in pipeline.shaders() {
                visit(&pipeline.name, shader.stage_name(), shader.target, &shader.statistics);
            }
        }
        Ok(())
    })
}

fn regressions(baseline: &Table, current: &Table, tolerances: &[(Option<Metric>, f64)]) -> Vec<String> {
    let given = |metric| tolerances.iter().rfind(|tolerance| tolerance.0 == metric).map(|tolerance| tolerance.1);
    let Comparison { pairs, gained, .. } = Comparison::join(baseline, current, true);
    let mut failures: Vec<_> =
        gained.iter().map(|record| format!("{}: not in the baseline; add it with --update", record.key)).collect();
    let checked = Vec::from_iter(Metric::main().filter(|&metric| has_figures(baseline, metric)));
    for (pair, metric) in pairs.iter().flat_map(|pair| checked.iter().map(move |&metric| (pair, metric))) {
        let key = &pair.after.key;
        let Some((before, after)) = pair.get(metric) else {
            failures.push(format!("{key}: the baseline has no figure for {metric}; add it with --update"));
            continue;
        };
        let percent = given(Some(metric)).or(given(None)).unwrap_or(0.0);
        if metric.worsening(before, after) > 1.0
            && f64::from(before.abs_diff(after)) * 100.0 > percent * f64::from(before)
        {
            failures.push(format!("{key}: {after} {metric}, but the baseline is {before} with {percent}% tolerance"));
        }
    }
    failures
}
