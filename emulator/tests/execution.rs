//! Small programs for what the emulator must refuse, and for semantics that no C compiler reaches.

use kiln_amd_isa::Op::*;
use kiln_amd_isa::control::{self, Ds, Sdwa, Select, Unused};
use kiln_amd_isa::program::{Binding, Compute, DescriptorKind, Stage, UserData};
use kiln_amd_isa::{Counter, Device, Form, Instruction, Location, Modifiers, Op, Program, WaitCounts};
use kiln_emulator::{Error, Fault, Options, Resources, amd};

const NONE: Location = Location::NONE;
const ZERO: Location = Location::ZERO;
const V: [Location; 32] = registers(256);
const S: [Location; 32] = registers(0);

const fn registers(first: u16) -> [Location; 32] {
    let (mut all, mut index) = ([NONE; 32], 0);
    while index < 32 {
        all[index] = Location(first + index as u16);
        index += 1;
    }
    all
}

fn make(op: Op, dst: Location, src: &[Location]) -> Instruction {
    Instruction::with_operands(op, &[dst], src)
}

fn constant(dst: Location, literal: u32) -> Instruction {
    Instruction { literal, ..make(if dst.is_vgpr() { v_mov_b32 } else { s_mov_b32 }, dst, &[Location::LITERAL]) }
}

fn wait_all() -> Instruction {
    Instruction::with_immediate(s_waitcnt, 0)
}

fn access(op: Op, dst: Location, data: Location) -> Instruction {
    let control = control::Buffer { offen: true, ..control::Buffer::default() }.pack();
    Instruction { control, ..make(op, dst, &[S[4], V[31], ZERO, data]) }
}

/// `body` finds a buffer in s[4:7] and its lane's offset in v31, and leaves each lane's result in v1.
fn program(chip: &str, threads: u32, body: &[Instruction]) -> Program {
    let (device, mut words) = (Device::find(chip).unwrap(), Vec::new());
    let offset = make(v_lshlrev_b32, V[31], &[Location::integer(2).unwrap(), V[0]]);
    let wait = if device.has(s_waitcnt) { wait_all() } else { Instruction::new(s_wait_kmcnt) };
    let prologue = [constant(S[1], 0xffff_8000), make(s_load_dwordx4, S[4], &[S[0]]), offset, wait];
    let epilogue = [access(buffer_store_dword, NONE, V[1]), Instruction::new(s_endpgm)];
    for instruction in [&prologue, body, &epilogue].concat() {
        kiln_amd_isa::encode(&instruction, device, &mut words);
    }
    let stage = Stage::Compute(Compute { workgroup_size: [threads, 1, 1], local_ids: 1, ..Compute::default() });
    let mut program = Program {
        vgprs: 32,
        sgprs: 32,
        lds_bytes: 512,
        user_data: vec![UserData::DescriptorSet(0)],
        bindings: vec![Binding {
            set: 0,
            binding: 0,
            kind: DescriptorKind::StorageBuffer,
            count: 1,
            offset: 0,
            stride: 16,
        }],
        ..Program::new(device, stage, if device.wave32 { 32 } else { 64 })
    };
    program.set_code(&words, &[]);
    program
}

/// The buffer starts with 100, 101 and so on.
fn run_with(program: &Program, words: u32, options: &mut Options) -> Result<Vec<u32>, Error> {
    let mut resources = Resources::default();
    let buffer = resources.bind_buffer(0, 0, (100..100 + words).flat_map(u32::to_le_bytes).collect());
    amd::dispatch(program, [1; 3], &mut resources, options)?;
    Ok(resources.bytes(buffer)?.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect())
}

fn run(threads: u32, body: &[Instruction]) -> Result<Vec<u32>, Error> {
    run_with(
        &program("gfx1030", threads, body),
        threads,
        &mut Options { instruction_limit: 1000, ..Options::default() },
    )
}

fn fault(body: &[Instruction]) -> Fault {
    run(4, body).unwrap_err().fault().unwrap().clone()
}

/// What an instruction makes of v1 (at first 0xaaaabbbb) from v2, v3 and v4.
fn result_on(chip: &str, float_mode: u8, instruction: Instruction, sources: &[u32]) -> u32 {
    let mut body: Vec<_> =
        V[1..].iter().zip([0xaaaa_bbbb].iter().chain(sources)).map(|(&to, &value)| constant(to, value)).collect();
    body.push(instruction);
    run_with(&Program { float_mode, ..program(chip, 1, &body) }, 1, &mut Options::default()).unwrap()[0]
}

fn long(op: Op) -> Instruction {
    Instruction { form: Form::Vop3, ..make(op, V[1], &V[2..][..op.info().src_count.into()]) }
}

#[test]
fn a_result_is_not_there_until_a_wait_covers_it() {
    let (load, copy) = (|dst| access(buffer_load_dword, dst, NONE), make(v_mov_b32, V[1], &[V[2]]));
    let wait = |count| {
        let mut counts = WaitCounts::NONE;
        counts[Counter::Vm] = count;
        Instruction::with_immediate(s_waitcnt, counts.pack(kiln_amd_isa::Generation::Gfx10_3))
    };
    assert_eq!(run(2, &[load(V[2]), load(V[3]), wait(1), copy]), Ok(vec![100, 101]));
    assert_eq!(
        run(2, &[load(V[2]), load(V[3]), wait(2), copy]).unwrap_err().to_string(),
        "pc 0x2c: v_mov_b32_e32 v1, v2: v2 is used before a wait on vmcnt covers the instruction at 0x18 (group 0,0,0 wave 0)"
    );
    assert!(matches!(fault(&[load(V[2]), constant(V[2], 1000)]), Fault::MissingWait { .. }));
}

#[test]
fn bad_programs_end_in_errors() {
    assert!(matches!(fault(&[Instruction::with_immediate(s_branch, u16::MAX)]), Fault::EndlessLoop { .. }));
    assert!(matches!(fault(&[Instruction::with_immediate(s_branch, 999)]), Fault::BadInstruction(_)));
    assert!(matches!(fault(&[make(global_load_dword, V[1], &[V[2]])]), Fault::StrayAddress { .. }));
    assert!(matches!(fault(&[constant(V[2], 512), make(ds_read_b32, V[1], &[V[2]])]), Fault::StrayAddress { .. }));
    assert!(matches!(fault(&[make(global_store_dword, NONE, &[V[31], S[0], V[0]])]), Fault::ReadOnly { .. }));
    assert!(matches!(fault(&[constant(Location::vgpr(32), 1000)]), Fault::UnallocatedRegister(_)));
    assert!(matches!(fault(&[constant(S[7], u32::MAX)]), Fault::BadDescriptor(_)));
}

#[test]
fn no_bytes_make_it_panic() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut accepted = 0;
    for chip in ["gfx600", "gfx803", "gfx90a", "gfx1030", "gfx1100", "gfx1201"] {
        let mut program = Program { vgprs: 64, ..program(chip, 8, &[]) };
        let valid = program.words();
        for _ in 0..10_000 {
            // Clearing bits makes for small register numbers and valid encodings.
            let words =
                [random.u32(..) & (random.u32(..) | 0xffff_0000), random.u32(..) & random.u32(..), random.u32(..)];
            let length = kiln_amd_isa::decode(&words, program.device).map_or(1, |(_, length)| length);
            program.set_code(&[&valid[..valid.len() - 1], &words[..length], &valid[valid.len() - 1..]].concat(), &[]);
            accepted += usize::from(
                run_with(&program, 8, &mut Options { instruction_limit: 100, ..Options::default() }).is_ok(),
            );
        }
    }
    assert!(accepted > 2000, "{accepted}");
}

#[test]
fn registers_and_lds_start_with_junk() {
    for body in [&[][..], &[make(ds_read_b32, V[1], &[V[31]]), wait_all()]] {
        let mut words = run(8, body).unwrap();
        words.dedup();
        assert!(words.len() == 8 && !words.contains(&0));
    }
}

#[test]
fn a_barrier_orders_waves() {
    let write = make(ds_write_b32, NONE, &[V[31], V[0]]);
    let read = Instruction { control: Ds { offset0: 128, offset1: 0 }.pack(), ..make(ds_read_b32, V[1], &[V[31]]) };
    let first_wave =
        |between| run(64, &[write, wait_all(), Instruction::new(between), read, wait_all()]).unwrap()[..32].to_vec();
    assert_eq!(first_wave(s_barrier), (32..64).collect::<Vec<_>>());
    assert_ne!(first_wave(s_nop), first_wave(s_barrier));
    let unwaited = run(64, &[write, Instruction::new(s_barrier), read, wait_all()]).unwrap();
    assert_ne!(unwaited[..32], first_wave(s_barrier));
}

#[test]
fn buffers_are_checked_dword_by_dword() {
    let body = [access(buffer_load_dwordx2, V[2], NONE), wait_all(), make(v_add_nc_u32, V[1], &[V[2], V[3]])];
    assert_eq!(run_with(&program("gfx1030", 4, &body), 2, &mut Options::default()), Ok(vec![201, 101]));
}

#[test]
fn the_trace_shows_what_changed() {
    let mut trace = Vec::new();
    let program = program("gfx1030", 3, &[constant(V[1], 0xbeef)]);
    run_with(&program, 3, &mut Options { trace: Some(&mut trace), ..Options::default() }).unwrap();
    let trace = String::from_utf8(trace).unwrap();
    assert_eq!(trace.lines().count(), 7);
    assert!(trace.contains("group 0,0,0 wave 0 0x0018  v_mov_b32_e32 v1, 0xbeef  ; v1=[beef*3]\n"), "{trace}");
}

#[test]
fn float_modes_round_and_flush() {
    let (one, tiny) = (1f32.to_bits(), 1e-20f32.to_bits());
    let sums = [0, 1, 2, 3].map(|mode| result_on("gfx1030", mode, long(v_sub_f32), &[one, tiny]));
    assert_eq!(sums, [one, one, one - 1, one - 1]);
    let halves = [0, 4, 12].map(|mode| result_on("gfx1030", mode, long(v_cvt_f16_f32), &[one + 1]));
    assert_eq!(halves, [0xaaaa_3c00, 0xaaaa_3c01, 0xaaaa_3c00]);
    for (operands, expected) in
        [([1, 0x4b00_0000], [0, 0x80_0000, 0, 0x80_0000]), ([0x80_0000, 0x3f00_0000], [0, 0, 0x40_0000, 0x40_0000])]
    {
        assert_eq!([0, 0x10, 0x20, 0x30].map(|mode| result_on("gfx1030", mode, long(v_mul_f32), &operands)), expected);
    }
    let doubled = Instruction { modifiers: Modifiers::new(1, 2, false, 1), ..long(v_add_f32) };
    let [flushing, keeping] = [0xc0, 0xf0].map(|mode| result_on("gfx1030", mode, doubled, &[one, (-4f32).to_bits()]));
    assert_eq!([flushing, keeping].map(f32::from_bits), [6.0, 3.0]);
}

#[test]
fn parts_of_registers_follow_the_generation() {
    let add = make(v_add_f16, V[1], &[V[2], V[3]]);
    let sums = ["gfx803", "gfx900", "gfx1030"].map(|chip| result_on(chip, 0xc0, add, &[0x3c00, 0x3c00]));
    assert_eq!(sums, [0x4000, 0x4000, 0xaaaa_4000]);
    assert_eq!(result_on("gfx900", 0xc0, Instruction { opsel: 9, ..long(v_mad_u16) }, &[0x5_0001, 3, 2]), 0x11_bbbb);
    let bytes = [Unused::Pad, Unused::SignExtend, Unused::Preserve].map(|unused| {
        let control = Sdwa { dst: Select::Byte1, unused, src0: Select::Byte3, sext0: true, ..Sdwa::default() }.pack();
        result_on("gfx1030", 0xc0, Instruction { form: Form::Sdwa, control, ..long(v_min_i32) }, &[0xfe00_0000, 5])
    });
    assert_eq!(bytes, [0xfe00, 0xffff_fe00, 0xaaaa_febb]);
}

/// The expected values follow from AMD's pseudocode.
#[test]
fn graphics_opcodes_match_their_pseudocode() {
    let f = f32::to_bits;
    let direction = [f(1.0), f(-4.0), f(2.0)];
    let cases: &[(Op, &[u32], u32)] = &[
        (v_cubeid_f32, &direction, f(3.0)),
        (v_cubesc_f32, &direction, f(1.0)),
        (v_cubetc_f32, &direction, f(-2.0)),
        (v_cubema_f32, &direction, f(-8.0)),
        (v_mul_legacy_f32, &[f(-0.0), f(f32::INFINITY)], 0),
        (v_med3_f32, &[f(2.0), f(f32::NAN), f(1.0)], f(1.0)),
        (v_min_f32, &[f(0.0), f(-0.0)], f(-0.0)),
        (v_fract_f32, &[f(-1e-20)], f(1.0) - 1),
        (v_sin_f32, &[f(-1.25)], f(-1.0)),
        (v_cos_f32, &[f(0.5)], f(-1.0)),
        (v_exp_f32, &[f(-3.0)], f(0.125)),
        (v_frexp_exp_i32_f32, &[f(8.0)], 4),
        (v_cvt_i32_f32, &[f(-1e30)], 1 << 31),
        (v_cvt_off_f32_i4, &[9], f(-7.0 / 16.0)),
        (v_cvt_pkrtz_f16_f32, &[f(1e9), f(-1.0009)], 0xbc00_7bff),
        (v_cvt_pknorm_i16_f32, &[f(-2.0), f(0.5)], 0x4000_8001),
        (v_cvt_pk_u8_f32, &[f(300.0), 2, 0x1111_1111], 0x11ff_1111),
        (v_bfe_i32, &[0xf000_0000, 30, 8], u32::MAX),
        (v_ffbh_i32, &[0xffff_0000], 16),
        (v_perm_b32, &[0x8000_00aa, 0x0000_bb00, 0x0c0b_0401], 0x00ff_aabb),
        (v_msad_u8, &[0x0a0a_0a0a, 0x0000_0c07, 100], 105),
        (v_dot4_i32_i8, &[0x0000_02ff, 0x0000_0304, 10], 12),
    ];
    assert_eq!(["gfx803", "gfx900"].map(|chip| result_on(chip, 0xc0, long(v_sin_f32), &[f(300.25)])), [0, f(1.0)]);
    for &(op, sources, expected) in cases {
        let instruction =
            if op == v_dot4_i32_i8 { Instruction { form: Form::Native, opsel: 0x70, ..long(op) } } else { long(op) };
        assert_eq!(result_on("gfx1030", 0xc0, instruction, sources), expected, "{op:?}");
    }
}

/// The rows are those that AMD's Matrix Instruction Calculator gives for the second register of D, by group of 16 lanes.
#[test]
fn a_matrix_product_spans_the_wave() {
    let layouts: [(_, &[u32]); 4] =
        [("gfx1100", &[2, 3]), ("gfx1100", &[4, 5, 6, 7]), ("gfx1201", &[1, 9]), ("gfx1201", &[1, 9, 5, 13])];
    for (chip, rows) in layouts {
        // Every element of A's row r is r, and every element of B's column c is 100 + c.
        let mut body =
            vec![make(v_and_b32, V[8], &[Location::integer(15).unwrap(), V[0]]), constant(V[9], 0x0101_0101)];
        body.extend((16..24).map(|at| constant(V[at], 1000)));
        body.extend([make(v_mul_lo_u32, V[8], &[V[8], V[9]]), constant(V[9], 0x6464_6464)]);
        body.extend((12..16).map(|at| make(v_add_nc_u32, V[at], &[V[8], V[9]])));
        body.extend((9..12).map(|at| make(v_mov_b32, V[at], &[V[8]])));
        body.push(make(v_wmma_i32_16x16x16_iu8, V[0], &[V[8], V[12], V[16]]));
        let wave_size = 16 * rows.len() as u32;
        let program = Program { wave_size, ..program(chip, wave_size, &body) };
        let expected = rows.iter().flat_map(|row| (100..116).map(move |column| 16 * row * column + 1000));
        let results = run_with(&program, wave_size, &mut Options::default()).unwrap();
        assert_eq!(results, Vec::from_iter(expected), "{chip} wave{wave_size}");
    }
}

#[test]
fn a_reversed_run_shows_a_race() {
    let body = [make(v_mov_b32, V[1], &[V[0]]), constant(V[31], 0)];
    let racing = program("gfx1030", 64, &body);
    assert_eq!(run_with(&racing, 1, &mut Options::default()).unwrap(), [63]);
    assert_eq!(run_with(&racing, 1, &mut Options { reversed: true, ..Options::default() }).unwrap(), [0]);
}

#[test]
fn a_race_is_found_unless_a_barrier_orders_it_or_the_values_agree() {
    let detect = |body: &[Instruction]| {
        let mut options = Options { detect_races: true, ..Options::default() };
        run_with(&program("gfx1030", 64, body), 64, &mut options).err().map(|error| error.fault().unwrap().clone())
    };
    let store = |address, data| make(ds_write_b32, NONE, &[address, data]);
    let (zero, load) = (constant(V[2], 0), make(ds_read_b32, V[1], &[V[2]]));
    let race = Some(Fault::Race { space: "LDS", address: 0 });
    assert_eq!(detect(&[zero, store(V[2], V[0])]), race);
    assert_eq!(detect(&[zero, store(V[2], V[2])]), None);
    assert_eq!(detect(&[zero, store(V[31], V[0]), wait_all(), load, wait_all()]), race);
    assert_eq!(detect(&[zero, store(V[31], V[0]), wait_all(), Instruction::new(s_barrier), load, wait_all()]), None);
    assert_eq!(detect(&[zero, make(ds_add_u32, NONE, &[V[2], V[0]])]), None);
}
