//! Integer, Boolean and vector expressions. One that is `uniform` has the same value in all invocations.

use super::{Generator, Role, apply, builtin, convert, number, resize, select, test, with_constant};
use crate::ops::Op::{self, *};
use crate::program::{Builtin, Expr, Node, Space};
use crate::types::{Scalar, Ty, U32};

const COMPARISONS: [Op; 10] = [Equal, NotEqual, ULess, UAtMost, UGreater, UAtLeast, SLess, SAtMost, SGreater, SAtLeast];

impl Generator {
    /// A value that a variable may hold.
    pub(super) fn expression(&mut self, ty: Ty, depth: u32, uniform: bool) -> Expr {
        let uniform = uniform || self.chance(8);
        if depth == 0 || self.chance(15) {
            return self.leaf(ty, uniform);
        }
        let depth = depth - 1;
        match self.rng.u32(..100) {
            0..8 => {
                let condition = self.expression(ty.of(Scalar::Bool), depth, uniform);
                let [then, otherwise] = self.several(ty, depth, uniform);
                select(condition, then, otherwise)
            }
            roll if roll < 8 + self.vectors / 3 => self.rearrange(ty, depth, uniform),
            _ if ty.0 == Scalar::Bool => self.condition(ty, depth, uniform),
            _ if ty.0.is_integer() => self.integer(ty, depth, uniform),
            _ if self.program.strict_floats => self.strict_float(ty, depth, uniform),
            _ => self.tame_float(ty, depth + 1, uniform),
        }
    }

    /// Operands are sometimes the same, as many algebraic rules need.
    pub(super) fn several<const N: usize>(&mut self, ty: Ty, depth: u32, uniform: bool) -> [Expr; N] {
        let mut operands = [(); N].map(|()| self.expression(ty, depth, uniform));
        if self.chance(12) {
            let first = &operands[0];
            let parts = std::iter::once(first).chain(&first.args).filter(|part| part.ty == ty);
            if let Some(part) = self.rng.choice(parts.collect::<Vec<_>>()).filter(|_| !ty.0.is_float()) {
                operands[N - 1] = part.clone();
            }
        }
        operands
    }

    pub(super) fn constant(&mut self, ty: Ty) -> Expr {
        let bits = [(); 4].map(|()| ty.0.sample(self.program.strict_floats, &mut self.rng));
        if ty.1 == 1 || self.chance(50) { Expr::splat(ty, bits[0]) } else { Expr::new(ty, Node::Constant(bits), []) }
    }

    pub(super) fn leaf(&mut self, ty: Ty, uniform: bool) -> Expr {
        let roll = self.rng.u32(..100);
        if roll < if ty.0 == Scalar::Bool { 3 } else { 18 } {
            return self.constant(ty);
        }
        if roll < 26 && ty == U32 {
            return self.system_value(uniform);
        }
        let wants_register = roll > 55;
        let fits = |space, role| match role {
            _ if wants_register && !matches!(space, Space::Local(_) | Space::Private) => false,
            Role::Total(_) => false,
            Role::Uniform | Role::Fixed => true,
            _ => !uniform,
        };
        let found =
            self.find(|variable, role| variable.ty.0 == ty.0 && variable.ty.1 >= ty.1 && fits(variable.space, role));
        let Some((name, role)) =
            found.or_else(|| self.find(|variable, role| variable.ty.0 == ty.0 && role == Role::Fixed))
        else {
            if ty.0 != Scalar::Bool {
                return self.constant(ty);
            }
            let [value, limit] = [self.leaf(ty.of(Scalar::U32), uniform), self.constant(ty.of(Scalar::U32))];
            return test(self.pick(&COMPARISONS), [value, limit]);
        };
        let mut whole = self.element(name, role, 1, uniform);
        let count = whole.ty.1;
        match ty.1 {
            wanted if wanted == count => whole,
            1 => {
                whole.args.push(self.component_index(count, uniform));
                Expr { ty, ..whole }
            }
            wanted if count == 1 => Expr::new(ty, Node::Construct, vec![whole; wanted]),
            _ => self.swizzle(ty, vec![whole]),
        }
    }

    pub(super) fn component_index(&mut self, count: usize, uniform: bool) -> Expr {
        if self.chance(85) { number(self.rng.usize(..count)) } else { self.below(count, 0, uniform) }
    }

    /// A variable, or an element of it that may be read.
    pub(super) fn element(&mut self, name: usize, role: Role, depth: u32, uniform: bool) -> Expr {
        let Some(length) = self.program.variables[name].length else { return self.at(name, []) };
        let limit = if let Role::Slots(slots) = role { slots } else { length };
        let index = if self.chance(30) { number(self.rng.usize(..limit)) } else { self.below(limit, depth, uniform) };
        if let Role::Slots(slots) = role { self.slot(name, slots, index) } else { self.at(name, [index]) }
    }

    /// A number less than `limit`. Leaves call this, so it must seldom recurse.
    pub(super) fn below(&mut self, limit: usize, depth: u32, uniform: bool) -> Expr {
        let is_plain = |space| matches!(space, Space::Local(_) | Space::Private | Space::Push);
        let known = self.find(|variable, role| {
            let is_allowed = !uniform || matches!(role, Role::Uniform | Role::Fixed);
            variable.ty == U32 && variable.length.is_none() && is_plain(variable.space) && is_allowed
        });
        let value = match known {
            _ if self.chance(15 * depth) => self.expression(U32, depth, uniform),
            Some((name, _)) if self.chance(70) => self.at(name, []),
            _ => self.system_value(uniform),
        };
        // A constant offset lets neighbouring accesses combine.
        let offset = if limit > 4 && self.chance(40) { self.rng.usize(..4) } else { 0 };
        let room = if offset == 0 { limit } else { limit - 3 } as u64;
        let low_bits = (1 << room.ilog2()) - 1;
        let index = match self.rng.u32(..13) {
            // The constant of a sum must not become an offset where the other term is negative.
            10 => with_constant(Add, with_constant(Or, value, !low_bits), low_bits + 1),
            11 => apply(Sub, [number(room as usize - 1), with_constant(And, value, low_bits)]),
            12 => with_constant(Sub, with_constant(UMax, with_constant(UMin, value, room + 1), 2), 2),
            0 => with_constant(UMin, value, room - 1),
            1..4 => with_constant(UMod, value, room),
            _ if room == 3 => with_constant(UMod, value, room),
            _ => with_constant(And, value, low_bits),
        };
        if offset == 0 { index } else { with_constant(Add, index, offset as u64) }
    }

    fn system_value(&mut self, uniform: bool) -> Expr {
        use Builtin::*;
        let value = builtin(match () {
            _ if uniform => self.pick(&[GroupId, GroupCount]),
            _ if self.has_subgroups && self.chance(30) => self.pick(&[Lane, Lane, SubgroupId, SubgroupSize]),
            _ => self.pick(&[LocalIndex, LocalIndex, LocalId, GlobalId]),
        });
        if value.ty == U32 { value } else { Expr::new(U32, Node::Swizzle([self.pick(&[0, 0, 0, 1, 2]); 4]), [value]) }
    }

    pub(super) fn swizzle(&mut self, ty: Ty, sources: Vec<Expr>) -> Expr {
        let available: usize = sources.iter().map(|source| source.ty.1).sum();
        Expr::new(ty, Node::Swizzle([(); 4].map(|()| self.rng.usize(..available))), sources)
    }

    fn rearrange(&mut self, ty: Ty, depth: u32, uniform: bool) -> Expr {
        let source = Ty(ty.0, self.rng.usize(2..=4));
        match self.rng.u32(..3) {
            0 if ty.1 == 1 => Expr::new(
                ty,
                Node::Extract,
                [self.expression(source, depth, uniform), self.below(source.1, 0, uniform)],
            ),
            0 | 1 if ty.1 > 1 => {
                let first = self.rng.usize(1..ty.1);
                let parts = [first, ty.1 - first].map(|count| self.expression(Ty(ty.0, count), depth, uniform));
                Expr::new(ty, Node::Construct, parts)
            }
            _ => {
                let sources = (0..ty.1.min(2)).map(|_| self.expression(source, depth, uniform)).collect();
                self.swizzle(ty, sources)
            }
        }
    }

    fn condition(&mut self, ty: Ty, depth: u32, uniform: bool) -> Expr {
        let integer = ty.of(self.integer_scalar());
        match (self.rng.u32(..20), self.scalar(Scalar::is_float)) {
            (0..4, _) => {
                apply(self.pick(&[Both, Both, Either, Either, Same, Differ]), self.several::<2>(ty, depth, uniform))
            }
            (4..6, _) => apply(Invert, self.several::<1>(ty, depth, uniform)),
            (6, _) if ty.1 == 1 && self.vectors != 0 => {
                let (node, count) = (if self.rng.bool() { Node::Any } else { Node::All }, self.rng.usize(2..=4));
                Expr::new(ty, node, [self.expression(Ty(Scalar::Bool, count), depth, uniform)])
            }
            (7..12, Some(float)) => self.float_condition(ty.of(float), depth, uniform),
            (7..15, _) => {
                let mask = self.pick(&[1, 1, 2, 3, 4, 7, 32]);
                let bits = with_constant(And, self.expression(integer, depth, uniform), mask);
                test(self.pick(&[Equal, NotEqual]), [bits, Expr::splat(integer, self.rng.u64(..) & mask)])
            }
            _ => test(self.pick(&COMPARISONS), self.several::<2>(integer, depth, uniform)),
        }
    }

    fn integer(&mut self, ty: Ty, depth: u32, uniform: bool) -> Expr {
        let (bits, other) = (u64::from(ty.0.bits()), ty.of(self.integer_scalar()));
        match (self.rng.u32(..100), self.scalar(Scalar::is_float)) {
            (0..12, _) => {
                let (value, amount) = (self.expression(ty, depth, uniform), self.pick(&[ty, other]));
                let amount = match self.rng.u32(..10) {
                    0..4 => Expr::splat(amount, self.rng.u64(..bits)),
                    4..7 => Expr::splat(amount, self.pick(&[1, 8, 16, 24, 32, 63]) % bits),
                    _ => with_constant(And, self.expression(amount, depth, uniform), bits - 1),
                };
                apply(self.pick(&[Shl, Shr, Sar]), [value, amount])
            }
            (12..15, _) => {
                let divisor = if self.chance(70) { self.constant(ty) } else { self.leaf(ty, uniform) };
                let is_unsafe = test(ULess, [with_constant(Add, divisor.clone(), 1), Expr::splat(ty, 2)]);
                let divisor = select(is_unsafe, Expr::splat(ty, 7), divisor);
                apply(self.pick(&[UDiv, UMod, SDiv, SRem, SMod]), [self.expression(ty, depth, uniform), divisor])
            }
            (15..21, _) => {
                apply(self.pick(&[Not, Not, Negate, Negate, SAbs, SSign]), self.several::<1>(ty, depth, uniform))
            }
            (21..36, _) if other != ty => {
                convert(self.pick(&[UConvert, SConvert]), ty.0, self.several::<1>(other, depth, uniform))
            }
            (36..44, Some(float)) => self.float_to_integer(ty, float, depth, uniform),
            (44..49, _) => self.repack(ty, depth, uniform),
            (49..52, _) => {
                let (condition, yes) =
                    (self.expression(ty.of(Scalar::Bool), depth, uniform), self.pick(&[1, u64::MAX]));
                select(condition, Expr::splat(ty, yes), Expr::splat(ty, 0))
            }
            (52..62, _) if bits == 32 => self.word_operation(ty, depth, uniform),
            (62..72, _) => {
                let op = self.pick(&[Add, Mul, And, And, Or, Xor, UMin, SMin, SMax]);
                apply(op, [self.expression(ty, depth, uniform), self.constant(ty)])
            }
            _ => {
                let op =
                    self.pick(&[Add, Add, Add, Add, Sub, Sub, Mul, Mul, And, Or, Xor, Xor, UMin, UMax, SMin, SMax]);
                apply(op, self.several::<2>(ty, depth, uniform))
            }
        }
    }

    /// Those that Vulkan has only for 32 bits.
    fn word_operation(&mut self, ty: Ty, depth: u32, uniform: bool) -> Expr {
        let [first, second] = self.several(ty, depth, uniform);
        match self.rng.u32(..4) {
            0 => apply(self.pick(&[BitCount, BitReverse, FindLsb, FindUMsb, FindSMsb]), [first]),
            _ if ty.1 > 1 || self.chance(35) => apply(self.pick(&[UMulHigh, SMulHigh, Carry, Borrow]), [first, second]),
            kind => {
                let width = if self.rng.bool() { self.pick(&[0, 1, 8, 16, 32]) } else { self.rng.usize(..=32) };
                let [offset, count] = match self.rng.u32(..4) {
                    0 => [self.below(33 - width, 0, uniform), self.below(width + 1, 0, uniform)],
                    1 => [number(32 - width), number(width)],
                    _ => [number(self.rng.usize(..=32 - width)), number(width)],
                };
                match kind {
                    1 => apply(Insert, [first, second, offset, count]),
                    _ => apply(self.pick(&[UField, SField]), [first, offset, count]),
                }
            }
        }
    }

    /// The same bits, taken from a value with components of another width or type.
    fn repack(&mut self, ty: Ty, depth: u32, uniform: bool) -> Expr {
        let bits = ty.0.bits() as usize * ty.1;
        let count = |scalar: Scalar| bits / scalar.bits() as usize;
        let fits = |scalar: Scalar| (1..=4).contains(&count(scalar)) && bits.is_multiple_of(scalar.bits() as usize);
        let Some(scalar) = self.scalar(|scalar| scalar != Scalar::Bool && scalar != ty.0 && fits(scalar)) else {
            let other = ty.of(self.integer_scalar());
            return resize(self.expression(other, depth, uniform), ty.0);
        };
        let source = Ty(scalar, count(scalar));
        let value = match scalar.is_float() {
            true => self.float_with_known_bits(source, depth, uniform),
            false => self.expression(source, depth, uniform),
        };
        Expr::new(ty, Node::Bitcast, [value])
    }
}
