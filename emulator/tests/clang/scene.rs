//! Draws with vertex and pixel shaders that LLVM has built.

use std::path::Path;

use kiln_amd_isa::program::{Attribute, Binding, DescriptorKind, ExportFormat, Pixel, Stage, UserData, Vertex};
use kiln_amd_isa::{Device, Generation, Program};
use kiln_emulator::*;

use crate::toolchain::Module;

const SIZE: u32 = 16;

fn floats(values: impl IntoIterator<Item = f32>) -> Vec<u8> {
    values.into_iter().flat_map(f32::to_le_bytes).collect()
}

fn programs(device: &'static Device, wave_size: u32, folder: &Path) -> (Vec<Program>, Program) {
    let (kept, dropped) = if device.attribute_ring { ("GFX11:", "PRE11:") } else { ("PRE11:", "GFX11:") };
    let lines = include_str!("scene.ll").lines().filter(|line| !line.starts_with(dropped));
    let source = lines.map(|line| line.trim_start_matches(kept)).collect::<Vec<_>>().join("\n");
    let source =
        source.replace("VERTEX_ID", if device.generation >= Generation::Gfx12 { "gfx12_id" } else { "gfx10_id" });
    let source = if device.ngg { source } else { source.replace("call void @llvm.amdgcn.s.sendmsg", ";") };
    let module = Module::build(&source, device, wave_size, folder);

    let vertex = |ngg| {
        let state =
            Vertex { ngg, buffers: vec![0], parameters: vec![[Some(4), Some(0), Some(1), None]], ..Vertex::default() };
        let pointers = [UserData::VertexBuffers, UserData::AttributeRing];
        module.program(if ngg { "ngg" } else { "legacy" }, Stage::Vertex(state), &pointers)
    };
    let smooth = Attribute { channels: [Some(0), Some(1), None, None], ..Attribute::default() };
    let mut state = Pixel {
        input_enable: Pixel::PERSPECTIVE_CENTER,
        input_address: Pixel::PERSPECTIVE_CENTER,
        attributes: vec![smooth, Attribute { flat: true, channels: [Some(4), None, None, None], ..smooth }],
        kills: true,
        ..Pixel::default()
    };
    state.color_formats[0] = ExportFormat::Abgr32;
    let mut pixel = module.program("pixel", Stage::Pixel(state), &[UserData::DescriptorSet(0)]);
    pixel.bindings = vec![Binding {
        set: 0,
        binding: 0,
        kind: DescriptorKind::CombinedImageSampler,
        count: 1,
        offset: 0,
        stride: 96,
    }];
    let kinds = [(!device.attribute_ring).then_some(false), device.ngg.then_some(true)];
    (kinds.into_iter().flatten().map(vertex).collect(), pixel)
}

/// The right edge has w = 3, so that at the fraction `x` of the width, u = x / (3 - 2x).
fn coordinates(column: u32, row: u32) -> [f32; 2] {
    let [x, y] = [column, row].map(|index| (index as f32 + 0.5) / SIZE as f32);
    [x / (3.0 - 2.0 * x), y]
}

fn expected(column: u32, row: u32) -> Option<[f32; 4]> {
    let [u, y] = coordinates(column, row);
    let slope = coordinates(column | 1, 0)[0] - coordinates(column & !1, 0)[0];
    let lod = (64.0 * slope).log2().max(0.0);
    // The first triangle is the upper left one, whose first vertex is 0. Its edge with the second belongs to that.
    let number = if column + row < SIZE - 1 { 0.0 } else { 1.0 };
    (u < 0.75 && y > 0.25).then_some([lod, u, 0.5, number])
}

pub fn draws_right(device: &'static Device, wave_size: u32, folder: &Path) {
    let (vertices, pixel) = programs(device, wave_size, folder);
    for vertex in vertices {
        let mut resources = Resources::default();
        let target = ImageLayout::plane(Format::RGBA32_FLOAT, SIZE, SIZE);
        let target = resources.add_image(target, floats([-1.0; 4 * (SIZE * SIZE) as usize])).unwrap();
        // The depth rises from 0 at the top to 1 at the bottom, and must pass 0.25.
        let depth = ImageLayout::plane(Format::R32_FLOAT, SIZE, SIZE);
        let depth = resources.add_image(depth, floats([0.25; (SIZE * SIZE) as usize])).unwrap();
        let corners = [
            [-1.0, -1.0, 0.0, 1.0, 0.0],
            [3.0, -3.0, 0.0, 3.0, 1.0],
            [-1.0, 1.0, 1.0, 1.0, 0.0],
            [3.0, 3.0, 3.0, 3.0, 1.0],
        ];
        let buffer =
            resources.add_buffer(floats(corners.into_iter().flat_map(|corner| corner.into_iter().chain([0.5]))));
        // Each level holds its own number.
        let layout = ImageLayout { levels: 7, ..ImageLayout::plane(Format::R32_FLOAT, 64, 1) };
        let texture =
            resources.add_image(layout, floats((0..7).flat_map(|level| vec![level as f32; 64 >> level]))).unwrap();
        let sampler = Sampler { mip_filter: Some(Filter::Linear), ..Sampler::default() };
        resources.bind(Slot::new(0, 0), Descriptor::ImageSampler(texture, sampler));
        let draw = Draw {
            topology: Topology::TriangleStrip,
            vertex_buffers: vec![VertexBuffer { buffer, stride: 24 }],
            depth: Some(DepthTarget { image: depth, compare: Compare::Greater, write: true }),
            ..Draw::new(target, 4)
        };
        amd::draw(&vertex, Some(&pixel), &draw, &mut resources, &mut Options::default())
            .unwrap_or_else(|error| panic!("{error}"));

        for (index, texel) in (0..).zip(resources.bytes(target).unwrap().chunks(16)) {
            let got = Format::RGBA32_FLOAT.decode(texel).map(f32::from_bits);
            let expected = expected(index % SIZE, index / SIZE).unwrap_or([-1.0; 4]);
            assert!(
                (0..4).all(|at| (got[at] - expected[at]).abs() < 1e-4),
                "pixel {index} is {got:?}, not {expected:?}"
            );
        }
    }
}
