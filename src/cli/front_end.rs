//! `kiln front-end`, the hidden command that `kiln` starts to keep the crashes and hangs of glslang and naga out of a batch.

use super::{Fatal, Outcome};

pub fn run() -> Outcome {
    #[cfg(target_os = "linux")]
    limit_resources();
    let served = shaderkiln::inputs::serve_front_end(std::io::stdin(), std::io::stdout());
    served.map(|()| true).map_err(|error| Fatal::Failed(error.to_string()))
}

/// Caps memory, and turns core dumps off. Where a limit cannot be set, it is lower already.
#[cfg(target_os = "linux")]
fn limit_resources() {
    use rustix::process::{Resource, Rlimit, setrlimit};
    for (resource, most) in [(Resource::Data, 4 << 30), (Resource::Core, 0)] {
        let _ = setrlimit(resource, Rlimit { current: Some(most), maximum: Some(most) });
    }
}
