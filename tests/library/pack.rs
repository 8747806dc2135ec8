//! Packs.

use shaderkiln::pack::{Pack, PackError, PackWriter, PackedShader};

/// Written by the first kiln that had packs. It is never made again: every later kiln must open it.
const VERSION_1: &[u8] = include_bytes!("version-1.kpack");

#[test]
fn version_1_still_opens() {
    let pack = Pack::from_bytes(VERSION_1.into()).unwrap();
    let keys: Vec<_> =
        pack.iter().map(|shader| format!("{} {} {}", shader.name, shader.stage, shader.target)).collect();
    assert_eq!(
        keys,
        ["tint comp agx-g13", "tint comp gfx1030", "tint+HALF=1 comp agx-g13", "tint+HALF=1 comp gfx1030"]
    );
    for shader in pack.iter() {
        let (reflection, statistics) = (shader.reflection().unwrap(), shader.statistics().unwrap());
        let binding = &reflection.bindings[0];
        assert_eq!((binding.set, binding.binding, &*binding.kind, &*binding.name), (1, 2, "storage_buffer", "Pixels"));
        assert_eq!((&*reflection.entry, reflection.push_constant_bytes), ("main", 16));
        assert_eq!((statistics.workgroup_size, statistics.hash), ([64, 1, 1], xxhash_rust::xxh3::xxh3_64(shader.code)));
        assert!(statistics.instructions > 0 && statistics.used_vgprs > 0 && statistics.waves > 0);
        assert!(shaderkiln::inputs::Module::from_bytes(shader.spirv).is_ok());
        assert!(shader.elf.windows(shader.code.len()).any(|part| part == shader.code));
    }
    assert!(pack.find("tint+HALF=1", "comp", "gfx1030").is_some() && pack.find("tin", "comp", "gfx1030").is_none());
}

#[test]
fn damage_and_later_versions_are_errors() {
    for place in (0..VERSION_1.len()).step_by(7) {
        let mut changed = VERSION_1.to_vec();
        changed[place] ^= 0x40;
        assert!(Pack::from_bytes(changed.clone()).is_err() && Pack::from_bytes(VERSION_1[..place].into()).is_err());
        // With a checksum that fits, it may open, and must then be safe to read.
        let checksum = xxhash_rust::xxh3::xxh3_64(&changed[20..]);
        changed[12..20].copy_from_slice(&checksum.to_le_bytes());
        Pack::from_bytes(changed).iter().for_each(|pack| assert_eq!(pack.iter().count(), pack.len()));
    }
    let later = [&VERSION_1[..8], &[99, 0, 0, 0]].concat();
    assert!(matches!(Pack::from_bytes(later), Err(PackError::Version(99))));
}

#[test]
fn equal_parts_are_stored_once_whatever_the_order() {
    let pack = Pack::from_bytes(VERSION_1.into()).unwrap();
    let write = |names: &[&str]| {
        let mut writer = PackWriter::default();
        names.iter().for_each(|name| writer.add(PackedShader { name, ..pack.get(0).unwrap() }));
        writer.finish()
    };
    assert!(write(&["a", "b"]) == write(&["b", "a"]) && write(&["a", "b"]).len() < write(&["a"]).len() + 160);
    assert!(Pack::from_bytes(write(&[])).unwrap().is_empty());
}

#[test]
fn a_pack_whose_rows_share_a_huge_text_is_refused() {
    let (pack, text) = (Pack::from_bytes(VERSION_1.into()).unwrap(), " ".repeat(1 << 19));
    let open = |rows| {
        let mut writer = PackWriter::default();
        for row in 0..rows {
            writer.add(PackedShader { name: &format!("{row}"), reflection_json: &text, ..pack.get(0).unwrap() });
        }
        Pack::from_bytes(writer.finish())
    };
    assert!(open(100).is_ok() && matches!(open(2000), Err(PackError::TooMuchText)));
}
