use kiln_agx_isa::{Instruction, Op, Program, device, minifloat, minifloat_value};

#[test]
fn any_bytes_decode_to_their_own_encoding_or_not_at_all() {
    let mut state = 1u128;
    let mut random = || {
        state = state.wrapping_mul(0x2360_ed05_1fc6_5da4_4385_df64_9fcc_f645).wrapping_add(1);
        state ^ state >> 64
    };
    let mut seen = std::collections::BTreeSet::<Op>::new();
    for _ in 0..50_000 {
        let bytes = (random() & (random() | 0xffff)).to_le_bytes();
        if let Some((instruction, length)) = Instruction::decode(&bytes) {
            assert_eq!(instruction.encode().unwrap().bytes(), &bytes[..length], "{instruction}");
            assert_eq!(Instruction::decode(&bytes[..length - 1]), None, "{instruction}");
            assert!(instruction.to_string().starts_with(instruction.op.info().mnemonic));
            seen.insert(instruction.op);
        }
    }
    assert!(seen.len() > 30, "{seen:?}");
}

#[test]
fn minifloats_are_exact() {
    assert!((0..=255).all(|bits| minifloat(minifloat_value(bits)) == Some(bits)));
    assert_eq!([0x01, 0x30, 0x7f, 0xa0].map(minifloat_value), [1.0 / 64.0, 1.0, 31.0, -0.5]);
    assert_eq!([0.1, 32.0, 1e-40, f32::NAN, f32::INFINITY].map(minifloat), [None; 5]);
}

#[test]
fn registers_decide_occupancy() {
    assert_eq!([1, 104, 105, 256].map(device::threads), [1024, 1024, 896, 384]);
    assert_eq!([1, 512, 513, 1024].map(device::registers_for), [256, 208, 184, 104]);
}

#[test]
fn a_container_keeps_everything_and_a_cut_one_is_refused() {
    let program = Program { code: vec![0x88, 0], registers: 7, constant_data: vec![1, 2], ..Program::default() };
    let bytes = program.to_container();
    assert!((0..bytes.len() - 2).all(|length| Program::from_container(&bytes[..length]).is_err()));
    assert_eq!(Program::from_container(&bytes), Ok(program));
}
