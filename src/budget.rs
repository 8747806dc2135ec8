//! Limits on the statistics of shaders, from a TOML file.

use crate::{Error, Result, Statistics, Target};
use glob::{MatchOptions, Pattern};
use serde::Deserialize;
use std::fmt;
use std::path::Path;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    budget: Vec<Limits>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Limits {
    r#match: String,
    target: Option<String>,
    max_vgprs: Option<u32>,
    max_sgprs: Option<u32>,
    max_instructions: Option<u32>,
    max_spills: Option<u32>,
    min_waves: Option<u32>,
}

/// One `[[budget]]` table.
#[derive(Debug)]
pub struct Entry {
    pattern: Pattern,
    target: Option<Target>,
    limits: Limits,
}

#[derive(Debug, Default)]
pub struct Budget {
    pub entries: Vec<Entry>,
}

/// A limit that a shader passes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Breach {
    /// As in `max_vgprs`.
    pub key: &'static str,
    pub limit: u32,
    pub value: u32,
}

impl Budget {
    pub fn read(path: &Path) -> Result<Budget> {
        let budget = kiln_inputs::read_text(path).map_err(Error::invalid).and_then(|text| Budget::parse(&text));
        budget.map_err(|error| Error::invalid(format_args!("{}: {}", path.display(), error.message().trim_end())))
    }

    pub fn parse(text: &str) -> Result<Budget> {
        let entry = |limits: Limits| {
            let invalid = |error| Error::invalid(format_args!("`{}`: {error}", limits.r#match));
            let pattern = Pattern::new(&limits.r#match).map_err(invalid)?;
            Ok(Entry { pattern, target: limits.target.as_deref().map(Target::find).transpose()?, limits })
        };
        let file: File = toml::from_str(text).map_err(Error::invalid)?;
        Ok(Budget { entries: file.budget.into_iter().map(entry).collect::<Result<_>>()? })
    }
}

impl Entry {
    pub fn pattern(&self) -> &str {
        self.pattern.as_str()
    }

    pub fn applies_to(&self, name: &str, target: Target) -> bool {
        let options = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
        self.target.is_none_or(|own| own == target) && self.pattern.matches_with(name, options)
    }

    pub fn breaches(&self, statistics: &Statistics) -> impl Iterator<Item = Breach> + use<> {
        let limits = &self.limits;
        let checks = [
            ("max_vgprs", limits.max_vgprs, statistics.vgprs),
            ("max_sgprs", limits.max_sgprs, statistics.used_sgprs),
            ("max_instructions", limits.max_instructions, statistics.instructions),
            ("max_spills", limits.max_spills, statistics.spilled_vgprs + statistics.spilled_sgprs),
            ("min_waves", limits.min_waves, statistics.waves),
        ];
        checks.into_iter().filter_map(|(key, limit, value)| {
            let is_broken = |&limit: &u32| if key.starts_with("min") { value < limit } else { value > limit };
            limit.filter(is_broken).map(|limit| Breach { key, limit, value })
        })
    }
}

impl fmt::Display for Breach {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}, but {} is {}", self.value, &self.key["max_".len()..], self.key, self.limit)
    }
}
