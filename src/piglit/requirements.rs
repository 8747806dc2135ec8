//! Decides from a test's stages and its `[require]` section whether it can run.

use super::{Result, skip};
use kiln_engine::pipeline::Stage;
use kiln_inputs::{ShaderTest, offers_extension};

/// Extensions that add nothing to the language.
const API_EXTENSIONS: [&str; 4] =
    ["GL_ARB_texture_rg", "GL_EXT_provoking_vertex", "GL_ARB_texture_float", "GL_ARB_fragment_shader"];

/// Limits, by the end of their names.
const LIMITS: [(&str, u32); 6] = [
    ("VERTEX_ATTRIBS", 32),
    ("UNIFORM_COMPONENTS", 16384),
    ("_COMPONENTS", 128),
    ("ATOMIC_COUNTER_BUFFERS", 8),
    ("ATOMIC_COUNTERS", 4096),
    ("_UNITS", 32),
];

pub(super) fn check(test: &ShaderTest) -> Result {
    let has = |stage| test.shaders.iter().any(|shader| shader.0 == stage);
    if has(Stage::TessControl) != has(Stage::TessEval) {
        return skip("tessellation with only one of its two shaders");
    }
    for (_, line) in test.require.lines() {
        let words: Vec<_> = line.trim_start_matches("INT ").split_whitespace().collect();
        let is_offered = |name: &str| offers_extension(name) || API_EXTENSIONS.contains(&name);
        match words[..] {
            [name, ">=", needed] if name.starts_with("GL_") => {
                let limit = LIMITS.iter().find(|limit| name.ends_with(limit.0)).map(|limit| limit.1);
                if limit.zip(needed.parse().ok()).is_none_or(|(limit, needed)| limit < needed) {
                    return skip(format_args!("a higher {name}"));
                }
            }
            [name] if name.starts_with("GL_") && !is_offered(name) => return skip(name),
            [name] if name.strip_prefix('!').is_some_and(is_offered) => {
                return skip(format_args!("a way to turn off {}", &name[1..]));
            }
            _ => {}
        }
    }
    Ok(())
}

/// The size that `SIZE WIDTH HEIGHT` asks for.
pub(super) fn window_size(test: &ShaderTest) -> Option<[u32; 2]> {
    test.require.lines().find_map(|(_, line)| {
        let (width, height) = line.strip_prefix("SIZE")?.trim().split_once(' ')?;
        Some([width.parse().ok()?, height.trim().parse().ok()?])
    })
}
