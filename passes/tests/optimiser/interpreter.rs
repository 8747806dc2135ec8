//! Runs mid-level IR for one lane.

use kiln_engine::ir::*;
use kiln_engine::{Block, Shader, Value};
use kiln_passes::evaluate::evaluate;
use std::collections::BTreeMap;

/// Bytes by space, base and address. What was never written reads as a function of its address.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Memory(pub BTreeMap<(Space, u32, u32), u8>);

impl Memory {
    pub fn load(&self, space: Space, base: u32, address: u32, bytes: u32) -> u32 {
        let byte =
            |at: u32| self.0.get(&(space, base, at)).copied().unwrap_or((at.wrapping_mul(0x9e37_79b9) >> 24) as u8);
        (0..bytes).map(|index| u32::from(byte(address.wrapping_add(index))) << (8 * index)).sum()
    }

    pub fn store(&mut self, space: Space, base: u32, address: u32, bytes: u32, bits: u32) {
        self.0
            .extend((0..bytes).map(|index| ((space, base, address.wrapping_add(index)), (bits >> (8 * index)) as u8)));
    }

    /// Without what only the lane itself can see.
    pub fn visible(mut self) -> Memory {
        self.0.retain(|(space, ..), _| matches!(space, Space::Buffer | Space::Shared));
        self
    }
}

/// Arguments give `inputs`, by their immediates.
pub fn interpret(shader: &Shader, inputs: &[u32]) -> Memory {
    let mut bits: Vec<_> =
        (0..shader.count::<Value>() as u32).map(|row| shader.constant(Value(row)).unwrap_or(0)).collect();
    let (mut memory, mut block, mut slot) = (Memory::default(), Block(0), 0);
    (0..)
        .zip(&shader.info.constant_data)
        .for_each(|(index, &word)| memory.store(Space::Constant, 0, index * 4, 4, word));
    while block.is_some() {
        let arriving: Vec<_> = shader.phis(block).iter().map(|&phi| bits[shader.operand(phi, slot).index()]).collect();
        for (index, &inst) in shader.insts(block).iter().enumerate() {
            let (op, results) = (shader.op(inst), shader.results(inst));
            let operands: Vec<_> = shader.operands(inst).iter().map(|operand| bits[operand.index()]).collect();
            match op {
                Op::Phi => bits[results[0].index()] = arriving[index],
                Op::Argument | Op::LaneArgument => {
                    bits[results[0].index()] = inputs[shader.immediate::<u64>(inst) as usize].into()
                }
                Op::Load | Op::LoadInvariant | Op::Store => {
                    let MemoryAccess { offset, space, element, align_log2, .. } = shader.immediate(inst);
                    assert!(
                        space == Space::Local || operands[1].trailing_zeros() >= align_log2.into(),
                        "a false alignment"
                    );
                    let start = (operands[1] as u32).wrapping_add(offset).wrapping_mul(if space == Space::Local {
                        4
                    } else {
                        1
                    });
                    let addresses = (0..).map(|word| start.wrapping_add(4 * word));
                    for (address, result) in addresses.clone().zip(results) {
                        bits[result.index()] = memory.load(space, operands[0] as u32, address, element.bytes()).into();
                    }
                    for (address, &datum) in addresses.zip(&operands[2..]) {
                        memory.store(space, operands[0] as u32, address, element.bytes(), datum as u32);
                    }
                }
                Op::Barrier => {}
                _ if op.is(Traits::TERMINATOR) => {
                    let edges = shader.get::<Edges>(block);
                    (block, slot) =
                        (edges.successors[usize::from(operands.first() == Some(&0))], edges.phi_slot as usize);
                }
                _ => {
                    let (ty, first) = (shader.ty(results[0]), shader.ty(shader.operand(inst, 0)));
                    let operands = std::array::from_fn(|index| operands.get(index).copied().unwrap_or(0));
                    bits[results[0].index()] = evaluate(op, ty, first, operands, shader.info.fp_mode);
                }
            }
        }
    }
    memory.visible()
}
