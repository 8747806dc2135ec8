//! Breaks each of the validator's rules, next to the valid form that it is a change of.

use Part::*;
use kiln_agx::code::{EXPORT, HALF, WORD, add_fixed, native};
use kiln_agx::isa::{self, Atomic, Control, Dim, Field, Instruction, Kind, Lod, Operand, Program};
use kiln_agx::select::Select;
use kiln_agx::validate::{Validate, check_code};
use kiln_engine::ir::*;
use kiln_engine::store::NewInst;
use kiln_engine::system::AnySystem;
use kiln_engine::{Block, Inst, Shader, Value, Workspace};
use kiln_passes::dead_code::DeadCode;

/// Blocks 1 and 2 are branches, 4 is a loop's header, and 7 follows the loop.
const SOURCE: &str = "stage comp
b0:
  %a:32 = load 0, 0 [space=Shared align_log2=2]
  %c:1 = ult %a, 16
  if %c
b1:
  %t:32 = imul %a, %a
  else
b2:
  %e:32 = xor %a, 7
  end_if
b3:
  %m:32 = phi %t, %e
  loop
b4:
  %i:32 = phi %m, %n
  %n:32 = iadd %i, 1
  %d:1 = ult 99, %n
  break_if %d
b5:
  break
b6:
  end_loop
b7:
  %r:32 = phi %n
  store 0, 0, %r [space=Shared align_log2=2]
  end
";

/// The validator's complaint about the selected code once `change` has had it, or nothing.
fn complaint(change: impl FnOnce(&mut Shader)) -> String {
    let mut shader = text::parse(SOURCE, &()).unwrap();
    Workspace::with(|workspace| {
        DeadCode.run_in(&mut shader, workspace).and_then(|()| Select.run_in(&mut shader, workspace)).unwrap();
        change(&mut shader);
        Validate.run_in(&mut shader, workspace).err().map(|error| error.to_string()).unwrap_or_default()
    })
}

#[track_caller]
fn breaks(rule: &str, change: impl FnOnce(&mut Shader)) {
    let found = complaint(change);
    assert!(found.contains(rule), "expected `{rule}`, found `{found}`");
}

fn first(shader: &Shader, block: u32) -> Inst {
    shader.insts(Block(block))[0]
}

/// Adds an instruction before the block's marker.
fn append(shader: &mut Shader, block: u32, new: impl Into<NewInst>, operands: &[Value], results: &[Value]) -> Inst {
    let inst = shader.add_inst(new.into(), operands, results);
    shader.set(inst, Constraints::default());
    shader.rewrite_order(&mut Vec::new(), |shader, own, insts| {
        shader.order.extend(insts);
        if own == Block(block) {
            shader.order.insert(shader.order.len() - 1, inst);
        }
    });
    inst
}

fn register(shader: &mut Shader, ty: Type) -> Value {
    let value = shader.add_value(ty);
    append(shader, 7, Op::Regroup, &[], &[value]);
    value
}

fn swap(shader: &mut Shader, block: u32, index: usize) {
    let position = shader.span(Block(block)).start + index;
    shader.order.swap(position, position + 1);
}

#[test]
fn blocks_keep_their_form_order_and_edges() {
    assert_eq!(complaint(|_| {}), "");
    breaks("does not follow", |shader| shader.set(Block(2), shader.get::<Span>(Block(1))));
    breaks("phis come first", |shader| swap(shader, 4, 0));
    breaks("a marker ends each block", |shader| swap(shader, 1, 0));
    breaks("preloaded only once", |shader| _ = append(shader, 1, Op::Start, &[], &[]));
    breaks("only closes a block", |shader| {
        _ = append(shader, 1, native(Op::NativeEffect, isa::Op::Pop, Control::NONE), &[], &[])
    });
    assert_eq!(complaint(|shader| _ = append(shader, 7, EXPORT, &[], &[])), "");
    breaks("an export directly precedes the end", |shader| _ = append(shader, 1, EXPORT, &[], &[]));
    breaks("edges", |shader| shader.get_mut::<Edges>(Block(2)).successors[0] = Block(1));
    breaks("edges", |shader| shader.get_mut::<Edges>(Block(3)).predecessor_count = 1);
}

#[test]
fn values_are_in_ssa_form() {
    let result = |shader: &Shader, block| shader.result(first(shader, block));
    breaks("defined twice", |shader| {
        let (again, value) = (shader.describe(first(shader, 1)), result(shader, 1));
        append(shader, 1, again, &[], &[value]);
        shader.set(value, Definition { inst: first(shader, 1), op: Op::Native });
    });
    breaks("does not dominate", |shader| shader.operands_mut(first(shader, 1))[0] = result(shader, 3));
    breaks("does not dominate", |shader| shader.operands_mut(first(shader, 2))[0] = result(shader, 1));
    breaks("does not dominate", |shader| shader.operands_mut(first(shader, 3))[1] = result(shader, 1));
    breaks("one operand per predecessor", |shader| shader.set_operands(first(shader, 3), &[result(shader, 1)]));
    breaks("a value is missing", |shader| shader.operands_mut(first(shader, 3))[1] = Value(1 << 20));
    breaks("the size of its result", |shader| {
        shader.operands_mut(first(shader, 3))[1] = shader.add_constant(Type::B16, 0)
    });
    breaks("the size of a half", |shader| shader.operands_mut(first(shader, 2))[1] = shader.add_constant(Type::B32, 7));
}

#[test]
fn pseudo_instructions_keep_sizes_and_stay_in_the_spill_space() {
    let add = |op: Op, operands: &'static [Type], results: &'static [Type]| {
        move |shader: &mut Shader| {
            let operands: Vec<_> = operands.iter().map(|&ty| register(shader, ty)).collect();
            let results: Vec<_> = results.iter().map(|&ty| shader.add_value(ty)).collect();
            let inst = append(shader, 7, op, &operands, &results);
            shader.get_mut::<Constraints>(inst).joined_operands = if operands.len() == 2 { 2 } else { 0 };
        }
    };
    assert_eq!(complaint(add(Op::Regroup, &[HALF, HALF], &[WORD])), "");
    breaks("of one size", add(Op::Regroup, &[HALF, WORD], &[WORD]));
    breaks("keeps the width", add(Op::Regroup, &[WORD], &[HALF]));
    breaks("keeps each size", add(Op::Copy, &[WORD], &[HALF]));
    breaks("spill space", add(Op::Spill, &[WORD], &[]));
    breaks("spill space", add(Op::Reload, &[], &[WORD]));
    breaks("no machine instruction", add(Op::IAdd, &[WORD], &[WORD]));
}

#[test]
fn each_special_register_has_its_variant() {
    let variants = [(52, Op::NativeVarying), (58, Op::NativeCrossLane), (60, Op::NativeCrossLane), (144, Op::Barrier)];
    for (special, right) in variants {
        for (_, kind) in variants {
            let found = complaint(|shader| {
                let value = shader.add_value(WORD);
                append(shader, 7, native(kind, isa::Op::ReadSpecial, Field::Special.is(special)), &[], &[value]);
            });
            assert_eq!(found.contains("another variant"), kind != right, "{special} {kind:?}: {found}");
        }
    }
}

#[derive(Clone, Copy, Debug)]
enum Part {
    Words(usize),
    Halves(usize),
    Number(u64),
    Uniform(u16, u8),
    Named(Kind),
}

fn judge(op: isa::Op, control: Control, parts: &[Part]) -> String {
    complaint(|shader| {
        let (mut results, mut operands, mut joined_operands) = (Vec::new(), Vec::new(), 0);
        for (index, &part) in parts.iter().enumerate() {
            let ty = if matches!(part, Words(_)) { WORD } else { HALF };
            match part {
                Words(count) | Halves(count) if index == 0 && op.info().has_result => {
                    results.extend((0..count).map(|_| shader.add_value(ty)))
                }
                Words(count) | Halves(count) => {
                    joined_operands |= ((1 << count) - 2) << operands.len();
                    operands.extend((0..count).map(|_| register(shader, ty)));
                }
                Number(bits) => operands.push(shader.add_constant(Type::B16, bits)),
                Uniform(first, halves) => operands.push(add_fixed(shader, Kind::Uniform, first, halves)),
                Named(kind) => operands.push(add_fixed(shader, kind, 0, 0)),
            }
        }
        let inst = append(shader, 7, native(Op::NativeEffect, op, control), &operands, &results);
        shader.set(inst, Constraints { joined_operands, flags: Constraints::JOINED_RESULTS, ..Constraints::default() });
    })
}

/// The instruction is valid, and no longer so with any one of the parts replaced.
#[track_caller]
fn allows_only(op: isa::Op, control: Control, parts: &[Part], changes: &[(usize, Part, &str)]) {
    assert_eq!(judge(op, control, parts), "");
    for &(index, part, rule) in changes {
        let found = judge(op, control, &[&parts[..index], &[part], &parts[index + 1..]].concat());
        assert!(found.contains(&format!("operand {index} ")) && found.contains(rule), "{index} as {part:?}: `{found}`");
    }
}

#[test]
fn immediates_and_uniforms_fit_their_instructions() {
    use isa::Op::*;
    let (none, word) = (Control::NONE, Field::Format.is(2).with(Field::Mask, 1));
    allows_only(
        And,
        none,
        &[Words(1), Uniform(510, 2), Number(255)],
        &[(2, Number(256), "range"), (1, Uniform(0, 4), "width"), (1, Uniform(1, 2), "misaligned")],
    );
    allows_only(
        Load,
        word,
        &[Words(1), Uniform(252, 4), Number(65535)],
        &[(2, Number(65536), "range"), (1, Uniform(256, 4), "range"), (2, Uniform(0, 2), "kind")],
    );
    allows_only(Hadd, none, &[Halves(1), Halves(1), Number(1)], &[(0, Words(1), "width"), (1, Words(1), "width")]);
    allows_only(
        IntegerSelect,
        none,
        &[Words(1), Halves(1), Number(0), Words(1), Number(0)],
        &[(3, Halves(1), "width")],
    );
    assert!(judge(Mov, Field::Saturate.is(1), &[Words(1), Words(1)]).contains("a field"));
    assert!(judge(Mov, none, &[Words(1), Words(1), Words(1)]).contains("too many"));
    assert!(judge(UniformStore, Field::Halves.is(3), &[Uniform(0, 2), Words(1)]).contains("only the preamble"));
    breaks("a modifier", |shader| shader.set(first(shader, 2), Modifiers(Operand::NEG.into())));
}

#[test]
fn memory_and_pixel_operands_have_their_widths() {
    use isa::Op::*;
    let (three, swap) =
        (Field::Format.is(2).with(Field::Mask, 0b1011), Field::Atomic.is(self::Atomic::CompareExchange as u32));
    let narrower = [(0, Words(2), "width")];
    allows_only(Load, three, &[Words(3), Words(2), Words(1)], &[(0, Words(4), "width"), (1, Words(1), "width")]);
    allows_only(Store, three, &[Halves(3), Words(2), Number(0)], &narrower);
    allows_only(LocalLoad, three, &[Words(3), Halves(1), Number(0)], &[(0, Words(2), "width"), (1, Words(1), "width")]);
    allows_only(StackStore, three, &[Words(3), Number(0)], &narrower);
    allows_only(
        StoreTile,
        three,
        &[Words(3), Halves(2), Number(255)],
        &[(0, Words(2), "width"), (1, Halves(1), "width")],
    );
    allows_only(Atomic, swap, &[Words(1), Words(2), Words(2), Number(0)], &[(1, Words(1), "width")]);
    allows_only(LocalAtomic, Control::NONE, &[Words(1), Words(1), Halves(1), Number(0)], &[(1, Words(2), "width")]);
    allows_only(Iterate, Field::Channels.is(3), &[Words(3), Named(Kind::Coefficient)], &narrower);
    allows_only(LoadPlane, Control::NONE, &[Words(3), Named(Kind::Coefficient)], &narrower);
    allows_only(EmitDepth, Control::NONE, &[Number(255), Words(2)], &[(0, Words(1), "width"), (1, Words(3), "width")]);
}

#[test]
fn texture_operands_have_their_widths() {
    let read = |dim: Dim, lod: Lod| Field::Dim.is(dim as u32).with(Field::Lod, lod as u32).with(Field::Mask, 1);
    let (heap, texture) = (Named(Kind::None), Named(Kind::Texture));
    let cases = [
        (read(Dim::D2Array, Lod::Automatic), 4, Words(3), Number(0), heap, (0, Words(1))),
        (read(Dim::D2Array, Lod::Automatic), 4, Halves(3), Number(0), heap, (4, Words(2))),
        (read(Dim::D2Array, Lod::Automatic).with(Field::QueryLod, 1), 4, Words(2), Number(0), heap, (4, Words(3))),
        (read(Dim::D1, Lod::Level).with(Field::Sparse, 1), 8, Words(1), Halves(1), heap, (0, Words(4))),
        (read(Dim::D1, Lod::Level), 4, Words(1), Halves(1), heap, (5, Words(1))),
        (read(Dim::Cube, Lod::Gradients), 4, Words(3), Words(6), heap, (5, Words(4))),
        (read(Dim::D2, Lod::GradientsAndMinimum), 4, Words(2), Words(5), heap, (5, Words(4))),
        (read(Dim::D2, Lod::BiasAndMinimum), 4, Words(2), Halves(2), heap, (5, Halves(1))),
        (
            read(Dim::D2, Lod::Automatic).with(Field::Shadow, 1).with(Field::TexelOffset, 1),
            4,
            Words(2),
            Number(0),
            Words(2),
            (6, Words(1)),
        ),
    ];
    for (control, results, coordinates, lod, reference, (index, wrong)) in cases {
        let parts = [Words(results), heap, texture, Named(Kind::Sampler), coordinates, lod, reference];
        allows_only(isa::Op::Sample, control, &parts, &[(index, wrong, "width")]);
    }
    let parts = [Words(4), heap, texture, Words(3), Number(0)];
    allows_only(
        isa::Op::ImageWrite,
        Field::Dim.is(Dim::D3 as u32),
        &parts,
        &[(0, Words(3), "width"), (3, Words(2), "width")],
    );
}

#[test]
fn final_code_has_its_waits_registers_and_jump_targets() {
    let word = |first| Operand::register(first, 2);
    let load = |to| {
        Instruction::new(
            isa::Op::StackLoad,
            &[word(to), Operand::immediate(0)],
            Field::Format.is(2).with(Field::Mask, 1),
        )
    };
    let copy = |from| Instruction::new(isa::Op::Mov, &[word(0), word(from)], Control::NONE);
    let wait = |slot| Instruction::new(isa::Op::Wait, &[], Field::Slot.is(slot));
    let jump = |distance| Instruction::new(isa::Op::JumpIfAny, &[], Field::Distance.is(distance));
    let check = |code: &[Instruction]| {
        let code = code.iter().flat_map(|instruction| instruction.encode().unwrap().bytes().to_vec()).collect();
        check_code(&Program { code, registers: 20, ..Program::default() })
            .err()
            .map(|error| error.to_string())
            .unwrap_or_default()
    };
    assert_eq!(check(&[load(2), wait(0), copy(2), jump(0)]), "");
    assert!(check(&[load(2), wait(1), copy(2)]).contains("before its wait"));
    assert!(check(&[load(0), copy(2)]).contains("before its wait"));
    assert!(check(&[load(2), jump(0)]).contains("before a wait"));
    assert!(check(&[0, 2, 4, 6, 8, 10, 12, 14, 16].map(load)).contains("full"));
    assert!(check(&[copy(20)]).contains("does not declare"));
    assert!(check(&[jump(2)]).contains("reaches no instruction"));
}
