//! Packs the varyings that reach a geometry or fragment shader, for a program with too many to give each its own locations.
//!
//! Each becomes a private variable. Its scalars travel in shared vectors, which are copied when the reader starts and
//! when the stage before it ends or emits a vertex. Doubles, variables with a location and a fragment shader's blocks stay.

use super::interface::{Global, Interface};
use crate::source::opengl::reflection::{Scalar, Type};
use crate::words::{instructions, string};
use crate::{Error, Module, limits};
use kiln_engine::pipeline::Stage;
use spirv::{Capability, Decoration, Op, StorageClass};
use std::collections::{BTreeMap, HashMap, HashSet};

const INTERPOLATIONS: [Decoration; 4] =
    [Decoration::Flat, Decoration::NoPerspective, Decoration::Centroid, Decoration::Sample];

/// From this version on, an entry point lists its private variables.
const SPIRV_1_4: u32 = 0x1_0400;

/// A bit for each of `INTERPOLATIONS`. Only scalars that agree in it share a vector.
type Interpolation = u32;
const FLAT: Interpolation = 1;

/// By name: the interpolation, and the places of the scalars among all that have it.
type Plan<'a> = HashMap<&'a str, (Interpolation, std::ops::Range<usize>)>;

/// Gives the two modules again. `None` if a varying may be interpolated by a function, which needs the variable itself.
pub(super) fn pack(producer: &Interface<'_>, consumer: &Interface<'_>) -> Option<Result<[Module; 2], Error>> {
    let (mut interpolations, mut plan, mut counts) = (HashMap::new(), Plan::new(), [0; 1 << INTERPOLATIONS.len()]);
    for instruction in instructions(consumer.words) {
        match instruction {
            (Op::Capability, &[_, capability]) if capability == Capability::InterpolationFunction as u32 => {
                return None;
            }
            (Op::Decorate, &[_, id, kind]) => {
                let bit = INTERPOLATIONS.iter().position(|&known| known as u32 == kind);
                *interpolations.entry(id).or_insert(0) |= bit.map_or(0, |bit| 1 << bit);
            }
            _ => {}
        }
    }
    let outputs: HashMap<_, _> = varyings(producer, StorageClass::Output).map(|own| (&*own.name, own)).collect();
    let has_vertices = consumer.stage == Stage::Geometry;
    for input in varyings(consumer, StorageClass::Input).filter(|input| has_vertices || !input.is_block) {
        let written = outputs.get(&*input.name).and_then(|output| scalars(output));
        let vertices = vertices(consumer, input).unwrap_or(1).max(1);
        let Some(count) = written.and(scalars(input)).map(|read| read.len() / vertices as usize) else { continue };
        let interpolation = if has_vertices { FLAT } else { interpolations.get(&input.id).copied().unwrap_or(0) };
        let next = &mut counts[interpolation as usize];
        plan.insert(&input.name, (interpolation, *next..*next + count));
        *next += count;
    }
    let rewrite = |interface, class| Module::from_words(Rewriter::new(interface, class, &plan).module().into());
    Some(rewrite(producer, StorageClass::Output).and_then(|first| Ok([first, rewrite(consumer, StorageClass::Input)?])))
}

fn varyings<'a>(interface: &'a Interface<'_>, class: StorageClass) -> impl Iterator<Item = &'a Global> {
    interface.globals.iter().filter(move |global| global.class == class && global.is_used)
}

/// The length of a geometry shader's input, which is an array of vertices.
fn vertices(interface: &Interface<'_>, global: &Global) -> Option<u32> {
    let &Type::Array { length, .. } = &*global.kind else { return None };
    (interface.stage == Stage::Geometry && global.class == StorageClass::Input).then_some(length)
}

/// The indices and type of each scalar of a variable that can be packed.
fn scalars(global: &Global) -> Option<Vec<(Vec<u32>, Scalar)>> {
    fn walk(kind: &Type, path: &[u32], out: &mut Vec<(Vec<u32>, Scalar)>) -> Option<()> {
        let within = |index| [path, &[index]].concat();
        match kind {
            Type::Numbers(shape) if shape.bits == 32 => {
                for (column, row) in (0..shape.columns).flat_map(|column| (0..shape.rows).map(move |row| (column, row)))
                {
                    let indices = [(shape.columns > 1).then_some(column), (shape.rows > 1).then_some(row)];
                    out.push((path.iter().copied().chain(indices.into_iter().flatten()).collect(), shape.scalar));
                }
                Some(())
            }
            Type::Array { element, length, .. } => (0..*length).try_for_each(|at| walk(element, &within(at), out)),
            Type::Struct(members) => (0..).zip(members).try_for_each(|(at, own)| walk(&own.kind, &within(at), out)),
            _ => None,
        }
    }
    let mut out = Vec::new();
    let fits = global.locations as usize <= 4 * limits::VARYING_LOCATIONS;
    (global.location.is_none() && fits && walk(&global.kind, &[], &mut out).is_some()).then_some(out)
}

struct Rewriter<'a> {
    words: &'a [u32],
    class: StorageClass,
    moved: Vec<(&'a Global, Interpolation, std::ops::Range<usize>)>,
    /// Where the shared vectors are arrays too.
    vertices: Option<u32>,
    bound: u32,
    /// Numeric types by their opcode and operands, and what each pointer type points to.
    types: HashMap<Vec<u32>, u32>,
    pointees: HashMap<u32, u32>,
    /// The variables of the shared vectors.
    vectors: BTreeMap<(Interpolation, usize), u32>,
    /// What is added to each section of the module.
    names: Vec<u32>,
    decorations: Vec<u32>,
    globals: Vec<u32>,
}

fn push(out: &mut Vec<u32>, op: Op, operands: &[u32]) {
    out.push((operands.len() as u32 + 1) << 16 | op as u32);
    out.extend(operands);
}

impl<'a> Rewriter<'a> {
    fn new(interface: &'a Interface<'_>, class: StorageClass, plan: &Plan<'_>) -> Rewriter<'a> {
        let planned = |global: &'a Global| plan.get(&*global.name).map(|(how, places)| (global, *how, places.clone()));
        let (mut types, mut pointees) = (HashMap::new(), HashMap::new());
        for instruction in instructions(interface.words) {
            match instruction {
                (op @ (Op::TypeInt | Op::TypeFloat | Op::TypeVector), [_, id, operands @ ..]) => {
                    types.insert([&[op as u32], operands].concat(), *id);
                }
                (Op::TypePointer, &[_, id, _, pointee]) => _ = pointees.insert(id, pointee),
                _ => {}
            }
        }
        Rewriter {
            words: interface.words,
            class,
            moved: varyings(interface, class).filter_map(planned).collect(),
            vertices: varyings(interface, class).find_map(|global| vertices(interface, global)),
            bound: interface.words[3],
            types,
            pointees,
            vectors: BTreeMap::new(),
            names: Vec::new(),
            decorations: Vec::new(),
            globals: Vec::new(),
        }
    }

    fn new_id(&mut self) -> u32 {
        self.bound += 1;
        self.bound - 1
    }

    fn type_id(&mut self, op: Op, operands: &[u32]) -> u32 {
        let key = [&[op as u32], operands].concat();
        self.types.get(&key).copied().unwrap_or_else(|| {
            let id = self.new_id();
            push(&mut self.globals, op, &[&[id], operands].concat());
            self.types.insert(key, id);
            id
        })
    }

    fn array_type(&mut self, element: u32, length: u32) -> u32 {
        let key = vec![Op::Constant as u32, length];
        if !self.types.contains_key(&key) {
            let (kind, id) = (self.scalar_type(Scalar::Unsigned), self.new_id());
            push(&mut self.globals, Op::Constant, &[kind, id, length]);
            self.types.insert(key.clone(), id);
        }
        self.type_id(Op::TypeArray, &[element, self.types[&key]])
    }

    fn scalar_type(&mut self, scalar: Scalar) -> u32 {
        match scalar {
            Scalar::Float => self.type_id(Op::TypeFloat, &[32]),
            _ => self.type_id(Op::TypeInt, &[32, u32::from(scalar == Scalar::Signed)]),
        }
    }

    fn value(&mut self, code: &mut Vec<u32>, op: Op, kind: u32, operands: &[u32]) -> u32 {
        let id = self.new_id();
        push(code, op, &[&[kind, id], operands].concat());
        id
    }

    /// A shared vector's variable, its type, and the type of its components.
    fn vector(&mut self, interpolation: Interpolation, index: usize) -> [u32; 3] {
        let component = self.scalar_type(if interpolation & FLAT != 0 { Scalar::Unsigned } else { Scalar::Float });
        let mut kind = self.type_id(Op::TypeVector, &[component, 4]);
        if let Some(vertices) = self.vertices {
            kind = self.array_type(kind, vertices);
        }
        if !self.vectors.contains_key(&(interpolation, index)) {
            let (pointer, id) = (self.type_id(Op::TypePointer, &[self.class as u32, kind]), self.new_id());
            push(&mut self.globals, Op::Variable, &[pointer, id, self.class as u32]);
            // No GLSL name has a space.
            let name = format!("packed {interpolation:02} {index:05}\0");
            let name = name.as_bytes().as_chunks().0.iter().map(|&word| u32::from_le_bytes(word));
            push(&mut self.names, Op::Name, &std::iter::once(id).chain(name).collect::<Vec<_>>());
            for (_, decoration) in (0..).zip(INTERPOLATIONS).filter(|(bit, _)| interpolation >> bit & 1 != 0) {
                push(&mut self.decorations, Op::Decorate, &[id, decoration as u32]);
            }
            self.vectors.insert((interpolation, index), id);
        }
        [self.vectors[&(interpolation, index)], kind, component]
    }

    /// Copies between the variables, whose types are given by id, and the shared vectors.
    fn copy(&mut self, kinds: &HashMap<u32, u32>, code: &mut Vec<u32>) {
        for (global, interpolation, places) in self.moved.clone() {
            let kind = kinds[&global.id];
            let places = std::iter::repeat_n(places, self.vertices.unwrap_or(1) as usize).flatten();
            let mut whole = self.value(code, Op::Load, kind, &[global.id]);
            for ((path, scalar), place) in scalars(global).unwrap_or_default().into_iter().zip(places) {
                let ([variable, vector, component], own) =
                    (self.vector(interpolation, place / 4), self.scalar_type(scalar));
                let shared = self.value(code, Op::Load, vector, &[variable]);
                let lane: Vec<_> = self.vertices.map(|_| path[0]).into_iter().chain([place as u32 % 4]).collect();
                let mut sides = [(shared, vector, component, &lane[..]), (whole, kind, own, &path[..])];
                if self.class == StorageClass::Output {
                    sides.reverse();
                }
                let [(from, _, from_scalar, from_path), (to, to_kind, to_scalar, to_path)] = sides;
                let mut value = from;
                if !from_path.is_empty() {
                    value = self.value(code, Op::CompositeExtract, from_scalar, &[&[from], from_path].concat());
                }
                if from_scalar != to_scalar {
                    value = self.value(code, Op::Bitcast, to_scalar, &[value]);
                }
                if !to_path.is_empty() {
                    value = self.value(code, Op::CompositeInsert, to_kind, &[&[value, to], to_path].concat());
                }
                match self.class {
                    StorageClass::Output => push(code, Op::Store, &[variable, value]),
                    _ => whole = value,
                }
            }
            if self.class == StorageClass::Input {
                push(code, Op::Store, &[global.id, whole]);
            }
        }
    }

    fn module(mut self) -> Vec<u32> {
        let (words, private) = (self.words, StorageClass::Private as u32);
        // The moved variables and the pointers into them.
        let mut pointers: HashSet<_> = self.moved.iter().map(|moved| moved.0.id).collect();
        let (mut kinds, mut code, mut entry) = (HashMap::new(), Vec::new(), 0);
        let (mut in_entry, mut has_copied) = (false, self.class == StorageClass::Output);
        for (op, instruction) in instructions(words) {
            in_entry = if op == Op::Function { instruction[2] == entry } else { in_entry };
            let starts = in_entry && !has_copied && !matches!(op, Op::Function | Op::Label | Op::Variable);
            let ends = in_entry && op == Op::Return || matches!(op, Op::EmitVertex | Op::EmitStreamVertex);
            if starts || ends && self.class == StorageClass::Output {
                self.copy(&kinds, &mut code);
                has_copied = true;
            }
            match (op, instruction) {
                (Op::EntryPoint, &[_, _, function, ..]) => entry = function,
                (Op::Variable, &[_, pointer, id, ..]) if pointers.contains(&id) => {
                    kinds.insert(id, self.pointees[&pointer]);
                    let pointer = self.type_id(Op::TypePointer, &[private, kinds[&id]]);
                    push(&mut self.globals, op, &[pointer, id, private]);
                }
                (Op::AccessChain, [_, pointer, id, rest @ ..]) if pointers.contains(&rest[0]) => {
                    let pointer = self.type_id(Op::TypePointer, &[private, self.pointees[pointer]]);
                    push(&mut code, op, &[&[pointer, *id], rest].concat());
                    pointers.insert(*id);
                }
                _ if op == Op::Function || !code.is_empty() => code.extend(instruction),
                _ => {}
            }
        }

        let mut out = [&words[..3], &[self.bound, 0]].concat();
        for (op, instruction) in instructions(words).take_while(|(op, _)| *op != Op::Function) {
            match op {
                Op::EntryPoint => {
                    let (head, listed) = instruction[1..].split_at(2 + string(&instruction[3..]).len() / 4 + 1);
                    let listed = listed.iter().filter(|id| words[1] >= SPIRV_1_4 || !kinds.contains_key(id));
                    let operands: Vec<_> = head.iter().chain(listed).chain(self.vectors.values()).copied().collect();
                    push(&mut out, op, &operands);
                    continue;
                }
                Op::Decorate if kinds.contains_key(&instruction[1]) => continue,
                Op::Variable if kinds.contains_key(&instruction[2]) => continue,
                // Every module of glslang's names `main`, and its first type is `void`.
                Op::Name => out.append(&mut self.names),
                Op::TypeVoid => out.append(&mut self.decorations),
                _ => {}
            }
            out.extend(instruction);
        }
        [out, self.globals, code].concat()
    }
}
