use crate::Tree;
use kiln_engine::pipeline::{Format, Numeric};
use kiln_inputs::{StateOverrides, format_from_name, format_from_vulkan};

#[test]
fn formats_are_known_by_number_and_name() {
    for (number, name, bits, numeric, bgra) in [
        (44, "VK_FORMAT_B8G8R8A8_UNORM", [8; 4], Numeric::Unorm, true),
        (65, "a2b10g10r10_snorm_pack32", [10, 10, 10, 2], Numeric::Snorm, false),
        (83, "R16G16_SFLOAT", [16, 16, 0, 0], Numeric::Float, false),
        (105, "R32G32B32_SINT", [32, 32, 32, 0], Numeric::Sint, false),
    ] {
        assert_eq!(format_from_vulkan(number), Some(Format { bits, numeric, bgra }));
        assert_eq!(format_from_name(name), format_from_vulkan(number));
    }
    assert_eq!([format_from_vulkan(0), format_from_vulkan(124), format_from_name("R32_UNORM")], [None; 3]);
}

#[test]
fn a_state_file_packs_attributes() {
    let text = "\u{feff}samples = 4\r\n\
        vertex = [{ location = 1, format = 'R8G8B8A8_UNORM' }, { location = 0, format = 'R16G16B16_SFLOAT' }]\r\n\
        color = [{ format = 'none' }, { format = 'R8_UNORM', write_mask = 'ra' }]";
    let tree = Tree::new();
    let state = StateOverrides::read(&tree.write("state.toml", text)).unwrap().state().unwrap();
    let places: Vec<_> = state.vertex_attributes.unwrap().iter().map(|a| (a.location, a.offset, a.stride)).collect();
    assert_eq!(places, [(0, 0, 12), (1, 8, 12)]);
    let masks: Vec<_> = state.color_targets.unwrap().iter().map(|target| target.write_mask).collect();
    assert_eq!((state.samples, masks), (4, vec![0, 9]));
}

#[test]
fn a_misspelt_key_is_shown_with_its_line() {
    let tree = Tree::new();
    let error = StateOverrides::read(&tree.write("state.toml", "samples = 1\nsampels = 4\n")).unwrap_err();
    assert_eq!(error.line, Some((2, "sampels = 4".into())));
    assert!(error.message.contains("unknown field `sampels`"), "{error}");
}
