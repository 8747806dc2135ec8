//! A comparison as one page that needs no network. The page's script draws it from embedded JSON.

use super::{Comparison, Metric, Pair, Summary};
use serde::Serialize;
use std::time::Duration;

const TEMPLATE: &str = include_str!("page.html");
const DATA_MARK: &str = "{\"data\":0}";
/// After this, a diff settles for more changed lines than the fewest.
const DIFF_TIME: Duration = Duration::from_millis(500);

/// How one shader's instructions changed.
#[derive(Debug, Serialize)]
pub struct ListingChange {
    shader: String,
    diff: String,
}

impl ListingChange {
    pub fn new(shader: String, before: &str, after: &str) -> ListingChange {
        let instructions = |listing: &str| {
            let lines = listing.lines().filter_map(|line| line.split(';').next()).map(str::trim);
            lines.filter(|line| !line.is_empty()).flat_map(|line| [line, "\n"]).collect::<String>()
        };
        let (before, after) = (instructions(before), instructions(after));
        let diff = similar::TextDiff::configure().timeout(DIFF_TIME).diff_lines(&before, &after);
        ListingChange { shader, diff: diff.unified_diff().to_string() }
    }
}

/// A shader's name, and the two values of each metric.
type Row = (String, Vec<Option<(u32, u32)>>);

#[derive(Serialize)]
struct Data<'a> {
    summary: &'a Summary,
    metrics: Vec<&'static str>,
    ranked_by: &'static str,
    shaders: Vec<Row>,
    listings: &'a [ListingChange],
}

pub fn page(comparison: &Comparison<'_>, summary: &Summary, ranked_by: Metric, listings: &[ListingChange]) -> String {
    let metrics: Vec<_> = Metric::all().filter(|&metric| comparison.total(metric).shaders > 0).collect();
    let row = |pair: &Pair<'_>| (pair.after.key.to_string(), metrics.iter().map(|&metric| pair.get(metric)).collect());
    let shaders = comparison.pairs.iter().map(row).collect();
    let metrics = metrics.into_iter().map(Metric::name).collect();
    let data = Data { summary, metrics, ranked_by: ranked_by.name(), shaders, listings };
    let json = serde_json::to_string(&data).expect("it has only text and numbers");
    // No name can then end the script element.
    TEMPLATE.replacen(DATA_MARK, &json.replace('<', "\\u003c"), 1)
}
