//! Variants of a module: one without the usual undefined results, and others with new specialization constants.

use fastrand::Rng;
use shaderkiln::inputs::words::operations;
use spirv::{Decoration, GlslStd450Op, Op, StorageClass};
use std::collections::{HashMap, HashSet};

const NOT_FOR_NEGATIVES: [u32; 5] = {
    use GlslStd450Op::*;
    [Pow as u32, Log as u32, Log2 as u32, Sqrt as u32, InverseSqrt as u32]
};

fn push(out: &mut Vec<u32>, op: Op, words: &[u32]) {
    out.push((words.len() as u32 + 1) << 16 | op as u32);
    out.extend(words);
}

/// Makes each `OpUndef` and each uninitialised private or local variable zero, and clamps the first index into such a
/// variable. Divides by one in place of zero, and takes roots, logarithms and powers of absolute values.
pub fn defined(module: &[u32]) -> Vec<u32> {
    let mut out = Definer { globals: module[..5].to_vec(), ..Definer::default() };
    // The types of the private and local variables, and the id of GLSL's instructions.
    let (mut variables, mut glsl) = (HashMap::new(), None);
    for (op, words) in operations(module) {
        let mut words = words.to_vec();
        match (op, &words[..]) {
            (Op::ExtInstImport, &[id, name, ..]) if name.to_le_bytes() == *b"GLSL" => glsl = Some(id),
            (Op::TypeBool | Op::TypeInt | Op::TypeVector | Op::TypeArray | Op::TypePointer, [id, operands @ ..]) => {
                out.types.insert(*id, (op, operands.into()));
            }
            (Op::Undef, _) => {
                push(&mut out.globals, Op::ConstantNull, &words);
                continue;
            }
            (Op::Variable, &[pointer, id, class, ref value @ ..])
                if matches!(StorageClass::from_u32(class), Some(StorageClass::Function | StorageClass::Private)) =>
            {
                let kind = out.types[&pointer].1[1];
                variables.insert(id, kind);
                words.extend(value.is_empty().then(|| out.constant(Op::ConstantNull, kind, &[])));
            }
            (Op::AccessChain, &[_, _, base, index, ..]) => {
                let clamped = glsl.zip(variables.get(&base)).and_then(|(glsl, &kind)| out.clamp(glsl, kind, index));
                words[3] = clamped.unwrap_or(index);
            }
            (Op::UDiv | Op::SDiv | Op::UMod | Op::SRem | Op::SMod, &[kind, _, _, divisor]) => {
                words[3] = out.not_zero(kind, divisor);
            }
            (Op::ExtInst, &[kind, _, set, function, x, ..])
                if Some(set) == glsl && NOT_FOR_NEGATIVES.contains(&function) =>
            {
                words[4] = out.value(Op::ExtInst, kind, &[set, GlslStd450Op::FAbs as u32, x]);
            }
            _ => {}
        }
        let is_global = op != Op::Function && out.functions.is_empty();
        push(if is_global { &mut out.globals } else { &mut out.functions }, op, &words);
    }
    [out.globals, out.functions].concat()
}

#[derive(Default)]
struct Definer {
    /// From the header, whose bound gives out the new ids, to the first function.
    globals: Vec<u32>,
    functions: Vec<u32>,
    types: HashMap<u32, (Op, Vec<u32>)>,
}

impl Definer {
    fn new_id(&mut self) -> u32 {
        self.globals[3] += 1;
        self.globals[3] - 1
    }

    fn type_id(&mut self, op: Op, operands: &[u32]) -> u32 {
        let known = self.types.iter().find(|(_, known)| known.0 == op && known.1 == operands).map(|(&id, _)| id);
        known.unwrap_or_else(|| {
            let id = self.new_id();
            push(&mut self.globals, op, &[&[id], operands].concat());
            self.types.insert(id, (op, operands.into()));
            id
        })
    }

    fn constant(&mut self, op: Op, kind: u32, operands: &[u32]) -> u32 {
        let id = self.new_id();
        push(&mut self.globals, op, &[&[kind, id], operands].concat());
        id
    }

    fn value(&mut self, op: Op, kind: u32, operands: &[u32]) -> u32 {
        let id = self.new_id();
        push(&mut self.functions, op, &[&[kind, id], operands].concat());
        id
    }

    /// `None` unless `kind` is a vector or an array.
    fn clamp(&mut self, glsl: u32, kind: u32, index: u32) -> Option<u32> {
        let (op, operands) =
            self.types.get(&kind).filter(|known| matches!(known.0, Op::TypeVector | Op::TypeArray))?.clone();
        let word = self.type_id(Op::TypeInt, &[32, 0]);
        let length = if op == Op::TypeArray { operands[1] } else { self.constant(Op::Constant, word, &operands[1..]) };
        let one = self.constant(Op::Constant, word, &[1]);
        let last = self.value(Op::ISub, word, &[length, one]);
        Some(self.value(Op::ExtInst, word, &[glsl, GlslStd450Op::UMin as u32, index, last]))
    }

    fn not_zero(&mut self, kind: u32, divisor: u32) -> u32 {
        let (scalar, count) = match &self.types[&kind] {
            (Op::TypeVector, operands) => (operands[0], operands[1]),
            _ => (kind, 1),
        };
        let words = self.types[&scalar].1[0].div_ceil(32) as usize;
        let (mut one, mut truth) =
            (self.constant(Op::Constant, scalar, &[1, 0][..words]), self.type_id(Op::TypeBool, &[]));
        if count > 1 {
            truth = self.type_id(Op::TypeVector, &[truth, count]);
            one = self.constant(Op::ConstantComposite, kind, &vec![one; count as usize]);
        }
        let zero = self.constant(Op::ConstantNull, kind, &[]);
        let is_zero = self.value(Op::IEqual, truth, &[divisor, zero]);
        self.value(Op::Select, kind, &[is_zero, one, divisor])
    }
}

/// Gives small values to about half of the 32-bit specialization constants whose default is zero.
pub fn specialised(module: &[u32], seed: u64) -> Vec<u32> {
    let (mut out, mut rng) = (module[..5].to_vec(), Rng::with_seed(seed));
    let (mut floats, mut settable) = (HashSet::new(), HashSet::new());
    for (op, words) in operations(module) {
        let mut words = words.to_vec();
        match (op, &words[..]) {
            (Op::TypeFloat, &[id, ..]) => _ = floats.insert(id),
            (Op::Decorate, &[id, kind, _]) if kind == Decoration::SpecId as u32 => _ = settable.insert(id),
            (Op::SpecConstant, &[kind, id, 0]) if settable.contains(&id) && rng.bool() => {
                words[2] = if floats.contains(&kind) { 0.5f32.to_bits() } else { rng.u32(1..5) };
            }
            _ => {}
        }
        push(&mut out, op, &words);
    }
    out
}
