//! A comparison as a few tables, for a terminal or in Markdown.

use super::{Comparison, Metric, Pair, Record, Total};

/// A table whose last column is text, and whose others are numbers.
#[derive(Debug, serde::Serialize)]
pub struct Section {
    pub title: String,
    pub header: Vec<&'static str>,
    pub rows: Vec<Vec<String>>,
}

#[derive(Debug, serde::Serialize)]
pub struct Summary {
    pub headline: String,
    pub sections: Vec<Section>,
}

fn percentage(before: u64, after: u64) -> String {
    match before {
        _ if before == after => "0".into(),
        0 => "new".into(),
        _ => format!("{:+.2}%", (after as f64 / before as f64 - 1.0) * 100.0),
    }
}

fn totals<'a>(title: String, label: &'static str, totals: impl Iterator<Item = (&'a str, Total)>) -> Section {
    let row = |(name, Total { before, after, helped, hurt, .. }): (&str, Total)| {
        let [change, name] = [percentage(before, after), name.into()];
        vec![before.to_string(), after.to_string(), change, helped.to_string(), hurt.to_string(), name]
    };
    let rows = totals.filter(|(_, total)| total.shaders > 0).map(row).collect();
    Section { title, header: vec!["before", "after", "change", "helped", "hurt", label], rows }
}

fn changes(title: String, pairs: &[Pair<'_>], metric: Metric) -> Section {
    let row = |pair: &Pair<'_>| {
        let (before, after) = pair.get(metric)?;
        let change = percentage(before.into(), after.into());
        Some(vec![before.to_string(), after.to_string(), change, pair.after.key.to_string()])
    };
    Section { title, header: vec!["before", "after", "change", "shader"], rows: pairs.iter().filter_map(row).collect() }
}

fn unpaired(title: &str, records: &[&Record], count: usize) -> Section {
    let part = if records.len() > count { format!(" ({count} of {})", records.len()) } else { String::new() };
    let rows = records.iter().take(count).map(|record| vec![record.key.to_string()]).collect();
    Section { title: format!("{title}{part}"), header: vec!["shader"], rows }
}

impl Summary {
    /// `metric` ranks shaders and applications, and each list of shaders has at most `count`.
    pub fn new(comparison: &Comparison<'_>, metric: Metric, count: usize) -> Summary {
        let Comparison { pairs, lost, gained } = comparison;
        let differs = |pair: &&Pair<'_>| Metric::all().filter_map(|metric| pair.get(metric)).any(|(a, b)| a != b);
        let (changed, [hurt, helped]) = (pairs.iter().filter(differs).count(), comparison.extremes(metric, count));
        let mut sections = vec![
            totals("Totals".into(), "metric", Metric::all().map(|metric| (metric.name(), comparison.total(metric)))),
            totals(format!("By application: {metric}"), "application", comparison.by_application(metric).into_iter()),
            changes(format!("Most hurt: {metric}"), &hurt, metric),
            changes(format!("Most helped: {metric}"), &helped, metric),
            unpaired("Lost", lost, count),
            unpaired("Gained", gained, count),
        ];
        sections.retain(|section| !section.rows.is_empty());
        let headline =
            format!("{} shaders in both, {changed} changed; {} lost, {} gained", pairs.len(), lost.len(), gained.len());
        Summary { headline, sections }
    }

    pub fn to_text(&self) -> String {
        self.render(|Section { title, header, rows }| {
            let header: Vec<_> = header.iter().map(|&cell| cell.into()).collect();
            let rows = || [&header].into_iter().chain(rows);
            let width = |column: usize| rows().map(|row| row[column].len()).max().unwrap_or(0) + 2;
            let widths: Vec<_> = (0..header.len() - 1).map(width).collect();
            let line = |row: &Vec<String>| {
                let numbers: String = row.iter().zip(&widths).map(|(cell, &width)| format!("{cell:>width$}")).collect();
                format!("\n{numbers}  {}", row[widths.len()].replace(char::is_control, "?"))
            };
            title.clone() + &rows().map(line).collect::<String>()
        })
    }

    pub fn to_markdown(&self) -> String {
        self.render(|Section { title, header, rows }| {
            let escape = |letter: char| match letter {
                '\\' | '`' | '*' | '_' | '[' | ']' | '<' | '>' | '|' | '&' | '~' | '$' | '!' => format!("\\{letter}"),
                _ if letter.is_control() => "?".into(),
                _ => letter.into(),
            };
            let line = |row: &Vec<String>| {
                let cells: Vec<String> = row.iter().map(|cell| cell.chars().map(escape).collect()).collect();
                format!("\n| {} |", cells.join(" | "))
            };
            let (rule, body) = ("| ---: ".repeat(header.len() - 1), rows.iter().map(line).collect::<String>());
            format!("### {title}\n\n| {} |\n{rule}| --- |{body}", header.join(" | "))
        })
    }

    fn render(&self, section: impl Fn(&Section) -> String) -> String {
        let parts: Vec<_> = [self.headline.clone()].into_iter().chain(self.sections.iter().map(section)).collect();
        parts.join("\n\n")
    }
}
