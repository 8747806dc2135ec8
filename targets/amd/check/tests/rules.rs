//! Each rule rejects a small program, and accepts it with the cure.

use kiln_amd_check::{Problem, check};
use kiln_amd_isa::Op::*;
use kiln_amd_isa::control::{Buffer, Dim, Dpp, Export, Flat, Image, Interp};
use kiln_amd_isa::program::{Compute, Stage, UserData, Vertex};
use kiln_amd_isa::{Counter, Device, Form, Hazard, Instruction, Location, Op, Program, WaitCounts, encode};

const VCC: Location = Location::VCC;
const EXEC: Location = Location::EXEC;
const ZERO: Location = Location::ZERO;
const NONE: Location = Location::NONE;

fn s(number: u16) -> Location {
    Location::sgpr(number)
}

fn v(number: u16) -> Location {
    Location::vgpr(number)
}

fn op<const D: usize, const S: usize>(op: Op, dst: [Location; D], src: [Location; S]) -> Instruction {
    Instruction::with_operands(op, &dst, &src)
}

fn with(control: u64, instruction: Instruction) -> Instruction {
    Instruction { control, ..instruction }
}

fn imm(op: Op, immediate: i32) -> Instruction {
    Instruction::with_immediate(op, immediate as u16)
}

fn nops(wait_states: i32) -> Instruction {
    imm(s_nop, wait_states - 1)
}

fn depctr(fields: i32) -> Instruction {
    imm(s_waitcnt_depctr, fields)
}

fn wait(chip: &str, counter: Counter, count: u8) -> Instruction {
    let (mut counts, mut wait) = (WaitCounts::NONE, nops(1));
    counts[counter] = count;
    counts.emit(Device::find(chip).unwrap().generation, |instruction| wait = instruction);
    wait
}

fn v_mov(dst: u16, src: Location) -> Instruction {
    op(v_mov_b32, [v(dst)], [src])
}

fn s_mov(dst: Location) -> Instruction {
    op(s_mov_b32, [dst], [ZERO])
}

fn first_lane(dst: u16) -> Instruction {
    op(v_readfirstlane_b32, [s(dst)], [v(0)])
}

fn compare(opcode: Op, dst: Location) -> Instruction {
    op(opcode, [dst], [v(0), v(1)])
}

fn scalar_load(dst: u16) -> Instruction {
    op(s_load_dword, [s(dst)], [s(0)])
}

fn load(dst: u16) -> Instruction {
    op(buffer_load_dword, [v(dst)], [s(0), NONE, s(4)])
}

fn store(opcode: Op) -> Instruction {
    op(opcode, [], [s(0), NONE, ZERO, v(0)])
}

fn lds_read(dst: u16) -> Instruction {
    op(ds_read_b32, [v(dst)], [v(0)])
}

fn export(target: u8, enable: u8) -> Instruction {
    let sources = [0, 1, 2, 3].map(|channel| if enable >> channel & 1 != 0 { v(0) } else { NONE });
    with(Export { target, enable, done: true, ..Export::default() }.pack(), op(exp, [], sources))
}

/// Four dwords long, with six separate addresses.
fn sample() -> Instruction {
    let control = Image { dmask: 1, dim: Dim::D2, ..Image::default() }.pack();
    let mut sample = with(control, op(image_sample_d, [v(20)], [s(0), s(8)]));
    sample.set_addresses(&[2, 4, 6, 8, 10, 12].map(v));
    sample
}

/// GFX10.1 takes at most five addresses in a compiler's output, so this is encoded as for GFX10.3.
fn program(chip: &str, code: &[Instruction]) -> Program {
    let device = Device::find(chip).unwrap();
    let encoder = if chip == "gfx1010" { Device::find("gfx1030").unwrap() } else { device };
    let mut words = Vec::new();
    for instruction in code.iter().chain([&imm(s_endpgm, 0)]) {
        encode(instruction, encoder, &mut words);
    }
    let stage = Stage::Vertex(Vertex { parameters: vec![[None; 4]], ..Vertex::default() });
    let mut program = Program { vgprs: 32, ..Program::new(device, stage, 64) };
    program.set_code(&words, &[]);
    program
}

fn problem(chip: &str, code: &[Instruction]) -> Option<Problem> {
    check(&program(chip, code)).err().map(|finding| finding.problem)
}

/// `before => cure => after`: it fails without the cure, with a shorter `s_nop`, and across a branch.
macro_rules! cured {
    ($($test:ident: $hazard:ident on $chip:literal, $before:expr => $cure:expr => $after:expr;)*) => {$(
        #[test]
        fn $test() {
            expect_cure($chip, Problem::Hazard(Hazard::$hazard), &$before, $cure, $after);
        }
    )*};
}

fn expect_cure(chip: &str, expected: Problem, before: &[Instruction], cure: Instruction, after: Instruction) {
    let between = |middle: &[Instruction]| problem(chip, &[before, middle, &[after]].concat());
    assert_eq!(between(&[cure]), None);
    assert_eq!(between(&[]), Some(expected.clone()));
    if cure.op != s_nop {
        assert_eq!(between(&[imm(s_cbranch_scc0, 1), cure]), Some(expected));
    } else if cure.immediate() > 0 {
        assert_eq!(between(&[nops(cure.immediate().into())]), Some(expected));
    }
}

fn dpp() -> Instruction {
    Instruction { form: Form::Dpp16, control: Dpp::new(0).pack(), ..v_mov(2, v(1)) }
}

fn parameter_load(wait_vdst: u8) -> Instruction {
    with(Interp { wait_vdst, ..Interp::default() }.pack(), op(lds_param_load, [v(0)], []))
}

fn wmma(dst: u16, factor: u16) -> Instruction {
    Instruction { opsel: 0x70, ..op(v_wmma_f32_16x16x16_f16, [v(dst)], [v(factor), v(factor), v(dst)]) }
}

cured! {
    valu_write_then_smem: SgprWriteThenSmem on "gfx600", [first_lane(0)] => nops(4) => scalar_load(8);
    descriptor_write_then_smem: SgprWriteThenSmem on "gfx600", [s_mov(s(3))] => nops(4) => op(s_buffer_load_dword, [s(8)], [s(0)]);
    interp_then_read_lane: InterpThenReadLane on "gfx600", [op(v_interp_p1_f32, [v(0)], [v(1)])] => nops(1) => first_lane(0);
    smem_corrupts_vccz: SmemCorruptsVccz on "gfx701",
        [scalar_load(8), wait("gfx701", Counter::Lgkm, 0)] => op(s_mov_b64, [VCC], [VCC]) => imm(s_cbranch_vccz, 0);
    half_vcc_then_branch: HalfVccThenBranch on "gfx900", [s_mov(VCC)] => op(s_mov_b64, [VCC], [VCC]) => imm(s_cbranch_vccz, 0);
    valu_sgpr_then_vmem: ValuSgprThenVmem on "gfx900", [first_lane(4)] => nops(5) => load(1);
    valu_sgpr_then_lane_select: ValuSgprThenLaneSelect on "gfx803", [first_lane(4)] => nops(4) => op(v_readlane_b32, [s(0)], [v(0), s(4)]);
    valu_vcc_then_div_fmas: ValuVccThenDivFmas on "gfx900",
        [compare(v_cmp_eq_u32, VCC)] => nops(4) => op(v_div_fmas_f32, [v(0)], [v(0), v(0), v(0), VCC]);
    setreg_then_getreg: SetregThenGetreg on "gfx900",
        [with(1, op(s_setreg_b32, [], [s(0)]))] => nops(2) => with(1, op(s_getreg_b32, [s(0)], []));
    m0_then_message: M0ThenMessage on "gfx803", [s_mov(Location::M0)] => nops(1) => imm(s_sendmsg, 3);
    wide_store_then_overwrite: WideStoreThenOverwrite on "gfx900", [store(buffer_store_dwordx4)] => nops(1) => v_mov(3, ZERO);
    clause_overwrites_source: ClauseOverwritesSource on "gfx902:xnack+", [scalar_load(8)] => nops(1) => scalar_load(1);
    valu_vgpr_then_dpp: ValuThenDpp on "gfx803", [v_mov(1, ZERO)] => nops(2) => dpp();
    valu_exec_then_dpp: ValuThenDpp on "gfx900", [compare(v_cmpx_eq_u32, VCC)] => nops(5) => dpp();
    m0_then_indexing: M0ThenIndexing on "gfx900", [s_mov(Location::M0)] => nops(1) => op(v_interp_p1_f32, [v(0)], [v(1)]);
    vmem_to_scalar_write: VmemToScalarWrite on "gfx1010", [load(1)] => depctr(0xffe3) => s_mov(s(4));
    store_to_exec_write: VmemToScalarWrite on "gfx1010", [store(buffer_store_dword)] => v_mov(5, ZERO) => s_mov(EXEC);
    smem_to_vector_write: SmemToVectorWrite on "gfx1010", [scalar_load(8)] => s_mov(Location::NULL) => first_lane(1);
    vcmpx_exec_war: VcmpxExecWar on "gfx1010", [op(s_mov_b64, [s(0)], [EXEC])] => depctr(0xfffe) => compare(v_cmpx_eq_u32, EXEC);
    lds_branch_vmem_war: LdsBranchVmemWar on "gfx1010", [lds_read(1), imm(s_branch, 0)] => wait("gfx1010", Counter::Vs, 0) => load(2);
    nsa_to_vmem: NsaToVmem on "gfx1010", [sample()] => nops(1) => with(Buffer { offset: 4, ..Buffer::default() }.pack(), load(1));
    write_lane_then_nsa: WriteLaneThenNsa on "gfx1010", [op(v_writelane_b32, [v(0)], [s(0), ZERO, v(0)])] => nops(1) => sample();
    vcmpx_permlane: VcmpxPermlane on "gfx1100",
        [compare(v_cmpx_eq_u32, EXEC)] => op(v_nop, [], []) => op(v_permlane64_b32, [v(0)], [v(0)]);
    float_atomic_then_denorm_mode: FloatAtomicThenDenormMode on "gfx1030", [store(buffer_atomic_fmin)] => nops(3) => imm(s_denorm_mode, 0);
    exec_write_then_nsa: ExecWriteThenNsa on "gfx1030", [s_mov(EXEC)] => nops(1) => sample();
    valu_trans_use: ValuTransUse on "gfx1100",
        [&[op(v_rcp_f32, [v(1)], [v(0)])][..], &[v_mov(5, ZERO); 5]].concat() => v_mov(5, ZERO) => v_mov(2, v(1));
    valu_partial_forwarding: ValuPartialForwarding on "gfx1100",
        [v_mov(0, ZERO), s_mov(EXEC), v_mov(5, ZERO), v_mov(1, ZERO), v_mov(5, ZERO)] => depctr(0x0fff) => compare(v_cmp_eq_u32, VCC);
    valu_mask_write: ValuMaskWrite on "gfx1150",
        [op(v_cndmask_b32, [v(0)], [v(0), v(1), VCC]), s_mov(VCC)] => depctr(0xfffe) => v_mov(0, VCC);
    attribute_ring_wait: AttributeRingWait on "gfx1100",
        [store(buffer_store_dwordx4)] => wait("gfx1100", Counter::Vs, 0) => export(Export::POS0, 15);
    lds_direct_valu: LdsDirectValu on "gfx1100", [v_mov(1, v(0)), v_mov(2, ZERO)] => v_mov(2, ZERO) => parameter_load(2);
    lds_direct_vmem: LdsDirectVmem on "gfx1100", [lds_read(1)] => depctr(0xffe3) => parameter_load(15);
    wmma_then_wmma: WmmaThenWmma on "gfx1100", [wmma(8, 0)] => op(v_nop, [], []) => wmma(16, 8);
    dealloc_message: DeallocMessage on "gfx1201", [v_mov(0, ZERO)] => nops(1) => imm(s_sendmsg, 3);
    valu_read_then_salu_write: ValuReadSgpr on "gfx1201", [v_mov(0, s(4)), s_mov(s(5))] => depctr(0xfffe) => v_mov(0, s(5));
    valu_read_then_valu_write: ValuReadSgpr on "gfx1201", [v_mov(0, s(4)), first_lane(4)] => depctr(0xf1ff) => v_mov(0, s(4));
}

/// `bad => good`: code that must not be emitted, and code that is nearly the same.
macro_rules! avoided {
    ($($test:ident: $hazard:ident on $chip:literal, $bad:expr => $good:expr;)*) => {$(
        #[test]
        fn $test() {
            assert_eq!([problem($chip, &$bad), problem($chip, &$good)], [Some(Problem::Hazard(Hazard::$hazard)), None]);
        }
    )*};
}

fn skip(dwords: usize) -> Vec<Instruction> {
    [vec![imm(s_branch, dwords as i32)], vec![nops(1); dwords]].concat()
}

fn scratch_load(offset: i32) -> [Instruction; 1] {
    [with(Flat { offset, ..Flat::default() }.pack(), op(scratch_load_ubyte, [v(0)], [v(0)]))]
}

fn mad(dst: u16) -> [Instruction; 1] {
    [op(v_mad_u64_u32, [v(dst), Location::NULL], [v(0), v(1), ZERO])]
}

avoided! {
    export_needs_channel_x: ExportNeedsChannelX on "gfx600", [export(0, 2)] => [export(0, 3)];
    shift64_high_register: Shift64HighRegister on "gfx90a",
        [op(v_lshlrev_b64, [v(0)], [v(31), v(0)])] => [op(v_lshlrev_b64, [v(0)], [v(7), v(0)])];
    branch_offset_3f: BranchOffset3f on "gfx1010", skip(0x3f) => skip(0x40);
    nsa_in_clause: NsaInClause on "gfx1010", [imm(s_clause, 1), sample(), sample()] => [imm(s_clause, 1), load(1), load(3), sample()];
    instruction_prefetch: InstructionPrefetch on "gfx1010", [imm(s_inst_prefetch, 1)] => [nops(1)];
    negative_unaligned_scratch: NegativeUnalignedScratch on "gfx1030", scratch_load(-1) => scratch_load(-4);
    mad_overlap: MadOverlap on "gfx1100", mad(1) => mad(2);
    export_priority: ExportPriority on "gfx1150",
        [imm(s_setprio, 2), export(0, 1)] => [imm(s_setprio, 2), export(0, 1), imm(s_setprio, 0), nops(1), nops(1)];
}

#[test]
fn dual_issue() {
    let problem = |chip, source| {
        let program = program(chip, &[Instruction::dual(&v_mov(0, v(5)), &v_mov(1, v(source)))]);
        check(&Program { wave_size: 32, ..program }).err().map(|finding| finding.problem)
    };
    assert_eq!([problem("gfx1101", 7), problem("gfx1201", 7)], [Some(Problem::Hazard(Hazard::DualSourceParity)), None]);
    assert_eq!(problem("gfx1201", 0), Some(Problem::Hazard(Hazard::DualOverwritesSource)));
    assert_eq!(problem("gfx1101", 0), None);
}

#[test]
fn user_sgpr_init_16() {
    let [few, enough] = [15, 16].map(|count| {
        let (stage, user_data) = (Stage::Compute(Compute::default()), vec![UserData::Unused; count]);
        check(&Program { stage, user_data, wave_size: 32, ..program("gfx1100", &[]) })
            .err()
            .map(|finding| finding.problem)
    });
    assert_eq!([few, enough], [Some(Problem::Hazard(Hazard::UserSgprInit16)), None]);
}

fn expect_wait(
    chip: &str,
    before: &[Instruction],
    (counter, count): (Counter, u8),
    register: Location,
    after: Instruction,
) {
    let missing = Problem::MissingWait { register, counter };
    expect_cure(chip, missing.clone(), before, wait(chip, counter, count), after);
    assert_eq!(problem(chip, &[before, &[wait(chip, counter, count + 1), after]].concat()), Some(missing));
}

#[test]
fn waits_count_only_what_finishes_in_order() {
    let (read, store) = (v_mov(9, v(1)), store(buffer_store_dword));
    expect_wait("gfx1030", &[load(1), store, load(3), sample()], (Counter::Vm, 2), v(1), read);
    expect_wait("gfx900", &[load(1), store, load(3)], (Counter::Vm, 2), v(1), read);
    expect_wait("gfx1201", &[load(1), sample(), load(3)], (Counter::Vm, 1), v(1), read);
    expect_wait("gfx1030", &[lds_read(1), scalar_load(8), lds_read(2)], (Counter::Lgkm, 1), v(1), read);
    expect_wait("gfx1030", &[scalar_load(8), scalar_load(9)], (Counter::Lgkm, 0), s(8), v_mov(0, s(8)));
}

#[test]
fn overwriting_needs_a_wait_too() {
    expect_wait("gfx1030", &[sample()], (Counter::Vm, 0), v(20), load(20));
    expect_wait("gfx1201", &[load(1)], (Counter::Vm, 0), v(1), load(1));
    assert_eq!(problem("gfx1100", &[load(1), load(1)]), None);
    expect_wait("gfx1030", &[export(Export::POS0, 1)], (Counter::Exp, 0), EXEC, s_mov(EXEC));
    expect_wait("gfx600", &[store(buffer_store_dword)], (Counter::Exp, 0), v(0), v_mov(0, ZERO));
}

#[test]
fn facts_follow_back_edges_and_long_jumps() {
    let finding = check(&program("gfx1030", &[v_mov(2, v(1)), load(1), imm(s_cbranch_scc0, -4)])).unwrap_err();
    assert_eq!((finding.offset, finding.cause.unwrap().0), (0, 4));
    let add = Instruction { literal: 16, ..op(s_add_u32, [s(8)], [s(8), Location::LITERAL]) };
    let jump =
        [load(1), op(s_getpc_b64, [s(8)], []), add, op(s_setpc_b64, [], [s(8)]), imm(s_waitcnt, 0), v_mov(2, v(1))];
    assert!(matches!(problem("gfx1030", &jump), Some(Problem::MissingWait { .. })));
}

#[test]
fn stores_finish_before_a_position_without_parameters() {
    let program = program("gfx1030", &[store(buffer_store_dword), export(Export::POS0, 15)]);
    assert_eq!(check(&program), Ok(()));
    let finding = check(&Program { stage: Stage::Vertex(Vertex::default()), ..program }).unwrap_err();
    assert_eq!(finding.problem, Problem::StoreBeforePosition);
}

#[test]
fn no_store_follows_a_position_without_parameters() {
    let program = program("gfx1030", &[export(Export::POS0, 15), store(buffer_store_dword)]);
    let finding = check(&Program { stage: Stage::Vertex(Vertex::default()), ..program }).unwrap_err();
    assert_eq!(finding.problem, Problem::StoreBeforePosition);
}

#[test]
fn broken_code_is_a_finding() {
    let mut endless = program("gfx1030", &[nops(1)]);
    endless.instruction_bytes = 4;
    let mut garbled = endless.clone();
    garbled.code.fill(0xff);
    for program in [endless, garbled, program("gfx1030", &[imm(s_branch, 1), load(1)])] {
        assert!(matches!(check(&program).unwrap_err().problem, Problem::BadCode(_)));
    }
}
