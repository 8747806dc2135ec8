//! A statistics file in memory: kiln's CSV or JSON, or Fossilize's CSV, also as a spreadsheet saves them.

use super::{Metric, json, number};
use crate::report::{STAGES, csv_text};
use crate::{CompiledShader, Error, Result, Statistics};
use csv::StringRecord;
use std::fmt;
use std::path::Path;

const SEPARATORS: [u8; 4] = *b",;\t|";
/// How many lines of titles may come before the header.
const TITLE_LINES: usize = 20;

/// What rows are joined by.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Key {
    pub name: String,
    pub stage: String,
    /// Empty in Fossilize's files.
    pub target: String,
}

#[derive(Clone, Debug)]
pub struct Record {
    pub key: Key,
    values: [u32; Metric::COUNT],
    /// A bit for each metric that has a value.
    known: u32,
}

#[derive(Clone, Debug, Default)]
pub struct Table {
    pub records: Vec<Record>,
}

/// Where a file has its columns.
struct Layout {
    /// Fossilize's `Database`, whose `name` is then the pipeline's hash.
    archive: Option<usize>,
    name: usize,
    stage: usize,
    target: Option<usize>,
    metrics: Vec<(usize, Metric)>,
    width: usize,
}

impl Key {
    /// The first folder of the name, or the archive.
    pub fn application(&self) -> &str {
        self.name.split_once(['/', ':']).map_or(".", |(first, _)| first)
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}{}{}", self.name, self.stage, if self.target.is_empty() { "" } else { " " }, self.target)
    }
}

impl Record {
    pub fn new(name: &str, shader: &CompiledShader) -> Record {
        let key = Key { name: name.into(), stage: shader.stage_name().into(), target: shader.target.name() };
        Record::from_statistics(key, &shader.statistics)
    }

    pub fn from_statistics(key: Key, statistics: &Statistics) -> Record {
        Record { key, values: std::array::from_fn(|index| Metric(index).of(statistics)), known: u32::MAX }
    }

    pub(super) fn empty(key: Key) -> Record {
        Record { key, values: [0; Metric::COUNT], known: 0 }
    }

    pub(super) fn set(&mut self, metric: Metric, value: u32) {
        self.values[metric.0] = value;
        self.known |= 1 << metric.0;
    }

    /// An empty cell leaves the metric without a value.
    pub(super) fn parse(&mut self, metric: Metric, cell: &str) -> Result<(), String> {
        let text = cell.trim();
        if !text.is_empty() {
            self.set(metric, number::count(text).map_err(|cause| format!("{metric}: `{text}` {cause}"))?);
        }
        Ok(())
    }

    pub fn get(&self, metric: Metric) -> Option<u32> {
        (self.known >> metric.0 & 1 != 0).then_some(self.values[metric.0])
    }
}

impl Layout {
    fn of(header: &StringRecord) -> Option<Layout> {
        let cells = || header.iter().map(|cell| cell.trim_start_matches('\u{feff}').trim());
        let column = |name: &str| cells().position(|cell| cell.eq_ignore_ascii_case(name));
        let archive = column("Database").filter(|_| column("stage").is_none());
        let [name, stage] = if archive.is_some() { ["Pipeline hash", "Executable name"] } else { ["name", "stage"] };
        let metrics = cells().enumerate().filter_map(|(place, cell)| Some((place, Metric::find(cell)?)));
        let (name, stage) = (column(name)?, column(stage)?);
        Some(Layout { archive, name, stage, target: column("target"), metrics: metrics.collect(), width: header.len() })
    }

    fn record(&self, row: &StringRecord) -> Result<Record, String> {
        // A remark may stand beside the table, but a figure there has been pushed out of its column.
        if row.get(self.width).is_some_and(|extra| extra.starts_with(|first: char| first.is_ascii_digit())) {
            return Err("the row has more figures than the header has columns".into());
        }
        let cell = |place: usize| row.get(place).ok_or("the row is cut short");
        // kiln puts `./` before a name that a spreadsheet would run.
        let path = |place| cell(place).map(|name| name.strip_prefix("./").unwrap_or(name));
        let stage = cell(self.stage)?.trim();
        let (name, stage) = match self.archive {
            None => (path(self.name)?.into(), stage),
            Some(archive) => (
                format!("{}:{}", path(archive)?, cell(self.name)?.trim()),
                STAGES.iter().find(|names| names.2.eq_ignore_ascii_case(stage)).map_or(stage, |names| names.0),
            ),
        };
        let target = self.target.map_or(Ok(""), cell)?.trim().to_lowercase();
        let mut record = Record::empty(Key { name, stage: stage.to_lowercase(), target });
        for &(place, metric) in &self.metrics {
            record.parse(metric, cell(place)?)?;
        }
        Ok(record)
    }
}

fn rows(text: &str, separator: u8) -> csv::Reader<&[u8]> {
    csv::ReaderBuilder::new().delimiter(separator).has_headers(false).flexible(true).from_reader(text.as_bytes())
}

impl Table {
    pub fn read(path: &Path) -> Result<Table> {
        let table = std::fs::read(path).map_err(Error::invalid).and_then(|bytes| Table::parse(&bytes));
        table.map_err(|error| Error::invalid(format_args!("{}: {}", path.display(), error.message())))
    }

    pub fn parse(bytes: &[u8]) -> Result<Table> {
        let (text, ..) = encoding_rs::UTF_8.decode(bytes);
        let is_json = text.trim_start().strip_prefix('[').is_some_and(|rest| rest.trim_start().starts_with(['{', ']']));
        if is_json {
            json::records(&text).map(|records| Table { records }).map_err(Error::invalid)
        } else {
            Table::parse_csv(&text)
        }
    }

    fn parse_csv(text: &str) -> Result<Table> {
        let has_header = |&separator: &u8| {
            rows(text, separator).into_records().take(TITLE_LINES).flatten().any(|row| Layout::of(&row).is_some())
        };
        let separator = SEPARATORS.into_iter().find(has_header).ok_or_else(|| {
            Error::invalid(
                "no header has the columns `name` and `stage`, or Fossilize's; write it as csv, json or fossil",
            )
        })?;
        let (mut reader, mut row, mut table) = (rows(text, separator), StringRecord::new(), Table::default());
        let mut layout: Option<Layout> = None;
        while reader.read_record(&mut row).map_err(Error::invalid)? {
            match layout.as_ref().map(|layout| layout.record(&row)) {
                _ if row.iter().all(|cell| cell.trim().is_empty()) => {}
                // A spreadsheet's row of totals.
                Some(Ok(record)) if record.key.stage.is_empty() => {}
                Some(Ok(record)) => table.records.push(record),
                None => layout = Layout::of(&row),
                // Files that were joined repeat their header.
                Some(Err(cause)) => {
                    let line = row.position().map_or(0, csv::Position::line);
                    layout =
                        Some(Layout::of(&row).ok_or_else(|| Error::invalid(format_args!("line {line}: {cause}")))?);
                }
            }
        }
        Ok(table)
    }

    /// The main metrics as CSV. It has no times, so it changes only when the code does.
    pub fn to_baseline(&self) -> Vec<u8> {
        self.to_csv(&Vec::from_iter(Metric::main()))
    }

    pub fn to_csv(&self, metrics: &[Metric]) -> Vec<u8> {
        let names: Vec<_> = metrics.iter().map(|metric| metric.name()).collect();
        let mut out = format!("name,stage,target,{}\n", names.join(",")).into_bytes();
        for record in &self.records {
            let cell = |metric| record.get(metric).map_or(String::new(), |value| value.to_string());
            let values: Vec<_> = metrics.iter().copied().map(cell).collect();
            csv_text(&mut out, &record.key.name);
            out.extend(format!(",{},{},{}\n", record.key.stage, record.key.target, values.join(",")).bytes());
        }
        out
    }
}
