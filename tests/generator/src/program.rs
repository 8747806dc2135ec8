//! A program as a tree. Expressions have no effects, and all nodes have one shape, so that the shrinker need not know them.

use crate::ops::Op;
use crate::types::Ty;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Program {
    pub workgroup_size: [usize; 3],
    /// Workgroups along x.
    pub groups: usize,
    /// Floats follow IEEE 754, through float controls and `NoContraction`. Otherwise the compiler has all of Vulkan's
    /// freedom, and the program keeps to numbers that never round.
    pub strict_floats: bool,
    /// The SPIR-V has phis, as after `spirv-opt`, where glslang would write variables.
    pub phi_form: bool,
    /// Buffers are aligned only to their scalars.
    pub scalar_layout: bool,
    /// Storage buffers are reached by their addresses, which are the first 16 bytes of the push constants.
    pub by_address: bool,
    pub variables: Vec<Variable>,
    /// Callees come before their callers, and the last is the entry point.
    pub functions: Vec<Function>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Space {
    Input,
    Output,
    Uniform,
    Push,
    /// A constant array.
    Table,
    Shared,
    Private,
    /// In the function with this index.
    Local(usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Variable {
    pub space: Space,
    pub ty: Ty,
    /// Of an array.
    pub length: Option<usize>,
    /// Gives the first contents of a variable in a buffer or table.
    pub seed: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Function {
    pub parameters: Vec<usize>,
    pub result: Option<Ty>,
    pub body: Vec<Stmt>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Expr {
    pub ty: Ty,
    pub node: Node,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub args: Vec<Expr>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Node {
    Constant([u64; 4]),
    /// The arguments are the index into an array, and then that of a component.
    Variable(usize),
    Builtin(Builtin),
    /// Works on each component.
    Apply(Op),
    /// Picks components out of those of all its arguments.
    Swizzle([usize; 4]),
    Construct,
    /// A vector's component, by an index that is known at run time.
    Extract,
    Bitcast,
    /// Two floats as halves in a word, which they must fit exactly.
    PackHalves,
    UnpackHalves,
    Dot,
    Any,
    All,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Builtin {
    LocalIndex,
    LocalId,
    GlobalId,
    GroupId,
    GroupCount,
    Lane,
    SubgroupId,
    SubgroupSize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stmt {
    pub action: Action,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub args: Vec<Expr>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub blocks: Vec<Vec<Stmt>>,
}

/// Each comment gives the arguments, and then the blocks. A hint is SPIR-V's selection or loop control.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Action {
    /// Place, value.
    Assign,
    /// Condition; then, else.
    If {
        hint: u32,
    },
    /// Condition to go on; body, continuing.
    Loop {
        tests_first: bool,
        hint: u32,
    },
    /// Selector; one block for each case.
    Switch(Vec<Case>),
    /// Leaves the innermost loop, even from a switch.
    Break,
    Continue,
    LeaveSwitch,
    /// The value, if the function has a result.
    Return,
    /// Place for the result, arguments.
    Call(usize),
    Barrier,
    /// Place in memory, value, and optionally a place for the old value. Without an operation it exchanges.
    Atomic(Option<Op>),
    /// Place in memory, value, place for the old value, comparand.
    CompareExchange,
    /// Place for the result, value, and what else the operation needs.
    Subgroup(Collective),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Case {
    pub labels: Vec<u64>,
    pub is_default: bool,
    pub falls_through: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Collective {
    Elect,
    All,
    Any,
    AllEqual,
    /// The first 64 bits.
    Ballot,
    /// The bits set in a ballot.
    Count(Span),
    Reduce(Op, Span),
    First,
    /// Takes the value of the lane that a third argument leads to.
    Read(Source),
}

/// The lanes that go into one lane's result.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Span {
    All,
    Inclusive,
    Exclusive,
    Cluster(usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Source {
    Shuffle,
    Xor,
    Up,
    Down,
    // These take a constant.
    Broadcast,
    QuadBroadcast,
    QuadSwap,
}

impl Program {
    pub fn invocations(&self) -> usize {
        self.workgroup_size.iter().product()
    }

    /// Whether the results may depend on the size of a subgroup.
    pub fn uses_subgroups(&self) -> bool {
        let mut found = false;
        for function in &self.functions {
            walk(&function.body, &mut |stmt| {
                found |= matches!(stmt.action, Action::Subgroup(_)) || stmt.args.iter().any(Expr::uses_subgroups);
            });
        }
        found
    }
}

pub fn walk(block: &[Stmt], visit: &mut impl FnMut(&Stmt)) {
    for stmt in block {
        visit(stmt);
        stmt.blocks.iter().for_each(|inner| walk(inner, visit));
    }
}

impl Variable {
    pub fn scalars(&self) -> usize {
        self.length.unwrap_or(1) * self.ty.1
    }
}

impl Expr {
    pub fn new(ty: Ty, node: Node, args: impl Into<Vec<Expr>>) -> Expr {
        Expr { ty, node, args: args.into() }
    }

    pub fn splat(ty: Ty, bits: u64) -> Expr {
        Expr::new(ty, Node::Constant([bits & ty.0.mask(); 4]), [])
    }

    /// The variable of a place.
    pub fn variable(&self) -> usize {
        let Node::Variable(variable) = self.node else { panic!("{:?} is no place", self.node) };
        variable
    }

    fn uses_subgroups(&self) -> bool {
        matches!(self.node, Node::Builtin(Builtin::Lane | Builtin::SubgroupId | Builtin::SubgroupSize))
            || self.args.iter().any(Expr::uses_subgroups)
    }
}

impl Stmt {
    pub fn new(action: Action, args: impl Into<Vec<Expr>>) -> Stmt {
        Stmt { action, args: args.into(), blocks: Vec::new() }
    }

    /// Whether the statement writes to this argument.
    pub fn writes(&self, index: usize) -> bool {
        match self.action {
            Action::Assign | Action::Call(_) | Action::Subgroup(_) => index == 0,
            Action::Atomic(_) | Action::CompareExchange => index == 0 || index == 2,
            _ => false,
        }
    }
}
