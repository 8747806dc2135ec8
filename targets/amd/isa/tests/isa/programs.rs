//! Small programs of each stage.

use kiln_amd_isa::program::*;
use kiln_amd_isa::*;

/// A loop with a forward branch inside, and constant data that does not fill its last dword.
pub fn compute(device: &'static Device) -> Program {
    let stage = Compute {
        workgroup_size: [64, 2, 1],
        workgroup_ids: [true, true, false],
        tg_size: false,
        local_ids: 2,
        wgp_mode: device.wgp,
        is_task: false,
    };
    let add = Instruction::with_operands(Op::v_add_f32, &[Location::vgpr(1)], &[Location::LITERAL, Location::vgpr(0)]);
    let instructions = [
        Instruction::with_immediate(Op::s_cbranch_execz, 2),
        Instruction { literal: 3.5f32.to_bits(), ..add },
        Instruction::with_immediate(Op::s_cbranch_scc1, -4i16 as u16),
        Instruction::new(Op::s_endpgm),
    ];
    let mut code = Vec::new();
    instructions.iter().for_each(|instruction| encode(instruction, device, &mut code));
    let binding = Binding { set: 1, binding: 2, kind: DescriptorKind::StorageBuffer, count: 3, offset: 32, stride: 16 };
    let mut program = Program {
        vgprs: 41,
        sgprs: 20,
        lds_bytes: 4096,
        user_data: vec![UserData::DescriptorSet(1), UserData::PushConstant(3), UserData::PushConstantPointer],
        bindings: vec![binding],
        ..Program::new(device, Stage::Compute(stage), 64)
    };
    program.set_code(&code, &std::array::from_fn::<u8, 38, _>(|index| index as u8));
    program
}

pub fn all(device: &'static Device) -> [Program; 3] {
    let channels = [Some(4), None, Some(9), None];
    let vertex = Vertex {
        ngg: device.ngg,
        buffers: vec![0, 5],
        positions: Positions { layer: true, clip_mask: 3, ..Positions::default() },
        parameters: vec![channels],
        ..Vertex::default()
    };
    let pixel = Pixel {
        input_enable: Pixel::PERSPECTIVE_CENTER,
        attributes: vec![Attribute { flat: true, channels, ..Attribute::default() }],
        color_formats: [ExportFormat::Fp16; 8],
        ..Pixel::default()
    };
    [compute(device).stage, Stage::Vertex(vertex), Stage::Pixel(pixel)]
        .map(|stage| Program { stage, ..compute(device) })
}
