//! Joins two linked stages that the hardware runs as one program.

use crate::dead_code::DeadCode;
use crate::lowering::Values;
use kiln_engine::ir::*;
use kiln_engine::store::NewInst;
use kiln_engine::system::AnySystem;
use kiln_engine::{Block, Error, Result, Shader, Value, Workspace};

/// Appends `next_stage` and the code of `second` to `first`, which takes on its stage.
pub fn merge(first: &mut Shader, second: &Shader, workspace: &mut Workspace) -> Result<()> {
    if first.info.fp_mode != second.info.fp_mode {
        let names = [&*first, second].map(|shader| shader.info.stage.name());
        return Err(Error::unsupported(format_args!(
            "different float controls in the {} and {} shaders",
            names[0], names[1]
        )));
    }
    let copies: Vec<Value> = (0..second.count::<Value>() as u32)
        .map(Value)
        .map(|value| {
            let ty = second.ty(value);
            let copy = match second.constant(value) {
                Some(bits) => first.add_constant(ty, bits),
                None => first.add_value(ty),
            };
            first.set(copy, second.get::<Bounds>(value));
            copy
        })
        .collect();
    let copy = |values: &[Value]| values.iter().map(|value| copies[value.index()]).collect::<Values>();
    first.order.pop();
    let boundary = first.add_inst(Op::NextStage.into(), &[], &[]);
    first.order.push(boundary);
    for block in second.blocks() {
        if block != Block(0) {
            first.add_block(second.get(block));
        }
        for &inst in second.insts(block) {
            let (mut new, mut operands) = (second.describe(inst), copy(second.operands(inst)));
            move_references(first, &mut new, &mut operands);
            let inst = first.add_inst(new, &operands, &copy(second.results(inst)));
            first.order.push(inst);
        }
        first.close_block(Block(first.count::<Block>() as u32 - 1));
    }
    append_info(&mut first.info, &second.info);
    structure::link_blocks(first)?;
    DeadCode.run_in(first, workspace)
}

/// Makes an instruction's indices into `Info` count from the end of the lists that `first` has.
fn move_references(first: &mut Shader, new: &mut NewInst, operands: &mut [Value]) {
    if new.line != SourceLine::default() {
        new.line.0 += first.info.lines.len() as u32;
    }
    match new.opcode.op {
        Op::Descriptor => {
            let DescriptorUse { resource, part } = Packed::unpack(new.immediate);
            *new = new.with(DescriptorUse { resource: resource + first.info.resources.len() as u32, part });
        }
        Op::Load | Op::LoadInvariant | Op::Store if MemoryAccess::unpack(new.immediate).space == Space::Local => {
            let array = first.constant(operands[0]).unwrap_or(0) + first.info.local_arrays.len() as u64;
            operands[0] = first.add_constant(Type::B32, array);
            first.set(operands[0], Bounds::default());
        }
        _ => {}
    }
}

fn append_info(info: &mut Info, second: &Info) {
    info.merged_with = Some(std::mem::replace(&mut info.stage, second.stage));
    if second.tessellation != TessellationInfo::default() {
        info.tessellation = second.tessellation;
    }
    (info.geometry, info.input_words) = (second.geometry, second.input_words);
    (info.clip_distances, info.cull_distances) = (second.clip_distances, second.cull_distances);
    info.preserve_specials |= second.preserve_specials;
    info.must_flush |= second.must_flush;
    info.push_constant_bytes = info.push_constant_bytes.max(second.push_constant_bytes);
    info.resources.extend(&second.resources);
    let (slots, table_bytes, files) =
        (info.local_slots.len() as u32, 4 * info.constant_data.len() as u32, info.files.len() as u32);
    info.local_arrays.extend(second.local_arrays.iter().map(|array| LocalArray {
        slots: array.slots.start + slots..array.slots.end + slots,
        table: array.table.map(|offset| offset + table_bytes),
        slot_bytes: array.slot_bytes,
    }));
    info.local_slots.extend(&second.local_slots);
    info.constant_data.extend(&second.constant_data);
    info.lines.extend(second.lines.iter().map(|&(file, line)| (file + files, line)));
    info.files.extend_from_slice(&second.files);
}
