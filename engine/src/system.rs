//! Passes as systems.

use crate::store::{Access, Query};
use crate::{Result, Shader, Workspace};

/// A pass over one shader.
pub trait System: Send + Sync {
    /// Its name in timings, in errors and on the command line.
    const NAME: &'static str;
    /// Whether the output is still right without it.
    const OPTIONAL: bool = false;
    /// Whether it always writes into `spare`, which should then be of the right size.
    const REBUILDS: bool = false;
    /// Whether what it writes into `spare` can be many times as large as the shader.
    const ENLARGES: bool = false;
    /// Whether it mostly has next to nothing to do, so that it can share a step of a group with the system before it.
    const BRIEF: bool = false;
    /// The components that it reads and writes. Debug builds panic on any other access.
    type Query<'a>: Query;
    /// Working memory that each thread keeps from shader to shader. It holds the last run's data.
    type Scratch: Default + Send + 'static;

    /// A system that rebuilds the shader resets `spare`, writes into it and calls [`Shader::adopt_code`].
    fn run(&self, shader: &mut Shader, scratch: &mut Self::Scratch, spare: &mut Shader) -> Result<()>;
}

/// A [`System`] of any type.
pub trait AnySystem: Send + Sync {
    fn name(&self) -> &'static str;
    fn is_optional(&self) -> bool;
    fn is_brief(&self) -> bool {
        false
    }
    fn access(&self) -> Access;
    fn run_in(&self, shader: &mut Shader, workspace: &mut Workspace) -> Result<()>;
}

impl<S: System> AnySystem for S {
    fn name(&self) -> &'static str {
        S::NAME
    }

    fn is_optional(&self) -> bool {
        S::OPTIONAL
    }

    fn is_brief(&self) -> bool {
        S::BRIEF
    }

    fn access(&self) -> Access {
        S::Query::ACCESS
    }

    fn run_in(&self, shader: &mut Shader, workspace: &mut Workspace) -> Result<()> {
        if S::REBUILDS {
            workspace.fit_spare(shader);
        } else if S::ENLARGES {
            workspace.enlarge_spare();
        }
        let former = shader.restrict(self.access());
        let result = self.run(shader, workspace.scratches.get(), &mut workspace.spare);
        shader.restrict(former);
        result
    }
}
