//! The types that each arithmetic operation takes and gives.

use kiln_engine::ir::{Op, Type};

/// Where an operand's type comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    /// The result's type.
    Result,
    /// The type that all operands of this role share.
    Source,
    Bool,
    Word,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Signature {
    /// Empty for `select`, which takes any type.
    pub results: &'static [Type],
    /// Empty where no operand has the role `Source`.
    pub sources: &'static [Type],
    pub roles: [Role; 3],
}

static SIGNATURES: [Signature; Op::ALL.len()] = {
    let (mut table, mut index) = ([Signature::work_out(Op::Undef); Op::ALL.len()], 0);
    while index < table.len() {
        table[index] = Signature::work_out(Op::ALL[index]);
        index += 1;
    }
    table
};

impl Signature {
    #[inline]
    pub(crate) fn of(op: Op) -> &'static Signature {
        &SIGNATURES[op as usize]
    }

    const fn work_out(op: Op) -> Signature {
        use Op::*;
        const BOOL: &[Type] = &[Type::BOOL];
        const WORD: &[Type] = &[Type::B32];
        const INT: &[Type] = &[Type::B32, Type::B64];
        const NARROW: &[Type] = &[Type::B16, Type::B32];
        const FLOAT: &[Type] = &[Type::B16, Type::B32, Type::B64];
        let (results, sources): (&[Type], &[Type]) = match op {
            Select => (&[], &[]),
            And | Or | Xor | Not => (&[Type::BOOL, Type::B32, Type::B64], &[]),
            UAddSat | USubSat | IAddSat | SDot4 | UDot4 | SUDot4 | UBitExtract | IBitExtract | BitSelect => (WORD, &[]),
            BitCount | FindLsb | UFindMsb | IFindMsb => (WORD, INT),
            IEq | INe | ILt | IGe | ULt | UGe => (BOOL, INT),
            FEq | FNeu | FNe | FLt | FGe => (BOOL, FLOAT),
            FExp2 | FLog2 | FPow | FSin | FCos => (NARROW, &[]),
            FrexpExponent => (WORD, FLOAT),
            FToF => (FLOAT, FLOAT),
            FToHalfEven | FToHalfZero => (&[Type::B16], INT),
            FToI | FToU => (INT, FLOAT),
            IToF | UToF => (FLOAT, INT),
            Low | High => (NARROW, INT),
            Pack => (INT, NARROW),
            _ if op as u8 >= FAdd as u8 => (FLOAT, &[]),
            _ => (INT, &[]),
        };
        let roles = match op {
            Select => [Role::Bool, Role::Result, Role::Result],
            Shl | UShr | IShr | FLdexp => [Role::Result, Role::Word, Role::Word],
            _ if sources.is_empty() => [Role::Result; 3],
            _ => [Role::Source; 3],
        };
        Signature { results, sources, roles }
    }

    #[inline]
    pub(crate) fn operand_type(&self, index: usize, result: Type, source: Type) -> Type {
        match self.roles[index] {
            Role::Result => result,
            Role::Source => source,
            Role::Bool => Type::BOOL,
            Role::Word => Type::B32,
        }
    }
}

/// Whether `op` exists with this result and first operand.
pub(crate) fn is_well_typed(op: Op, result: Type, first: Type) -> bool {
    let signature = Signature::of(op);
    let allows = |types: &[Type], ty| types.is_empty() || types.contains(&ty);
    let related = match op {
        Op::Low | Op::High => first.halves == result.halves.wrapping_mul(2),
        Op::Pack => result.halves == first.halves.wrapping_mul(2),
        Op::FToF => result != first,
        _ => first == signature.operand_type(0, result, first),
    };
    related && allows(signature.results, result) && allows(signature.sources, first)
}
