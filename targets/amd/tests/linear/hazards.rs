//! Each rule with a chip that has it and one that does not.

use crate::notation::{assembly, expect, expect_nothing, run};
use kiln_amd::hazards::FixHazards;

#[track_caller]
fn cures(target: &str, text: &str) {
    expect(FixHazards, target, text);
}

#[track_caller]
fn rule([affected, other]: [&str; 2], text: &str) {
    cures(affected, text);
    expect_nothing(FixHazards, other, text);
}

const GCN: [&str; 2] = ["gfx900", "gfx1030"];
const RDNA: [&str; 2] = ["gfx1010", "gfx1030"];
const LONG_NSA: &str = "image_sample_d v0 = s0*8 s8*4 _ v9 v8 v7 v6 v5 v4";
const FILLER: &str = "v_mov_b32 v20 = 0;";

#[test]
fn sgpr_write_then_smem() {
    rule(["gfx600", "gfx701"], "v_readfirstlane_b32 s0 = v0; +s_nop 3; s_load_dword s4 = s0*2");
    rule(["gfx600", "gfx701"], "s_mov_b32 s3 = 0; s_load_dword s5 = s2*2; +s_nop 2; s_buffer_load_dword s4 = s0*4");
}

#[test]
fn interp_then_read_lane() {
    rule(["gfx600", "gfx701"], "v_interp_mov_f32 v0 =; +s_nop 0; v_readfirstlane_b32 s0 = v0");
}

#[test]
fn smem_corrupts_vccz() {
    rule(["gfx701", "gfx803"], "+s_mov_b64 vcc, vcc; s_cbranch_vccz #1; :; s_endpgm");
}

#[test]
fn half_vcc_then_branch() {
    // VCC starts at number 106.
    rule(GCN, "s_nop; :; +s_mov_b64 vcc, vcc; s_cbranch_vccz #3; :; s_mov_b32 s107 = 0; s_branch #1; :; s_endpgm");
    cures("gfx900", "s_mov_b32 s106 = 0; v_cmp_lt_f32 vcc = v0 v1; s_cbranch_vccz #1; :; s_endpgm");
}

#[test]
fn valu_sgpr_then_vmem() {
    rule(GCN, "v_cmpx_lt_f32 vcc = v0 v1; +s_nop 4; global_load_dword v0 = v2*2");
    rule(GCN, "v_readfirstlane_b32 s1 = v0; s_nop #1; +s_nop 2; buffer_load_dword v0 = s0*4 _ 0");
    cures("gfx900", "v_readfirstlane_b32 s4 = v0; buffer_load_dword v0 = s0*4 _ 0");
}

#[test]
fn hazards_cross_branches_and_back_edges() {
    rule(
        GCN,
        "v_readfirstlane_b32 s1 = v0; s_cbranch_scc0 #2; :; s_nop #7; :; +s_nop 3; buffer_load_dword v0 = s0*4 _ 0",
    );
    rule(
        GCN,
        "s_nop; :; +s_nop 3; buffer_load_dword v0 = s0*4 _ 0; v_readfirstlane_b32 s1 = v1; s_cbranch_scc0 #1; :; s_endpgm",
    );
    rule(
        ["gfx1100", "gfx1150"],
        "s_nop; :; +s_waitcnt_depctr 0xfff; v_mov_b32 v1 = v0; v_rcp_f32 v0 = v2; s_cbranch_scc0 #1; :; s_endpgm",
    );
}

#[test]
fn valu_sgpr_then_lane_select() {
    rule(GCN, "v_readfirstlane_b32 s1 = v0; +s_nop 3; v_readlane_b32 s2 = v0 s1");
}

#[test]
fn valu_vcc_then_div_fmas() {
    rule(GCN, "v_cmp_lt_f32 vcc = v0 v1; +s_nop 3; v_div_fmas_f32 v0 = v0 v1 v2 vcc");
}

#[test]
fn setreg_then_getreg() {
    rule(GCN, "s_setreg_b32 s0 #1; +s_nop 1; s_getreg_b32 s1 = #1");
}

#[test]
fn m0_then_message_or_indexing() {
    rule(["gfx803", "gfx1030"], "s_mov_b32 m0 = s0; +s_nop 0; s_sendmsg #1");
    rule(["gfx900", "gfx803"], "s_mov_b32 m0 = s0; +s_nop 0; v_interp_mov_f32 v0 =");
}

#[test]
fn wide_store_then_overwrite() {
    rule(GCN, "buffer_store_dwordx4 s0*4 _ 0 v0*4; +s_nop 0; v_mov_b32 v3 = 0");
    cures(
        "gfx900",
        "buffer_store_dwordx4 s0*4 _ s4 v0*4; v_mov_b32 v3 = 0; global_store_dwordx2 v4*2 _ v0*2; v_mov_b32 v0 = 0",
    );
}

#[test]
fn clause_overwrites_source() {
    rule(["gfx902:xnack+", "gfx902"], "s_load_dword s4 = s0*2; +s_nop 0; s_load_dword s0 = s2*2");
    rule(["gfx1010:xnack+", "gfx1010"], "global_load_dword v4 = v0*2; +s_nop 0; global_load_dword v0 = v2*2");
}

#[test]
fn valu_then_dpp() {
    rule(GCN, "v_mov_b32 v0 = 0; +s_nop 1; v_mov_b32.dpp v1 = v0");
    rule(GCN, "v_cmpx_lt_f32 vcc = v2 v3; +s_nop 4; v_mov_b32.dpp v1 = v0");
}

#[test]
fn vmem_to_scalar_write() {
    rule(RDNA, "buffer_load_dword v0 = s0*4 _ 0; +s_waitcnt_depctr 0xffe3; s_mov_b32 s1 = 0");
    rule(RDNA, "ds_write_b32 v0 v1; +s_waitcnt_depctr 0xffe3; s_mov_b64 exec = s0*2");
    cures("gfx1010", "buffer_load_dword v0 = s0*4 _ 0; v_mov_b32 v1 = 0; s_mov_b32 s1 = 0");
}

#[test]
fn smem_to_vector_write() {
    rule(RDNA, "s_load_dword s4 = s0*2; +s_mov_b32 null, 0; v_readfirstlane_b32 s0 = v0");
    cures("gfx1010", "s_load_dword s4 = s0*2; s_waitcnt #0; v_readfirstlane_b32 s0 = v0");
}

#[test]
fn vcmpx_exec_war() {
    rule(RDNA, "global_load_dword v4 = v2*2; +s_waitcnt_depctr 0xfffe; v_cmpx_lt_f32 exec = v0 v1");
    rule(RDNA, "s_mov_b64 s0*2 = exec; +s_waitcnt_depctr 0xfffe; v_cmpx_lt_f32 exec = v0 v1");
    cures("gfx1010", "s_mov_b64 s0*2 = exec; v_cmp_lt_f32 vcc = v0 v1; v_cmpx_lt_f32 exec = v0 v1");
}

#[test]
fn lds_branch_vmem_war() {
    rule(
        RDNA,
        "ds_write_b32 v0 v1; s_branch #1; :; +s_waitcnt_vscnt null, 0x0; buffer_load_dword v0 = s0*4 _ 0; ds_write_b32 v0 v1",
    );
}

#[test]
fn nsa_neighbours() {
    rule(RDNA, &format!("{LONG_NSA}; +s_nop 0; buffer_load_dword v1 = s0*4 _ 0 #4"));
    rule(RDNA, "v_writelane_b32 v3 = s0 0 v3; +s_nop 0; image_sample v0 = s0*8 s8*4 _ v9 v8");
    rule(["gfx1030", "gfx1100"], &format!("s_mov_b64 exec = s20*2; +s_nop 0; {LONG_NSA}"));
}

#[test]
fn vcmpx_permlane() {
    rule(RDNA, "v_cmpx_lt_f32 exec = v0 v1; v_nop; +v_mov_b32_e32 v1, v1; v_permlane16_b32 v0 = v1 0 0 v0");
    rule(["gfx1100", "gfx1030"], "v_cmpx_lt_f32 exec = v0 v1; +v_nop_e32; v_permlane16_b32 v0 = v1 0 0 v0");
}

#[test]
fn float_atomic_then_denorm_mode() {
    rule(["gfx1030", "gfx1100"], "buffer_atomic_fmin s0*4 _ 0 v0; s_nop; +s_nop 1; s_denorm_mode");
}

#[test]
fn valu_trans_use() {
    rule(
        ["gfx1100", "gfx1150"],
        &format!("v_rcp_f32 v0 = v1; {} +s_waitcnt_depctr 0xfff; v_mov_b32 v1 = v0", FILLER.repeat(5)),
    );
    cures("gfx1100", &format!("v_rcp_f32 v0 = v1; {} v_mov_b32 v1 = v0", FILLER.repeat(6)));
    cures("gfx1100", "v_rcp_f32 v0 = v1; v_rcp_f32 v2 = v1; v_rcp_f32 v3 = v1; v_mov_b32 v1 = v0");
}

#[test]
fn valu_partial_forwarding() {
    let text = |between: usize, after: usize| {
        let (between, after) = (FILLER.repeat(between), FILLER.repeat(after));
        format!(
            "v_mov_b32 v0 = 0; s_mov_b64 exec = s0*2; {between} v_mov_b32 v1 = 0; {after} +s_waitcnt_depctr 0xfff; v_add_f32 v2 = v0 v1"
        )
    };
    rule(["gfx1150", "gfx1150 wave32"], &text(2, 4));
    expect_nothing(FixHazards, "gfx1150", &text(3, 0));
    expect_nothing(FixHazards, "gfx1150", &text(0, 5));
}

#[test]
fn valu_mask_write() {
    let chips = ["gfx1100", "gfx1100 wave32"];
    rule(chips, "v_cndmask_b32.long v0 = 0 1 s0*2; s_mov_b64 s0*2 = 0; +s_waitcnt_depctr 0xfffe; s_mov_b32 s2 = s1");
    rule(
        chips,
        "v_cndmask_b32 v0 = 0 v1 vcc; v_cmp_lt_f32 vcc = v0 v1; +s_waitcnt_depctr 0xfffd; v_cndmask_b32 v0 = 0 v1 vcc",
    );
    cures("gfx1100", "v_cndmask_b32.long v0 = 0 1 s0*2; s_mov_b64 s4*2 = 0; s_mov_b32 s2 = s4");
}

#[test]
fn valu_read_sgpr() {
    let chips = ["gfx1201", "gfx1100"];
    rule(
        chips,
        "v_mov_b32 v0 = s0; s_mov_b32 s1 = 0; global_load_dword v4 = v2*2; +s_wait_alu 0xfffe; s_mov_b32 s2 = s1",
    );
    cures("gfx1201", "v_mov_b32 v0 = s0; s_mov_b32 s1 = 0; s_load_dword s9 = s4*2; v_mov_b32 v0 = s1");
    rule(chips, "v_mov_b32 v0 = s0; s_mov_b32 s1 = 0; +s_wait_alu 0xfffe; v_mov_b32 v0 = s1");
    rule(chips, "v_mov_b32 v0 = s0; v_readfirstlane_b32 s0 = v1; +s_wait_alu 0xf1ff; v_mov_b32 v0 = s0");
    cures(
        "gfx1201",
        &format!("v_mov_b32 v0 = s0; s_mov_b32 s1 = 0; {} v_mov_b32 v0 = s1", "s_mov_b32 s9 = 0;".repeat(11)),
    );
}

#[test]
fn export_priority() {
    rule(
        ["gfx1150 pixel", "gfx1100 pixel"],
        "+s_setprio 2; exp v0 _ _ _ #0x40; +s_setprio 0; +s_waitcnt_expcnt null, 0x0; +s_nop 0; +s_nop 0; +s_setprio 2; s_nop
        exp v0 _ _ _ #0x41; exp v0 _ _ _ #0x442; +s_setprio 0; +s_nop 0; +s_nop 0; s_endpgm",
    );
}

#[test]
fn lds_direct_valu_and_vmem() {
    let load = |target, before: &str| {
        let shader = run(FixHazards, target, &format!("{before}; lds_param_load v0 ="));
        assembly(&shader, *shader.order.last().unwrap(), target)
    };
    assert!(load("gfx1100 pixel", "v_mov_b32 v1 = v2").ends_with("wait_vdst:15"));
    assert!(load("gfx1100 pixel", &format!("v_mov_b32 v1 = v0; {FILLER} {FILLER}")).ends_with("wait_vdst:2"));
    assert!(load("gfx1100 pixel", "v_mov_b32 v1 = v0; v_rcp_f32 v3 = v4").ends_with("wait_vdst:0"));
    assert!(load("gfx1201 pixel", "ds_write_b32 v0 v1").ends_with("wait_vm_vsrc:0"));
    rule(["gfx1100 pixel", "gfx1201 pixel"], "ds_write_b32 v0 v1; +s_waitcnt_depctr 0xffe3; lds_param_load v0 =");
}

#[test]
fn wmma_then_wmma() {
    let wmma = "v_wmma_f16_16x16x16_f16";
    cures(
        "gfx1100",
        &format!(
            "{wmma} v0*4 = v8*8 v8*8 v0*4; {wmma} v0*4 = v8*8 v8*8 v0*4; +v_nop_e32; {wmma} v20*4 = v0*8 v8*8 v20*4"
        ),
    );
}

#[test]
fn dealloc_message() {
    rule(["gfx1100", "gfx1030"], "+s_nop 0; s_sendmsg #3");
}
