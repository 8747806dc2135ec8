//! `kiln report`

use super::{Fatal, Outcome, console};
use shaderkiln::batch::{AtomicFile, below};
use shaderkiln::compare::{self, Comparison, Key, ListingChange, Metric, Pair, Summary, Table};
use std::path::{Path, PathBuf};

const EXAMPLES: &str = "Examples:
  kiln report before.csv after.csv
  kiln report before.csv after.csv --by vgprs --markdown
  kiln report before.csv after.csv --html report.html --listings out-before out-after";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Statistics in kiln's CSV or JSON, or in Fossilize's CSV
    before: PathBuf,
    after: PathBuf,
    /// The metric that ranks shaders and applications
    #[arg(long, value_name = "METRIC", default_value = "instructions", value_parser = metric)]
    by: Metric,
    /// The length of each list of shaders
    #[arg(long, value_name = "N", default_value = "10")]
    worst: usize,
    /// Print Markdown
    #[arg(long)]
    markdown: bool,
    /// Also write a page with a chart and a table to sort and filter
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// The two runs' output folders with `--emit asm`, from which the page shows diffs
    #[arg(long, value_names = ["BEFORE", "AFTER"], num_args = 2, requires = "html", action = clap::ArgAction::Set)]
    listings: Vec<PathBuf>,
}

fn metric(name: &str) -> Result<Metric, String> {
    metric_among(name, Metric::all)
}

pub fn metric_among<I: Iterator<Item = Metric>>(name: &str, choices: fn() -> I) -> Result<Metric, String> {
    let found = Metric::find(name).filter(|&found| choices().any(|metric| metric == found));
    found.ok_or_else(|| format!("expected one of {}", Vec::from_iter(choices().map(Metric::name)).join(", ")))
}

pub fn run(args: &Args) -> Outcome {
    super::check_destinations(
        &[("--html", args.html.as_deref())],
        &[Some(args.before.as_path()), Some(args.after.as_path())],
    )?;
    let read = |path| Table::read(path).map_err(|error| Fatal::Failed(error.message().into()));
    let (before, after) = rayon::join(|| read(&args.before), || read(&args.after));
    let (before, after) = (before?, after?);
    let comparison = Comparison::new(&before, &after);
    let summary = Summary::new(&comparison, args.by, args.worst);
    if let Some(path) = &args.html {
        let [hurt, _] = comparison.extremes(args.by, args.worst);
        let page = compare::page(&comparison, &summary, args.by, &listing_changes(&args.listings, &hurt));
        AtomicFile::save(path, page.as_bytes()).map_err(|error| Fatal::cannot_write(path.display(), error))?;
    }
    console::print(if args.markdown { summary.to_markdown() } else { summary.to_text() })?;
    Ok(true)
}

fn listing_changes(folders: &[PathBuf], pairs: &[Pair<'_>]) -> Vec<ListingChange> {
    let [before, after] = folders else { return Vec::new() };
    let listing = |folder: &Path, Key { name, stage, target }: &Key| {
        let path = format!("{target}/{name}.{stage}.s");
        let (is_below, path) = (below(&path), folder.join(path));
        let text = is_below.and_then(|()| std::fs::read_to_string(&path));
        text.map_err(|error| console::complain(format_args!("warning: {}: {error}", path.display()))).ok()
    };
    let change = |pair: &Pair<'_>| {
        let (before, after) = (listing(before, &pair.before.key)?, listing(after, &pair.after.key)?);
        Some(ListingChange::new(pair.after.key.to_string(), &before, &after))
    };
    pairs.iter().filter_map(change).collect()
}
