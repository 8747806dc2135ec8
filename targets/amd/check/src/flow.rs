//! The flow graph of decoded code, and the walk that carries a rule's facts along all its paths.

use std::collections::BTreeSet;
use std::ops::Range;

use kiln_amd_isa::{Class, Format, Location, Op, Program};

use crate::facts::{Fact, Facts};
use crate::step::Step;
use crate::{Finding, Problem};

struct Block {
    steps: Range<usize>,
    /// One past the last block stands for the end of the code.
    successors: [Option<usize>; 2],
}

pub struct Graph<'a> {
    pub program: &'a Program,
    pub steps: Vec<Step<'a>>,
    blocks: Vec<Block>,
}

impl<'a> Graph<'a> {
    pub fn new(program: &'a Program) -> Result<Graph<'a>, Finding> {
        let bad_code = |at: usize, instruction: String, why: String| Finding {
            problem: Problem::BadCode(why),
            offset: 4 * at as u32,
            instruction,
            cause: None,
        };
        if !(4..=program.code.len()).contains(&(program.instruction_bytes as usize)) {
            return Err(bad_code(0, String::new(), "the program's size does not fit its code".into()));
        }
        let (words, mut at) = (program.words(), 0);
        let mut graph = Graph { program, steps: Vec::new(), blocks: Vec::new() };
        while at < words.len() {
            let (instruction, dwords) = kiln_amd_isa::decode(&words[at..], program.device)
                .map_err(|error| bad_code(at, format!(".long {:#010x}", words[at]), error.to_string()))?;
            graph.steps.push(Step::new(instruction, 4 * at as u32, dwords as u32, program));
            at += dwords;
        }
        graph.find_blocks()?;
        Ok(graph)
    }

    fn step_at(&self, offset: u32) -> Option<usize> {
        self.steps.binary_search_by_key(&offset, |step| step.offset).ok()
    }

    /// Where a branch leads. A long jump adds a constant to the result of a nearby `s_getpc_b64`.
    fn target(&self, index: usize) -> Option<usize> {
        let step = &self.steps[index];
        if step.info.format == Format::Sopp {
            return self
                .step_at((step.offset + 4).wrapping_add_signed(4 * i32::from(step.instruction.immediate() as i16)));
        }
        let (pointer, recent) = (step.instruction.src[0], &self.steps[index.saturating_sub(12)..index]);
        let start = recent.iter().rposition(|step| step.is(Op::s_getpc_b64) && step.instruction.dst[0] == pointer)?;
        let add = &recent[start..].iter().find(|step| step.is_named("s_add") && step.writes.has(pointer))?.instruction;
        let is_jump = step.is(Op::s_setpc_b64) && add.src[..2].contains(&Location::LITERAL);
        self.step_at((recent[start].offset + 4).wrapping_add(add.literal)).filter(|_| is_jump)
    }

    fn find_blocks(&mut self) -> Result<(), Finding> {
        let mut starts = vec![0, self.steps.len()];
        for (index, step) in self.steps.iter().enumerate() {
            if step.info.class == Class::Branch {
                let astray = || self.finding(Problem::BadCode("it leads to no known instruction".into()), step, None);
                starts.extend([index + 1, self.target(index).ok_or_else(astray)?]);
            } else if step.is(Op::s_endpgm) {
                starts.push(index + 1);
            }
        }
        starts.sort_unstable();
        starts.dedup();
        let blocks = starts.windows(2).enumerate().map(|(block, bounds)| {
            let last = &self.steps[bounds[1] - 1];
            let goes_on = !matches!(last.instruction.op, Op::s_endpgm | Op::s_branch | Op::s_setpc_b64);
            let target = (last.info.class == Class::Branch).then(|| self.target(bounds[1] - 1)).flatten();
            let taken = target.map(|target| starts.partition_point(|&start| start < target));
            Block { steps: bounds[0]..bounds[1], successors: [goes_on.then_some(block + 1), taken] }
        });
        self.blocks = blocks.collect();
        Ok(())
    }

    pub fn finding(&self, problem: Problem, step: &Step, cause: Option<u32>) -> Finding {
        let print = |step: &Step| kiln_amd_isa::print(&step.instruction, self.program.device, self.program.wave_size);
        let cause = cause.and_then(|offset| Some((offset, print(&self.steps[self.step_at(offset)?]))));
        Finding { problem, offset: step.offset, instruction: print(step), cause }
    }

    /// Applies `rule` to each reachable instruction until the facts settle. It returns the fact that an instruction runs
    /// into, if any. A block is revisited only when a fact is added or lives longer, which happens a bounded number of times.
    pub fn walk(
        &self,
        rule: impl Fn(&Step, &mut Facts) -> Option<Fact>,
        problem: impl Fn(Fact) -> Problem,
    ) -> Result<(), Finding> {
        let mut entries: Vec<Option<Facts>> = vec![None; self.blocks.len()];
        let mut waiting = BTreeSet::from([0]);
        while let Some(index) = waiting.pop_first() {
            let (block, mut facts) = (&self.blocks[index], entries[index].get_or_insert_default().clone());
            for step in &self.steps[block.steps.clone()] {
                if let Some(fact) = rule(step, &mut facts) {
                    return Err(self.finding(problem(fact), step, Some(fact.origin)));
                }
            }
            for successor in block.successors.into_iter().flatten() {
                let Some(entry) = entries.get_mut(successor) else {
                    let problem = Problem::BadCode("control runs off the end of the code".into());
                    return Err(self.finding(problem, &self.steps[block.steps.end - 1], None));
                };
                if entry.is_none() | entry.get_or_insert_default().merge(&facts) {
                    waiting.insert(successor);
                }
            }
        }
        Ok(())
    }
}
