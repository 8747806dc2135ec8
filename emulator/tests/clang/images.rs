//! Image and typed buffer instructions, with the operand order that LLVM gives them on each chip.

use std::path::Path;

use kiln_amd_isa::program::{Binding, Compute, DescriptorKind, Stage, UserData};
use kiln_amd_isa::{Device, Generation};
use kiln_emulator::*;

use crate::toolchain::Module;

/// An intrinsic, its arguments before the descriptors, the binding, and the floats that it gives. Each texel of a
/// sampled image holds its index: binding 0 is 4x4 with two levels, 1 has 2x2x3 layers, 2 is 2x2x2 and 3 a 1x1 cube array.
const SAMPLES: &[(&str, &str, u32, &[f32])] = &[
    ("sample.lz.2d", "i32 9, float 0.5, float 0.5", 0, &[7.5, 1.0]),
    ("sample.l.2d", "i32 1, float 0.75, float 0.25, float 1.0", 0, &[17.0]),
    ("sample.lz.o.2d", "i32 1, i32 16129, float 0.375, float 0.375", 0, &[2.0]),
    ("sample.d.2d", "i32 1, float 0.0, float 0.0, float 0.0, float 0.5, float 0.25, float 0.75", 0, &[18.0]),
    (
        "sample.d.cl.2d",
        "i32 1, float 0.0, float 0.0, float 0.0, float 0.0, float 0.25, float 0.25, float 1.0",
        0,
        &[16.0],
    ),
    ("sample.c.lz.2d", "i32 1, float 9.5, float 0.5, float 0.5", 0, &[0.25]),
    ("sample.c.l.o.2d", "i32 1, i32 1, float 16.5, float 0.25, float 0.25, float 1.0", 0, &[1.0]),
    ("gather4.lz.2d", "i32 1, float 0.5, float 0.5", 0, &[9.0, 10.0, 6.0, 5.0]),
    ("gather4.c.lz.2d", "i32 1, float 5.5, float 0.5, float 0.5", 0, &[1.0, 1.0, 1.0, 0.0]),
    ("sample.lz.2darray", "i32 1, float 0.75, float 0.25, float 2.0", 1, &[9.0]),
    ("sample.lz.3d", "i32 1, float 0.25, float 0.75, float 0.5", 2, &[4.0]),
    ("sample.lz.cube", "i32 1, float 1.5, float 1.5, float 11.0", 3, &[9.0]),
    ("load.mip.2d", "i32 1, i32 1, i32 1, i32 1", 0, &[19.0]),
    ("load.2d", "i32 1, i32 4, i32 0", 0, &[0.0]),
    ("load.2darray", "i32 1, i32 0, i32 1, i32 1", 1, &[6.0]),
    (
        "getresinfo.2darray",
        "i32 15, i32 0",
        1,
        &[f32::from_bits(2), f32::from_bits(2), f32::from_bits(3), f32::from_bits(1)],
    ),
];

/// With 16-bit addresses and results.
const HALF_SAMPLE: (&str, &str, u32, &[f32]) =
    ("sample.l.2darray", "i32 1, half 0.75, half 0.25, half 1.0, half 0.0", 1, &[5.0]);

const STORES: &str = "
  call void @llvm.amdgcn.image.store.2d(<4 x float> <float 1.0, float 0.5, float 0.0, float 2.0>, i32 15, i32 1, i32 0, <8 x i32> %image4, i32 0, i32 0)
  %old = call i32 @llvm.amdgcn.image.atomic.add.2d(i32 5, i32 0, i32 0, <8 x i32> %image5, i32 0, i32 0)
  %swapped = call i32 @llvm.amdgcn.image.atomic.cmpswap.2d(i32 %old, i32 0, i32 1, i32 0, <8 x i32> %image5, i32 0, i32 0)
  %texels = shufflevector <8 x i32> %image6, <8 x i32> poison, <4 x i32> <i32 0, i32 1, i32 2, i32 3>
  %pair = call <2 x float> @llvm.amdgcn.struct.buffer.load.format(<4 x i32> %texels, i32 0, i32 0, i32 0, i32 0)
  %turned = shufflevector <2 x float> %pair, <2 x float> poison, <2 x i32> <i32 1, i32 0>
  call void @llvm.amdgcn.struct.buffer.store.format(<2 x float> %turned, <4 x i32> %texels, i32 1, i32 0, i32 0, i32 0)
  call void @llvm.amdgcn.struct.buffer.store.format(<2 x float> %turned, <4 x i32> %texels, i32 2, i32 0, i32 0, i32 0)
";

fn source(samples: &[(&str, &str, u32, &[f32])]) -> String {
    let mut text = String::from("define amdgpu_cs void @images(i64 inreg %scratch, ptr addrspace(6) inreg %set) {\n");
    for binding in 0..8 {
        for (name, dwords, offset) in [("image", 8, 0), ("sampler", 4, 80), ("buffer", 4, 0)] {
            text += &format!(
                "%at_{name}{binding} = getelementptr i8, ptr addrspace(6) %set, i32 {}\n",
                96 * binding + offset
            );
            text += &format!("%{name}{binding} = load <{dwords} x i32>, ptr addrspace(6) %at_{name}{binding}\n");
        }
    }
    for (index, (intrinsic, arguments, binding, results)) in samples.iter().enumerate() {
        let sampled = intrinsic.starts_with("sample") || intrinsic.starts_with("gather");
        let sampler = if sampled { format!("<4 x i32> %sampler{binding}, i1 false, ") } else { String::new() };
        let ty = if results.len() == 1 { "float".into() } else { format!("<{} x float>", results.len()) };
        let call =
            format!("@llvm.amdgcn.image.{intrinsic}({arguments}, <8 x i32> %image{binding}, {sampler}i32 0, i32 0)");
        text += &match arguments.contains("half") {
            true => format!("%h{index} = call half {call}\n%r{index} = fpext half %h{index} to float\n"),
            false => format!("%r{index} = call {ty} {call}\n"),
        };
        text += &format!(
            "call void @llvm.amdgcn.raw.buffer.store({ty} %r{index}, <4 x i32> %buffer7, i32 {}, i32 0, i32 0)\n",
            16 * index
        );
    }
    text + STORES + "ret void\n}\n"
}

pub fn are_read_and_written(device: &'static Device, wave_size: u32, folder: &Path) {
    let mut samples = SAMPLES.to_vec();
    samples.extend((device.generation >= Generation::Gfx9).then_some(HALF_SAMPLE));
    let stage = Stage::Compute(Compute { workgroup_size: [1; 3], ..Compute::default() });
    let mut program = Module::build(&source(&samples), device, wave_size, folder).program(
        "images",
        stage,
        &[UserData::DescriptorSet(0)],
    );
    let kinds = [[DescriptorKind::CombinedImageSampler; 4], {
        use DescriptorKind::*;
        [StorageImage, StorageImage, StorageTexelBuffer, StorageBuffer]
    }];
    let binding = |(binding, &kind)| Binding { set: 0, binding, kind, count: 1, offset: 96 * binding, stride: 96 };
    program.bindings = (0..).zip(kinds.as_flattened()).map(binding).collect();

    let mut resources = Resources::default();
    let sampler = Sampler {
        mag_filter: Filter::Linear,
        min_filter: Filter::Linear,
        compare: Compare::Less,
        ..Sampler::default()
    };
    let shapes = [
        (Shape::D2, [4, 4, 1], 2),
        (Shape::D2Array, [2, 2, 3], 1),
        (Shape::D3, [2; 3], 1),
        (Shape::Cube, [1, 1, 12], 1),
    ];
    for (binding, (shape, size, levels)) in (0..).zip(shapes) {
        let layout = ImageLayout { format: Format::R32_FLOAT, shape, size, levels, samples: 1 };
        let image = resources
            .add_image(layout, (0..layout.bytes() / 4).flat_map(|index| (index as f32).to_le_bytes()).collect());
        resources.bind(Slot::new(0, binding), Descriptor::ImageSampler(image.unwrap(), sampler));
    }
    let [colors, counters] = [Format::RGBA8_UNORM, Format::R32_UINT]
        .map(|format| resources.add_image(ImageLayout::plane(format, 2, 1), vec![7, 0, 0, 0, 0, 0, 0, 0]).unwrap());
    let texels = resources.add_buffer(vec![1, 2, 0, 0, 9, 9]);
    let bgra = [Channel::Z, Channel::Y, Channel::X, Channel::W];
    resources.bind(Slot::new(0, 4), Descriptor::Image(Image { swizzle: bgra, ..colors }));
    resources.bind(Slot::new(0, 5), Descriptor::Image(counters));
    let pairs = Format { bits: [8, 8, 0, 0], numeric: Numeric::Snorm };
    resources.bind(Slot::new(0, 6), Descriptor::TexelBuffer(Buffer { size: 4, ..texels }, pairs));
    let results = resources.bind_buffer(0, 7, vec![0; 16 * samples.len()]);
    amd::dispatch(&program, [1; 3], &mut resources, &mut Options::default()).unwrap_or_else(|error| panic!("{error}"));

    for ((intrinsic, .., expected), bytes) in samples.iter().zip(resources.bytes(results).unwrap().chunks(16)) {
        assert_eq!(&Format::RGBA32_FLOAT.decode(bytes).map(f32::from_bits)[..expected.len()], *expected, "{intrinsic}");
    }
    assert_eq!(resources.bytes(colors).unwrap(), [7, 0, 0, 0, 0, 128, 255, 255]);
    assert_eq!(resources.bytes(counters).unwrap(), [12, 0, 0, 0, 7, 0, 0, 0]);
    assert_eq!(resources.bytes(texels).unwrap(), [1, 2, 2, 1, 9, 9]);
}
