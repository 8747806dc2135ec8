//! An explanation for a terminal.

use super::{Block, Explanation, Line, Live};
use std::fmt::{self, Write};

/// Further jumps over one block get no line in the drawing.
const MOST_LANES: usize = 12;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Part {
    /// The instructions, cycles and live registers of each source line
    Lines,
    /// The blocks and their jumps
    Flow,
    /// The instructions with their source
    Listing,
}

impl Line {
    fn place(&self) -> String {
        let file = self.file.rsplit(['/', '\\']).next().unwrap_or("").replace(char::is_control, "?");
        if self.number == 0 { "(no line)".into() } else { format!("{file}:{}", self.number) }
    }
}

impl Explanation {
    /// The names of the register files that [`Live`] counts.
    pub(super) fn live_names(&self) -> &'static [&'static str] {
        if self.target == kiln_agx::isa::device::NAME { &["halves"] } else { &["vgprs", "sgprs"] }
    }

    pub(super) fn headline(&self) -> String {
        let s = &self.statistics;
        let registers = self.live_names().iter().zip([s.used_vgprs, s.used_sgprs]).map(|(name, used)| (used, *name));
        let others =
            [(s.spilled_vgprs + s.spilled_sgprs, "spills"), (s.lds, "bytes of LDS"), (s.scratch, "bytes of scratch")];
        let figures = registers.chain(others.into_iter().filter(|figure| figure.0 > 0));
        let figures: String = figures.map(|(number, name)| format!(", {number} {name}")).collect();
        let preamble = if s.preamble_instructions > 0 {
            format!(" and {} in the preamble", s.preamble_instructions)
        } else {
            String::new()
        };
        format!("wave{}, {} instructions{preamble}{figures}", s.wave_size, s.instructions)
    }

    /// The occupancy, and then `parts`.
    pub fn to_text(&self, parts: &[Part]) -> String {
        let name = self.name.replace(char::is_control, "?");
        let mut out =
            format!("{name} {} {}: {}\n{}\n", self.stage, self.target, self.headline(), self.occupancy.describe());
        for part in parts {
            let written = match part {
                Part::Lines => self.write_lines(&mut out),
                Part::Flow => self.write_flow(&mut out),
                Part::Listing => self.write_listing(&mut out),
            };
            written.expect("a string takes any text");
        }
        out
    }

    fn live_header(&self) -> String {
        self.live_names().iter().map(|name| format!("{name:>7}")).collect()
    }

    fn live_cells(&self, live: Live) -> String {
        [live.vgprs, live.sgprs].iter().take(self.live_names().len()).map(|count| format!("{count:7}")).collect()
    }

    fn write_lines(&self, out: &mut String) -> fmt::Result {
        if self.lines.iter().all(|line| line.number == 0) {
            return writeln!(out, "\nThe SPIR-V has no OpLine. Give kiln the source, or compile that with -g.");
        }
        let width = self.lines.iter().map(|line| line.place().chars().count()).max().unwrap_or(0);
        writeln!(out, "\nSource lines, with the most live registers\n instrs cycles{}  line", self.live_header())?;
        for line @ Line { instructions, cycles, live, text, .. } in &self.lines {
            let row = format!("{instructions:7}{cycles:7}{}  {:width$}  {text}", self.live_cells(*live), line.place());
            writeln!(out, "{}", row.trim_end())?;
        }
        Ok(())
    }

    /// A row for each block, with a line beside it for each jump.
    fn write_flow(&self, out: &mut String) -> fmt::Result {
        let jump =
            |(from, block): (usize, &Block)| block.successors.iter().find(|&&to| to != from + 1).map(|&to| (from, to));
        let mut jumps: Vec<_> = self.blocks.iter().enumerate().filter_map(jump).collect();
        jumps.sort_by_key(|&(from, to)| from.abs_diff(to));
        let mut lanes: Vec<Vec<char>> = Vec::new();
        for (from, to) in jumps {
            let (top, bottom) = (from.min(to), from.max(to));
            let free = lanes.iter().position(|lane| lane[top..=bottom].iter().all(|&cell| cell == ' '));
            let lane = match free {
                Some(index) => &mut lanes[index],
                None if lanes.len() < MOST_LANES => lanes.push_mut(vec![' '; self.blocks.len()]),
                None => continue,
            };
            lane[top..=bottom].fill('│');
            (lane[top], lane[bottom]) = if top == bottom { ('○', '○') } else { ('┌', '└') };
        }
        writeln!(out, "\nFlow graph")?;
        for (number, block) in self.blocks.iter().enumerate() {
            let mut turned = false;
            let cell = |lane: &Vec<char>| {
                turned |= !matches!(lane[number], ' ' | '│');
                if turned && lane[number] == ' ' { '─' } else { lane[number] }
            };
            let drawing: String = lanes.iter().rev().map(cell).collect();
            let name = |&to: &usize| format!("B{to}{}", if to <= number { " (repeats)" } else { "" });
            let next = Vec::from_iter(block.successors.iter().map(name)).join(", ");
            let next = if next.is_empty() { "ends".into() } else { format!("to {next}") };
            let (label, count) = (format!("B{number}"), block.instructions.len());
            let joint = if turned { '─' } else { ' ' };
            writeln!(out, "  {drawing}{joint} {label:5}{count:5} instrs{:6} cycles  {next}", block.cycles)?;
        }
        Ok(())
    }

    fn write_listing(&self, out: &mut String) -> fmt::Result {
        writeln!(out, "\nListing\n cycles{}", self.live_header())?;
        let indent = 9 + self.live_header().len();
        for (number, block) in self.blocks.iter().enumerate() {
            match block.loop_depth {
                0 => writeln!(out, "B{number}:")?,
                depth => writeln!(out, "B{number}:  ; loop depth {depth}")?,
            }
            let mut last = self.lines.iter().position(|line| line.number == 0);
            for each in &self.instructions[block.instructions.clone()] {
                if last.replace(each.line) != Some(each.line) {
                    let line = &self.lines[each.line];
                    writeln!(out, "{:indent$}; {}", "", format!("{}  {}", line.place(), line.text.trim()).trim_end())?;
                }
                writeln!(out, "{:7}{}    {}", each.cycles, self.live_cells(each.live), each.text)?;
            }
        }
        Ok(())
    }
}
