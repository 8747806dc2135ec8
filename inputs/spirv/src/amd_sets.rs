//! AMD's extended instruction sets, in terms that every target has.

use crate::importer::Importer;
use crate::math::{Floats, Integers, resize};
use crate::module::{Instruction, Kind};
use crate::subgroup::{has_bit, move_between_lanes};
use crate::types::Scalar;
use kiln_engine::ir::{Builtin, Op, Type};
use kiln_engine::store::NewInst;
use kiln_engine::{Result, Value};
use kiln_passes::build::Builder;

/// The word of the first argument.
const FIRST: usize = 4;

/// The minimum and maximum of floats, unsigned and signed integers, in the order of the functions' numbers.
const EXTREMES: [(Op, Op, Option<Integers>); 3] = [
    (Op::FMin, Op::FMax, None),
    (Op::UMin, Op::UMax, Some(Integers::Unsigned)),
    (Op::IMin, Op::IMax, Some(Integers::Signed)),
];

/// `rank` is 0 for the least, 1 for the greatest and 2 for the median.
fn pick(ir: &mut Builder<'_>, rank: u32, (min, max): (Op, Op), [a, b, c]: [Value; 3]) -> Value {
    let op = if rank == 0 { min } else { max };
    let of_two = ir.binary(op, a, b);
    if rank < 2 {
        return ir.binary(op, of_two, c);
    }
    let (lesser, capped) = (ir.binary(min, a, b), ir.binary(min, of_two, c));
    ir.binary(max, lesser, capped)
}

/// The face that a direction meets, and the coordinates on it. Of equal axes, the later one counts.
fn cube_face(ir: &mut Builder<'_>, [x, y, z]: [Value; 3]) -> [Value; 3] {
    let [size_x, size_y, size_z] = [x, y, z].map(|axis| ir.unary(Op::FAbs, axis));
    let size_xy = ir.binary(Op::FMax, size_x, size_y);
    let (is_y, is_z) = (ir.compare(Op::FGe, size_y, size_x), ir.compare(Op::FGe, size_z, size_xy));
    let by_axis = |ir: &mut Builder<'_>, [of_x, of_y, of_z]: [Value; 3]| {
        let earlier = ir.select(is_y, of_y, of_x);
        ir.select(is_z, of_z, earlier)
    };
    let major = by_axis(ir, [x, y, z]);
    let is_negative = ir.is_below(major, 0.0);
    let [minus_x, minus_y, minus_z] = [x, y, z].map(|axis| ir.unary(Op::FNeg, axis));
    let number = |ir: &mut Builder<'_>, face: u8| ir.like(x, face.into());
    let positive = [[0, 2, 4].map(|face| number(ir, face)), [minus_z, x, x], [minus_y, z, minus_y]];
    let negative = [[1, 3, 5].map(|face| number(ir, face)), [z, x, minus_x], [minus_y, minus_z, minus_y]];
    let [face, s, t] = [0, 1, 2].map(|part| {
        let choices = [0, 1, 2].map(|axis| ir.select(is_negative, negative[part][axis], positive[part][axis]));
        by_axis(ir, choices)
    });
    let (size, half) = (ir.unary(Op::FAbs, major), ir.like(x, 0.5));
    let scale = ir.binary(Op::FDiv, half, size);
    [face, ir.mad(s, scale, half), ir.mad(t, scale, half)]
}

impl Importer<'_> {
    #[inline(never)]
    pub fn amd_instruction(&mut self, inst: Instruction<'_>, set: Kind) -> Result<()> {
        match (set, inst.word(3)) {
            (Kind::TrinaryInstructions, function @ 1..=9) => self.pick_of_three(inst, function - 1),
            (Kind::BallotInstructions, 1) => self.swizzle_quads(inst),
            (Kind::BallotInstructions, 2) => self.swizzle_by_masks(inst),
            (Kind::BallotInstructions, 3) => self.write_lane(inst),
            (Kind::BallotInstructions, 4) => {
                let (mask, scalar) = self.integer(inst.word(FIRST))?;
                let mask = resize(&mut self.ir, mask, scalar, Scalar::I64, false);
                let count = self.ir.value(Op::CountLowerLanes, Type::B32, &[mask]);
                self.define(inst, &[count])
            }
            (Kind::GcnInstructions, function @ (1 | 2)) => {
                let direction = self.vector_of(inst.word(FIRST), Scalar::F32, 3)?;
                let found = cube_face(&mut self.ir, [direction[0], direction[1], direction[2]]);
                self.define(inst, if function == 1 { &found[..1] } else { &found[1..] })
            }
            (Kind::GcnInstructions, 3) => Err(unsupported!("the shader clock (TimeAMD)")),
            _ => Err(invalid!("no function of the instruction set has this number")),
        }
    }

    fn pick_of_three(&mut self, inst: Instruction<'_>, index: u32) -> Result<()> {
        let (min, max, kind) = EXTREMES[index as usize % 3];
        let Some(kind) = kind else {
            return self.map_floats(inst, FIRST, |ir, three| pick(ir, index / 3, (min, max), three));
        };
        let shape = self.integer_shape(inst)?;
        let operands = self.runs_like(inst, FIRST, shape)?;
        self.map(inst, shape, operands, |ir, three| {
            let three = three.map(|value| kind.operand(ir, value, shape.scalar));
            let picked = pick(ir, index / 3, (min, max), three);
            kind.result(ir, picked, shape.scalar)
        })
    }

    /// The components of a swizzle's constant pattern, each below `limit`.
    fn pattern<const N: usize>(&mut self, inst: Instruction<'_>, limit: u32) -> Result<[u32; N]> {
        let vector = self.vector_of(inst.word(FIRST + 1), Scalar::I32, N)?;
        let parts = std::array::from_fn(|index| self.ir.as_constant(vector[index]).map_or(limit, |bits| bits as u32));
        ensure!(parts.iter().all(|&part| part < limit), "the pattern is not made of constants below {limit}");
        Ok(parts)
    }

    fn swizzle_quads(&mut self, inst: Instruction<'_>) -> Result<()> {
        let pattern = self.pattern::<4>(inst, 4)?.iter().rev().fold(0, |pattern, lane| pattern << 2 | lane);
        let (own, ir) = (self.system_value(Builtin::LaneId, 0), &mut self.ir);
        let (within_quad, table, width) = (ir.uint(3), ir.uint(pattern * 0x0101_0101), ir.uint(2));
        let place = ir.with_uint(Op::Shl, own, 1);
        let offset = ir.ternary(Op::UBitExtract, table, place, width);
        let source = ir.ternary(Op::BitSelect, within_quad, offset, own);
        self.swizzle(inst, NewInst::from(Op::QuadSwizzle).with(u64::from(pattern)), source)
    }

    fn swizzle_by_masks(&mut self, inst: Instruction<'_>) -> Result<()> {
        let [and, or, xor] = self.pattern(inst, 32)?;
        let own = self.system_value(Builtin::LaneId, 0);
        // Lanes stay within their half of the subgroup.
        let steps = [(Op::And, and | !31), (Op::Or, or), (Op::Xor, xor)];
        let source = steps.into_iter().fold(own, |lane, (op, mask)| self.ir.with_uint(op, lane, mask));
        self.swizzle(inst, Op::Shuffle.into(), source)
    }

    /// Defines the result as the operand in the lane `source`, or as zero where that lane is inactive.
    fn swizzle(&mut self, inst: Instruction<'_>, movement: NewInst, source: Value) -> Result<()> {
        let (data, ir) = (self.vector(inst.word(FIRST))?, &mut self.ir);
        // This comes first, so that it sees the helper lanes that the movement keeps running.
        let all = ir.boolean(true);
        let active = ir.value(Op::Ballot, Type::B64, &[all]);
        let is_active = has_bit(ir, active, source);
        let moved = move_between_lanes(ir, data, movement, (movement.opcode.op == Op::Shuffle).then_some(source));
        let zero = ir.constant(data.scalar.ir(), 0);
        let result = moved.map(|value| ir.select(is_active, value, zero));
        self.define(inst, &result)
    }

    fn write_lane(&mut self, inst: Instruction<'_>) -> Result<()> {
        let shape = self.shape(inst)?;
        let (kept, written) =
            (self.vector_like(inst.word(FIRST), shape)?, self.vector_like(inst.word(FIRST + 1), shape)?);
        let (lane, own) = (self.uint(inst.word(FIRST + 2))?, self.system_value(Builtin::LaneId, 0));
        let is_chosen = self.ir.compare(Op::IEq, own, lane);
        self.define_each(inst, shape, |ir, index| ir.select(is_chosen, written[index], kept[index]))
    }
}
