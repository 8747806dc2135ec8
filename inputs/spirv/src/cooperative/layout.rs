//! Which components of a matrix each lane holds, and in which words.
//!
//! A matrix is cut into tiles of 16 x 16. In each, a lane holds a stretch of one *line*: a row of the left factor, or a
//! column of the right factor or the sum. The lane's place in its group of 16 picks the line, and the group the stretch.
//! Where the matrix ends inside a tile, the lanes past its edge repeat the last line or the line's last component.

use crate::math::{from_words, to_words};
use crate::types::{Scalar, Type, TypeRef};
use kiln_engine::Value;
use kiln_engine::ir::{self, Op, TileLayout};
use kiln_passes::build::Builder;
use kiln_passes::lowering::Values;
use spirv::CooperativeMatrixUse as Role;

pub const TILE: u32 = 16;

#[derive(Clone, Copy)]
pub struct Matrix {
    pub component: TypeRef,
    pub role: Role,
    pub lines: u32,
    pub line_length: u32,
    layout: TileLayout,
    /// Of 16 lanes, in a subgroup.
    groups: u32,
    /// Differs from the component's own in a sum on its way through the hardware.
    scalar: Scalar,
}

impl Matrix {
    pub(super) fn new(
        component: &Type,
        role: Role,
        [rows, columns]: [u32; 2],
        layout: TileLayout,
        lanes: u32,
    ) -> Matrix {
        let (lines, line_length) = if role == Role::MatrixAKHR { (rows, columns) } else { (columns, rows) };
        let (component, scalar) = (component.this, component.scalar);
        Matrix { component, role, lines, line_length, layout, groups: lanes / TILE, scalar }
    }

    pub(super) fn scalar(&self) -> Scalar {
        self.scalar
    }

    pub(super) fn holding(self, scalar: Scalar) -> Matrix {
        Matrix { scalar, ..self }
    }

    pub(super) fn is_shaped_like(&self, other: &Matrix) -> bool {
        (self.role, self.lines, self.line_length) == (other.role, other.lines, other.line_length)
    }

    /// Across the lines and along them. The tiles along one line are neighbours in the flat form.
    pub(super) fn tiles(&self) -> [u32; 2] {
        [self.lines, self.line_length].map(|size| size.div_ceil(TILE))
    }

    fn is_repeated(&self) -> bool {
        self.layout == TileLayout::Repeated && self.role != Role::MatrixAccumulatorKHR
    }

    /// The components of a tile that the hardware gives each lane.
    pub(super) fn stretch(&self) -> u32 {
        if self.is_repeated() { TILE } else { TILE / self.groups }
    }

    /// Those of them that can lie within the matrix.
    pub(super) fn held(&self) -> u32 {
        self.stretch().min(self.line_length)
    }

    /// The components of the whole matrix in each lane.
    pub(super) fn len(&self) -> u32 {
        self.tiles().iter().product::<u32>() * self.held()
    }

    pub(super) fn per_word(&self) -> u32 {
        if self.layout == TileLayout::Repeated && !self.is_repeated() { 1 } else { 32 / self.scalar.bits() }
    }

    pub(super) fn tile_words(&self) -> u32 {
        self.held().div_ceil(self.per_word())
    }

    pub(super) fn words(&self) -> u32 {
        self.tiles().iter().product::<u32>() * self.tile_words()
    }

    pub(super) fn unpack(&self, ir: &mut Builder<'_>, words: &[Value]) -> Values {
        let (held, per_word) = (self.held() as usize, self.per_word() as usize);
        let places = words.chunks(self.tile_words() as usize).flat_map(|tile| (0..held).map(move |at| (tile, at)));
        places.map(|(tile, at)| from_words(ir, self.scalar, &tile[at / per_word..], at % per_word)).collect()
    }

    pub(super) fn pack(&self, ir: &mut Builder<'_>, components: &[Value]) -> Values {
        let words = components.chunks(self.held() as usize).flat_map(|tile| tile.chunks(self.per_word() as usize));
        let word = |parts: &[Value]| match *parts {
            [half] if self.scalar == Scalar::F16 && ir.as_constant(half).is_none() => {
                let unread = ir.undef(ir::Type::B16);
                ir.pack(half, unread)
            }
            _ => to_words(ir, self.scalar, parts)[0],
        };
        words.map(word).collect()
    }

    /// The line of a tile that a lane holds.
    ///
    /// The hardware scatters a column of the sum over the groups. The left factor's rows are scattered the opposite way, so
    /// that each lane ends up with consecutive rows, which it can load and store together.
    pub(super) fn line_of(&self, ir: &mut Builder<'_>, lane: Value) -> Value {
        let moves: &[(u32, u32, u32)] = match (self.role, self.layout, self.groups) {
            (Role::MatrixAKHR, TileLayout::Repeated, 2) => &[(0, 1, 3), (1, 3, 0)],
            (Role::MatrixAKHR, TileLayout::Repeated, _) => &[(0, 2, 2), (2, 2, 0)],
            (Role::MatrixAKHR, TileLayout::Spread, 4) => &[(0, 2, 0), (2, 1, 3), (3, 1, 2)],
            _ => &[(0, 4, 0)],
        };
        moves.iter().fold(ir.uint(0), |line, &(from, bits, to)| {
            let field = ir.extract_bits(lane, from, bits);
            let moved = ir.with_uint(Op::Shl, field, to);
            ir.binary(Op::Or, line, moved)
        })
    }

    /// Where a lane's stretch starts in its line of a tile.
    pub(super) fn start_of(&self, ir: &mut Builder<'_>, lane: Value) -> Value {
        let group = ir.with_uint(Op::UShr, lane, TILE.ilog2());
        ir.with_uint(Op::IMul, group, self.stretch() % TILE)
    }
}
