//! Turns `Linear` machine code into the program's bytes, and counts it.
//!
//! Needs the final instructions and the program's register counts. It fills in the program's code and the shader's
//! [`Counts`].

mod layout;

use crate::Amd;
use crate::abi::Abi;
use crate::code::{TO_CONSTANT_DATA, instruction, machine_op};
use crate::flow::{Simple, Site};
use crate::isa::{self, Class, Device, Format, Instruction, Location, Op, Program, Type};
use crate::statistics::{self, Counts, Tally};
use kiln_engine::ir::{Constant, Modifiers, Opsel, Register};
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
        *shader.resource() = shader.with_resource(|shader, abi: &mut Abi| encode(shader, &mut abi.program, scratch))?;
        Ok(())
    }
}

fn is_branch(op: Op) -> bool {
    op.info().class == Class::Branch && op.info().format == Format::Sopp
}

fn encode(shader: &Shader, program: &mut Program, scratch: &mut Scratch) -> Result<Counts> {
    let (device, layout) = (program.device, &mut scratch.layout);
    let mut tally = Tally::new(shader, program, &mut scratch.statistics);
    layout.clear();
    let mut program_counter = 0;
    for block in shader.blocks() {
        layout.add_label();
        for position in shader.span(block) {
            let site = Site::at(shader, position);
            if site.is_some_and(|site| add_short(&site, device, &mut layout.words, &mut tally).is_some()) {
                continue;
            }
            let Some(site) = site.filter(|site| device.has(site.op)) else {
                return Err(Error::internal(format_args!(
                    "{device} cannot encode {:?}",
                    shader.describe(shader.order[position]).opcode
                )));
            };
            let mut instruction = instruction(shader, site.inst, site.op);
            if site.info.format.is_salu() {
                match site.op {
                    Op::s_getpc_b64 => program_counter = layout.words.len(),
                    Op::s_add_u32 if shader.has(site.inst, TO_CONSTANT_DATA) => {
                        use_literal(&mut instruction);
                        layout.add_data_address(program_counter);
                    }
                    op if is_branch(op) => layout.add_branch(std::mem::take(&mut instruction.control) as u32),
                    _ => {}
                }
            }
            isa::encode(&instruction, device, &mut layout.words);
            tally.add(&site, &instruction);
        }
        tally.end_block(block);
    }
    let added = layout.resolve(device)?;
    scratch.constant_data.clear();
    scratch.constant_data.extend(shader.info.constant_data.iter().flat_map(|word| word.to_le_bytes()));
    program.set_code(&layout.words, &scratch.constant_data);
    Ok(tally.finish(program, shader.order.len() as u32 + added))
}

/// Most instructions are full-rate arithmetic in one dword, without modifiers.
#[inline(always)]
fn add_short(site: &Site, device: &Device, words: &mut Vec<u32>, tally: &mut Tally) -> Option<()> {
    let Site { shader, inst, op, info, .. } = *site;
    let is_plain = matches!(info.class, Class::Valu | Class::Fma | Class::Convert | Class::Salu)
        && shader.get::<Modifiers>(inst).target_bits() | u16::from(shader.get::<Opsel>(inst).0) == 0
        && info.src_count != 0;
    let simple @ Simple { sources: [a, b, c], result } = is_plain.then(|| site.simple())??;
    let (dst, src) = ([result, Location::NONE], [a, b, c, Location::NONE]);
    words.push(isa::encode_short(&Instruction { dst, src, ..Instruction::new(op) }, device)?);
    if let Some(slot) = simple.sources.iter().position(|&source| source == Location::LITERAL) {
        words.push(shader.get::<Constant>(shader.operand(inst, slot)).0 as u32);
    }
    tally.add_full_rate(info, simple);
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
        let mut instruction = instruction(shader, inst, op);
        if is_branch(op) {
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
        for (&value, dwords) in results.chain(sources).filter(|_| instruction.form != isa::Form::Dual) {
            let range = crate::flow::Range::of(shader, value);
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
