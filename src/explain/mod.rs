//! Explains one shader: what limits its occupancy, what each source line costs, and how its code flows.
//!
//! ```
//! # #[cfg(feature = "wgsl")] {
//! use shaderkiln::inputs::{Buffers, Job, LoadOptions, Loader};
//! use shaderkiln::{Compiler, Options};
//!
//! let source = "@group(0) @binding(0) var<storage, read_write> x: f32;
//!     @compute @workgroup_size(64) fn main() {
//!         x = sqrt(x);
//!     }";
//! let mut options = LoadOptions::default();
//! options.sources.line_info = true;
//! let job = Job::from_memory("root", [("root.wgsl", source)]);
//! let pipeline = Loader::new(options).load(&job, &mut Buffers::default()).pipelines.remove(0).pipeline?;
//!
//! let compiler = Compiler::new(Options::default());
//! let explained = shaderkiln::explain::explain(&compiler, "root", &pipeline).remove(0)?.remove(0);
//! let root = explained.instructions.iter().find(|each| each.text.starts_with("v_sqrt")).unwrap();
//! assert_eq!(explained.lines[root.line].text.trim(), "x = sqrt(x);");
//! # }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod decode;
mod occupancy;
mod pressure;
mod sources;
mod text;

pub use occupancy::{Occupancy, Resource, Saving};
pub use text::Part;

use crate::{CompiledShader, Compiler, Pipeline, Program, Result, Statistics, Stretch, Target};
use decode::Decoded;
use kiln_engine::ir::{File, SourceLine};
use kiln_engine::machine::Pressure;
use kiln_engine::{Shader, Workspace};
use serde::Serialize;
use sources::Sources;
use std::collections::BTreeMap;
use std::ops::Range;

/// One shader for one target.
#[derive(Clone, Debug, Serialize)]
pub struct Explanation {
    pub name: String,
    pub stage: &'static str,
    pub target: String,
    pub statistics: Statistics,
    pub occupancy: Occupancy,
    /// Those that have instructions, by file and number.
    pub lines: Vec<Line>,
    pub instructions: Vec<Instruction>,
    pub blocks: Vec<Block>,
}

/// Registers that hold a value which is still needed. On AGX the vector ones count in halves, and there are no others.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Live {
    pub vgprs: u32,
    pub sgprs: u32,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Line {
    /// Empty, with a `number` of zero, for the code that has no line.
    pub file: String,
    pub number: u32,
    pub text: String,
    pub instructions: u32,
    pub cycles: u32,
    /// The most at any of its instructions.
    pub live: Live,
}

#[derive(Clone, Debug, Serialize)]
pub struct Instruction {
    pub offset: u32,
    /// A branch names its block, as in `s_branch B3`.
    pub text: String,
    /// An index into [`Explanation::lines`].
    pub line: usize,
    /// For one run through it. On AMD, the time for which a wave that runs alone stalls before it counts too.
    pub cycles: u32,
    pub live: Live,
}

/// Instructions that a wave runs from first to last.
#[derive(Clone, Debug, Serialize)]
pub struct Block {
    pub instructions: Range<usize>,
    pub successors: Vec<usize>,
    pub loop_depth: u32,
    pub cycles: u32,
}

/// What was known of an instruction just before register allocation.
#[derive(Clone, Copy, Default)]
struct Origin {
    line: SourceLine,
    pressure: Pressure,
}

/// Compiles the pipeline as [`Compiler::compile`] does. Explains its shaders, or says what went wrong, for each target in turn.
pub fn explain(compiler: &Compiler, name: &str, pipeline: &Pipeline) -> Vec<Result<Vec<Explanation>>> {
    let mut sources = Sources::new(pipeline);
    let of_target = |(back_end, &target)| {
        let shaders = compiler.prepare(pipeline)?.into_iter();
        shaders.map(|shader| explain_shader(name, shader, back_end, target, &mut sources)).collect()
    };
    compiler.back_ends().iter().zip(&compiler.options().targets).map(of_target).collect()
}

fn explain_shader(
    name: &str,
    mut shader: Shader,
    back_end: &Stretch,
    target: Target,
    sources: &mut Sources,
) -> Result<Explanation> {
    let origins = run_marked(back_end, &mut shader)?;
    let marks = shader.with_resource(|_, abi: &mut kiln_agx::abi::Abi| std::mem::take(&mut abi.lines));
    let compiled = CompiledShader::take(&mut shader, target);
    let decoded = match &compiled.program {
        Program::Amd(program) => decode::amd(&shader, program)?,
        Program::Agx(program) => decode::agx(&marks, program)?,
    };
    let (lines, instructions) = attribute(&decoded, &origins, &shader, target, sources);
    let mut explanation = Explanation {
        name: name.into(),
        stage: compiled.stage_name(),
        target: target.name(),
        statistics: compiled.statistics,
        occupancy: Occupancy::of(&compiled),
        lines,
        instructions,
        blocks: Vec::new(),
    };
    explanation.find_blocks(&decoded);
    Ok(explanation)
}

/// One page for them all, which needs no network.
pub fn page(explanations: &[Explanation]) -> String {
    let shaders = explanations.iter().map(|each| (each.headline(), each.occupancy.describe(), each.live_names(), each));
    crate::page::render("kiln explain", include_str!("page.html"), &Vec::from_iter(shaders))
}

/// Before allocation, each instruction's line gives way to its index among the origins, plus one. The later systems hand
/// that on to whatever they make of the instruction.
fn run_marked(back_end: &Stretch, shader: &mut Shader) -> Result<Vec<Origin>> {
    let mut origins = Vec::new();
    Workspace::with(|workspace| {
        back_end.schedule.systems().try_for_each(|system| {
            if system.name() == "allocate-registers" {
                for (position, pressure) in pressure::by_position(shader).into_iter().enumerate() {
                    let inst = shader.order[position];
                    origins.push(Origin { line: shader.get(inst), pressure });
                    shader.set(inst, SourceLine(origins.len() as u32));
                }
            }
            back_end.run.run(system, shader, workspace)
        })
    })?;
    Ok(origins)
}

fn attribute(
    decoded: &[Decoded],
    origins: &[Origin],
    shader: &Shader,
    target: Target,
    sources: &mut Sources,
) -> (Vec<Line>, Vec<Instruction>) {
    // Copies that the allocator adds belong to the instruction that they prepare for.
    let mut next = Origin::default();
    let origin = |decoded: &Decoded| {
        next = origins.get((decoded.mark.0 as usize).wrapping_sub(1)).copied().unwrap_or(next);
        next
    };
    let mut origins: Vec<_> = decoded.iter().rev().map(origin).collect();
    origins.reverse();
    let place = |origin: &Origin| {
        let found = shader.info.lines.get((origin.line.0 as usize).wrapping_sub(1));
        let place = found.map(|&(file, number)| (shader.info.files[file as usize].as_str(), number));
        place.filter(|(file, number)| !file.is_empty() && *number != 0).unwrap_or_default()
    };
    let (mut lines, mut indices) = (Vec::new(), BTreeMap::from_iter(origins.iter().map(|origin| (place(origin), 0))));
    for (&(file, number), index) in &mut indices {
        *index = lines.len();
        lines.push(Line { file: file.into(), number, text: sources.line(file, number), ..Line::default() });
    }
    let unit = if target == Target::Agx { 1 } else { 2 };
    let instruction = |(decoded, origin): (&Decoded, &Origin)| {
        let [vgprs, sgprs] = [File::Vector, File::Scalar].map(|file| (origin.pressure[file] as u32).div_ceil(unit));
        let index = indices[&place(origin)];
        let line = &mut lines[index];
        (line.instructions, line.cycles) = (line.instructions + 1, line.cycles + decoded.cycles);
        line.live = Live { vgprs: line.live.vgprs.max(vgprs), sgprs: line.live.sgprs.max(sgprs) };
        let Decoded { offset, cycles, .. } = *decoded;
        Instruction { offset, text: decoded.text.clone(), line: index, cycles, live: Live { vgprs, sgprs } }
    };
    let instructions = decoded.iter().zip(&origins).map(instruction).collect();
    (lines, instructions)
}

impl Explanation {
    fn find_blocks(&mut self, decoded: &[Decoded]) {
        let index_at = |offset: u32| decoded.partition_point(|each| each.offset < offset);
        let mut starts = vec![0, decoded.len()];
        for (index, each) in decoded.iter().enumerate().filter(|(_, each)| each.target.is_some() || !each.falls_through)
        {
            starts.extend(each.target.map(index_at).into_iter().chain([index + 1]));
        }
        starts.sort_unstable();
        starts.dedup();
        // For each loop's header, its last block.
        let mut loops = BTreeMap::new();
        for (number, &[start, end]) in starts.array_windows().enumerate() {
            let last = &decoded[end - 1];
            let target = last.target.map(|offset| starts.partition_point(|&start| start < index_at(offset)));
            let mut successors = Vec::from_iter((last.falls_through && end < decoded.len()).then_some(number + 1));
            if let Some(target) = target {
                self.instructions[end - 1].text += &format!(" B{target}");
                successors.extend((!successors.contains(&target)).then_some(target));
                loops.extend((target <= number).then_some((target, number)));
            }
            let cycles = decoded[start..end].iter().map(|each| each.cycles).sum();
            self.blocks.push(Block { instructions: start..end, successors, loop_depth: 0, cycles });
        }
        for (header, last) in loops {
            self.blocks[header..=last].iter_mut().for_each(|block| block.loop_depth += 1);
        }
    }
}
