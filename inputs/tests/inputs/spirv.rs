use crate::{COMPUTE, FRAGMENT, Tree, VERTEX, load, module, outline, words};
use kiln_inputs::{LoadOptions, Search};

fn stage(model: u32) -> Vec<u8> {
    module(&[(model, "main")])
}

#[test]
fn files_with_one_stem_are_linked() {
    let tree = Tree::new();
    for (name, model) in [
        ("sky.frag.spv", FRAGMENT),
        ("sky.VERT.SPV", VERTEX),
        ("sky.comp.spv", COMPUTE),
        ("sky.box.frag.spv", FRAGMENT),
        ("a dir/é.spv", COMPUTE),
        ("a dir/m.mesh.spv", 5365),
        ("a dir/m.frag.spv", FRAGMENT),
        (".hidden/x.comp.spv", COMPUTE),
    ] {
        tree.write(name, stage(model));
    }
    tree.write("notes.txt", "");
    assert_eq!(tree.outline(), ["sky vert+frag", "sky comp", "sky.box frag", "a dir/m mesh+frag", "a dir/é comp"]);
}

#[test]
fn named_files_are_linked_within_their_folder() {
    let tree = Tree::new();
    let files = [("a/x.frag.spv", FRAGMENT), ("b/y.frag.spv", FRAGMENT), ("a/x.vert.spv", VERTEX), ("b/x.comp.spv", 5)];
    let mut paths = files.map(|(name, model)| tree.write(name, stage(model))).to_vec();
    paths.push(paths[0].clone());
    assert_eq!(outline(load(Search::new(paths), LoadOptions::default())), ["x vert+frag", "x comp", "y frag"]);
}

#[test]
fn clashing_names_are_told_apart() {
    let tree = Tree::new();
    for name in ["a/x.comp.spv", "b/x.comp.spv", "b/x~2.comp.spv", "b/x:y.comp.spv"] {
        tree.write(name, stage(COMPUTE));
    }
    let lines = outline(load(Search::new(["a", "b"].map(|name| tree.root().join(name))), LoadOptions::default()));
    assert_eq!(lines[1], "? another input is called x, so this one is x~2");
    let pipelines: Vec<_> = lines.iter().filter(|line| !line.starts_with('?')).collect();
    assert_eq!(pipelines, ["x comp", "x~2 comp", "x~3:y comp", "x~2~2 comp"]);
}

#[test]
fn entry_points_are_named_only_where_there_is_a_choice() {
    let tree = Tree::new();
    tree.write("one.spv", module(&[(FRAGMENT, "f"), (VERTEX, "v")]));
    tree.write("two.spv", module(&[(VERTEX, "v"), (FRAGMENT, "f"), (FRAGMENT, "../g")]));
    assert_eq!(tree.outline(), ["one vert+frag", "two vert", "two:..%2Fg frag", "two:f frag"]);

    let options = LoadOptions { entry: Some("../g".into()), ..LoadOptions::default() };
    let lines = outline(tree.load(options));
    assert_eq!(lines, ["one! no entry point called `../g`; the file has `f` (frag), `v` (vert)", "two:..%2Fg frag"]);
}

#[test]
fn both_byte_orders_and_large_files_are_read() {
    let tree = Tree::new();
    let mut expected = words(&[(COMPUTE, "main")]);
    expected.resize(100_000, 1 << 16 | 317);
    tree.write("big.spv", expected.iter().flat_map(|word| word.to_be_bytes()).collect::<Vec<_>>());
    tree.write("little.spv", expected.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<_>>());
    let pipelines = tree.pipelines(LoadOptions::default());
    assert_eq!(pipelines[0], pipelines[1]);
    assert_eq!(*pipelines[0].stages[0].spirv, expected);
}

#[test]
fn each_bad_file_gets_its_cause() {
    let tree = Tree::new();
    let good = stage(VERTEX);
    tree.write("a.spv", "");
    tree.write("b.spv", "void main() {}");
    tree.write("c.spv", &good[..good.len() - 1]);
    tree.write("d.spv", &good[..good.len() - 4]);
    tree.write("e.spv", module(&[]));
    tree.write("f.spv", stage(5313));
    tree.write("g.frag.spv", &good);
    tree.write("g.vert.spv", &good);
    std::fs::File::create(tree.root().join("h.spv")).unwrap().set_len(1 << 30).unwrap();
    let expected = [
        "a! the file is empty",
        "b! not SPIR-V: the magic number is missing",
        "c! the SPIR-V ends in the middle of a word",
        "d! the SPIR-V instruction at word 10 is cut short",
        "e! the SPIR-V module has no entry point",
        "f! ray tracing shaders are not supported",
        "g! no frag entry point; the file has `main` (vert)",
        "g vert",
        "h! more than 268435456 bytes in one file",
    ];
    assert_eq!(tree.outline(), expected);
}

#[cfg(unix)]
#[test]
fn links_are_followed_but_never_in_circles() {
    let (tree, outside) = (Tree::new(), Tree::new());
    tree.write("a/x.comp.spv", stage(COMPUTE));
    tree.write("out/z.comp.spv", stage(COMPUTE));
    outside.write("y.comp.spv", stage(COMPUTE));
    let link = |target: &std::path::Path, name| std::os::unix::fs::symlink(target, tree.root().join(name)).unwrap();
    link(tree.root(), "a/up");
    link(".".as_ref(), "a/here");
    link("self".as_ref(), "self");
    link(outside.root(), "b");
    let search = Search::new([tree.root()]).excluding(&tree.root().join("out"));
    assert_eq!(outline(load(search, LoadOptions::default())), ["a/x comp", "b/y comp"]);
}
