//! The statistics that can be compared.

use crate::Statistics;
use std::fmt;

/// Its name in kiln's files, its name in Fossilize's, and its value.
type Definition = (&'static str, &'static str, fn(&Statistics) -> u32);

const DEFINITIONS: [Definition; Metric::COUNT] = [
    ("instructions", "Instructions", |s| s.instructions),
    ("waves", "Subgroups per SIMD", |s| s.waves),
    ("vgprs", "VGPRs", |s| s.vgprs),
    ("sgprs", "SGPRs", |s| s.sgprs),
    ("spilled_vgprs", "Spilled VGPRs", |s| s.spilled_vgprs),
    ("spilled_sgprs", "Spilled SGPRs", |s| s.spilled_sgprs),
    ("scratch", "Scratch size", |s| s.scratch),
    ("lds", "LDS size", |s| s.lds),
    ("code_size", "Code size", |s| s.code_size),
    ("latency", "Latency", |s| s.latency),
    ("inv_throughput", "Inverse Throughput", |s| s.inv_throughput),
    ("valu", "VALU", |s| s.valu),
    ("salu", "SALU", |s| s.salu),
    ("vmem", "VMEM", |s| s.vmem),
    ("smem", "SMEM", |s| s.smem),
    ("copies", "Copies", |s| s.copies),
    ("branches", "Branches", |s| s.branches),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Metric(pub(super) usize);

impl Metric {
    pub(super) const COUNT: usize = 17;
    pub const INSTRUCTIONS: Metric = Metric(0);
    pub const WAVES: Metric = Metric(1);

    pub fn all() -> impl Iterator<Item = Metric> {
        (0..Metric::COUNT).map(Metric)
    }

    /// The instructions, and what a shader takes of the chip.
    pub fn main() -> impl Iterator<Item = Metric> {
        Metric::all().take(8)
    }

    /// Looks up kiln's or Fossilize's column name, in any letter case.
    pub fn find(name: &str) -> Option<Metric> {
        let joined = name.contains(' ').then(|| name.replace(' ', "_"));
        let is_named = |(own, other, _): &Definition| {
            joined.as_deref().unwrap_or(name).eq_ignore_ascii_case(own) || name.eq_ignore_ascii_case(other)
        };
        DEFINITIONS.iter().position(is_named).map(Metric)
    }

    pub fn name(self) -> &'static str {
        DEFINITIONS[self.0].0
    }

    pub fn of(self, statistics: &Statistics) -> u32 {
        DEFINITIONS[self.0].2(statistics)
    }

    /// By what factor a change is for the worse. It is below 1 for an improvement, and infinite from zero.
    pub fn worsening(self, before: u32, after: u32) -> f64 {
        let (cost_before, cost_after) = if self == Metric::WAVES { (after, before) } else { (before, after) };
        if before == after { 1.0 } else { f64::from(cost_after) / f64::from(cost_before) }
    }
}

impl fmt::Display for Metric {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
