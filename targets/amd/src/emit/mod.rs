//! Turns `Linear` machine code into the program's bytes, and counts it.
//!
//! Needs the final instructions and the program's register counts. It fills in the program's code and the shader's
//! [`Counts`].

mod layout;

use crate::Amd;
use crate::abi::Abi;
use crate::code::{TO_CONSTANT_DATA, form, isa_modifiers, machine_op};
use crate::flow::{Linear, Site};
use crate::isa::{self, Class, Device, Form, Format, Instruction, Location, Op, Program, ShortCuts, Type};
use crate::statistics::{self, Counts, Tally};
use crate::summary::{Range, Summaries, Summary, Traits};
use kiln_engine::ir::{Constant, Opsel, Register};
use kiln_engine::store::Code;
use kiln_engine::{Error, Inst, Result, Shader, System};
use layout::Layout;

pub struct Encode(pub Amd);

#[derive(Default)]
pub struct Scratch {
    layout: Layout,
    statistics: statistics::Scratch,
    constant_data: Vec<u8>,
}

impl System for Encode {
    const NAME: &'static str = "encode";
    type Query<'a> = (&'a Code, &'a Register);
    type Scratch = Scratch;

    fn run(&self, shader: &mut Shader, scratch: &mut Scratch, _: &mut Shader) -> Result<()> {
        *shader.resource() = Summaries::with(shader, |shader, summaries| {
            // Whatever code this shader holds next is other code.
            summaries.are_current = false;
            shader.with_resource(|shader, abi: &mut Abi| {
                encode(Linear::new(shader, summaries), &mut abi.program, scratch)
            })
        })?;
        Ok(())
    }
}

fn is_branch(summary: &Summary) -> bool {
    (summary.class() == Class::Branch) & (summary.format() == Format::Sopp)
}

fn encode(code: Linear, program: &mut Program, scratch: &mut Scratch) -> Result<Counts> {
    let (shader, device, layout) = (code.shader, program.device, &mut scratch.layout);
    let short_cuts = ShortCuts::new(device);
    let mut tally = Tally::new(shader, program, &mut scratch.statistics);
    layout.clear();
    for block in shader.blocks() {
        layout.add_label();
        encode_block(code, shader.span(block), &short_cuts, device, layout, &mut tally)?;
        tally.end_block(block);
    }
    let added = layout.resolve(device)?;
    scratch.constant_data.clear();
    scratch.constant_data.extend(shader.info.constant_data.iter().flat_map(|word| word.to_le_bytes()));
    program.set_code(&layout.words, &scratch.constant_data);
    Ok(tally.finish(program, shader.order.len() as u32 + added))
}

#[inline(never)]
fn encode_block(
    code: Linear,
    span: std::ops::Range<usize>,
    cuts: &ShortCuts,
    device: &Device,
    layout: &mut Layout,
    tally: &mut Tally,
) -> Result<()> {
    for (position, &inst) in span.clone().zip(&code.shader.order[span]) {
        let summary = code.summary(inst);
        if encode_arithmetic(code.shader, inst, summary, cuts, &mut layout.words) {
            tally.add_arithmetic(summary);
        } else {
            let site = Site { shader: code.shader, summary, position, inst };
            encode_any(&site, cuts, device, layout).ok_or_else(|| unencodable(&site, device))?;
            tally.add(&site);
        }
    }
    Ok(())
}

/// Encodes the instruction if it is usual arithmetic, and tells whether it is.
#[inline(always)]
fn encode_arithmetic(shader: &Shader, inst: Inst, summary: &Summary, cuts: &ShortCuts, words: &mut Vec<u32>) -> bool {
    let operands = || {
        let ([a, b, c, _], [result, _]) = (summary.slots.sources(), summary.slots.results());
        [result, a, b, c]
    };
    let has_literal = if summary.is(Traits::PLAIN)
        && let Some(([word], has_literal)) = cuts.plain(summary.op, operands())
    {
        words.push(word);
        has_literal
    } else if summary.is(Traits::NARROW)
        && let Some(modifiers) = vop3_modifiers(shader, inst)
        && let Some((both, has_literal)) = cuts.vop3(summary.op, operands(), modifiers)
    {
        words.extend_from_slice(&both);
        has_literal
    } else {
        return false;
    };
    if has_literal {
        // All its literals are equal.
        let is_literal = |slot: usize| usize::from(summary.slots.src[slot].is(Location::LITERAL));
        let literal = shader.operand(inst, is_literal(1).max(2 * is_literal(2)));
        words.push(shader.get::<Constant>(literal).0 as u32);
    }
    true
}

/// Those of an instruction in the form `Vop3` that has no opsel.
#[inline(always)]
fn vop3_modifiers(shader: &Shader, inst: Inst) -> Option<isa::Modifiers> {
    let modifiers = shader.get(inst);
    (form(modifiers) == Form::Vop3 && shader.get::<Opsel>(inst).0 == 0).then(|| isa_modifiers(modifiers))
}

#[cold]
fn unencodable(site: &Site, device: &Device) -> Error {
    Error::internal(format_args!("{device} cannot encode {:?}", site.shader.describe(site.inst).opcode))
}

#[inline(always)]
fn encode_any(site: &Site, cuts: &ShortCuts, device: &Device, layout: &mut Layout) -> Option<()> {
    let fields = || site.fields(site.shader, site.inst);
    match site.format() {
        Format::Vintrp => cuts.native(Format::Vintrp, fields(), &mut layout.words)?,
        Format::Vinterp => cuts.native(Format::Vinterp, fields(), &mut layout.words)?,
        Format::Ldsdir => cuts.native(Format::Ldsdir, fields(), &mut layout.words)?,
        Format::Smem => cuts.native(Format::Smem, fields(), &mut layout.words)?,
        Format::Ds => cuts.native(Format::Ds, fields(), &mut layout.words)?,
        Format::Mubuf => cuts.native(Format::Mubuf, fields(), &mut layout.words)?,
        Format::Exp => cuts.native(Format::Exp, fields(), &mut layout.words)?,
        Format::Vop3p if form(site.shader.get(site.inst)) == Form::Native && !fields().has_literal() => {
            cuts.native(Format::Vop3p, fields(), &mut layout.words)?
        }
        Format::Sopk if site.returns() => {
            cuts.native(Format::Sopk, Instruction { src: [Location::NONE; 4], ..fields() }, &mut layout.words)?
        }
        Format::Sopp if !site.is(Traits::ABSTRACT) => {
            let mut immediate = site.control() as u32;
            if is_branch(site) {
                layout.add_branch(std::mem::take(&mut immediate));
            }
            cuts.native(Format::Sopp, Instruction::with_immediate(site.op, immediate as u16), &mut layout.words)?
        }
        _ => encode_unusual(site, device, layout)?,
    }
    Some(())
}

#[inline(never)]
fn encode_unusual(site: &Site, device: &Device, layout: &mut Layout) -> Option<()> {
    if site.is(Traits::ABSTRACT) || !device.has(site.op) {
        return None;
    }
    let mut instruction = site.instruction(site.shader, site.inst);
    match site.op {
        Op::s_getpc_b64 => layout.add_program_counter(),
        Op::s_add_u32 if site.shader.has(site.inst, TO_CONSTANT_DATA) => {
            use_literal(&mut instruction);
            layout.add_data_address();
        }
        _ => {}
    }
    isa::encode(&instruction, device, &mut layout.words);
    Some(())
}

/// Makes the constant operand a literal, to which the layout adds.
fn use_literal(instruction: &mut Instruction) {
    for source in &mut instruction.src {
        if let Some(value) = source.inline_value(Type::I32) {
            (*source, instruction.literal) = (Location::LITERAL, value as u32);
        }
    }
}

/// Checks each machine instruction of a `Linear` shader against the chip's encoding limits.
pub fn check_encodings(shader: &Shader, device: &Device, wave_size: u32) -> Result<(), (Inst, String)> {
    for &inst in &shader.order {
        let Some(op) = machine_op(shader.get(inst)) else { continue };
        let summary = Summary::of(shader, inst);
        let mut instruction = summary.instruction(shader, inst);
        if is_branch(&summary) {
            instruction.control = 0;
        }
        isa::check(&instruction, device, wave_size).map_err(|violation| (inst, violation.to_string()))?;
        let literal = |&&value: &&_| shader.register(value) == crate::code::register(Location::LITERAL);
        if shader
            .operands(inst)
            .iter()
            .filter(literal)
            .any(|&value| shader.constant(value).is_some_and(|bits| bits as u32 != instruction.literal))
        {
            return Err((inst, "it has two different literals".into()));
        }
        // The waits and hazards go by the operands' types.
        let results = shader
            .results(inst)
            .iter()
            .enumerate()
            .map(|(slot, value)| (value, instruction.dst_dwords(slot, device, wave_size)));
        let slots = if op.info().format == Format::Mimg { 3 } else { 4 };
        let sources = shader
            .operands(inst)
            .iter()
            .take(slots)
            .enumerate()
            .map(|(slot, value)| (value, instruction.src_dwords(slot, device, wave_size)));
        for (&value, dwords) in results.chain(sources).filter(|_| instruction.form != Form::Dual) {
            let range = Range::of(shader, value);
            if range.holds_data() && u32::from(range.count) < dwords {
                return Err((
                    inst,
                    format!("{:?} has {} dwords where {dwords} are used", Location(range.first), range.count),
                ));
            }
        }
    }
    Ok(())
}
