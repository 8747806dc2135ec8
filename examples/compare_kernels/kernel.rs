//! One kernel in all its settings: finds inputs that make it work, and compares its results.

use crate::inputs::{Contents, IMAGE_SIDE, Inputs, Interface, Slot};
use crate::variants;
use shaderkiln::emulator::{self, Descriptor, Format, ImageLayout, Resources, Sampler};
use shaderkiln::{CompiledShader, Compiler, Options, Pipeline, Target};

/// The search for inputs ends after this many seeds, or once it has run this many instructions and has found some.
const SEEDS: u64 = 100;
const SEARCH_INSTRUCTIONS: u64 = 60_000;
/// It also ends at inputs that make the kernel change this many words.
const ENOUGH_WORDS: usize = 32;
/// For one wave of unoptimised code: the first seed's limit, which each later one adds to, so that cheap inputs win.
const INSTRUCTION_LIMIT: u64 = 4000;

pub struct Kernel {
    pub module: Vec<u32>,
    interface: Interface,
    /// Without the optional passes, in each wave size.
    plain: Vec<CompiledShader>,
    /// The first of them, from [`variants::defined`].
    defined: CompiledShader,
    /// Each wave size with and without forced spills.
    optimised: Vec<CompiledShader>,
}

pub struct Trial {
    pub seed: u64,
    pub inputs: Inputs,
    /// Any Vulkan driver can run it, and must give this result.
    pub is_portable: bool,
    /// From the first unoptimised shader.
    result: Contents,
}

impl Kernel {
    pub fn compile(pipeline: &Pipeline, target: Target, wave_sizes: &[u32]) -> shaderkiln::Result<Kernel> {
        let (module, mut variant) = (pipeline.stages[0].spirv.to_vec(), pipeline.clone());
        variant.stages[0].spirv = variants::defined(&module).into();
        let (mut plain, mut defined, mut optimised) = (Vec::new(), Vec::new(), Vec::new());
        for size in wave_sizes.iter().rev().map(|&size| size as u8) {
            let options = Options { targets: vec![target], wave_size: Some(size), ..Options::default() };
            let skip = Compiler::new(options.clone()).optional_systems().into_iter().map(Into::into).collect();
            let unoptimised = Compiler::new(Options { skip, ..options.clone() });
            plain.extend(unoptimised.compile(pipeline).remove(0)?);
            if defined.is_empty() {
                defined = unoptimised.compile(&variant).remove(0)?;
            }
            for force_spills in [false, true] {
                optimised
                    .extend(Compiler::new(Options { force_spills, ..options.clone() }).compile(pipeline).remove(0)?);
            }
        }
        Ok(Kernel { interface: Interface::of(&module), module, plain, defined: defined.remove(0), optimised })
    }

    /// Prefers inputs that are portable, and then those that change more words.
    pub fn find_inputs(&self, round: u64) -> Result<Trial, String> {
        let shader = &self.plain[0];
        let bindings = shader.bindings();
        let can_port = !self.interface.needs_kiln && bindings.iter().all(|binding| binding.is_buffer);
        let (mut best, mut why, mut spent) = (None::<((bool, usize), Trial)>, "it writes nothing".to_string(), 0);
        for step in 0..SEEDS {
            let seed = round * SEEDS + step;
            let enough = best.as_ref().is_some_and(|(rank, _)| *rank >= (can_port, ENOUGH_WORDS) || step > SEEDS / 2);
            if enough || spent > SEARCH_INSTRUCTIONS * if best.is_some() { 1 } else { 100 } {
                break;
            }
            // An index that is read as a float is a denormal, which a driver may flush or keep.
            let is_wild = best.is_none() && step >= SEEDS / 2;
            let can_port = can_port && !is_wild;
            let inputs = self.interface.inputs(&bindings, shader.push_constant_bytes(), seed, is_wild);
            let mut attempt = |shader, reversed, detect_races, slack: u64| {
                let instruction_limit = INSTRUCTION_LIMIT * (16 + step * step) / 16 * slack;
                let options = emulator::Options { instruction_limit, reversed, detect_races, ..Default::default() };
                let outcome = self.run(shader, &inputs, options);
                spent += outcome.as_ref().map_or(instruction_limit, |(_, counts)| counts.instructions);
                outcome.map(|(result, counts)| (result, counts.waves))
            };
            let (result, waves) = match attempt(shader, false, false, 1) {
                Ok(found) => found,
                Err(error) => {
                    why = error;
                    continue;
                }
            };
            let changed = differences(&inputs.buffers, &result).count();
            let beats = |rank| changed != 0 && best.as_ref().is_none_or(|(best, _)| rank > *best);
            if !beats((can_port, changed)) {
                continue;
            }
            if !attempt(&self.defined, false, false, 4).is_ok_and(|(other, _)| other == result) {
                why = "its result depends on something undefined".into();
                continue;
            }
            // A barrier within one wave leaves no instruction, so what it orders would pass for a race.
            let shows_barriers = !self.interface.uses_subgroups && (waves > 1 || !self.interface.uses_barriers);
            let checked = attempt(shader, true, shows_barriers, 2);
            // A race whose value is never used does no harm, but only kiln's own code is held to that.
            let is_race_free = checked.is_ok();
            let is_portable = match checked.or_else(|_| attempt(shader, true, false, 2)).map(|(other, _)| other) {
                Ok(other) if other == result => can_port && is_race_free,
                // One emulator gives atomics the same order each time.
                Ok(_) if self.interface.uses_atomics => false,
                other => {
                    why = other.err().unwrap_or("its result depends on the order of its lanes or on junk".into());
                    continue;
                }
            };
            if beats((is_portable, changed)) {
                best = Some(((is_portable, changed), Trial { seed, inputs, is_portable, result }));
            }
        }
        best.map(|(_, trial)| trial).ok_or(why)
    }

    /// Whether a race shows once the workgroup is several waves, whose barriers are then instructions.
    pub fn races_in_narrow_waves(&self, trial: &Trial) -> bool {
        let waves = |detect_races| {
            let options = emulator::Options { detect_races, ..Default::default() };
            self.run(self.plain.last()?, &trial.inputs, options).ok().map(|(_, counts)| counts.waves)
        };
        waves(false) > Some(1) && waves(true).is_none()
    }

    /// The first difference in any of the optimised shaders.
    pub fn check(&self, trial: &Trial, reference: Option<&Contents>) -> Option<String> {
        let run = |shader, reversed| {
            let options =
                emulator::Options { instruction_limit: 10 * SEEDS * INSTRUCTION_LIMIT, reversed, ..Default::default() };
            self.run(shader, &trial.inputs, options).map(|(result, _)| result)
        };
        self.optimised.chunks(2).enumerate().find_map(|(size, shaders)| {
            let own = match size == 0 || trial.is_portable {
                true => None,
                // The inputs were chosen for the first wave size, and may not suit a kernel that depends on it.
                false => Some(run(&self.plain[size], false).ok()?),
            };
            let expected = reference.or(own.as_ref()).unwrap_or(&trial.result);
            shaders.iter().zip(["", " with forced spills"]).find_map(|(shader, spills)| {
                let why = run(shader, false).map_or_else(Some, |found| self.difference(trial, expected, &found))?;
                let is_racy = own.is_some() && run(&self.plain[size], true).ok() != own;
                (!is_racy || self.interface.uses_atomics)
                    .then(|| format!("in wave{}{spills}: {why}", shader.statistics.wave_size))
            })
        })
    }

    /// Floats may be fused, reassociated and approximated, so they need only be close. Integers must be equal.
    fn difference(&self, trial: &Trial, expected: &Contents, found: &Contents) -> Option<String> {
        let has_halves = self.interface.floats.values().any(|widths| widths & 16 != 0);
        let half = |word: u32, shift: u32| half::f16::from_bits((word >> shift) as u16).to_f32();
        // A sum that cancels keeps the error of its terms, which are about as large as the other results.
        let typical = |read: &dyn Fn(u32) -> f32| {
            let written = differences(&trial.inputs.buffers, expected).map(|(.., word)| read(word).abs());
            let mut sizes: Vec<_> = written.filter(|size| size.is_finite()).collect();
            sizes.sort_by(f32::total_cmp);
            sizes.get(sizes.len() / 2).copied().unwrap_or(0.0).max(1.0)
        };
        let (typical_single, typical_half) = (typical(&f32::from_bits), typical(&|word| half(word, 0)));
        let is_close = |a: f32, b: f32, typical: f32| {
            let tolerance = if has_halves { 0.02 } else { 0.001 };
            // Without float controls, Vulkan lets a compiler assume that nothing overflows.
            !a.is_finite() && !b.is_finite() || (a - b).abs() <= tolerance * a.abs().max(typical)
        };
        let mut wrong = differences(expected, found).filter(|&(slot, _, a, b)| {
            let widths = self.interface.floats.get(&slot).copied().unwrap_or(0);
            let as_single = is_close(f32::from_bits(a), f32::from_bits(b), typical_single);
            let as_halves = [0, 16].iter().all(|&shift| is_close(half(a, shift), half(b, shift), typical_half));
            !(widths & 32 != 0 && as_single || widths & 16 != 0 && as_halves)
        });
        let ((set, binding), index, wanted, got) = wrong.next()?;
        Some(format!("word {index} of {set}:{binding} is {got:08x}, not {wanted:08x}, and {} more", wrong.count()))
    }

    fn run(
        &self,
        shader: &CompiledShader,
        inputs: &Inputs,
        mut options: emulator::Options,
    ) -> Result<(Contents, emulator::Counts), String> {
        let (mut resources, mut bound) = (Resources::default(), Vec::new());
        for (&(set, binding), bytes) in &inputs.buffers {
            let buffer = if inputs.images.contains(&(set, binding)) {
                let layout = ImageLayout::plane(Format::RGBA8_UNORM, IMAGE_SIDE, IMAGE_SIDE);
                let image = resources.add_image(layout, bytes.clone()).map_err(|error| error.to_string())?;
                resources.bind(emulator::Slot::new(set, binding), Descriptor::ImageSampler(image, Sampler::default()));
                image.into()
            } else {
                resources.bind_buffer(set, binding, bytes.clone())
            };
            bound.push(((set, binding), buffer));
        }
        resources.push_constants =
            self.interface.with_addresses(&inputs.push, bound.last().map_or(0, |last| last.1.address));
        let counts = shader.run([1; 3], &mut resources, &mut options).map_err(|error| error.message().to_string())?;
        let read = |(slot, buffer)| (slot, resources.bytes(buffer).expect("it is bound").to_vec());
        Ok((bound.into_iter().map(read).collect(), counts))
    }
}

/// The words that differ, with their slots and indices.
fn differences<'a>(a: &'a Contents, b: &'a Contents) -> impl Iterator<Item = (Slot, usize, u32, u32)> + 'a {
    let words = |bytes: &'a [u8]| bytes.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word));
    a.iter().zip(b.values()).filter(|((_, a), b)| a != b).flat_map(move |((&slot, a), b)| {
        words(a).zip(words(b)).enumerate().filter(|(_, (a, b))| a != b).map(move |(at, (a, b))| (slot, at, a, b))
    })
}
