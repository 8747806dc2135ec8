//! `kiln check`

use super::batch_args::BatchArgs;
use super::{Fatal, Outcome, console};
use shaderkiln::batch::AtomicFile;
use shaderkiln::budget::Budget;
use shaderkiln::compare::{Comparison, Metric, Record, Table};
use std::path::PathBuf;

const EXAMPLES: &str = "Examples:
  kiln check shaders --budget budget.toml
  kiln check shaders --baseline baseline.csv --update
  kiln check shaders --baseline baseline.csv --tolerance instructions=2 --tolerance vgprs=10";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A TOML file of limits
    #[arg(long, value_name = "FILE", required_unless_present = "baseline")]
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
    let unusable = |error: shaderkiln::Error| Fatal::usage(error.message());
    let budget = args.budget.as_deref().map(Budget::read).transpose().map_err(unusable)?.unwrap_or_default();
    let baseline = args.baseline.as_deref().filter(|_| !args.update).map(Table::read).transpose().map_err(unusable)?;
    let (compiler, loader) = (args.batch.compiler.compiler(|_| {})?, args.batch.loader()?);

    let (mut current, mut failures) = (Table::default(), Vec::new());
    let mut is_used = vec![false; budget.entries.len()];
    let finished = args.batch.run(&compiler, &loader, None, |report| {
        for pipeline in &report.pipelines {
            for shader in pipeline.shaders() {
                let record = Record::new(&pipeline.name, shader);
                let entries = budget.entries.iter().zip(&mut is_used);
                for (entry, is_used) in entries.filter(|(entry, _)| entry.applies_to(&pipeline.name, shader.target)) {
                    *is_used = true;
                    let describe = |breach| format!("{}: {breach} for `{}`", record.key, entry.pattern());
                    failures.extend(entry.breaches(shader).map(describe));
                }
                current.records.extend(args.baseline.is_some().then_some(record));
            }
        }
        Ok(())
    })?;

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

fn regressions(baseline: &Table, current: &Table, tolerances: &[(Option<Metric>, f64)]) -> Vec<String> {
    let given = |metric| tolerances.iter().rfind(|tolerance| tolerance.0 == metric).map(|tolerance| tolerance.1);
    let Comparison { pairs, gained, .. } = Comparison::join(baseline, current, true);
    let mut failures: Vec<_> =
        gained.iter().map(|record| format!("{}: not in the baseline; add it with --update", record.key)).collect();
    for (pair, metric) in pairs.iter().flat_map(|pair| Metric::main().map(move |metric| (pair, metric))) {
        let Some((before, after)) = pair.get(metric) else { continue };
        let percent = given(Some(metric)).or(given(None)).unwrap_or(0.0);
        if metric.worsening(before, after) > 1.0
            && f64::from(before.abs_diff(after)) * 100.0 > percent * f64::from(before)
        {
            let key = &pair.after.key;
            failures.push(format!("{key}: {after} {metric}, but the baseline is {before} with {percent}% tolerance"));
        }
    }
    failures
}
