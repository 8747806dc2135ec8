use crate::notation::{build, program, run};
use kiln_amd::Amd;
use kiln_amd::abi::Abi;
use kiln_amd::emit::{Encode, check_encodings};
use kiln_amd::isa::{self, Instruction, Op, Program};
use kiln_amd::statistics::Counts;
use kiln_engine::system::AnySystem;
use kiln_engine::{Shader, Workspace};

fn encoded(shader: &mut Shader) -> Program {
    shader.with_resource(|_, abi: &mut Abi| abi.program.clone())
}

fn at(program: &Program, position: usize) -> Instruction {
    isa::decode(&program.words()[position..], program.device).unwrap().0
}

/// Takes the branch at `position` and every `s_branch` that it leads to.
fn follow(program: &Program, mut position: usize) -> (usize, Instruction) {
    loop {
        position = (position + 1).strict_add_signed((at(program, position).immediate() as i16).into());
        if at(program, position).op != Op::s_branch {
            return (position, at(program, position));
        }
    }
}

#[test]
fn branches_reach_their_blocks_however_far() {
    for (target, distance) in [("gfx1030", 5), ("gfx1010", 0x3e), ("gfx1030", 40_000), ("gfx1010", 100_000)] {
        let body = "v_mov_b32 v0 = 0;".repeat(distance - 1);
        let text = format!("s_cbranch_scc0 #2; :; s_sleep #1; {body} s_cbranch_scc1 #1; :; s_endpgm");
        let mut shader = run(Encode, target, &text);
        let program = encoded(&mut shader);
        let (end, last) = follow(&program, 0);
        assert_eq!((last.op, at(&program, end - 1).op), (Op::s_endpgm, Op::s_cbranch_scc1));
        assert_eq!(follow(&program, end - 1).1.op, Op::s_sleep);
        assert_ne!(at(&program, 0).immediate(), 0x3f);
        assert_eq!(shader.resource::<Counts>().instructions as usize, end + 1);

        // Falling through passes every move once.
        let (words, mut position, mut moves) = (program.words(), 1, 0);
        while position < end {
            let instruction = isa::decode(&words[position..], program.device).unwrap().0;
            moves += usize::from(instruction.op == Op::v_mov_b32);
            position += 1 + if instruction.op == Op::s_branch { usize::from(instruction.immediate()) } else { 0 };
        }
        assert_eq!(moves, distance - 1);
    }
}

#[test]
fn the_constant_data_is_found_from_the_program_counter() {
    let mut shader = build("gfx1030", "s_nop; s_getpc_b64 s0*2 =; s_nop; s_add_u32.data s0 = s0 4; s_endpgm");
    shader.info.constant_data = vec![11, 22];
    Encode(Amd { device: program("gfx1030").device }).run_in(&mut shader, &mut Workspace::default()).unwrap();
    let program = encoded(&mut shader);
    assert_eq!(program.code[8 + at(&program, 3).literal as usize..], 22u32.to_le_bytes());
}

#[test]
fn counts_and_cycles() {
    let counts = |text: &str| *run(Encode, "gfx1030 wave32", text).resource::<Counts>();
    let load = "buffer_load_dword v0 = s0*4 _ 0;";
    let body = format!("s_load_dword s9 = s0*2; {load} {load} s_waitcnt #0; v_mov_b32 v1 = v0; s_mov_b32 s8 = 0;");
    let (once, looped) =
        (counts(&format!("{body} s_endpgm")), counts(&format!("{body} s_cbranch_scc0 #0; :; s_endpgm")));
    let expected = Counts {
        instructions: 8,
        valu: 1,
        salu: 1,
        vmem: 2,
        smem: 1,
        branches: 1,
        loops: 1,
        vmem_clauses: 1,
        smem_clauses: 1,
        ..looped
    };
    assert_eq!(looped, expected);
    assert!((320..340).contains(&once.latency) && (8 * 320..8 * 340).contains(&looped.latency), "{once:?} {looped:?}");
    assert_eq!(once.inv_throughput, (2 * once.latency + 8) / 16);
    let skipped = counts(&format!("s_cbranch_scc0 #2; :; {body} :; s_endpgm"));
    assert!((160..180).contains(&skipped.latency), "{skipped:?}");
}

#[test]
fn encoding_limits_name_the_instruction() {
    let fault = |text: &str| {
        let shader = build("gfx1030", &format!("s_branch #1; :; {text}"));
        check_encodings(&shader, program("gfx1030").device, 64)
            .err()
            .map(|(inst, message)| format!("{inst:?}: {message}"))
    };
    assert_eq!(fault("v_fma_f32 v0 = 1000 1000 s0"), None);
    assert!(fault("v_fma_f32 v0 = s0 s1 s2").unwrap().starts_with("i1: it reads more scalar values"));
    assert_eq!(fault("v_fma_f32 v0 = 1000 1001 v0").unwrap(), "i1: it has two different literals");
    assert_eq!(fault("s_load_dwordx4 s4*2 = s0*2").unwrap(), "i1: s4 has 2 dwords where 4 are used");
}
