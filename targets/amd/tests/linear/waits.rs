use crate::notation::{assembly, expect, expect_nothing, run};
use kiln_amd::waits::InsertWaits;

#[track_caller]
fn waits(target: &str, text: &str) {
    let text = text
        .replace("LOAD", "buffer_load_dword")
        .replace("STORE", "buffer_store_dword s0*4 _ 0")
        .replace("FROM", "= s0*4 _ 0");
    expect(InsertWaits, target, &text.replace("SAMPLE", "= s8*8 s0*4 _ v9"));
}

#[test]
fn loads_are_counted_in_order() {
    waits(
        "gfx1030",
        "LOAD v0 FROM; LOAD v1 FROM; +s_waitcnt vmcnt(1); v_mov_b32 v2 = v0; STORE v2; v_mov_b32 v3 = v2; +s_waitcnt vmcnt(0); STORE v1",
    );
    waits("gfx1030", "LOAD v0 FROM; STORE v1; +s_waitcnt vmcnt(0); v_mov_b32 v2 = v0");
    waits("gfx900", "LOAD v0 FROM; STORE v1; +s_waitcnt vmcnt(1); v_mov_b32 v2 = v0");
    waits("gfx1030", "LOAD v0 FROM; v_mov_b32 v2 = v1; s_endpgm");
    waits("gfx803", &format!("LOAD v0 FROM; {} +s_waitcnt vmcnt(14); v_mov_b32 v2 = v0", "STORE v1;".repeat(20)));
}

#[test]
fn scalar_and_flat_loads_return_in_any_order() {
    waits("gfx1030", "s_load_dword s4 = s0*2; s_load_dword s5 = s0*2; +s_waitcnt lgkmcnt(0); s_mov_b32 s6 = s4");
    waits(
        "gfx1030",
        "ds_read_b32 v0 = v2; s_load_dword s5 = s0*2; ds_read_b32 v1 = v2; +s_waitcnt lgkmcnt(1); v_mov_b32 v3 = v0",
    );
    waits(
        "gfx803",
        "flat_load_dword v0 = v2*2; flat_load_dword v1 = v2*2; +s_waitcnt vmcnt(0) lgkmcnt(0); v_mov_b32 v3 = v0",
    );
}

#[test]
fn gfx12_has_a_counter_for_each_kind() {
    waits(
        "gfx1201",
        "LOAD v0 FROM; image_sample v1 SAMPLE; ds_read_b32 v2 = v9; s_load_dword s20 = s0*2
        +s_wait_loadcnt_dscnt 0; +s_wait_samplecnt 0; +s_wait_kmcnt 0; v_fma_f32 v0 = v0 v1 v2; v_mov_b32 v1 = s20",
    );
}

#[test]
fn overwriting_waits_unless_the_writes_stay_in_order() {
    waits("gfx1030", "LOAD v0 FROM; +s_waitcnt vmcnt(0); v_mov_b32 v0 = 0");
    waits("gfx1030", "LOAD v0 FROM; LOAD v0 FROM; +s_waitcnt vmcnt(0); image_sample v0 SAMPLE");
    waits("gfx1201", "LOAD v0 FROM; +s_wait_loadcnt 0; LOAD v0 FROM");
    waits("gfx1030", "ds_read_u16_d16 v0 = v1 v0; ds_read_u16_d16_hi v0 = v1 v0");
}

#[test]
fn one_wait_serves_the_arithmetic_and_the_clause_after_it() {
    waits(
        "gfx1030",
        "LOAD v0 FROM; LOAD v1 FROM; LOAD v2 FROM; +s_waitcnt vmcnt(1); v_mov_b32 v3 = v0; v_mov_b32 v4 = v1",
    );
    waits("gfx1030", "ds_read_b32 v0 = v9; LOAD v1 FROM; +s_waitcnt vmcnt(0) lgkmcnt(0); STORE v0; STORE v1");
}

#[test]
fn a_wait_is_not_shared_with_a_load_that_ends_much_later() {
    waits(
        "gfx1030",
        "s_load_dword s4 = s0*2; LOAD v0 FROM; +s_waitcnt lgkmcnt(0); v_mov_b32 v1 = s4; +s_waitcnt vmcnt(0); v_mov_b32 v2 = v0",
    );
}

#[test]
fn paths_join_and_loops_carry_their_loads() {
    waits("gfx1030", "LOAD v0 FROM; s_cbranch_scc0 #2; :; LOAD v1 FROM; :; +s_waitcnt vmcnt(0); v_mov_b32 v2 = v0");
    waits(
        "gfx1030",
        "s_nop; :; +s_waitcnt vmcnt(1); v_mov_b32 v2 = v0; LOAD v0 FROM; LOAD v1 FROM; s_cbranch_scc0 #1; :; s_endpgm",
    );
    waits(
        "gfx1030",
        "s_nop; :; s_nop; :; +s_waitcnt lgkmcnt(0); v_mov_b32 v2 = v0; s_cbranch_scc0 #2; :; ds_read_b32 v0 = v9; s_cbranch_scc0 #1; :; s_endpgm",
    );
}

#[test]
fn exports_and_old_stores_hold_their_registers() {
    waits("gfx1030", "exp v0 _ _ _ #0x60; v_mov_b32 v1 = v0; +s_waitcnt expcnt(0); v_mov_b32 v0 = 0");
    waits("gfx1030", "exp v0 _ _ _ #0x60; +s_waitcnt expcnt(0); s_and_saveexec_b64 s0*2 = s2*2");
    waits("gfx600", "STORE v0; +s_waitcnt expcnt(0); v_mov_b32 v0 = 0");
    waits("gfx701", "STORE v0; v_mov_b32 v0 = 0");
    waits("gfx701", "s_load_dword s4 = s0*2; +s_waitcnt lgkmcnt(0); s_cbranch_vccz #1; :; s_endpgm");
}

#[test]
fn only_exports_of_one_kind_finish_in_order() {
    // Two positions; a primitive and a position; the depth and a blend source.
    for (first, second, count) in [("0x4c", "0x4d", 1), ("0x54", "0x4c", 0), ("0x48", "0x55", 0)] {
        let exports = format!("exp v0 _ _ _ #{first}; exp v1 _ _ _ #{second}");
        waits("gfx1100", &format!("{exports}; +s_waitcnt expcnt({count}); v_mov_b32 v0 = 0"));
    }
}

#[test]
fn stores_finish_before_the_last_position() {
    waits("gfx1030", "STORE v0; exp v0 _ _ _ #0x4c; +s_waitcnt_vscnt null, 0x0; exp v0 _ _ _ #0x44d");
    let attribute =
        "buffer_store_dwordx4 s0*4 v9 0 v0*4 #0x4000000000; +s_waitcnt_vscnt null, 0x0; exp v0 _ _ _ #0x44c";
    waits("gfx1100", attribute);
    expect_nothing(InsertWaits, "gfx1201", attribute);
}

#[test]
fn interpolation_waits_in_its_own_field() {
    let shader = run(
        InsertWaits,
        "gfx1100",
        "lds_param_load v0 =; lds_param_load v1 =; v_interp_p10_f32_inreg v2 = v0 v9 v0; v_interp_p2_f32_inreg v2 = v0 v8 v2",
    );
    let text: Vec<String> = shader.order[2..].iter().map(|&inst| assembly(&shader, inst, "gfx1100")).collect();
    assert_eq!(text, ["v_interp_p10_f32 v2, v0, v9, v0 wait_exp:1", "v_interp_p2_f32 v2, v0, v8, v2 wait_exp:7"]);
}

#[test]
fn barriers_do_only_what_their_scope_needs() {
    let shared = "ds_write_b32 v0 v1; STORE v0; +s_waitcnt lgkmcnt(0); +s_barrier; barrier shared; s_endpgm";
    waits("gfx1030", shared);
    waits("gfx1030 one_wave", "ds_write_b32 v0 v1; barrier shared device; s_endpgm");
    waits("gfx1201", "ds_write_b32 v0 v1; +s_wait_dscnt 0; +s_barrier_signal -1; +s_barrier_wait -1; barrier shared");
    waits("gfx900", "STORE v0; +s_barrier; barrier device");
    waits("gfx1030", "STORE v0; +s_waitcnt_vscnt null, 0x0; +s_barrier; barrier device");
    waits("gfx1030 wgp", "STORE v0; +s_waitcnt_vscnt null, 0x0; +s_barrier; +buffer_gl0_inv; barrier device");
    waits(
        "gfx1030 one_wave",
        "STORE v0; +s_waitcnt_vscnt null, 0x0; +buffer_gl1_inv; +buffer_gl0_inv; barrier device everyone",
    );
    waits("gfx900 one_wave", "STORE v0; +s_waitcnt vmcnt(0); +buffer_wbinvl1; barrier device everyone");
    waits("gfx1201 one_wave", "STORE v0; +s_wait_storecnt 0; +global_inv scope:SCOPE_DEV; barrier device everyone");
    waits("gfx900 one_wave", "LOAD v0 FROM; +s_waitcnt vmcnt(0); +buffer_wbinvl1; barrier device everyone");
}

#[test]
fn vgprs_are_freed_early_where_they_limit_occupancy() {
    waits("gfx1100 many_vgprs", "STORE v0; +s_sendmsg sendmsg(MSG_DEALLOC_VGPRS); s_endpgm");
    waits("gfx1100", "STORE v0; s_endpgm");
}
