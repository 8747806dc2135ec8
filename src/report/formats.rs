//! The text of each statistics format.

use super::columns::{self, Column};
use crate::CompiledShader;
use std::io::{Result, Write};
use std::time::Duration;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum StatsFormat {
    /// Every statistic, a row for each shader and target
    #[default]
    Csv,
    /// The same, as an array of objects
    Json,
    /// The main statistics, aligned for reading
    Table,
    /// For shader-db's report.py
    ShaderDb,
    /// For shader-db's si-report.py
    Si,
    /// For shader-db's report-fossil.py
    Fossil,
    /// As Radeon GPU Analyzer writes it
    Rga,
}

/// One shader for one target.
#[derive(Clone, Copy)]
pub struct Row<'a> {
    pub name: &'a str,
    pub shader: &'a CompiledShader,
    pub is_shader_test: bool,
    pub pipeline_time: Duration,
    /// This row's share of `pipeline_time`.
    pub time: Duration,
}

impl StatsFormat {
    /// Whether the format cannot tell targets apart.
    pub fn is_for_one_target(self) -> bool {
        matches!(self, StatsFormat::ShaderDb | StatsFormat::Si | StatsFormat::Fossil)
    }

    pub(super) fn header(self, out: &mut Vec<u8>) -> Result<()> {
        let names = |columns: &[Column]| columns.iter().map(|column| column.0).collect::<Vec<_>>().join(",");
        match self {
            StatsFormat::Csv => {
                writeln!(out, "name,stage,target,{},compile_us,{},hash", names(&columns::MAIN), names(&columns::EXTRA))
            }
            StatsFormat::Json => write!(out, "["),
            StatsFormat::Table => {
                write!(out, "target  stage    ")?;
                columns::TABLE.iter().try_for_each(|column| write!(out, "{:>8}", column.0))?;
                writeln!(out, "  name")
            }
            StatsFormat::ShaderDb | StatsFormat::Si => Ok(()),
            StatsFormat::Fossil => {
                let unknown = columns::FOSSIL_UNKNOWN.join(",");
                writeln!(out, "{},{},{unknown}", columns::FOSSIL_KEYS, names(&columns::FOSSIL))
            }
            StatsFormat::Rga => writeln!(out, "DEVICE,{}", names(&columns::RGA)),
        }
    }

    pub(super) fn row(self, out: &mut Vec<u8>, row: Row<'_>, is_first: bool) -> Result<()> {
        let Row { name, shader, .. } = row;
        let (stage, target) = (shader.stage_name(), shader.target);
        let other_names =
            || columns::STAGES.into_iter().find(|names| names.0 == stage).unwrap_or((stage, stage, stage));
        match self {
            StatsFormat::Csv => {
                csv_text(out, name);
                write!(out, ",{stage},{target}")?;
                csv_numbers(out, shader, &columns::MAIN);
                out.push(b',');
                microseconds(out, row.time);
                csv_numbers(out, shader, &columns::EXTRA);
                // The prefix keeps a spreadsheet from reading the digits as a rounded number.
                out.extend(b",0x");
                out.extend(hexadecimal(shader.statistics.hash));
                writeln!(out)
            }
            StatsFormat::Json => {
                write!(out, "{}\n{{\"name\":", if is_first { "" } else { "," })?;
                serde_json::to_writer(&mut *out, name)?;
                write!(out, r#","stage":"{stage}","target":"{target}""#)?;
                for (key, value) in columns::MAIN.iter().chain(&columns::EXTRA) {
                    write!(out, r#","{key}":{}"#, value(shader))?;
                }
                write!(out, r#","compile_us":"#)?;
                microseconds(out, row.time);
                write!(out, r#","hash":"{:#018x}"}}"#, shader.statistics.hash)
            }
            StatsFormat::Table => {
                write!(out, "{:7} {stage:9}", target.name())?;
                columns::TABLE.iter().try_for_each(|column| write!(out, " {:7}", column.1(shader)))?;
                writeln!(out, "  {}", name.replace(char::is_control, "?"))
            }
            StatsFormat::ShaderDb => {
                let extension = if row.is_shader_test { ".shader_test" } else { "" };
                write!(out, "{}{extension} - {} shader:", one_word(name), other_names().1)?;
                for (index, (key, value)) in columns::SHADER_DB.iter().enumerate() {
                    write!(out, "{} {} {key}", if index == 0 { "" } else { "," }, value(shader))?;
                }
                writeln!(out)
            }
            StatsFormat::Si => {
                write!(out, "{}.shader_test - Shader Stats:", one_word(name))?;
                columns::SI.iter().try_for_each(|(key, value)| write!(out, " {key}: {}", value(shader)))?;
                writeln!(out)
            }
            StatsFormat::Fossil => {
                let (database, hash) = fossil_key(name);
                let kind = if stage == "comp" { "COMPUTE" } else { "GRAPHICS" };
                let (whole, part) = (row.pipeline_time.as_nanos(), row.time.as_nanos());
                csv_text(out, database);
                write!(out, ",{kind},{hash:016x},{whole},{whole},{part},{}", other_names().2)?;
                csv_numbers(out, shader, &columns::FOSSIL);
                writeln!(out, "{}", ",".repeat(columns::FOSSIL_UNKNOWN.len()))
            }
            StatsFormat::Rga => {
                write!(out, "{target}")?;
                csv_numbers(out, shader, &columns::RGA);
                writeln!(out)
            }
        }
    }

    /// `time` is the sum over the rows.
    pub(super) fn footer(self, out: &mut Vec<u8>, time: Duration) -> Result<()> {
        match self {
            StatsFormat::Json => writeln!(out, "\n]"),
            StatsFormat::ShaderDb => writeln!(out, "Thread 0 took {:.2} seconds", time.as_secs_f64()),
            _ => Ok(()),
        }
    }
}

/// A name that a spreadsheet would run as a formula is written as the same path with `./` in front.
pub(crate) fn csv_text(out: &mut Vec<u8>, text: &str) {
    // Without an early exit, the compiler tests many bytes at once.
    let is_special = |byte: u8| b",;\"\t\r\n".iter().fold(false, |found, &special| found | (byte == special));
    let is_quoted = text.bytes().fold(false, |found, byte| found | is_special(byte));
    out.extend(is_quoted.then_some(b'"'));
    if text.trim_start().starts_with(['=', '+', '-', '@']) {
        out.extend(b"./");
    }
    if is_quoted {
        out.extend(text.replace('"', "\"\"").as_bytes());
        out.push(b'"');
    } else {
        out.extend(text.as_bytes());
    }
}

fn csv_numbers(out: &mut Vec<u8>, shader: &CompiledShader, columns: &[Column]) {
    for (_, value) in columns {
        match value(shader) {
            digit @ ..10 => out.extend([b',', b'0' + digit as u8]),
            number => {
                out.push(b',');
                out.extend(itoa::Buffer::new().format(number).as_bytes());
            }
        }
    }
}

fn hexadecimal(number: u64) -> [u8; 16] {
    std::array::from_fn(|index| b"0123456789abcdef"[(number >> (60 - 4 * index)) as usize % 16])
}

/// With one decimal, and never zero, since scripts divide by it.
fn microseconds(out: &mut Vec<u8>, time: Duration) {
    let tenths = (time.as_nanos() as u64).div_ceil(100).max(1);
    out.extend(itoa::Buffer::new().format(tenths / 10).as_bytes());
    out.extend([b'.', b'0' + (tenths % 10) as u8]);
}

/// shader-db's scripts cut a name at a space.
fn one_word(name: &str) -> String {
    let escape = |letter: char| match letter {
        '%' | '\0'..=' ' => format!("%{:02X}", letter as u8),
        _ => letter.into(),
    };
    if name.contains(|letter| letter <= ' ' || letter == '%') {
        name.chars().map(escape).collect()
    } else {
        name.into()
    }
}

/// An archive and a pipeline's hash. For a loose shader, its folder and a hash of its name.
fn fossil_key(name: &str) -> (&str, u64) {
    let recorded = name.rsplit_once(':').filter(|(_, hash)| hash.len() == 16);
    recorded.and_then(|(archive, hash)| Some((archive, u64::from_str_radix(hash, 16).ok()?))).unwrap_or_else(|| {
        (name.rsplit_once('/').map_or(".", |parts| parts.0), xxhash_rust::xxh3::xxh3_64(name.as_bytes()))
    })
}
