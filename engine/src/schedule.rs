//! An ordered list of systems, and the runner that times, skips and validates them.

use crate::system::AnySystem;
use crate::{Error, Result, Shader, System, Workspace};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// Time spent in each system, in the order of their first runs.
#[derive(Clone, Debug, Default)]
pub struct Timings(pub Vec<(&'static str, Duration)>);

impl Timings {
    pub fn add(&mut self, name: &'static str, time: Duration) {
        match self.0.iter_mut().find(|(known, _)| *known == name) {
            Some((_, total)) => *total += time,
            None => self.0.push((name, time)),
        }
    }

    /// Moves the times of `other` into these.
    pub fn absorb(&mut self, other: &mut Timings) {
        other.0.drain(..).for_each(|(name, time)| self.add(name, time));
    }
}

/// Sees each shader after each system, with that system's name.
pub type Observer = dyn Fn(&'static str, &Shader) + Send + Sync;

/// What the runner does around each system.
#[derive(Clone, Default)]
pub struct RunOptions {
    /// Runs after each system.
    pub validator: Option<Arc<dyn AnySystem>>,
    pub observer: Option<Arc<Observer>>,
    /// The names of optional systems to leave out.
    pub skip: Vec<String>,
    /// Adds each system's time to `Workspace::timings`.
    pub timed: bool,
}

impl RunOptions {
    pub fn run(&self, system: &dyn AnySystem, shader: &mut Shader, workspace: &mut Workspace) -> Result<()> {
        if self.skip.iter().any(|name| name == system.name()) && system.is_optional() {
            return Ok(());
        }
        self.step(system.name(), shader, workspace, |shader, workspace| system.run_in(shader, workspace))
    }

    /// Treats work that is no system, such as the import, like one.
    pub fn step<R>(
        &self,
        name: &'static str,
        shader: &mut Shader,
        workspace: &mut Workspace,
        work: impl FnOnce(&mut Shader, &mut Workspace) -> Result<R>,
    ) -> Result<R> {
        let result = self.time(name, workspace, |workspace| work(shader, workspace))?;
        if let Some(observer) = &self.observer {
            observer(name, shader);
        }
        if let Some(validator) = &self.validator {
            self.time(validator.name(), workspace, |workspace| validator.run_in(shader, workspace))
                .map_err(|error| Error::internal(format_args!("after `{name}`: {}", error.message())))?;
        }
        Ok(result)
    }

    pub fn time<R>(&self, name: &'static str, workspace: &mut Workspace, work: impl FnOnce(&mut Workspace) -> R) -> R {
        let start = self.timed.then(Instant::now);
        let result = work(workspace);
        if let Some(start) = start {
            workspace.timings.add(name, start.elapsed());
        }
        result
    }
}

#[derive(Clone, Default)]
pub struct Schedule {
    systems: Vec<Arc<dyn AnySystem>>,
}

impl Schedule {
    pub fn then(mut self, system: impl System + 'static) -> Schedule {
        self.systems.push(Arc::new(system));
        self
    }

    /// Puts `system` after the last one called `name`, and tells whether there is such a one.
    pub fn insert_after(&mut self, name: &str, system: Arc<dyn AnySystem>) -> bool {
        let found = self.systems.iter().rposition(|known| known.name() == name);
        found.map(|index| self.systems.insert(index + 1, system)).is_some()
    }

    pub fn systems(&self) -> impl Iterator<Item = &dyn AnySystem> {
        self.systems.iter().map(Arc::as_ref)
    }

    /// Takes one shader through every system.
    pub fn run(&self, shader: &mut Shader, workspace: &mut Workspace, options: &RunOptions) -> Result<()> {
        self.systems().try_for_each(|system| options.run(system, shader, workspace))
    }
}
