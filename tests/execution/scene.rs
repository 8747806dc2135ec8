//! Draws each case of `scene/scene.frag` on AMD and on AGX, which share no lowering, and compares the pictures.

use shaderkiln::emulator::*;
use shaderkiln::pipeline::{self, Specialization, SpecializationValue, Stage, StageSource, VertexAttribute};
use shaderkiln::{Compiler, Pipeline, Program, Target};

const CASES: u64 = 24;
const SIZE: u32 = 16;

fn pipeline(case: u64) -> Pipeline {
    use pipeline::Numeric::*;
    let stage = |stage, bytes: &[u8]| StageSource {
        stage,
        spirv: bytes.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect(),
        entry: None,
        specialization: vec![Specialization { id: 0, value: SpecializationValue::Bits(case) }],
    };
    let stages = vec![
        stage(Stage::Vertex, include_bytes!("scene/scene.vert.spv")),
        stage(Stage::Fragment, include_bytes!("scene/scene.frag.spv")),
    ];
    let format = |bits, numeric| pipeline::Format { bits, numeric, bgra: false };
    let formats = [
        (0, format([32; 4], Float)),
        (16, format([8; 4], Unorm)),
        (20, format([16, 16, 0, 0], Float)),
        (24, format([10, 10, 10, 2], Snorm)),
    ];
    let attribute = |(location, (offset, format))| VertexAttribute {
        location,
        binding: 0,
        offset,
        stride: 28,
        per_instance: false,
        format,
    };
    // Odd cases blend, and so take the epilogue's path.
    let target = pipeline::ColorTarget {
        format: Some(format([32; 4], Float)),
        write_mask: 15,
        blends: case % 2 == 1,
        ..Default::default()
    };
    let mut pipeline = Pipeline { stages, ..Pipeline::default() };
    pipeline.state.vertex_attributes = Some((0..).zip(formats).map(attribute).collect());
    pipeline.state.color_targets = Some(vec![target]);
    pipeline.state.robust_buffer_access = case.is_multiple_of(3);
    pipeline
}

fn bind_images(resources: &mut Resources) {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut noise = |count: usize| std::iter::repeat_with(|| rng.u8(..)).take(count).collect::<Vec<_>>();
    let linear = Sampler {
        mag_filter: Filter::Linear,
        min_filter: Filter::Linear,
        mip_filter: Some(Filter::Linear),
        ..Sampler::default()
    };
    let images = [
        (0, 0, Shape::D2, 1),
        (0, 1, Shape::D2, 1),
        (1, 0, Shape::D2Array, 3),
        (2, 0, Shape::Cube, 6),
        (3, 0, Shape::D3, 8),
        (4, 0, Shape::D2, 1),
    ];
    for (binding, element, shape, depth) in images {
        let layout = ImageLayout { format: Format::RGBA8_UNORM, shape, size: [8, 8, depth], levels: 4, samples: 1 };
        let image = resources.add_image(layout, noise(layout.bytes())).unwrap();
        let sampler = Sampler { lod_bias: 0.25 * element as f32, compare: Compare::Less, ..linear };
        resources.bind(Slot { set: 0, binding, element }, Descriptor::ImageSampler(image, sampler));
    }
    let texels = resources.add_buffer(noise(4 * 2 * SIZE as usize));
    resources.bind(Slot::new(0, 5), Descriptor::TexelBuffer(texels, Format::RGBA8_UNORM));
}

/// The colours, the depths and the counts.
fn picture(target: &str, case: u64) -> Vec<f32> {
    let options =
        shaderkiln::Options { targets: vec![Target::find(target).unwrap()], validate: true, ..Default::default() };
    let shaders = Compiler::new(options).compile(&pipeline(case)).remove(0).unwrap();
    let mut resources = Resources { push_constants: 0.21f32.to_le_bytes().into(), ..Resources::default() };
    bind_images(&mut resources);
    let [color, depth, counts] = [Format::RGBA32_FLOAT, Format::R32_FLOAT, Format::R32_UINT].map(|format| {
        let (layout, start) = (ImageLayout::plane(format, SIZE, SIZE), if format.is_integer() { 0f32 } else { 1.0 });
        resources.add_image(layout, start.to_le_bytes().repeat(layout.bytes() / 4)).unwrap()
    });
    resources.bind(Slot::new(0, 6), Descriptor::Image(counts));
    let corners = [
        ([-0.9, -0.9, 0.5, 1.0], [0x40ff_2010, 0, 0x0c85_01f0]),
        ([1.7, -1.5, 1.4, 2.0], [0xff10_80e0, 0x0000_4066, 0x1e09_6300]),
        ([1.1, 1.4, 0.6, 1.5], [0x9020_ff70, 0x3f9a_3e00, 0x2f0c_8050]),
        ([-1.0, 0.8, 0.9, 1.0], [0x10c0_10ff, 0x4100_b400, 0x0567_c123u32]),
    ];
    let words = corners.into_iter().flat_map(|(position, rest)| position.map(f32::to_bits).into_iter().chain(rest));
    let draw = Draw {
        topology: if case % 4 == 1 { Topology::TriangleFan } else { Topology::TriangleStrip },
        instances: 0..2,
        vertex_buffers: vec![VertexBuffer {
            buffer: resources.add_buffer(words.flat_map(u32::to_le_bytes).collect()),
            stride: 28,
        }],
        depth: Some(DepthTarget { image: depth, compare: Compare::Less, write: true }),
        ..Draw::new(color, 4)
    };
    let drawn = match (&shaders[0].program, &shaders[1].program) {
        (Program::Amd(vertex), Program::Amd(pixel)) => {
            amd::draw(vertex, Some(pixel), &draw, &mut resources, &mut Options::default())
        }
        (Program::Agx(vertex), Program::Agx(pixel)) => {
            agx::draw(vertex, Some(pixel), &draw, &mut resources, &mut Options::default())
        }
        _ => unreachable!("both have one target"),
    };
    drawn.unwrap_or_else(|error| panic!("case {case} on {target}: {error}"));
    let words = |image| resources.bytes(image).unwrap().as_chunks().0.iter().map(|&word| u32::from_le_bytes(word));
    words(color).chain(words(depth)).map(f32::from_bits).chain(words(counts).map(|count| count as f32)).collect()
}

#[test]
fn amd_and_agx_draw_the_same_pictures() {
    let differences = (0..CASES).filter_map(|case| {
        let [amd, agx] = ["gfx1030", "agx-g13"].map(|target| picture(target, case));
        assert!(amd.iter().filter(|&&value| value != 0.0 && value != 1.0).count() > 50, "case {case} draws too little");
        let index = (0..amd.len()).find(|&index| (amd[index] - agx[index]).abs().total_cmp(&2e-3).is_gt())?;
        Some(format!("case {case}, word {index}: {} and {}", amd[index], agx[index]))
    });
    assert_eq!(differences.collect::<Vec<_>>(), [""; 0]);
}
