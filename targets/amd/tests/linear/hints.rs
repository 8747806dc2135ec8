use crate::notation::{expect, expect_nothing};
use kiln_amd::clauses::FormClauses;
use kiln_amd::delay::DelayAlu;

#[test]
fn loads_through_one_descriptor_form_a_clause() {
    let load = |descriptor| format!("buffer_load_dword v0 = s{descriptor}*4 _ 0;");
    let text = format!("{} +s_clause 2; {} s_waitcnt; {}", load(0), load(4).repeat(3), load(4));
    expect(FormClauses, "gfx1030", &text);
    expect_nothing(FormClauses, "gfx900", &text);
    expect(
        FormClauses,
        "gfx1100",
        &format!("+s_clause 0x1f; {} +s_clause 1; {}", load(0).repeat(32), load(0).repeat(2)),
    );
}

#[test]
fn stores_and_scattered_addresses_join_only_where_they_may() {
    let stores = format!("+s_clause 1; {}", "global_store_dword v0*2 _ v2;".repeat(2));
    expect(FormClauses, "gfx1100", &stores);
    expect_nothing(FormClauses, "gfx1030", &stores);
    let samples = format!("+s_clause 1; {}", "image_sample v0 = s0*8 s8*4 _ v9 v8;".repeat(2));
    expect(FormClauses, "gfx1030", &samples);
    expect_nothing(FormClauses, "gfx1010", &samples);
}

#[test]
fn delays_name_the_producer_and_pair_up() {
    let chain =
        "v_mov_b32 v0 = 0; v_mov_b32 v9 = 0; +s_delay_alu instid0(VALU_DEP_2) | instskip(NEXT) | instid1(VALU_DEP_1)
        v_mov_b32 v1 = v0; v_rcp_f32 v2 = v1; +s_delay_alu instid0(TRANS32_DEP_1); v_mov_b32 v3 = v2";
    expect(DelayAlu, "gfx1100", chain);
    expect_nothing(DelayAlu, "gfx1030", chain);
    expect(DelayAlu, "gfx1100", "s_mov_b32 s0 = 0; +s_delay_alu instid0(SALU_CYCLE_1); v_mov_b32 v0 = s0");
    expect(DelayAlu, "gfx1100", "v_cmp_lt_f32 vcc = v0 v1; v_cndmask_b32 v2 = v0 v1 vcc");
    expect(DelayAlu, "gfx1100", &format!("v_mov_b32 v0 = 0; {} v_mov_b32 v1 = v0", "v_mov_b32 v9 = 0;".repeat(4)));
}
