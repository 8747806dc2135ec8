//! A comparison as one page.

use super::{Comparison, Metric, Pair, Summary};
use serde::Serialize;
use std::time::Duration;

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
            // The padding is no part of the program.
            lines.filter(|line| !matches!(*line, "" | "s_code_end")).flat_map(|line| [line, "\n"]).collect::<String>()
        };
        let (before, after) = (instructions(before), instructions(after));
        let diff = similar::TextDiff::configure().timeout(DIFF_TIME).diff_lines(&before, &after);
        ListingChange { shader, diff: diff.unified_diff().to_string() }
    }
}

/// Most shaders do not change, and take only one number.
#[derive(Serialize)]
#[serde(untagged)]
enum Values {
    Same(u32),
    Changed(u32, u32),
}

#[derive(Serialize)]
struct Column {
    name: &'static str,
    values: Vec<Option<Values>>,
}

#[derive(Serialize)]
struct Data<'a> {
    summary: &'a Summary,
    ranked_by: &'static str,
    names: Vec<String>,
    metrics: Vec<Column>,
    listings: &'a [ListingChange],
}

pub fn page(comparison: &Comparison<'_>, summary: &Summary, ranked_by: Metric, listings: &[ListingChange]) -> String {
    let column = |metric: Metric| {
        let values = |pair: &Pair<'_>| {
            let (before, after) = pair.get(metric)?;
            Some(if before == after { Values::Same(before) } else { Values::Changed(before, after) })
        };
        Column { name: metric.name(), values: comparison.pairs.iter().map(values).collect() }
    };
    let metrics = Metric::all().map(column).filter(|column| column.values.iter().any(Option::is_some)).collect();
    let names = comparison.pairs.iter().map(|pair| pair.after.key.to_string()).collect();
    let data = Data { summary, ranked_by: ranked_by.name(), names, metrics, listings };
    crate::page::render("kiln report", include_str!("page.html"), &data)
}
