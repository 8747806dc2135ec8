//! Runs piglit's `.shader_test` files: compiles the program, carries out the `[test]` section on the emulator as
//! OpenGL would, and checks its probes.

mod draw;
mod probe;
mod requirements;
mod script;
mod session;
mod textures;
mod uniforms;
mod vertices;

use crate::Compiler;
use crate::batch::{guard, ordered};
use kiln_engine::error::ErrorKind;
use kiln_inputs::{Buffers, Loader, ShaderTest};
use rayon::ThreadPool;
use script::Command;
use session::Session;
use std::fmt::Display;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

/// Why a test did not pass.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Stop {
    /// It needs this feature, which is missing.
    Skipped(String),
    /// The message starts with the file.
    Failed(String),
}

type Result<T = ()> = std::result::Result<T, Stop>;

fn skip<T>(feature: impl Display) -> Result<T> {
    Err(Stop::Skipped(feature.to_string()))
}

fn failure(cause: impl Display) -> Stop {
    Stop::Failed(cause.to_string())
}

impl Stop {
    fn at(self, place: impl Display) -> Stop {
        match self {
            Stop::Failed(cause) => Stop::Failed(format!("{place}: {cause}")),
            skipped => skipped,
        }
    }
}

impl From<crate::Error> for Stop {
    fn from(error: crate::Error) -> Stop {
        match error.message().rsplit(" shader: ").next() {
            Some(feature) if error.kind() == ErrorKind::Unsupported => Stop::Skipped(feature.into()),
            _ => failure(error),
        }
    }
}

impl From<kiln_emulator::Error> for Stop {
    fn from(error: kiln_emulator::Error) -> Stop {
        failure(error)
    }
}

impl From<kiln_inputs::Error> for Stop {
    fn from(error: kiln_inputs::Error) -> Stop {
        if error.kind == kiln_inputs::ErrorKind::Unsupported { Stop::Skipped(error.message) } else { failure(error) }
    }
}

#[derive(Clone, Copy)]
pub struct Runner<'a> {
    /// Its first target is the one that is tested.
    pub compiler: &'a Compiler,
    pub loader: &'a Loader,
    /// Shades every pixel of piglit's window, even where no probe could tell.
    pub full_size: bool,
}

impl Runner<'_> {
    /// Calls `on_result` for each file in turn, on any of the pool's threads.
    pub fn run_all(
        &self,
        pool: Option<&ThreadPool>,
        paths: impl Iterator<Item = PathBuf> + Send,
        mut on_result: impl FnMut(Result) + Send,
    ) {
        let run = |path: PathBuf, buffers: &mut Buffers| {
            guard(|| self.run(&path, buffers)).unwrap_or_else(|panic| Err(failure(panic).at(path.display())))
        };
        let _ = ordered::map(pool, paths, run, |result| {
            on_result(result);
            ControlFlow::Continue(())
        });
    }

    pub fn run(&self, path: &Path, buffers: &mut Buffers) -> Result {
        let mut test = ShaderTest::read(path)?;
        requirements::check(&test)?;
        test.complete();
        let at_line = |number: u32| move |stop: Stop| stop.at(format_args!("{}:{number}", path.display()));
        let parse = |(number, line)| Ok((number, script::parse(line).map_err(at_line(number))?));
        let script = test.test.lines().map(parse).collect::<Result<Vec<_>>>()?;

        let linked = self.loader.link_shader_test(&test, buffers);
        if script.iter().any(|(_, command)| matches!(command, Command::LinkError)) {
            // Mistakes that OpenGL's linker would refuse are not all looked for.
            return linked.map_or(Ok(()), |_| skip("OpenGL's link errors"));
        }
        let program = linked?;
        let window = probe::Window::choose(&test, &program, script.iter().map(|line| &line.1), self.full_size);
        let mut session =
            Session::new(self.compiler, &test, &program, window).map_err(|stop| stop.at(path.display()))?;
        script.iter().try_for_each(|(number, command)| session.execute(command).map_err(at_line(*number)))?;
        session.finish().map_err(|stop| stop.at(path.display()))
    }
}
