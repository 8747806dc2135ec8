//! Lane-operations a second on one core, for arithmetic loops. Run `cargo bench -p kiln-emulator`.

use std::time::Instant;

use kiln_amd_isa::Op::*;
use kiln_amd_isa::program::{Compute, Stage};
use kiln_amd_isa::{Device, Instruction, Location, Op, Program};
use kiln_emulator::{Options, Resources, amd};

const KERNELS: [(&str, &[Op]); 4] = [
    ("integer", &[v_add_nc_u32, v_mul_lo_u32, v_xor_b32, v_lshrrev_b32, v_bfe_u32, v_add3_u32]),
    ("f32", &[v_add_f32, v_mul_f32, v_fma_f32, v_max_f32, v_sub_f32, v_fma_f32]),
    ("compare and select", &[v_cmp_lt_f32, v_cndmask_b32, v_cmp_eq_u32, v_cndmask_b32]),
    ("f16", &[v_add_f16, v_mul_f16, v_fma_f16, v_cvt_f32_f16]),
];

/// A loop of 200 rounds, each with the opcodes four times over.
fn kernel(ops: &[Op], wave_size: u32) -> Program {
    let (device, counter, mut words) = (Device::find("gfx1030").unwrap(), Location::sgpr(0), Vec::new());
    let emit = |instruction: Instruction, words: &mut Vec<u32>| kiln_amd_isa::encode(&instruction, device, words);
    emit(Instruction { control: 199, ..Instruction::with_operands(s_movk_i32, &[counter], &[]) }, &mut words);
    for (index, &op) in (0..4 * ops.len() as u16).zip(ops.iter().cycle()) {
        let operand = |operand: &kiln_amd_isa::Operand, number| match operand.ty {
            kiln_amd_isa::Type::Mask => Location::VCC,
            _ => Location::vgpr(number),
        };
        let sources: Vec<_> =
            (0..).zip(op.info().srcs()).map(|(slot, source)| operand(source, 1 + (index + slot) % 8)).collect();
        emit(Instruction::with_operands(op, &[operand(&op.info().dst[0], 9 + index % 4)], &sources), &mut words);
    }
    emit(Instruction::with_operands(s_sub_u32, &[counter], &[counter, Location::integer(1).unwrap()]), &mut words);
    emit(Instruction::with_immediate(s_cbranch_scc0, (words.len() as u16).wrapping_neg()), &mut words);
    emit(Instruction::new(s_endpgm), &mut words);
    let stage = Stage::Compute(Compute { workgroup_size: [256, 1, 1], ..Compute::default() });
    let mut program = Program { vgprs: 16, ..Program::new(device, stage, wave_size) };
    program.set_code(&words, &[]);
    program
}

fn main() {
    for (name, ops) in KERNELS {
        let [narrow, wide] = [32, 64].map(|wave_size| {
            let rate = |_| {
                let (program, start) = (kernel(ops, wave_size), Instant::now());
                let counts =
                    amd::dispatch(&program, [1; 3], &mut Resources::default(), &mut Options::default()).unwrap();
                counts.lane_operations as f64 / start.elapsed().as_secs_f64() / 1e6
            };
            (0..100).map(rate).fold(0.0, f64::max)
        });
        println!("{name:20} wave32 {narrow:6.0} M/s   wave64 {wide:6.0} M/s");
    }
}
