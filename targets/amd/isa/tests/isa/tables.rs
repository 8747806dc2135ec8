use kiln_amd_isa::*;

#[test]
fn names_and_indices_find_their_opcode() {
    for &op in Op::ALL {
        assert_eq!((Op::from_name(op.name()), Op::from_index(op as u16)), (Some(op), Some(op)));
    }
    assert_eq!((Op::from_name("v_add"), Op::from_index(u16::MAX)), (None, None));
}

#[test]
fn partners_are_mutual() {
    for &op in Op::ALL {
        assert!(op.info().swapped.is_none_or(|other| other.info().swapped == Some(op)), "{op:?}");
        assert!(op.info().inverse.is_none_or(|other| other.info().inverse == Some(op)), "{op:?}");
    }
    let less = Op::v_cmp_lt_f32.info();
    assert_eq!(
        [less.swapped, less.inverse, less.cmpx],
        [Op::v_cmp_gt_f32, Op::v_cmp_nlt_f32, Op::v_cmpx_lt_f32].map(Some)
    );
    assert_eq!(Op::s_cmp_eq_u32.info().inverse, Some(Op::s_cmp_lg_u32));
    assert_eq!(Op::v_cmp_le_i32.info().inverse, Some(Op::v_cmp_gt_i32));
}

#[test]
fn inline_constants_give_the_value_they_were_found_for() {
    for ty in [Type::F16, Type::F32, Type::I32, Type::F64] {
        for location in (128..256).map(Location).filter(|location| location.is_inline()) {
            assert_eq!(Location::inline(location.inline_value(ty).unwrap(), ty, Generation::Gfx8), Some(location));
        }
    }
    assert_eq!(Location(245).inline_value(Type::F64), Some((-2f64).to_bits()));
    assert_eq!(Location::inline32(0.15915494f32.to_bits(), Generation::Gfx7), None);
    assert_eq!(Location::inline32(65, Generation::Gfx12), None);
}

#[test]
fn emitted_waits_read_back_as_the_same_counts() {
    let mut random = fastrand::Rng::with_seed(1);
    for device in Device::all() {
        let generation = device.generation;
        for _ in 0..100 {
            let count = |counter: Counter| match counter.limit(generation) {
                limit if limit > 0 && random.bool() => random.u8(..limit),
                _ => WaitCounts::ANY,
            };
            let (wanted, mut read) = (WaitCounts(Counter::ALL.map(count)), WaitCounts::NONE);
            wanted.emit(generation, |wait| {
                assert_eq!(check(&wait, device, 64), Ok(()));
                read = read.and(WaitCounts::of(&wait, generation).unwrap());
            });
            assert_eq!(read, wanted, "{device}");
        }
    }
}
