//! A headless app processes a folder of assets and loads the results.

use bevy_app::{App, TaskPoolPlugin};
use bevy_asset::processor::{AssetProcessor, FileTransactionLogFactory};
use bevy_asset::{AssetMode, AssetPlugin, AssetServer, Assets, Handle, LoadState};
use bevy_kiln::shaderkiln::pack::Pack;
use bevy_kiln::{CompiledShaders, KilnPlugin};
use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

const FILL: &str = "#version 450
#ifndef SIZE
#define SIZE 64
#endif
layout(local_size_x = SIZE) in;
layout(binding = 0) buffer Data { uint x; };
void main() { x = 1; }
";
const META: &str = r#"(
    meta_format_version: "1.0",
    asset: Process(
        processor: "bevy_kiln::ShaderProcessor",
        settings: (targets: ["gfx900"], level: Some(3), defines: { "SIZE": "8" }),
    ),
)"#;

fn start(folder: &Path) -> App {
    let path = |name| folder.join(name).into_os_string().into_string().unwrap();
    let assets = AssetPlugin {
        mode: AssetMode::Processed,
        file_path: path("assets"),
        processed_file_path: path("processed"),
        ..AssetPlugin::default()
    };
    let mut kiln = KilnPlugin { targets: vec!["gfx1100".into(), "m1".into()], ..KilnPlugin::default() };
    kiln.extensions.push("wgsl".into());
    let mut app = App::new();
    app.add_plugins((TaskPoolPlugin::default(), assets, kiln));
    let log = Box::new(FileTransactionLogFactory { file_path: folder.join("log") });
    app.world().resource::<AssetProcessor>().data().set_log_factory(log).unwrap();
    app
}

/// `None` if loading fails.
fn load(app: &mut App, name: &'static str) -> Option<Pack> {
    let (server, start) = (app.world().resource::<AssetServer>().clone(), Instant::now());
    let handle: Handle<CompiledShaders> = server.load(name);
    while !matches!(server.load_state(&handle), LoadState::Loaded | LoadState::Failed(_)) {
        assert!(start.elapsed() < Duration::from_secs(300), "{name} is never loaded");
        std::thread::sleep(Duration::from_millis(5));
        app.update();
    }
    Some(app.world().resource::<Assets<CompiledShaders>>().get(&handle)?.0.clone())
}

fn group_size(pack: &Pack, name: &str, target: &str) -> u32 {
    pack.find(name, "comp", target).unwrap().statistics().unwrap().workgroup_size[0]
}

#[test]
fn shaders_are_processed_loaded_and_processed_again_when_they_change() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name, bytes: &[u8]| fs::write(folder.path().join("assets").join(name), bytes).unwrap();
    fs::create_dir(folder.path().join("assets")).unwrap();
    write("fill.comp", FILL.as_bytes());
    write("small.comp", FILL.as_bytes());
    write("small.comp.meta", META.as_bytes());
    write("level.comp", FILL.as_bytes());
    write("level.comp.meta", META.replace("Some(3)", "Some(4)").as_bytes());
    write("broken.comp", b"#version 450\nnonsense");
    write("histogram.wgsl", include_bytes!("../../../samples/histogram.wgsl"));
    write("built.kpack", include_bytes!("../../../tests/library/version-1.kpack"));

    let mut app = start(folder.path());
    let fill = load(&mut app, "fill.comp").unwrap();
    assert_eq!((fill.len(), group_size(&fill, "fill", "gfx1100"), group_size(&fill, "fill", "agx-g13")), (2, 64, 64));
    assert_eq!(fill.get(0).unwrap().reflection().unwrap().bindings[0].name, "Data");
    let small = load(&mut app, "small.comp").unwrap();
    assert_eq!((small.len(), group_size(&small, "small", "gfx900")), (1, 8));
    assert!(load(&mut app, "broken.comp").is_none() && load(&mut app, "level.comp").is_none());
    assert!(load(&mut app, "histogram.wgsl").unwrap().iter().any(|shader| shader.name.starts_with("histogram")));
    assert_eq!(load(&mut app, "built.kpack").unwrap().len(), 4);

    write("fill.comp", FILL.replace("64", "32").as_bytes());
    assert_eq!(group_size(&load(&mut start(folder.path()), "fill.comp").unwrap(), "fill", "gfx1100"), 32);
}
