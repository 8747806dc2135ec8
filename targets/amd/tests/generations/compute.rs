//! Arithmetic, float modes, subgroups and memory.

use crate::{Expected, bytes, check_listing, compile, device, targets, words};
use half::f16;
use kiln_emulator::{Descriptor, Format, ImageLayout, Options, Resources, Sampler, Slot, amd};
use kiln_engine::pipeline::PipelineState;
use kiln_passes::lowering::Setup;

/// One workgroup of 64. The body takes `%lane`, its inputs `%a`, `%b` and `%c`, and lane 63's `%a` as `%u`; it gives `%r`.
fn kernel(header: &str, body: &str) -> String {
    format!(
        "stage comp\nworkgroup_size 64 1 1\nresource 0 0 StorageBuffer 1\n{header}
        entry:
        %lane:32 = system_value [builtin=LocalInvocationIndex]
        %buffer:128 = descriptor 0
        %at:32 = shl %lane, 4
        %a:32, %b:32, %c:32 = load %buffer, %at [align_log2=4]
        %u:32 = load_invariant %buffer, 1008 [align_log2=4]
        {body}
        store %buffer, %at, %r [offset=12 align_log2=4]
        end"
    )
}

fn check(text: &str, expected: Expected, input: impl Fn(u32) -> [u32; 3], result: impl Fn(u32, u32) -> u32) {
    for target in targets(expected).into_iter().chain(["gfx90a"]) {
        let program = compile(target, text, Setup::default()).unwrap_or_else(|error| panic!("{target}: {error}"));
        check_listing(target, &program, expected);
        let mut resources = Resources::default();
        let buffer = resources.bind_buffer(0, 0, bytes((0..64).flat_map(|lane| input(lane).into_iter().chain([0]))));
        amd::dispatch(&program, [1; 3], &mut resources, &mut Options::default())
            .unwrap_or_else(|error| panic!("{target}: {error}"));
        let found: Vec<_> = words(resources.bytes(buffer).unwrap()).into_iter().skip(3).step_by(4).collect();
        assert_eq!(found, (0..64).map(|lane| result(lane, program.wave_size)).collect::<Vec<_>>(), "{target}");
    }
}

/// For a body whose result follows from the lane's own inputs.
fn check_each(text: &str, expected: Expected, input: fn(u32) -> [u32; 3], result: impl Fn([u32; 3]) -> u32) {
    check(text, expected, input, |lane, _| result(input(lane)));
}

fn integers(lane: u32) -> [u32; 3] {
    [1, 2, 3].map(|salt| (lane * 3 + salt).wrapping_mul(0x9e37_79b9).rotate_left(lane))
}

fn floats(lane: u32) -> [u32; 3] {
    integers(lane).map(|word| ((word % 31) as f32 - 15.0).to_bits())
}

fn pack(halves: [f32; 2]) -> u32 {
    halves.iter().rev().fold(0, |word, &half| word << 16 | u32::from(f16::from_f32(half).to_bits()))
}

fn unpack(word: u32) -> [f32; 2] {
    [word, word >> 16].map(|bits| f16::from_bits(bits as u16).to_f32())
}

/// Odd numbers, small enough that sums of products are exact.
fn halves(lane: u32) -> [u32; 3] {
    integers(lane).map(|word| pack([word, word >> 9].map(|bits| (bits % 12 * 2) as f32 - 11.0)))
}

const HALVES: &str =
    "%al:16 = low %a\n%ah:16 = high %a\n%bl:16 = low %b\n%bh:16 = high %b\n%cl:16 = low %c\n%ch:16 = high %c";

#[test]
fn halves_are_selected_in_place() {
    let body = format!("{HALVES}\n%x:16 = fmul %ah, %bl\n%y:16 = ffma %al, %bh, %ch\n%r:32 = pack %x, %y");
    let expected = [
        ("gfx701", "v_cvt_f32_f16"),
        ("gfx803", "v_mul_f16_sdwa"),
        ("gfx900", "op_sel:["),
        ("gfx1100", ".h"),
        ("gfx1100", "!sdwa"),
    ];
    check_each(&kernel("", &body), &expected, halves, |words| {
        let [a, b, c] = words.map(unpack);
        pack([a[1] * b[0], a[0] * b[1] + c[1]])
    });
}

#[test]
fn like_operations_on_halves_are_packed() {
    let body = format!(
        "{HALVES}\n%n:16 = fneg %bl\n%p:16 = fmul %al, %bh\n%q:16 = fmul %ah, %n
        %s:16 = fadd %p, %cl\n%t:16 = fadd %q, %cl\n%x:16 = fmax %s, 0x4200:16\n%y:16 = fmax %t, 0xc500:16\n%r:32 = pack %x, %y"
    );
    let expected =
        [("gfx803", "!v_pk_"), ("gfx900", "v_pk_fma_f16"), ("gfx900", "v_pk_max_f16"), ("gfx1201", "v_pk_max_num_f16")];
    check_each(&kernel("", &body), &expected, halves, |words| {
        let [a, b, c] = words.map(unpack);
        pack([(a[0] * b[1] + c[0]).max(3.0), (c[0] - a[1] * b[0]).max(-5.0)])
    });
}

/// Twenty halves that are all alive at once. With SRAM ECC, loading one alone would wipe out its neighbour.
#[test]
fn halves_survive_spills() {
    let mut body = format!("{HALVES}\n%h0:16 = fadd %al, %bh [exact]\n");
    (1..20).for_each(|i| body += &format!("%h{i}:16 = fadd %h{}, %cl [exact]\n", i - 1));
    body += "%s20:16 = fabs %ah\n";
    (0..20).rev().for_each(|i| body += &format!("%n{i}:16 = fneg %s{}\n%s{i}:16 = fadd %h{i}, %n{i} [exact]\n", i + 1));
    body += "%r:32 = f_to_f %s0";
    let expected =
        [("gfx900 spills", "scratch_load_short_d16"), ("gfx906 spills", "scratch_load"), ("gfx906 spills", "!d16")];
    check_each(&kernel("", &body), &expected, halves, |words| {
        let [a, b, c] = words.map(unpack);
        (0..20).rev().fold(a[1].abs(), |sum, i| a[0] + b[1] + i as f32 * c[0] - sum).to_bits()
    });
}

/// Three quarters of the way between two halves, so that the roundings differ.
fn between_halves(lane: u32) -> [u32; 3] {
    [0, 1, 2].map(|slot| 0x3f80_1800 + ((lane * 3 + slot) << 13))
}

fn truncated(word: u32) -> f32 {
    f32::from_bits(word & !0x1fff)
}

#[test]
fn neighbours_share_a_switch_to_nearest_even() {
    let body = "%x:16 = f_to_half_even %a\n%y:16 = f_to_half_even %b\n%z:16 = f_to_f %c
        %p:32 = pack %x, %y\n%q:32 = pack %z, 0:16\n%r:32 = xor %p, %q";
    let text = kernel("fp_mode toward_zero_16_64 keep_denormals_16_64", body);
    let expected = [("gfx900", "s_setreg_imm32_b32"), ("gfx900", "!s_round_mode"), ("gfx1100", "s_round_mode")];
    check_each(&text, &expected, between_halves, |[a, b, c]| {
        pack([a, b].map(f32::from_bits)) ^ pack([truncated(c), 0.0])
    });
    let listing = kiln_amd::isa::listing(&compile("gfx1100", &text, Setup::default()).unwrap()).unwrap();
    assert_eq!(listing.matches("s_round_mode").count(), 2, "{listing}");
}

#[test]
fn a_nested_block_has_its_own_float_mode() {
    let body = "%odd:32 = and %lane, 1\n%is_odd:1 = ine %odd, 0\nif %is_odd [keep]
        then: fp_mode toward_zero_16_64 keep_denormals_16_64\n%x:16 = f_to_f %a\nelse
        other:\n%y:16 = f_to_f %b\nend_if
        after:\n%p:16 = phi %x, %y\n%q:16 = f_to_f %c\n%r:32 = pack %p, %q";
    let expected = [("gfx803", "s_setreg_imm32_b32"), ("gfx1201", "s_round_mode")];
    check(&kernel("", body), &expected, between_halves, |lane, _| {
        let [a, b, c] = between_halves(lane);
        pack([if lane % 2 == 1 { truncated(a) } else { f32::from_bits(b) }, f32::from_bits(c)])
    });
}

#[test]
fn independent_work_issues_together_and_dependent_work_gets_a_hint() {
    let body = "%x:32 = fmul %a, %b [exact]\n%y:32 = fadd %b, %c [exact]\n%z:32 = fmul %c, %a [exact]
        %s:32 = fmul %x, %y [exact]\n%r:32 = fadd %s, %z [exact]";
    let expected = [("gfx1100 wave32", " :: v_dual_"), ("gfx1100", "!v_dual_"), ("gfx1100", "s_delay_alu")];
    check_each(&kernel("", body), &expected, floats, |words| {
        let [a, b, c] = words.map(f32::from_bits);
        (a * b * (b + c) + c * a).to_bits()
    });
}

#[test]
fn uniform_floats_use_the_scalar_unit() {
    let body = "%x:32 = fmul %u, 3.0 [exact]\n%y:32 = fmax %x, 0.5\n%r:32 = fadd %y, %a [exact]";
    let expected = [("gfx1100", "!s_mul_f32"), ("gfx1150", "s_mul_f32"), ("gfx1201", "s_max_num_f32")];
    let uniform = (f32::from_bits(floats(63)[0]) * 3.0).max(0.5);
    check_each(&kernel("", body), &expected, floats, |[a, ..]| (uniform + f32::from_bits(a)).to_bits());
}

#[test]
fn a_minimum_and_a_maximum_fuse() {
    let expected = [("gfx1030", "!v_maxmin"), ("gfx1100", "v_maxmin_f32")];
    check_each(&kernel("", "%x:32 = fmax %a, %b\n%r:32 = fmin %x, %c"), &expected, floats, |words| {
        let [a, b, c] = words.map(f32::from_bits);
        a.max(b).min(c).to_bits()
    });
    check_each(
        &kernel("", "%x:32 = imin %a, %b\n%r:32 = imax %x, %c"),
        &[("gfx1201", "v_minmax_i32")],
        integers,
        |words| {
            let [a, b, c] = words.map(|word| word as i32);
            a.min(b).max(c) as u32
        },
    );
}

/// Two comparisons and a carry compete for VCC. Before GFX10 only its holder can have a literal.
#[test]
fn a_literal_moves_to_a_register_where_vcc_is_taken() {
    let body = "%p:1 = ult %a, 0x7654321f\n%q:1 = ult %b, 0x8765432f\n%s:32 = iadd %c, 0x12345
        %t:32 = select %q, %s, %a\n%r:32 = select %p, %t, %b";
    let expected = [("gfx701", "_u32_e32 vcc, 0x"), ("gfx900", "_u32_e32 vcc, 0x"), ("gfx900", "_u32_e64 s[")];
    check_each(&kernel("", body), &expected, integers, |[a, b, c]| match (a < 0x7654_321f, b < 0x8765_432f) {
        (true, true) => c.wrapping_add(0x12345),
        (true, false) => a,
        (false, _) => b,
    });
}

/// Only every third lane is active, and each reads another such lane.
#[test]
fn shuffles_cross_the_whole_wave() {
    let body = "%own:32 = system_value [builtin=LaneId]\n%rest:32 = urem %own, 3\n%active:1 = ieq %rest, 0\nif %active
        then:\n%size:32 = system_value [builtin=SubgroupSize]\n%top:32 = isub %size, 1\n%thirds:32 = udiv %top, 3
        %last:32 = imul %thirds, 3\n%from:32 = isub %last, %own\n%x:32 = shuffle %a, %from\nelse
        other:\nend_if\nafter:\n%r:32 = phi %x, %b";
    let expected = [("gfx701", "v_readlane_b32"), ("gfx803", "ds_bpermute_b32"), ("gfx1100", "v_permlane64_b32")];
    check(&kernel("", body), &expected, integers, |lane, size| match lane % size {
        own if own % 3 == 0 => integers(lane - own + (size - 1) / 3 * 3 - own)[0],
        _ => integers(lane)[1],
    });
}

#[test]
fn scans_use_each_generations_lane_moves() {
    let body = "%p:1 = ult %b, %c\n%x:32 = reduce %a [scan=Inclusive]\n%r:32 = select %p, %x, %b";
    let expected = [("gfx701", "!dpp"), ("gfx803", "row_bcast:15"), ("gfx1100", "v_permlanex16_b32")];
    check(&kernel("", body), &expected, integers, |lane, size| match integers(lane) {
        [_, b, c] if b < c => (lane / size * size..=lane).map(|lower| integers(lower)[0]).fold(0, u32::wrapping_add),
        [_, b, _] => b,
    });
}

#[test]
fn wide_shifts_and_sums() {
    let body = "%x:64 = pack %a, %b\n%y:64 = shl %x, %c\n%z:64 = iadd %x, %y\n%r:32 = high %z";
    let expected = [("gfx600", "v_lshl_b64"), ("gfx803", "v_lshlrev_b64")];
    check_each(&kernel("", body), &expected, integers, |[a, b, c]| {
        let wide = u64::from(b) << 32 | u64::from(a);
        (wide.wrapping_add(wide << (c % 64)) >> 32) as u32
    });
}

#[test]
fn each_generation_waits_on_its_own_counters() {
    let body = "%own:32 = shl %lane, 2\nstore 0, %own, %a [space=Shared align_log2=2]
        barrier [execution=Workgroup memory=Workgroup acquire release shared]
        %other:32 = xor %own, 252\n%x:32 = load 0, %other [space=Shared align_log2=2]\n%r:32 = xor %x, %u";
    let expected = [
        ("gfx600", "s_mov_b32 m0, -1"),
        ("gfx900", "!m0"),
        ("gfx900", "vmcnt(0)"),
        ("gfx1100 wave32", "s_barrier"),
        ("gfx1201", "s_wait_kmcnt"),
        ("gfx1201", "s_wait_loadcnt"),
        ("gfx1201 wave32", "s_barrier_signal"),
    ];
    check(&kernel("shared_bytes 256", body), &expected, integers, |lane, _| integers(63 - lane)[0] ^ integers(63)[0]);
}

#[test]
fn old_chips_move_unaligned_words_in_halves() {
    let body = "%own:32 = imul %lane, 6\nstore 0, %own, %a [space=Shared align_log2=1]
        barrier [execution=Workgroup memory=Workgroup acquire release shared]
        %other:32 = isub 378, %own\n%r:32 = load 0, %other [space=Shared align_log2=1]";
    let expected = [("gfx600", "ds_read_u16"), ("gfx803", "ds_write_b16"), ("gfx900", "ds_read_b32")];
    check(&kernel("shared_bytes 384", body), &expected, integers, |lane, _| integers(63 - lane)[0]);
}

#[test]
fn the_first_chips_keep_narrow_stores_out_of_their_cache() {
    let body = "%r:32 = not %a\nstore %buffer, %at, %r [offset=1 element=Byte]";
    check_each(&kernel("", body), &[("gfx600", "offset:1 glc"), ("gfx701", "!glc")], integers, |[a, ..]| !a);
}

#[test]
fn coherent_stores_say_so_before_gfx11() {
    let body = "%r:32 = not %a\nstore %buffer, %at, %r [offset=4 align_log2=2 coherent]";
    let expected = [("gfx1010", "offset:4 glc"), ("gfx1030", "offset:4 glc"), ("gfx1030", "!dlc"), ("gfx1100", "!glc")];
    check_each(&kernel("", body), &expected, integers, |[a, ..]| !a);
}

#[test]
fn integer_gathers_take_either_kind_of_coordinates() {
    let body =
        "%image:256 = descriptor 0 [resource=1 part=Image]\n%sampler:128 = descriptor 0 [resource=1 part=Sampler]
        %x:32, %y:32, %z:32, %r:32 = image_read %image, %sampler, %a, %a [op=Gather dim=D2 integer present=7]";
    let text = kernel("resource 0 1 CombinedImageSampler 1", body);
    for target in ["gfx600", "gfx803", "gfx900"] {
        let program = compile(target, &text, Setup::default()).unwrap();
        for (unnormalized, place) in [(false, 0.5625f32), (true, 2.25)] {
            let mut resources = Resources::default();
            let buffer = resources.bind_buffer(0, 0, bytes([place.to_bits(); 256]));
            let image = resources.add_image(ImageLayout::plane(Format::R32_UINT, 4, 4), bytes(0..16)).unwrap();
            let sampler = Sampler { unnormalized, ..Sampler::default() };
            resources.bind(Slot::new(0, 1), Descriptor::ImageSampler(image, sampler));
            amd::dispatch(&program, [1; 3], &mut resources, &mut Options::default()).unwrap();
            assert_eq!(words(resources.bytes(buffer).unwrap())[3], 5, "{target}, {place}");
        }
    }
}

#[test]
fn robust_scalar_loads_stay_near_their_buffer_on_the_first_chips() {
    let text = kernel("", "%r:32 = load_invariant %buffer, %u [align_log2=2]");
    for (target, robust_buffer_access, expected) in [
        ("gfx600", true, "s_min_u32"),
        ("gfx701", true, "s_min_u32"),
        ("gfx701", false, "!s_min_u32"),
        ("gfx803", true, "!s_min_u32"),
    ] {
        let state = PipelineState { robust_buffer_access, ..PipelineState::default() };
        let program = compile(target, &text, Setup { state, ..Setup::default() }).unwrap();
        check_listing(target, &program, &[(target, expected)]);
        for (offset, wanted) in [(16, 16), (1 << 20, 0)] {
            let mut resources = Resources::default();
            let buffer = resources.bind_buffer(0, 0, bytes([offset; 256]));
            amd::dispatch(&program, [1; 3], &mut resources, &mut Options::default()).unwrap();
            assert_eq!(words(resources.bytes(buffer).unwrap())[3], wanted, "{target}");
        }
    }
}

#[test]
fn small_waves_get_sixteen_initial_sgprs_where_they_need_them() {
    let text = kernel("", "%r:32 = not %a");
    let count = |target| compile(target, &text, Setup::default()).unwrap().user_data.len();
    assert_eq!(["gfx1100 wave32", "gfx1100", "gfx1101 wave32"].map(count), [16, 3, 3]);
}

#[test]
fn a_missing_feature_is_named_with_the_chip() {
    let fragment = |body: &str| format!("stage frag\nb:\n{body}\nstore_output %r\nend");
    for (target, text, feature) in [
        ("gfx1010", fragment("%r:32 = system_value [builtin=ShadingRate]"), "shading rate"),
        ("gfx900", fragment("%r:32 = load_input [vertex=2]"), "per-vertex"),
        ("gfx908", fragment("%r:32 = load_input"), "frag shaders"),
        ("gfx900", kernel("", "%r:32 = atomic %buffer, %at, %a [atomic=FAdd align_log2=2]"), "FAdd"),
        ("gfx908", kernel("", "%r:32 = atomic %buffer, %at, %a [atomic=FAdd align_log2=2]"), "result"),
    ] {
        let error = compile(target, &text, Setup::default()).unwrap_err().to_string();
        assert!(error.contains(feature) && error.contains(device(target).name), "{error}");
    }
}
