//! Expressions, memory accesses and subgroup operations.

use super::{GLSL, Id, Module, encode};
use crate::ops::{Encoding, Op as Operation};
use crate::program::{Collective, Expr, Node, Source, Space, Span};
use crate::types::{Scalar, Ty, U64};
use spirv::{Decoration, GlslStd450Op, GroupOperation, MemoryAccess, Op, Scope, StorageClass};

impl Module<'_> {
    pub(super) fn emit(&mut self, op: Op, operands: &[u32]) {
        encode(&mut self.body.code, op, operands);
    }

    pub(super) fn typed(&mut self, op: Op, ty: Id, operands: &[u32]) -> Id {
        let id = self.id();
        self.emit(op, &[&[ty, id], operands].concat());
        id
    }

    pub(super) fn value(&mut self, op: Op, ty: Ty, operands: &[u32]) -> Id {
        let ty = self.ty(ty);
        self.typed(op, ty, operands)
    }

    pub(super) fn access_chain(&mut self, class: StorageClass, ty: Ty, chain: &[Id]) -> Id {
        let ty = self.ty(ty);
        let pointer = self.pointer(class, ty);
        if chain.len() == 1 { chain[0] } else { self.typed(Op::AccessChain, pointer, chain) }
    }

    /// Whether a variable is an SSA value, and has no memory.
    pub(super) fn is_ssa(&self, name: usize) -> bool {
        let variable = self.program.variables[name];
        self.program.phi_form && matches!(variable.space, Space::Local(_)) && variable.length.is_none()
    }

    /// An SSA variable's value, where zero is undefined.
    pub(super) fn or_undefined(&mut self, name: usize, value: Id) -> Id {
        let ty = self.ty(self.program.variables[name].ty);
        if value == 0 { self.declare(Op::Undef, &[ty]) } else { value }
    }

    /// The pointer to a place, and the memory operands of an access to it.
    fn address(&mut self, place: &Expr) -> (Id, Vec<u32>) {
        let (name, mut chain) = (place.variable(), self.root(place.variable()));
        chain.extend(place.args.iter().map(|index| self.expression(index)));
        let class = self.class(self.program.variables[name].space);
        let mut operands = Vec::new();
        if class == StorageClass::PhysicalStorageBuffer {
            let scalars = if self.program.scalar_layout { 1 } else { place.ty.1.next_power_of_two() };
            operands = vec![MemoryAccess::ALIGNED.bits(), (place.ty.0.bytes() * scalars).min(16) as u32];
        }
        (self.access_chain(class, place.ty, &chain), operands)
    }

    fn load(&mut self, place: &Expr) -> Id {
        let name = place.variable();
        if !self.is_ssa(name) {
            let (pointer, operands) = self.address(place);
            return self.value(Op::Load, place.ty, &[vec![pointer], operands].concat());
        }
        let whole = self.or_undefined(name, self.body.values[name]);
        match place.args.first() {
            None => whole,
            Some(Expr { node: Node::Constant([index, ..]), .. }) => {
                self.value(Op::CompositeExtract, place.ty, &[whole, *index as u32])
            }
            Some(index) => {
                let index = self.expression(index);
                self.value(Op::VectorExtractDynamic, place.ty, &[whole, index])
            }
        }
    }

    pub(super) fn store(&mut self, place: &Expr, value: Id) {
        let name = place.variable();
        if !self.is_ssa(name) {
            let (pointer, operands) = self.address(place);
            return self.emit(Op::Store, &[vec![pointer, value], operands].concat());
        }
        let (ty, whole) = (self.program.variables[name].ty, self.or_undefined(name, self.body.values[name]));
        self.body.values[name] = match place.args.first() {
            None => value,
            Some(Expr { node: Node::Constant([index, ..]), .. }) => {
                self.value(Op::CompositeInsert, ty, &[value, whole, *index as u32])
            }
            Some(index) => {
                let index = self.expression(index);
                self.value(Op::VectorInsertDynamic, ty, &[whole, value, index])
            }
        };
    }

    pub(super) fn expression(&mut self, expr: &Expr) -> Id {
        let ty = expr.ty;
        if let Node::Variable(_) = expr.node {
            return self.load(expr);
        }
        let args: Vec<_> = expr.args.iter().map(|arg| self.expression(arg)).collect();
        let op = match expr.node {
            Node::Constant(bits) => return self.constant(ty, &bits),
            Node::Builtin(builtin) => return self.builtin(builtin, ty),
            Node::Apply(operation) => return self.apply(operation, ty, &args),
            Node::Swizzle([pick, ..]) if ty.1 == 1 => {
                return self.value(Op::CompositeExtract, ty, &[args[0], pick as u32]);
            }
            Node::Swizzle(picks) => {
                let picks = picks.map(|pick| pick as u32);
                return self.value(Op::VectorShuffle, ty, &[&[args[0], args[args.len() - 1]], &picks[..ty.1]].concat());
            }
            Node::PackHalves => {
                return self.value(Op::ExtInst, ty, &[GLSL, GlslStd450Op::PackHalf2x16 as u32, args[0]]);
            }
            Node::UnpackHalves => {
                return self.value(Op::ExtInst, ty, &[GLSL, GlslStd450Op::UnpackHalf2x16 as u32, args[0]]);
            }
            Node::Construct => Op::CompositeConstruct,
            Node::Extract => Op::VectorExtractDynamic,
            Node::Bitcast => Op::Bitcast,
            Node::Dot => Op::Dot,
            Node::Any => Op::Any,
            Node::All => Op::All,
            Node::Variable(_) => unreachable!("it is loaded above"),
        };
        self.value(op, ty, &args)
    }

    fn apply(&mut self, operation: Operation, ty: Ty, args: &[Id]) -> Id {
        let id = match operation.encoding() {
            Encoding::Core(op) => self.value(op, ty, args),
            Encoding::Glsl(op) => self.value(Op::ExtInst, ty, &[&[GLSL, op as u32], args].concat()),
            Encoding::Second(op) => {
                let member = self.ty(ty);
                let pair = self.declare(Op::TypeStruct, &[member, member]);
                let both = self.typed(op, pair, args);
                self.value(Op::CompositeExtract, ty, &[both, 1])
            }
        };
        if self.program.strict_floats && matches!(operation, Operation::FAdd | Operation::FSub | Operation::FMul) {
            self.decorate(id, Decoration::NoContraction, &[]);
        }
        id
    }

    pub(super) fn atomic(&mut self, operation: Option<Operation>, args: &[Expr]) {
        let op = match operation {
            None if args.len() == 4 => Op::AtomicCompareExchange,
            None => Op::AtomicExchange,
            Some(Operation::Add) => Op::AtomicIAdd,
            Some(Operation::Sub) => Op::AtomicISub,
            Some(Operation::And) => Op::AtomicAnd,
            Some(Operation::Or) => Op::AtomicOr,
            Some(Operation::Xor) => Op::AtomicXor,
            Some(Operation::UMin) => Op::AtomicUMin,
            Some(Operation::UMax) => Op::AtomicUMax,
            Some(Operation::SMin) => Op::AtomicSMin,
            Some(Operation::SMax) => Op::AtomicSMax,
            Some(other) => panic!("{other:?} has no atomic form"),
        };
        let (scope, relaxed) = (self.number(Scope::Device as usize), self.number(0));
        let mut operands = vec![self.address(&args[0]).0, scope, relaxed];
        operands.extend(args.get(3).map(|_| relaxed));
        operands.extend([args.get(1), args.get(3)].into_iter().flatten().map(|arg| self.expression(arg)));
        let old = self.value(op, args[0].ty, &operands);
        args.get(2).into_iter().for_each(|place| self.store(place, old));
    }

    pub(super) fn collective(&mut self, collective: Collective, args: &[Expr]) -> Id {
        let (ty, scope, value) = (args[0].ty, self.number(Scope::Subgroup as usize), self.expression(&args[1]));
        let group_operation = |span| match span {
            Span::All => GroupOperation::Reduce,
            Span::Inclusive => GroupOperation::InclusiveScan,
            Span::Exclusive => GroupOperation::ExclusiveScan,
            Span::Cluster(_) => GroupOperation::ClusteredReduce,
        } as u32;
        let mut ballot = || self.value(Op::GroupNonUniformBallot, Ty(Scalar::U32, 4), &[scope, value]);
        let (op, operands) = match collective {
            Collective::Elect => (Op::GroupNonUniformElect, vec![]),
            Collective::All => (Op::GroupNonUniformAll, vec![value]),
            Collective::Any => (Op::GroupNonUniformAny, vec![value]),
            Collective::AllEqual => (Op::GroupNonUniformAllEqual, vec![value]),
            Collective::First => (Op::GroupNonUniformBroadcastFirst, vec![value]),
            Collective::Ballot => {
                let words = ballot();
                let low = self.value(Op::VectorShuffle, Ty(Scalar::U32, 2), &[words, words, 0, 1]);
                return self.value(Op::Bitcast, U64, &[low]);
            }
            Collective::Count(span) => (Op::GroupNonUniformBallotBitCount, vec![group_operation(span), ballot()]),
            Collective::Reduce(operation, span) => {
                let cluster = if let Span::Cluster(size) = span { vec![self.number(size)] } else { vec![] };
                (reduction(operation), [vec![group_operation(span), value], cluster].concat())
            }
            Collective::Read(source) => {
                let op = match source {
                    Source::Shuffle => Op::GroupNonUniformShuffle,
                    Source::Xor => Op::GroupNonUniformShuffleXor,
                    Source::Up => Op::GroupNonUniformShuffleUp,
                    Source::Down => Op::GroupNonUniformShuffleDown,
                    Source::Broadcast => Op::GroupNonUniformBroadcast,
                    Source::QuadBroadcast => Op::GroupNonUniformQuadBroadcast,
                    Source::QuadSwap => Op::GroupNonUniformQuadSwap,
                };
                (op, vec![value, self.expression(&args[2])])
            }
        };
        self.value(op, ty, &[vec![scope], operands].concat())
    }
}

fn reduction(operation: Operation) -> Op {
    match operation {
        Operation::Add => Op::GroupNonUniformIAdd,
        Operation::Mul => Op::GroupNonUniformIMul,
        Operation::And => Op::GroupNonUniformBitwiseAnd,
        Operation::Or => Op::GroupNonUniformBitwiseOr,
        Operation::Xor => Op::GroupNonUniformBitwiseXor,
        Operation::UMin => Op::GroupNonUniformUMin,
        Operation::UMax => Op::GroupNonUniformUMax,
        Operation::SMin => Op::GroupNonUniformSMin,
        Operation::SMax => Op::GroupNonUniformSMax,
        Operation::Both => Op::GroupNonUniformLogicalAnd,
        Operation::Either => Op::GroupNonUniformLogicalOr,
        Operation::Differ => Op::GroupNonUniformLogicalXor,
        Operation::FAdd => Op::GroupNonUniformFAdd,
        Operation::FMin => Op::GroupNonUniformFMin,
        Operation::FMax => Op::GroupNonUniformFMax,
        other => panic!("{other:?} is no reduction"),
    }
}
