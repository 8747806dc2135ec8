//! Statistics files and baselines, through to the reports that compare their halves.

#![no_main]

use shaderkiln::compare::{Comparison, Metric, Summary, Table, page};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some(mut before) = kiln_fuzz::expect_ordinary(Table::parse(input)) else { return };
    before.to_baseline();
    let after = Table { records: before.records.split_off(before.records.len() / 2) };
    let comparison = Comparison::join(&before, &after, false);
    let summary = Summary::new(&comparison, Metric::INSTRUCTIONS, 3);
    summary.to_text();
    summary.to_markdown();
    page(&comparison, &summary, Metric::INSTRUCTIONS, &[]);
});
