//! Each rule of `check`, broken. That all it accepts is valid is the assembler test's concern.

use kiln_amd_isa::Op::*;
use kiln_amd_isa::Violation::*;
use kiln_amd_isa::control::{self, Buffer, Cache, DataFormat, Dim, Dpp, Flat, Image, Sdwa, Smem};
use kiln_amd_isa::{Device, Fault, Form, Instruction, Location, Modifiers, Op, Violation, check};

const OFF: Location = Location::NONE;
const LITERAL: Location = Location::LITERAL;

fn v(number: u16) -> Location {
    Location::vgpr(number)
}

fn s(number: u16) -> Location {
    Location::sgpr(number)
}

fn make(op: Op, dst: &[Location], src: &[Location]) -> Instruction {
    Instruction::with_operands(op, dst, src)
}

#[track_caller]
fn breaks(chip: &str, instruction: Instruction, violation: Violation) {
    assert_eq!(check(&instruction, Device::find(chip).unwrap(), 64), Err(violation), "{chip}");
}

/// The instruction is valid on the first chip only.
#[track_caller]
fn differs([good, bad]: [&str; 2], instruction: Instruction, violation: Violation) {
    assert_eq!(check(&instruction, Device::find(good).unwrap(), 64), Ok(()), "{good}");
    breaks(bad, instruction, violation);
}

#[test]
fn opcodes_and_forms() {
    let add = make(v_add_f32, &[v(0)], &[v(1), v(2)]);
    differs(["gfx1010", "gfx1030"], make(v_mad_f32, &[v(0)], &[v(1); 3]), MissingOpcode);
    differs(["gfx1030", "gfx1100"], Instruction { form: Form::Sdwa, ..add }, MissingForm);
    differs(["gfx1030", "gfx900"], Instruction { form: Form::Dpp8, ..add }, MissingForm);
    differs(["gfx1100", "gfx1030"], Instruction { form: Form::Vop3Dpp16, ..add }, MissingForm);
    assert_eq!(check(&add, Device::find("gfx900").unwrap(), 32), Err(WaveSize));
    breaks("gfx1030", Instruction::with_immediate(s_barrier, 1), Immediate);
}

#[test]
fn operands() {
    breaks("gfx1030", make(v_add_f32, &[v(0)], &[v(1)]), Source(1, Fault::Missing));
    breaks("gfx1030", make(v_mov_b32, &[v(0)], &[v(1), v(2)]), Source(1, Fault::Unexpected));
    breaks("gfx1030", make(v_add_f32, &[v(0)], &[v(1), s(0)]), Source(1, Fault::File));
    breaks("gfx1030", make(s_mov_b32, &[s(0)], &[v(1)]), Source(0, Fault::File));
    breaks("gfx1030", make(v_mov_b32, &[s(0)], &[v(1)]), Destination(0, Fault::File));
    breaks("gfx1030", make(s_mov_b64, &[s(1)], &[s(2)]), Destination(0, Fault::Misaligned));
    breaks("gfx1030", make(s_load_dwordx4, &[s(2)], &[s(0)]), Destination(0, Fault::Misaligned));
    breaks("gfx1030", make(v_rcp_f64, &[v(255)], &[v(0)]), Destination(0, Fault::OutOfRange));
    breaks("gfx1030", make(v_fmac_f32, &[v(0)], &[v(1), v(2), v(3)]), Source(2, Fault::NotTied));
    differs(["gfx900", "gfx90a"], make(v_rcp_f64, &[v(0)], &[v(1)]), Source(0, Fault::Misaligned));
    differs(["gfx1030", "gfx900"], make(s_mov_b32, &[s(104)], &[s(0)]), Destination(0, Fault::OutOfRange));
    differs(["gfx1030", "gfx900"], make(s_mov_b32, &[Location::NULL], &[s(0)]), Destination(0, Fault::File));
    differs(["gfx803", "gfx701"], make(v_mov_b32, &[v(0)], &[Location::INVERSE_TWO_PI]), Source(0, Fault::File));
}

#[test]
fn constant_bus_and_literals() {
    differs(["gfx1030", "gfx900"], make(v_fma_f32, &[v(0)], &[s(0), s(1), s(1)]), ConstantBus);
    differs(["gfx1030", "gfx900"], make(v_cndmask_b32, &[v(0)], &[s(0), v(1), Location::VCC]), ConstantBus);
    differs(["gfx1030", "gfx900"], make(v_fma_f32, &[v(0)], &[LITERAL, v(1), v(2)]), Literal);
    breaks("gfx1030", make(v_fma_f32, &[v(0)], &[s(0), s(1), LITERAL]), ConstantBus);
    breaks("gfx1030", make(v_lshlrev_b64, &[v(0)], &[s(0), s(2)]), ConstantBus);
    breaks("gfx1030", Instruction { literal: 0x10000, ..make(v_add_f16, &[v(0)], &[LITERAL, v(1)]) }, Literal);
    breaks("gfx1030", make(v_cmp_lt_f32, &[s(0)], &[v(0), v(1)]), ImplicitMask);
}

#[test]
fn modifiers_and_halves() {
    let add = make(v_add_f16, &[v(0)], &[v(1), v(2)]);
    let long = Instruction { form: Form::Vop3, ..add };
    breaks("gfx1030", Instruction { modifiers: Modifiers::CLAMP, ..add }, Modifier);
    breaks("gfx1030", Instruction { modifiers: Modifiers(1), op: v_and_b32, ..long }, Modifier);
    differs(["gfx1100", "gfx1030"], Instruction { opsel: 8, ..long }, Opsel);
    differs(["gfx1100", "gfx1030"], Instruction { opsel: 1, ..add }, Opsel);
    differs(["gfx1030", "gfx1100"], Instruction { dst: [v(128), OFF], ..add }, Opsel);
    differs(["gfx900", "gfx803"], Instruction { opsel: 15, ..make(v_fma_f16, &[v(0)], &[v(1); 3]) }, Opsel);
    breaks("gfx900", Instruction { opsel: 0x10, ..make(v_fma_f16, &[v(0)], &[v(1); 3]) }, Opsel);
    breaks("gfx1030", Instruction { opsel: 4, ..make(v_mad_u32_u16, &[v(0)], &[v(1); 3]) }, Opsel);

    let sdwa = Instruction { form: Form::Sdwa, control: Sdwa::default().pack(), ..add };
    differs(["gfx900", "gfx803"], Instruction { src: [s(0), v(1), OFF, OFF], ..sdwa }, Source(0, Fault::File));
    breaks("gfx900", Instruction { control: Sdwa { sext0: true, ..Sdwa::default() }.pack(), ..sdwa }, SdwaSelect);
    let dpp = |pattern| Instruction { form: Form::Dpp16, control: Dpp::new(pattern).pack(), ..add };
    differs(["gfx900", "gfx1030"], dpp(Dpp::ROW_BCAST15), DppPattern);
    differs(["gfx1030", "gfx900"], dpp(Dpp::ROW_XMASK + 1), DppPattern);
}

#[test]
fn dual_issue() {
    let device = Device::find("gfx1100").unwrap();
    let x = make(v_mul_f32, &[v(0)], &[v(4), v(5)]);
    let with = |dst, a, b| Instruction::dual(&x, &make(v_add_f32, &[v(dst)], &[v(a), v(b)]));
    assert_eq!(check(&with(1, 6, 7), device, 32), Ok(()));
    assert_eq!(check(&with(1, 6, 7), device, 64), Err(WaveSize));
    for clash in [with(2, 6, 7), with(1, 8, 7), with(1, 6, 9)] {
        assert_eq!(check(&clash, device, 32), Err(DualBanks));
    }
}

#[test]
fn memory() {
    let smem = |offset, soffset| Instruction {
        control: Smem { offset, ..Smem::default() }.pack(),
        ..make(s_load_dword, &[s(0)], &[s(2), soffset])
    };
    differs(["gfx701", "gfx600"], smem(1024, OFF), Offset);
    differs(["gfx900", "gfx803"], smem(4, s(4)), Addressing);

    let load =
        |op, buffer: Buffer| Instruction { control: buffer.pack(), ..make(op, &[v(0)], &[s(0), OFF, Location::ZERO]) };
    let plain = Buffer::default();
    differs(["gfx1201", "gfx1100"], load(buffer_load_dword, Buffer { offset: 4096, ..plain }), Offset);
    breaks("gfx1030", load(buffer_load_dword, Buffer { offen: true, ..plain }), Addressing);
    differs(
        ["gfx1030", "gfx900"],
        load(buffer_load_dword, Buffer { cache: Cache { dlc: true, ..plain.cache }, ..plain }),
        CachePolicy,
    );
    differs(
        ["gfx1030", "gfx1100"],
        load(tbuffer_load_format_x, Buffer { data_format: DataFormat::D10_11_11, ..plain }),
        BufferFormat,
    );

    let global = Instruction {
        control: Flat { offset: 2048, ..Flat::default() }.pack(),
        ..make(global_load_dword, &[v(0)], &[v(2)])
    };
    differs(["gfx900", "gfx1030"], global, Offset);
    differs(["gfx1100", "gfx1030"], make(scratch_load_dword, &[v(0)], &[v(1), s(0)]), Addressing);
    breaks("gfx1030", Instruction { control: 256, ..make(ds_read2_b32, &[v(0)], &[v(2)]) }, Offset);
}

#[test]
fn images_and_exports() {
    let sample = |op, dmask, addresses: &[Location]| {
        let control = Image { dmask, dim: Dim::D2, ..Image::default() }.pack();
        let mut instruction = Instruction { control, ..make(op, &[v(0)], &[s(0), s(8)]) };
        instruction.set_addresses(addresses);
        instruction
    };
    differs(["gfx1030", "gfx900"], sample(image_sample, 1, &[v(3), v(1)]), ImageAddresses);
    differs(["gfx1030", "gfx1100"], sample(image_sample_d, 1, &[6, 5, 4, 3, 2, 1].map(v)), ImageAddresses);
    breaks("gfx1030", sample(image_sample_l, 1, &[v(1), v(2)]), ImageAddresses);
    breaks("gfx1030", sample(image_gather4, 3, &[v(1), v(2)]), ImageMode);

    let export = |target, enable| Instruction {
        control: control::Export { target, enable, ..Default::default() }.pack(),
        ..make(exp, &[], &[v(0)])
    };
    differs(["gfx1030", "gfx1100"], export(control::Export::PARAM0, 1), Export);
    breaks("gfx1030", export(control::Export::MRT0, 3), Export);
}
