//! What a batch shows: a progress bar on a terminal, one message for each failure, and the totals.

use super::{Fatal, panics};
use indicatif::{ProgressBar, ProgressStyle};
use shaderkiln::Target;
use shaderkiln::batch::{Failure, FailureKind, JobReport, PipelineReport};
use shaderkiln::inputs::Job;
use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

/// A batch that ends sooner shows no bar.
pub const PROGRESS_DELAY: Duration = Duration::from_millis(200);

/// Writes a line to standard error in one piece. There is nowhere to report a failure to do so.
pub fn complain(message: impl Display) {
    let _ = io::stderr().write_all(format!("{message}\n").as_bytes());
}

pub fn print(text: impl Display) -> Result<(), Fatal> {
    writeln!(io::stdout(), "{text}").map_err(|error| Fatal::cannot_write("to standard output", error))
}

/// `1 shader`, `2 shaders`.
pub fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// It draws itself only on a terminal, and only once it is moved.
pub fn progress_bar() -> ProgressBar {
    let style = ProgressStyle::with_template("{wide_bar} {human_pos}/{human_len}, {eta} left");
    ProgressBar::no_length().with_style(style.expect("the template is valid"))
}

/// The files of a pipeline, and its entry point or hash.
pub fn place(job: &Job, pipeline: &str) -> String {
    let paths: Vec<_> = job.paths().iter().map(|path| path.display().to_string()).collect();
    let part = pipeline.rsplit('/').next().and_then(|name| name.rsplit_once(':'));
    paths.join(", ") + &part.map_or(String::new(), |(_, part)| format!(":{part}"))
}

/// A failure's message, with the place of a panic.
pub fn cause(failure: &Failure, targets: &[Target]) -> String {
    match failure {
        Failure::Panic(message) => format!("internal error: {}", panics::with_place(message)),
        _ => failure.describe(targets),
    }
}

/// The line that follows an internal error; otherwise nothing.
pub fn reproduction(failure: &Failure, advice: impl FnOnce() -> String) -> String {
    match failure.kind() {
        FailureKind::Internal => format!("\n  This is a bug in kiln. To reproduce it, {}", advice()),
        _ => String::new(),
    }
}

#[derive(Default)]
pub struct Totals {
    pub jobs: u64,
    pub pipelines: u64,
    pub failed: u64,
    pub reused: u64,
    pub shaders: u64,
    pub instructions: u64,
    pub stageless: u64,
}

type Jobs = Box<dyn Iterator<Item = Job> + Send>;

pub struct Console<'a> {
    pub totals: Totals,
    targets: &'a [Target],
    start: Instant,
    bar: Option<ProgressBar>,
    /// Makes a second stream of the jobs, which gives the bar its length.
    recount: Option<&'a (dyn Fn() -> Jobs + Sync)>,
}

impl<'a> Console<'a> {
    pub fn new(targets: &'a [Target]) -> Console<'a> {
        Console { totals: Totals::default(), targets, start: Instant::now(), bar: None, recount: None }
    }

    pub fn with_progress(mut self, jobs: &'a (dyn Fn() -> Jobs + Sync)) -> Console<'a> {
        self.recount = io::stderr().is_terminal().then_some(jobs);
        self
    }

    pub fn add(&mut self, report: &JobReport) {
        self.totals.jobs += 1;
        self.totals.stageless += u64::from(report.loaded.is_stageless);
        if let Some(warning) = &report.loaded.warning {
            self.say(format_args!("warning: {warning}"));
        }
        for pipeline in &report.pipelines {
            self.totals.pipelines += 1;
            self.totals.failed += u64::from(!pipeline.failures.is_empty());
            self.totals.reused += u64::from(pipeline.reused);
            for shader in pipeline.shaders() {
                self.totals.shaders += 1;
                self.totals.instructions += u64::from(shader.statistics.instructions);
            }
            for failure in &pipeline.failures {
                self.say(self.describe(&report.job, pipeline, failure));
            }
        }
        self.advance();
    }

    fn advance(&mut self) {
        if let Some(jobs) = self.recount.take_if(|_| self.start.elapsed() > PROGRESS_DELAY) {
            let bar = progress_bar();
            let (jobs, counter) = (jobs(), bar.downgrade());
            std::thread::spawn(move || {
                let length = jobs.count() as u64;
                counter.upgrade().inspect(|bar| bar.set_length(length));
            });
            self.bar = Some(bar);
        }
        if let Some(bar) = &self.bar {
            bar.set_position(self.totals.jobs);
        }
    }

    fn say(&self, message: impl Display) {
        match &self.bar {
            Some(bar) => bar.suspend(|| complain(message)),
            None => complain(message),
        }
    }

    /// Each message starts with the file, as editors expect.
    fn describe(&self, job: &Job, pipeline: &PipelineReport, failure: &Failure) -> String {
        if let Failure::Input(error) = failure {
            return error.to_string();
        }
        // Quoted for a shell, and joined to the option since a name may start with a dash.
        let advice = || format!("add: --only='{}' --validate", job.name().replace('\'', r"'\''"));
        format!("{}: {}{}", place(job, &pipeline.name), cause(failure, self.targets), reproduction(failure, advice))
    }

    /// Takes the bar down and returns the one-line summary.
    pub fn finish(&mut self) -> String {
        if let Some(bar) = self.bar.take() {
            bar.finish_and_clear();
        }
        let Totals { pipelines, failed, reused, shaders, instructions, stageless, .. } = self.totals;
        let targets: Vec<_> = self.targets.iter().map(|target| target.name()).collect();
        let mut line = format!(
            "compiled {} ({}, {}) for {} in {:.3} s",
            count(pipelines - failed, "pipeline"),
            count(shaders, "shader"),
            count(instructions, "instruction"),
            targets.join(", "),
            self.start.elapsed().as_secs_f64(),
        );
        let notes = [(reused, "reused"), (stageless, "skipped for want of a stage in the name"), (failed, "failed")];
        line.extend(notes.iter().filter(|note| note.0 > 0).map(|(number, what)| format!("; {number} {what}")));
        line
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use shaderkiln::Error;

    #[test]
    fn only_an_internal_error_says_how_to_reproduce_it() {
        let (targets, job) = ([Target::default()], Job::from_memory("-it's", [("in/-it's.spv", "")]));
        let describe = |failure| Console::new(&targets).describe(&job, &PipelineReport::default(), &failure);
        let compile = |error| Failure::Compile { targets: vec![0], error };
        let advice = r"This is a bug in kiln. To reproduce it, add: --only='-it'\''s' --validate";
        for failure in [Failure::Panic("lost".into()), compile(Error::internal("lost"))] {
            assert_eq!(describe(failure), format!("in/-it's.spv: internal error: lost\n  {advice}"));
        }
        assert!(!describe(compile(Error::invalid("lost"))).contains("bug"));
    }
}
