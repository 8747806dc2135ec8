//! Links the stages of an OpenGL program: gives varyings their locations and resources their bindings, by name.

mod interface;
mod packing;

use super::Program;
use super::reflection::{Reflection, Resource, Role, Type, Variable};
use crate::{Error, ErrorKind, Module, limits};
use interface::{Global, Interface};
use kiln_engine::pipeline::Stage;
use spirv::StorageClass;
use std::collections::HashMap;

const LOOSE_UNIFORMS: &str = "gl_DefaultUniformBlock";
const ATOMIC_COUNTERS: &str = "gl_AtomicCounterBlock_";

/// Outputs that their applications bind to the second source of blending, which the shader's text does not show.
const SECOND_SOURCES: [&str; 1] = ["fsSecondaryColorOut"];

/// `modules` are in pipeline order. `bound` has locations for attributes, as `glBindAttribLocation` gives them.
pub(crate) fn link(modules: &[(Stage, Module)], bound: &[(&str, u32)]) -> Result<Program, Error> {
    match link_as_declared(modules, bound) {
        Err(error) if error.kind == ErrorKind::Limit => {}
        linked => return linked,
    }
    let mut modules = modules.to_vec();
    for at in 1..modules.len() {
        let read = |at: usize| Interface::read(modules[at].0, &modules[at].1);
        let can_pack = matches!(modules[at].0, Stage::Geometry | Stage::Fragment);
        if let Some(packed) = can_pack.then(|| packing::pack(&read(at - 1), &read(at))).flatten() {
            [modules[at - 1].1, modules[at].1] = packed?;
        }
    }
    link_as_declared(&modules, bound)
}

fn link_as_declared(modules: &[(Stage, Module)], bound: &[(&str, u32)]) -> Result<Program, Error> {
    let mut stages: Vec<_> = modules.iter().map(|(stage, module)| Interface::read(*stage, module)).collect();
    let mut reflection = Reflection { resources: bind(&mut stages)?, ..Reflection::default() };
    let mut earlier = Vec::new();
    for Interface { stage, globals, .. } in stages.iter_mut().filter(|interface| interface.stage != Stage::Compute) {
        let used = globals.iter_mut().filter(|global| global.is_varying() && global.is_used);
        let (mut inputs, outputs): (Vec<_>, Vec<_>) = used.partition(|global| global.class == StorageClass::Input);
        let count = inputs.len();
        if *stage == Stage::Vertex {
            for input in &mut inputs {
                input.location = input.location.or(bound.iter().find(|pair| pair.0 == input.name).map(|pair| pair.1));
            }
            place(&mut inputs, "vertex attribute locations", limits::VERTEX_ATTRIBUTES)?;
            reflection.attributes = variables(&inputs);
        } else {
            inputs.append(&mut earlier);
            place_varyings(&mut inputs)?;
            if *stage == Stage::Fragment {
                reflection.varyings = variables(&inputs[..count]);
            }
        }
        earlier = outputs;
        if *stage == Stage::Fragment {
            reflection.outputs = place_colors(std::mem::take(&mut earlier))?;
        }
    }
    place_varyings(&mut earlier)?;
    let modules = stages.iter().map(|interface| Ok((interface.stage, interface.write()?)));
    Ok(Program { modules: modules.collect::<Result<_, Error>>()?, reflection })
}

/// Those of a whole patch have locations of their own.
fn place_varyings(varyings: &mut [&mut Global]) -> Result<(), Error> {
    [false, true].into_iter().try_for_each(|per_patch| {
        let of_kind = varyings.iter_mut().map(|global| &mut **global).filter(|global| global.is_per_patch == per_patch);
        place(&mut of_kind.collect::<Vec<_>>(), "locations between two stages", limits::VARYING_LOCATIONS)
    })
}

fn place_colors(outputs: Vec<&mut Global>) -> Result<Vec<Variable>, Error> {
    let (mut second, mut first): (Vec<_>, Vec<_>) = outputs.into_iter().partition(|output| {
        output.index != 0 || (output.location.is_none() && SECOND_SOURCES.contains(&&*output.name))
    });
    second.iter_mut().for_each(|output| output.index = 1);
    for outputs in [&mut first, &mut second] {
        place(outputs, "colour outputs", limits::COLOR_TARGETS)?;
    }
    Ok(variables(&first))
}

/// Gives each variable without a location that of one with the same name, or else the first free ones.
fn place(globals: &mut [&mut Global], what: &str, limit: usize) -> Result<(), Error> {
    let full = || Error::limit(what, limit);
    let mask =
        |start: u32, length: u32| (start as usize + length as usize <= limit).then(|| ((1u64 << length) - 1) << start);
    // An array may be longer in one stage than in the other.
    let mut by_name = HashMap::<String, (Option<u32>, u32)>::new();
    let mut taken = 0;
    for global in globals.iter() {
        let (location, length) = by_name.entry(global.name.clone()).or_default();
        (*location, *length) = (location.or(global.location), global.locations.max(*length));
        taken |= global.location.map_or(Some(0), |start| mask(start, global.locations)).ok_or_else(full)?;
    }
    for global in globals.iter_mut().filter(|global| global.location.is_none()) {
        let (location, length) = by_name.get_mut(&global.name).expect("every name was entered");
        let is_free = |&start: &u32| mask(start, *length).is_some_and(|bits| bits & taken == 0);
        let start = location.or_else(|| (0..limit as u32).find(is_free)).ok_or_else(full)?;
        taken |= mask(start, *length).ok_or_else(full)?;
        (*location, global.location) = (Some(start), Some(start));
    }
    Ok(())
}

fn variables(globals: &[&mut Global]) -> Vec<Variable> {
    let variable = |global: &Global| {
        Some(Variable { name: global.name.clone(), location: global.location?, kind: global.kind.clone() })
    };
    globals.iter().filter_map(|global| variable(global)).collect()
}

/// Numbers the resources in the order in which they appear. Those of one name and role share a binding.
fn bind(stages: &mut [Interface<'_>]) -> Result<Vec<Resource>, Error> {
    let (mut resources, mut bindings) = (Vec::<Resource>::new(), HashMap::new());
    for Interface { stage, globals, .. } in stages.iter_mut() {
        let is_storage = |global: &&Global| !global.is_varying() && role(*stage, global) == Role::StorageBlock;
        let mut blocks_at = HashMap::<u32, u32>::new();
        globals.iter().filter(is_storage).for_each(|global| *blocks_at.entry(global.binding).or_default() += 1);
        for global in globals.iter_mut().filter(|global| !global.is_varying()) {
            let (name, role) = (global.name.clone(), role(*stage, global));
            global.is_aliased = role == Role::StorageBlock && blocks_at[&global.binding] > 1;
            // For an element of such a parameter, glslang invents a uniform that nothing binds.
            if name.ends_with(']') && !name.contains('.') {
                return Err(Error::unsupported("arrays of samplers or images as parameters in OpenGL's GLSL"));
            }
            // glslang gives a block of counters its binding only in its name.
            let unit =
                name.strip_prefix(ATOMIC_COUNTERS).and_then(|number| number.parse().ok()).unwrap_or(global.binding);
            let binding = *bindings.entry((name.clone(), role)).or_insert(resources.len());
            match resources.get_mut(binding) {
                Some(resource) => resource.unit = resource.unit.max(unit),
                None => resources.push(Resource { name, role, unit, kind: global.kind.clone(), initial: Vec::new() }),
            }
            global.binding = binding as u32;
        }
    }
    for resource in resources.iter_mut().filter(|resource| matches!(resource.role, Role::LooseUniforms(_))) {
        resource.initial = initial_bytes(resource, stages)?;
    }
    Ok(resources)
}

fn role(stage: Stage, global: &Global) -> Role {
    match global.class {
        StorageClass::Uniform if global.name == LOOSE_UNIFORMS => Role::LooseUniforms(stage),
        StorageClass::Uniform => Role::UniformBlock,
        StorageClass::StorageBuffer if global.name.starts_with(ATOMIC_COUNTERS) => Role::AtomicCounters,
        StorageClass::StorageBuffer => Role::StorageBlock,
        _ if *global.kind.innermost() == Type::Image => Role::Image,
        _ => Role::Sampler,
    }
}

/// An initialiser in any stage holds for all.
fn initial_bytes(resource: &Resource, stages: &[Interface<'_>]) -> Result<Vec<u8>, Error> {
    let whole = resource.whole(0);
    if whole.end() > limits::UNIFORM_BYTES as u64 {
        return Err(Error::limit("bytes of loose uniforms", limits::UNIFORM_BYTES));
    }
    let mut bytes = vec![0; whole.end() as usize];
    for (name, scalars) in stages.iter().flat_map(|interface| &interface.initializers) {
        let (Some(place), mut scalars) = (whole.find(name), scalars.iter()) else { continue };
        place.for_each_scalar(&mut |offset, shape| {
            let size = shape.bits as usize / 8;
            if let (Some(bits), Some(slot)) = (scalars.next(), bytes.get_mut(offset as usize..offset as usize + size)) {
                slot.copy_from_slice(&bits.to_le_bytes()[..size]);
            }
        });
    }
    Ok(bytes)
}
