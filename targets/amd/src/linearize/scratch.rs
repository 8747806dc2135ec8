//! Scratch memory and spills. SGPRs go to the lanes of spare VGPRs, and VGPRs to scratch memory.

use super::{Linearizer, branches};
use crate::code::{self, native};
use crate::isa::control::{Buffer, Flat, HardwareRegister};
use crate::isa::{self, Generation, Location};
use crate::select::{FLOAT_32_FORMAT, masks, scratch_as_buffer};
use kiln_engine::ir::{File, Immediate, Op, Opcode};
use kiln_engine::{Inst, Value};

/// The scratch descriptor's last word: elements of 4 bytes, 64 lanes, and the lane as the index.
const INTERLEAVED_LANES: u32 = 1 << 19 | 3 << 21 | 1 << 23;

impl Linearizer<'_> {
    /// Adds the wave's offset to the scratch base in s0 and s1, before anything overwrites them.
    pub(super) fn set_up_scratch(&mut self, spilled_bytes: u32) {
        self.abi.program.scratch_bytes_per_lane = self.spill_start + spilled_bytes;
        // A merged shader starts with any EXEC, and may spill its arguments before its first branch sets it.
        if spilled_bytes > 0 && self.abi.starts_without_lanes() {
            let (exec, all) = (self.mask(Location::EXEC), self.mask_constant(true));
            self.emit(self.by_wave(masks::MOV), &[exec], &[all]);
        }
        if self.abi.program.scratch_bytes_per_lane == 0 || self.device.architected_scratch {
            return;
        }
        let sum = match self.device.generation {
            Generation::Gfx9 => Location::FLAT_SCRATCH,
            generation if generation > Generation::Gfx9 => Location::sgpr(0),
            _ => {
                self.scratch_descriptor =
                    Location::sgpr(self.first_spare[0].max(self.abi.scratch_offset.0 + 1).next_multiple_of(4));
                self.first_spare[0] = self.scratch_descriptor.0 + 4;
                self.sgprs = self.first_spare[0];
                self.scratch_descriptor
            }
        };
        self.sgprs = self.sgprs.max(self.abi.scratch_offset.0 + 1);
        let locations = [sum, sum.offset(1), Location::sgpr(0), Location::sgpr(1), self.abi.scratch_offset];
        let ([low, high, base_low, base_high, offset], zero) =
            (locations.map(|location| self.word(location)), self.constant(0));
        self.emit(isa::Op::s_add_u32, &[low], &[base_low, offset]);
        self.emit(isa::Op::s_addc_u32, &[high], &[base_high, zero]);
        if self.scratch_descriptor.is_some() {
            // From GFX8 the format field is part of the stride.
            let format = if self.device.generation < Generation::Gfx8 { FLOAT_32_FORMAT } else { 0 };
            for (index, bits) in [(2, u32::MAX), (3, INTERLEAVED_LANES | format)] {
                let (word, bits) = (self.word(sum.offset(index)), self.constant(bits));
                self.emit(isa::Op::s_mov_b32, &[word], &[bits]);
            }
        } else if self.device.generation > Generation::Gfx9 {
            for (id, word) in
                [(HardwareRegister::FLAT_SCRATCH_LO, base_low), (HardwareRegister::FLAT_SCRATCH_HI, base_high)]
            {
                let field = HardwareRegister { id, offset: 0, size_minus_one: 31 };
                self.emit_as(native(Op::NativeEffect, isa::Op::s_setreg_b32).with(field.pack()), &[], &[word]);
            }
        }
    }

    /// Rewrites a scratch instruction for a chip that only has buffer ones.
    pub(super) fn scratch_through_buffer(&mut self, inst: Inst, op: isa::Op) {
        let buffer_op = scratch_as_buffer(op).expect("each has one");
        let given = self.shader.operands(inst);
        let (address, scalar, data) = (given[0], given[1], given.get(2).copied());
        let scalar = if self.location(scalar).is_some() { scalar } else { self.constant(0) };
        let operands = [self.fixed(self.scratch_descriptor, 4), address, scalar, data.unwrap_or(Value::NONE)];
        let Flat { offset, cache } = Flat::unpack(self.shader.immediate(inst));
        let offen = self.location(address).is_some();
        let control = Buffer { offset: offset as u32, offen, cache, ..Buffer::default() };
        self.shader.set_operands(inst, &operands[..3 + usize::from(data.is_some())]);
        self.shader.set(inst, Immediate(control.pack()));
        self.shader.get_mut::<Opcode>(inst).machine = buffer_op as u16;
        self.push(inst, branches::skip_cost(buffer_op));
    }

    pub(super) fn spill(&mut self, inst: Inst) {
        let stores = self.shader.op(inst) == Op::Spill;
        let value = if stores { self.shader.operand(inst, 0) } else { self.shader.result(inst) };
        let (ty, first_word) = (self.shader.ty(value), self.shader.immediate::<u64>(inst) as u32 / 2);
        if ty.file == File::Vector {
            return self.spill_vector(value, self.spill_start + first_word * 4, stores);
        }
        for word in 0..u32::from(ty.halves / 2) {
            let (slot, wave_size) = (first_word + word, self.abi.program.wave_size);
            let lanes = self.spill_lanes.offset((slot / wave_size) as u16);
            let (sgpr, lane) = (self.word(self.location(value).offset(word as u16)), self.constant(slot % wave_size));
            let [new, old] = [lanes; 2].map(|location| self.word(location));
            match stores {
                true => self.emit_as(native(Op::Native, isa::Op::v_writelane_b32), &[new], &[sgpr, lane, old]),
                false => self.emit_as(native(Op::Native, isa::Op::v_readlane_b32), &[sgpr], &[old, lane]),
            }
        }
    }

    fn spill_vector(&mut self, value: Value, offset: u32, stores: bool) {
        use isa::Op::*;
        let (register, is_half) = (self.shader.register(value), self.shader.ty(value).halves == 1);
        let through_buffer = self.scratch_descriptor.is_some();
        let op = match (stores, is_half, register.is_high_half()) {
            (true, true, true) => scratch_store_short_d16_hi,
            (true, ..) => scratch_store_dword,
            (false, true, true) => scratch_load_short_d16_hi,
            (false, true, false) => scratch_load_short_d16,
            (false, ..) => scratch_load_dword,
        };
        let reach =
            1 + if through_buffer { self.device.max_buffer_offset } else { self.device.max_global_offset as u32 };
        let excess = offset - offset % reach;
        let absent = self.word(Location::NONE);
        let mut base = absent;
        // Before GFX10.3 a scratch instruction needs some address register.
        if excess != 0 || !through_buffer && self.device.generation < Generation::Gfx10_3 {
            let spare = self.spare_pair(1);
            let (written, constant) = (self.word(spare), self.constant(excess * if through_buffer { 64 } else { 1 }));
            self.emit(s_mov_b32, &[written], &[constant]);
            base = self.word(spare);
        }
        let [read, written] = [(); 2].map(|()| self.word(code::location(register)));
        let control = Flat { offset: (offset - excess) as i32, ..Flat::default() };
        let new = native(if stores { Op::Store } else { Op::Load }, op).with(control.pack());
        let inst = self.create(
            new,
            &[written][..usize::from(!stores)],
            &[absent, base, read][..2 + usize::from(stores || op.info().half)],
        );
        if through_buffer { self.scratch_through_buffer(inst, op) } else { self.push(inst, branches::skip_cost(op)) }
    }
}
