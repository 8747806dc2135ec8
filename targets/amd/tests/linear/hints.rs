use crate::notation::{assembly, expect, expect_nothing, run};
use kiln_amd::clauses::FormClauses;
use kiln_amd::delay::DelayAlu;
use kiln_amd::dual::PairInstructions;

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

fn paired(target: &str, text: &str) -> Vec<String> {
    let shader = run(PairInstructions, target, text);
    shader.order.iter().map(|&inst| assembly(&shader, inst, target)).collect()
}

#[test]
fn independent_instructions_issue_together() {
    let pair = |text| paired("gfx1100 wave32", text).swap_remove(0);
    assert_eq!(
        pair("v_and_b32 v0 = 7 v4; s_mov_b32 s0 = 0; v_mov_b32 v1 = v0; v_fmamk_f32 v3 = v5 1000 v6"),
        "v_dual_fmamk_f32 v3, v5, 0x3e8, v6 :: v_dual_and_b32 v0, 7, v4"
    );
    assert_eq!(
        pair("v_sub_f32 v0 = v4 v5; v_sub_f32 v1 = v8 v9"),
        "v_dual_sub_f32 v0, v4, v5 :: v_dual_subrev_f32 v1, v9, v8"
    );
    assert_eq!(
        pair("v_mov_b32 v0 = v1; v_cndmask_b32 v1 = 0 v2 vcc"),
        "v_dual_mov_b32 v0, v1 :: v_dual_cndmask_b32 v1, 0, v2"
    );
}

#[test]
fn pairs_avoid_the_hazards_of_their_chip() {
    let counts = |text| ["gfx1100 wave32", "gfx1150 wave32", "gfx1201 wave32"].map(|target| paired(target, text).len());
    assert_eq!(counts("v_mov_b32 v0 = v4; v_mov_b32 v1 = v6"), [2, 2, 1]);
    // Only the move can be the first half.
    assert_eq!(counts("v_and_b32 v0 = 7 v1; v_mov_b32 v1 = 0"), [1, 1, 2]);
}

#[test]
fn dependent_or_clashing_instructions_stay_apart() {
    for between in [
        "v_rcp_f32 v5 = v9",
        "v_rcp_f32 v9 = v1",
        "v_rcp_f32 v1 = v9",
        "s_mov_b64 exec = 0",
        "s_denorm_mode",
        "ds_write_b32 v8 v9",
    ] {
        assert_eq!(
            paired("gfx1100 wave32", &format!("v_mov_b32 v0 = v4; {between}; v_mov_b32 v1 = v5")).len(),
            3,
            "{between}"
        );
    }
    for second in ["v1 = v0", "v2 = v5", "v1 = v8"] {
        assert_eq!(paired("gfx1100 wave32", &format!("v_mov_b32 v0 = v4; v_mov_b32 {second}")).len(), 2, "{second}");
    }
    assert_eq!(paired("gfx1100 wave32", "v_mov_b32 v0 = 1000; v_mov_b32 v1 = 1001").len(), 2);
    assert_eq!(paired("gfx1100", "v_mov_b32 v0 = v4; v_mov_b32 v1 = v5").len(), 2);
}
