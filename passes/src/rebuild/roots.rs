//! Reads an input or a descriptor once at the start where several branches would each read it.
//!
//! Value numbering then finds that one read, and code motion takes it down to where the branches part.

use super::Rebuilder;
use kiln_engine::ir::{DescriptorPart, DescriptorUse, Op, OpSet, Varying, slot};
use kiln_engine::pipeline::Stage;
use kiln_engine::{Block, Inst, Result};

/// How many separate reads of an input are worth a register.
const INPUT_READS: u8 = 3;
/// Only the first resources are counted.
const RESOURCES: usize = 32;
/// The registers that shared descriptors may hold.
const DESCRIPTOR_REGISTERS: u32 = 24;

impl Rebuilder<'_> {
    pub(super) fn share_roots(&mut self) -> Result<()> {
        let source = self.source;
        if source.count::<Block>() == 1 {
            return Ok(());
        }
        let (mut inputs, mut descriptors) = ([0u8; slot::COUNT as usize], [[0u8; 3]; RESOURCES]);
        let mut registers = DESCRIPTOR_REGISTERS;
        let reaches = |count: Option<&mut u8>, enough: u8| {
            count.is_some_and(|count| {
                *count = count.saturating_add(1);
                *count == enough
            })
        };
        static ROOTS: OpSet = OpSet::of(&[Op::LoadInput, Op::Interpolate, Op::Descriptor]);
        for inst in source.find_ops(source.span(Block(0)).end, &ROOTS) {
            match source.op(inst) {
                Op::LoadInput | Op::Interpolate if source.info.stage == Stage::Fragment => {
                    let weights = source.operands(inst).first().map(|&weight| source.definition(weight));
                    let is_plain = |weights: Inst| {
                        weights.is_some()
                            && source.op(weights) == Op::Barycentric
                            && source.operands(weights).is_empty()
                    };
                    let count = inputs.get_mut(usize::from(source.immediate::<Varying>(inst).slot));
                    if weights.is_none_or(is_plain) && reaches(count, INPUT_READS - u8::from(weights.is_some())) {
                        weights.into_iter().chain([inst]).try_for_each(|inst| self.copy_inst(inst))?;
                    }
                }
                Op::Descriptor if source.constant(source.operand(inst, 0)).is_some() => {
                    let DescriptorUse { resource, part } = source.immediate(inst);
                    let count = descriptors.get_mut(resource as usize).map(|parts| &mut parts[part as usize]);
                    let size = if part == DescriptorPart::Image { 8 } else { 4 };
                    if reaches(count, 2) && registers >= size {
                        registers -= size;
                        self.copy_inst(inst)?;
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }
}
