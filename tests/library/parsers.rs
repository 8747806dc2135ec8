//! A quick seeded run of the fuzz targets that stop short of the compiler. `KILN_MUTATIONS` multiplies the tries.

#[path = "../../fuzz/src/parsers.rs"]
mod checks;

use shaderkiln::Target;
use std::panic::catch_unwind;
use std::path::Path;

const EDGES: [&[u8]; 8] = [b"0", b"-1", b"65", b"65536", b"4294967295", b"\xff\xff\xff\xff", b"\"", b"\n"];

fn damage(original: &[u8], seed: u64) -> Vec<u8> {
    let (mut bytes, mut random) = (original.to_vec(), fastrand::Rng::with_seed(seed));
    for _ in 0..random.usize(1..3) {
        let [place, source] = [bytes.len(), original.len()].map(|length| {
            let start = random.usize(..=length);
            start..length.min(start + random.usize(..6).pow(2))
        });
        let (place, new) = match random.u8(..4) {
            0 => (place, &[][..]),
            1 => (place, &original[source]),
            2 => (place.start..bytes.len().min(place.start + source.len()), &original[source]),
            _ => (place.start..bytes.len().min(place.start + 1), EDGES[random.usize(..EDGES.len())]),
        };
        bytes.splice(place, new.iter().copied());
    }
    bytes
}

fn survives(originals: &[Vec<u8>], check: fn(&[u8]) -> bool) {
    assert!(originals.iter().all(|original| check(original)));
    let tries = 3000 * crate::mutations();
    let is_accepted = |&seed: &u64| {
        let bytes = damage(&originals[seed as usize % originals.len()], seed);
        catch_unwind(|| check(&bytes)).unwrap_or_else(|_| panic!("seed {seed}:\n{}", String::from_utf8_lossy(&bytes)))
    };
    let accepted = (0..tries).filter(is_accepted).count() as u64;
    assert!((tries / 50..tries).contains(&accepted), "{accepted} of {tries} were accepted");
}

#[test]
fn damaged_ir_text_is_refused_or_prints_and_parses_again() {
    let entries = |folder: &Path| folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let folders = entries(&Path::new(env!("CARGO_MANIFEST_DIR")).join("passes/tests/ir"));
    let mut texts =
        Vec::from_iter(folders.flat_map(|folder| entries(&folder)).map(|path| std::fs::read(path).unwrap()));
    let check = |bytes: &[u8]| checks::ir_text(&String::from_utf8_lossy(bytes), Target::default());
    // Some files hold several shaders.
    texts.retain(|text| check(text));
    texts.sort();
    survives(&texts, check);
}

#[test]
fn a_damaged_pack_is_refused_or_finds_all_its_shaders() {
    survives(&[include_bytes!("version-1.kpack").into()], checks::pack);
}

#[test]
fn damaged_statistics_are_refused_or_compared() {
    let originals = [
        "name,stage,target,instructions,waves\na/b,frag,gfx900,12,8\n\"c,d\",comp,gfx900,0,1\na/b,frag,gfx900,9,10\n",
        "Title\nDatabase;Pipeline hash;Executable name;Instructions\na.foz;1f;Vertex Shader;1.234,00\na.foz;1f;Vertex Shader;7\n",
        r#"[{"name":"a","stage":"vert","instructions":3,"vgprs":"4"},{"name":"a","stage":"vert","instructions":0}]"#,
    ];
    survives(&originals.map(Vec::from), checks::statistics);
}
