//! Compute shaders of the shapes that make compilers superlinear, at any size.

use spirv::{Capability, Decoration, ExecutionMode, ExecutionModel, Op, StorageClass};
use std::collections::HashMap;

pub struct Shape {
    pub name: &'static str,
    /// A large size that is still within SPIR-V's limits.
    pub large: u32,
    body: fn(&mut Writer, u32),
}

pub const SHAPES: [Shape; 15] = [
    Shape { name: "straight", large: 20_000, body: straight },
    Shape { name: "branches", large: 5000, body: branches },
    Shape { name: "loops", large: 3000, body: loops },
    Shape { name: "switch", large: 5000, body: switch },
    Shape { name: "nested-ifs", large: 1023, body: nested_ifs },
    Shape { name: "nested-loops", large: 1023, body: nested_loops },
    Shape { name: "calls", large: 3000, body: calls },
    Shape { name: "live-values", large: 10_000, body: live_values },
    Shape { name: "live-across-branches", large: 3000, body: live_across_branches },
    Shape { name: "variables", large: 3000, body: variables },
    Shape { name: "breaks", large: 3000, body: breaks },
    Shape { name: "returns", large: 3000, body: returns },
    Shape { name: "copies", large: 10_000, body: copies },
    Shape { name: "uniform-branches", large: 5000, body: uniform_branches },
    Shape { name: "constant-array", large: 60_000, body: constant_array },
];

fn straight(w: &mut Writer, size: u32) {
    (0..size).for_each(|index| w.work(index));
}

fn branches(w: &mut Writer, size: u32) {
    for index in 0..size {
        let merge = w.begin_if(index);
        w.work(index);
        w.go_to(merge);
    }
}

fn loops(w: &mut Writer, size: u32) {
    for index in 0..size {
        let labels = w.begin_loop(index);
        w.work(index);
        w.end_loop(labels);
    }
}

fn switch(w: &mut Writer, size: u32) {
    let (selector, merge) = (w.state(), w.id());
    let labels: Vec<_> = (0..size).map(|_| w.id()).collect();
    w.emit(Op::SelectionMerge, &[merge, 0]);
    let cases = (0..).zip(&labels).flat_map(|(value, &label)| [value, label]);
    w.emit(Op::Switch, &[selector, merge].into_iter().chain(cases).collect::<Vec<_>>());
    for (index, &label) in (0..).zip(&labels) {
        w.emit(Op::Label, &[label]);
        w.work(index);
        w.emit(Op::Branch, &[merge]);
    }
    w.emit(Op::Label, &[merge]);
}

fn nested_ifs(w: &mut Writer, size: u32) {
    let open = |index| {
        w.work(index);
        w.begin_if(index)
    };
    for (index, merge) in (size..).zip(Vec::from_iter((0..size).map(open)).into_iter().rev()) {
        w.work(index);
        w.go_to(merge);
    }
}

fn nested_loops(w: &mut Writer, size: u32) {
    let open = |index| {
        w.work(index);
        w.begin_loop(index)
    };
    for (index, labels) in (size..).zip(Vec::from_iter((0..size).map(open)).into_iter().rev()) {
        w.work(index);
        w.end_loop(labels);
    }
}

/// Each function calls the next.
fn calls(w: &mut Writer, size: u32) {
    for index in 0..size {
        let callee = w.id();
        w.work(index);
        w.value(Op::FunctionCall, VOID, &[callee]);
        w.work(size + index);
        w.end_function();
        w.begin_function(callee);
    }
}

fn live_values(w: &mut Writer, size: u32) {
    let values: Vec<_> = (0..size).map(|_| w.advance()).collect();
    w.absorb(&values);
}

fn live_across_branches(w: &mut Writer, size: u32) {
    let define = |index| {
        let merge = w.begin_if(index);
        w.work(index);
        w.go_to(merge);
        w.advance()
    };
    let values: Vec<_> = (0..size).map(define).collect();
    w.absorb(&values);
}

/// Each is set in a branch of its own, inside one loop.
fn variables(w: &mut Writer, size: u32) {
    let (labels, zero) = (w.begin_loop(size), w.constant(0));
    let define = |index| {
        let (variable, merge) = (w.id(), w.begin_if(index));
        w.declare(Op::Variable, &[PRIVATE_POINTER, variable, StorageClass::Private as u32, zero]);
        w.work(index);
        let state = w.state();
        w.emit(Op::Store, &[variable, state]);
        w.go_to(merge);
        variable
    };
    let variables: Vec<_> = (0..size).map(define).collect();
    w.end_loop(labels);
    let values: Vec<_> = variables.into_iter().map(|variable| w.value(Op::Load, UINT, &[variable])).collect();
    w.absorb(&values);
}

fn exits(w: &mut Writer, size: u32, op: Op, operands: &[u32]) {
    for index in 0..size {
        let merge = w.begin_if(index);
        w.work(index);
        w.emit(op, operands);
        w.emit(Op::Label, &[merge]);
        w.advance();
    }
}

fn breaks(w: &mut Writer, size: u32) {
    let labels = w.begin_loop(size);
    exits(w, size, Op::Branch, &[labels[2]]);
    w.end_loop(labels);
}

fn returns(w: &mut Writer, size: u32) {
    exits(w, size, Op::Return, &[]);
}

/// Loads and stores at constant places, all of which might combine.
fn copies(w: &mut Writer, size: u32) {
    for index in 0..size {
        let [from, to] = [index, size + index].map(|place| w.constant(place)).map(|place| w.word_at(place));
        let (word, state) = (w.value(Op::Load, UINT, &[from]), w.state());
        let sum = w.value(Op::IAdd, UINT, &[word, state]);
        w.emit(Op::Store, &[to, sum]);
    }
}

fn uniform_branches(w: &mut Writer, size: u32) {
    let zero = w.constant(0);
    w.start_from(zero);
    branches(w, size);
}

fn constant_array(w: &mut Writer, size: u32) {
    let elements: Vec<_> = (0..size).map(|index| w.constant(index.wrapping_mul(0x9e37_79b9))).collect();
    let (length, [array, pointer, contents, table]) = (w.constant(size), [(); 4].map(|()| w.id()));
    w.declare(Op::TypeArray, &[array, UINT, length]);
    w.declare(Op::TypePointer, &[pointer, StorageClass::Private as u32, array]);
    w.declare(Op::ConstantComposite, &[&[array, contents], &elements[..]].concat());
    w.declare(Op::Variable, &[pointer, table, StorageClass::Private as u32, contents]);
    let index = w.state();
    let element = w.value(Op::AccessChain, PRIVATE_POINTER, &[table, index]);
    let element = w.value(Op::Load, UINT, &[element]);
    w.absorb(&[element]);
}

const MAIN: u32 = 1;
const VOID: u32 = 2;
const ACTION: u32 = 3;
const BOOL: u32 = 4;
const UINT: u32 = 5;
const WORDS: u32 = 6;
const BLOCK: u32 = 7;
const BLOCK_POINTER: u32 = 8;
const WORD_POINTER: u32 = 9;
const PRIVATE_POINTER: u32 = 10;
const INPUT_POINTER: u32 = 11;
const BUFFER: u32 = 12;
const INVOCATION: u32 = 13;
/// A word that differs between lanes, and on which all work depends.
const STATE: u32 = 14;

#[derive(Default)]
struct Writer {
    declarations: Vec<u32>,
    code: Vec<u32>,
    constants: HashMap<u32, u32>,
    last_id: u32,
}

fn push(words: &mut Vec<u32>, op: Op, operands: &[u32]) {
    words.push((operands.len() as u32 + 1) << 16 | op as u32);
    words.extend(operands);
}

impl Writer {
    fn id(&mut self) -> u32 {
        self.last_id += 1;
        self.last_id
    }

    fn declare(&mut self, op: Op, operands: &[u32]) {
        push(&mut self.declarations, op, operands);
    }

    fn emit(&mut self, op: Op, operands: &[u32]) {
        push(&mut self.code, op, operands);
    }

    fn value(&mut self, op: Op, ty: u32, operands: &[u32]) -> u32 {
        let id = self.id();
        self.emit(op, &[&[ty, id], operands].concat());
        id
    }

    fn constant(&mut self, number: u32) -> u32 {
        if !self.constants.contains_key(&number) {
            let id = self.id();
            self.declare(Op::Constant, &[UINT, id, number]);
            self.constants.insert(number, id);
        }
        self.constants[&number]
    }

    fn with(&mut self, op: Op, ty: u32, value: u32, number: u32) -> u32 {
        let number = self.constant(number);
        self.value(op, ty, &[value, number])
    }

    fn state(&mut self) -> u32 {
        self.value(Op::Load, UINT, &[STATE])
    }

    fn word_at(&mut self, place: u32) -> u32 {
        let zero = self.constant(0);
        self.value(Op::AccessChain, WORD_POINTER, &[BUFFER, zero, place])
    }

    fn start_from(&mut self, place: u32) {
        let pointer = self.word_at(place);
        let word = self.value(Op::Load, UINT, &[pointer]);
        self.emit(Op::Store, &[STATE, word]);
    }

    /// Stirs the state, and gives its new value.
    fn advance(&mut self) -> u32 {
        let state = self.state();
        let (product, high) = (self.with(Op::IMul, UINT, state, 77), self.with(Op::ShiftRightLogical, UINT, state, 9));
        let next = self.value(Op::BitwiseXor, UINT, &[product, high]);
        self.emit(Op::Store, &[STATE, next]);
        next
    }

    /// Arithmetic and a store that no optimiser can remove or merge.
    fn work(&mut self, index: u32) {
        let value = self.advance();
        let place = self.with(Op::BitwiseXor, UINT, value, index + 1);
        let pointer = self.word_at(place);
        self.emit(Op::Store, &[pointer, value]);
    }

    /// Mixes the values into the state, last first.
    fn absorb(&mut self, values: &[u32]) {
        for &value in values.iter().rev() {
            let state = self.advance();
            let sum = self.value(Op::IAdd, UINT, &[state, value]);
            self.emit(Op::Store, &[STATE, sum]);
        }
    }

    fn condition(&mut self, index: u32) -> u32 {
        let state = self.state();
        self.with(Op::UGreaterThan, BOOL, state, index.wrapping_mul(0x9e37_79b9) | 1)
    }

    fn go_to(&mut self, label: u32) {
        self.emit(Op::Branch, &[label]);
        self.emit(Op::Label, &[label]);
    }

    /// Gives the merge block.
    fn begin_if(&mut self, index: u32) -> u32 {
        let (condition, then, merge) = (self.condition(index), self.id(), self.id());
        self.emit(Op::SelectionMerge, &[merge, 0]);
        self.emit(Op::BranchConditional, &[condition, then, merge]);
        self.emit(Op::Label, &[then]);
        merge
    }

    fn begin_loop(&mut self, index: u32) -> [u32; 3] {
        let [header, body, next, merge] = [(); 4].map(|()| self.id());
        self.go_to(header);
        let condition = self.condition(index);
        self.emit(Op::LoopMerge, &[merge, next, 0]);
        self.emit(Op::BranchConditional, &[condition, body, merge]);
        self.emit(Op::Label, &[body]);
        [header, next, merge]
    }

    fn end_loop(&mut self, [header, next, merge]: [u32; 3]) {
        self.go_to(next);
        self.emit(Op::Branch, &[header]);
        self.emit(Op::Label, &[merge]);
    }

    fn begin_function(&mut self, function: u32) {
        let label = self.id();
        self.emit(Op::Function, &[VOID, function, 0, ACTION]);
        self.emit(Op::Label, &[label]);
    }

    /// Stores the state, so that all that went before counts.
    fn end_function(&mut self) {
        self.work(0);
        self.emit(Op::Return, &[]);
        self.emit(Op::FunctionEnd, &[]);
    }
}

impl Shape {
    pub fn spirv(&self, size: u32) -> Vec<u32> {
        let [buffer, private, input] =
            [StorageClass::StorageBuffer, StorageClass::Private, StorageClass::Input].map(|class| class as u32);
        let start: [(Op, &[u32]); 23] = [
            (Op::Capability, &[Capability::Shader as u32]),
            (Op::MemoryModel, &[0, 1]),
            (Op::EntryPoint, &[ExecutionModel::GLCompute as u32, MAIN, u32::from_le_bytes(*b"main"), 0, INVOCATION]),
            (Op::ExecutionMode, &[MAIN, ExecutionMode::LocalSize as u32, 64, 1, 1]),
            (Op::Decorate, &[WORDS, Decoration::ArrayStride as u32, 4]),
            (Op::Decorate, &[BLOCK, Decoration::Block as u32]),
            (Op::MemberDecorate, &[BLOCK, 0, Decoration::Offset as u32, 0]),
            (Op::Decorate, &[BUFFER, Decoration::DescriptorSet as u32, 0]),
            (Op::Decorate, &[BUFFER, Decoration::Binding as u32, 0]),
            (Op::Decorate, &[INVOCATION, Decoration::BuiltIn as u32, spirv::BuiltIn::LocalInvocationIndex as u32]),
            (Op::TypeVoid, &[VOID]),
            (Op::TypeFunction, &[ACTION, VOID]),
            (Op::TypeBool, &[BOOL]),
            (Op::TypeInt, &[UINT, 32, 0]),
            (Op::TypeRuntimeArray, &[WORDS, UINT]),
            (Op::TypeStruct, &[BLOCK, WORDS]),
            (Op::TypePointer, &[BLOCK_POINTER, buffer, BLOCK]),
            (Op::TypePointer, &[WORD_POINTER, buffer, UINT]),
            (Op::TypePointer, &[PRIVATE_POINTER, private, UINT]),
            (Op::TypePointer, &[INPUT_POINTER, input, UINT]),
            (Op::Variable, &[BLOCK_POINTER, BUFFER, buffer]),
            (Op::Variable, &[INPUT_POINTER, INVOCATION, input]),
            (Op::Variable, &[PRIVATE_POINTER, STATE, private]),
        ];
        let mut writer = Writer { last_id: STATE, ..Writer::default() };
        start.into_iter().for_each(|(op, operands)| writer.declare(op, operands));
        writer.begin_function(MAIN);
        let invocation = writer.value(Op::Load, UINT, &[INVOCATION]);
        writer.start_from(invocation);
        (self.body)(&mut writer, size);
        writer.end_function();
        [&[spirv::MAGIC_NUMBER, 0x1_0300, 0, writer.last_id + 1, 0], &writer.declarations[..], &writer.code].concat()
    }
}
