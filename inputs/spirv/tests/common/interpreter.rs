//! Runs imported IR for one invocation that is alone in its workgroup and subgroup.

use kiln_engine::ir::*;
use kiln_engine::{Block, Inst, Shader, Value};
use kiln_passes::evaluate::evaluate;
use std::collections::HashMap;

/// What undefined values and unwritten memory hold.
const POISON: u64 = 0xdead_beef_dead_beef;

struct Machine<'a> {
    shader: &'a Shader,
    bits: Vec<u64>,
    /// Every binding, push constants and physical address zero all name this buffer.
    buffer: Vec<u8>,
    shared: Vec<u8>,
    slots: HashMap<(u64, u32), u64>,
}

/// Gives the buffer's words after the run.
pub fn run(shader: &Shader, words: &[u32]) -> Vec<u32> {
    let bits = (0..shader.count::<Value>() as u32).map(Value);
    let mut machine = Machine {
        shader,
        bits: bits.map(|value| shader.constant(value).unwrap_or(POISON & shader.ty(value).mask())).collect(),
        buffer: words.iter().flat_map(|word| word.to_le_bytes()).collect(),
        shared: vec![POISON as u8; shader.info.shared_bytes as usize],
        slots: HashMap::new(),
    };
    let (mut block, mut slot) = (Block(0), 0);
    for _ in 0..1_000_000 {
        let phis = shader.phis(block);
        let arriving: Vec<_> = phis.iter().map(|&phi| machine.bits[shader.operand(phi, slot).index()]).collect();
        phis.iter().zip(arriving).for_each(|(&phi, bits)| machine.bits[shader.result(phi).index()] = bits);
        let (&marker, body) = shader.insts(block)[phis.len()..].split_last().unwrap();
        body.iter().for_each(|&inst| machine.execute(inst));
        let fails = shader.operands(marker).first().is_some_and(|condition| machine.bits[condition.index()] == 0);
        let edges = shader.get::<Edges>(block);
        (block, slot) = (edges.successors[usize::from(fails)], edges.phi_slot as usize);
        if block.is_none() {
            return machine.buffer.as_chunks().0.iter().map(|&bytes| u32::from_le_bytes(bytes)).collect();
        }
    }
    panic!("the shader does not end");
}

impl Machine<'_> {
    fn execute(&mut self, inst: Inst) {
        let (shader, op) = (self.shader, self.shader.op(inst));
        let operands: Vec<_> = shader.operands(inst).iter().map(|operand| self.bits[operand.index()]).collect();
        let results = match op {
            _ if op.is(Traits::ARITHMETIC) => {
                let (ty, first) = (shader.ty(shader.result(inst)), shader.ty(shader.operand(inst, 0)));
                let operands = std::array::from_fn(|index| operands.get(index).copied().unwrap_or(0));
                vec![evaluate(op, ty, first, operands, shader.info.fp_mode)]
            }
            Op::Load | Op::LoadInvariant | Op::Store | Op::Atomic => self.access(inst, &operands),
            Op::BufferSize => vec![self.buffer.len() as u64],
            Op::SystemValue if shader.immediate::<SystemValue>(inst).builtin == Builtin::SubgroupSize => vec![32],
            Op::Descriptor | Op::Barrier | Op::SystemValue | Op::CountLowerLanes => vec![0],
            Op::Elect => vec![1],
            Op::InverseBallot => vec![operands[0] & 1],
            Op::Ballot | Op::VoteAny | Op::ReadFirstLane | Op::ReadLane | Op::Shuffle | Op::Reduce => operands,
            _ => panic!("cannot run `{}`", op.name()),
        };
        shader.results(inst).iter().zip(results).for_each(|(result, bits)| self.bits[result.index()] = bits);
    }

    fn access(&mut self, inst: Inst, operands: &[u64]) -> Vec<u64> {
        let (shader, access) = (self.shader, self.shader.immediate::<MemoryAccess>(inst));
        let (base, data) = (operands[0], &operands[2..]);
        let offset = (operands[1] as u32).wrapping_add(access.offset);
        if access.space == Space::Local {
            let array = &shader.info.local_arrays[base as usize];
            assert!(offset < array.slots.len() as u32, "slot {offset} is past the array");
            self.slots.extend(data.first().map(|&datum| ((base, offset), datum)));
            let in_table = array.table.map(|start| {
                let words = &shader.info.constant_data[(start + offset * array.slot_bytes) as usize / 4..];
                words[..array.slot_bytes as usize / 4].iter().rev().fold(0, |bits, &word| bits << 32 | u64::from(word))
            });
            return vec![in_table.or(self.slots.get(&(base, offset)).copied()).unwrap_or(POISON)];
        }
        assert!((base + operands[1]).trailing_zeros() >= access.align_log2.into(), "a false alignment");
        assert!(access.alignment() >= access.element.bytes(), "an unaligned access");
        let memory = if access.space == Space::Shared { &mut self.shared } else { &mut self.buffer };
        let mut places =
            memory[(base + u64::from(offset)) as usize..].chunks_exact_mut(access.element.bytes() as usize);
        let read = |place: &[u8]| place.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte));
        let write = |place: &mut [u8], bits: u64| place.copy_from_slice(&bits.to_le_bytes()[..place.len()]);
        if shader.op(inst) == Op::Atomic {
            let place = places.next().unwrap();
            let old = read(place);
            let new = match access.atomic {
                AtomicOp::Add => old + data[0],
                AtomicOp::UMax => old.max(data[0]),
                AtomicOp::CompareExchange if old != data[1] => old,
                AtomicOp::CompareExchange | AtomicOp::Exchange => data[0],
                other => panic!("cannot run {other:?}"),
            };
            write(place, new);
            return vec![old];
        }
        data.iter().for_each(|&datum| write(places.next().unwrap(), datum));
        shader.results(inst).iter().map(|_| read(places.next().unwrap())).collect()
    }
}
