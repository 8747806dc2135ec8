//! Packs. The checksum is put right, so that damage reaches the index and the parts.

#![no_main]

use shaderkiln::pack::Pack;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut bytes = input.to_vec();
    if let Some((header, rest)) = bytes.split_at_mut_checked(20) {
        header[12..].copy_from_slice(&xxhash_rust::xxh3::xxh3_64(rest).to_le_bytes());
    }
    let Ok(pack) = Pack::from_bytes(bytes) else { return };
    assert_eq!(pack.iter().count(), pack.len());
    for shader in pack.iter() {
        assert_eq!(pack.find(shader.name, shader.stage, shader.target), Some(shader));
        let _ = (shader.reflection(), shader.statistics());
    }
});
