//! What the systems of the `Linear` phase need to know of an instruction, gathered once.
//!
//! The store reaches a register through the operand list and the value. Five systems walk the final code, so
//! `linearize` leaves a [`Summary`] of each instruction, and whatever changes an instruction later renews it.

use crate::code::{form, isa_modifiers, location, machine_op};
use crate::isa::{Class, File, Form, Format, Instruction, Location, Op, OpInfo, Type};
use kiln_engine::ir::{self, Constant, Immediate, Modifiers, Operands, Opsel, Register, Results};
use kiln_engine::{Inst, Result, Shader, System, Value};

/// Whole registers, numbered as locations. An absent operand starts at [`Range::NOWHERE`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Range {
    pub first: u16,
    pub count: u16,
}

impl Range {
    pub const NOWHERE: u16 = PLACES as u16 - 1;

    #[inline]
    pub fn new(first: Location, count: u32) -> Range {
        Range { first: first.0 & Range::NOWHERE, count: count as u16 }
    }

    #[inline]
    pub fn of(shader: &Shader, value: Value) -> Range {
        Slot::of(shader, value).range()
    }

    #[inline]
    pub fn overlaps(self, other: Range) -> bool {
        (self.first < other.first + other.count) & (other.first < self.first + self.count)
    }

    /// Whether these are registers that hold something: no constant, and not null.
    #[inline]
    pub fn holds_data(self) -> bool {
        let first = Location(self.first);
        first.is_vgpr() || (first.is_scalar_register() && first != Location::NULL)
    }

    #[inline]
    pub fn indices(self) -> std::ops::Range<usize> {
        self.first.into()..(self.first + self.count).into()
    }
}

/// The length of a table by location. Its last entry gives absent operands a place.
pub(crate) const PLACES: usize = 1024;

#[inline(always)]
pub(crate) fn place(location: Location) -> usize {
    usize::from(location.0) % PLACES
}

/// Gives the registers that a program can name their default entry.
#[inline]
pub(crate) fn clear_places<T: Copy + Default>(table: &mut [T; PLACES], vgprs: u32) {
    table[..place(Location::ZERO)].fill(T::default());
    table[place(Location::vgpr(0))..][..vgprs.min(256) as usize].fill(T::default());
}

/// Facts about an instruction, which the walks would otherwise each work out from its opcode and form.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Traits(u16);

impl Traits {
    /// Arithmetic with one result, at most three operands, and nothing wider than 32 bits but lane masks.
    pub const NARROW: Traits = Traits(1);
    /// Narrow vector arithmetic within a lane, which has no mask and gives a VGPR.
    pub const ORDINARY: Traits = Traits(1 << 1);
    /// Arithmetic that touches only its first result and three operands, each a VGPR, an SGPR or a pair of SGPRs,
    /// or a branch that reads no register.
    pub const SMALL: Traits = Traits(1 << 2);
    /// Arithmetic in its opcode's own format, without modifiers.
    pub const PLAIN: Traits = Traits(1 << 3);
    pub const TRANSCENDENTAL: Traits = Traits(1 << 4);
    /// From GFX11 it does both halves of a wave64 at once.
    pub const AT_ONCE: Traits = Traits(1 << 5);
    pub const DPP: Traits = Traits(1 << 6);
    /// It has more than four operands.
    pub const LONG: Traits = Traits(1 << 7);
    /// It reads or writes M0, VCC or EXEC without naming it.
    pub const IMPLICIT: Traits = Traits(1 << 8);
    pub const COUNTER_WAIT: Traits = Traits(1 << 9);
    /// A store or an atomic through the vector memory unit.
    pub const WRITES_MEMORY: Traits = Traits(1 << 10);
    pub const LOADS_PARAMETER: Traits = Traits(1 << 11);
    pub const SETS_DENORMALS: Traits = Traits(1 << 12);
    /// It is no machine instruction yet, but a `barrier`.
    pub const ABSTRACT: Traits = Traits(1 << 13);

    #[inline(always)]
    pub const fn has(self, any: Traits) -> bool {
        self.0 & any.0 != 0
    }

    /// The bits that it shares with `other`.
    #[inline(always)]
    pub const fn bits_of(self, other: Traits) -> usize {
        (self.0 & other.0) as usize
    }

    #[inline(always)]
    pub const fn and(self, other: Traits) -> Traits {
        Traits(self.0 | other.0)
    }

    #[inline(always)]
    const fn when(self, condition: bool) -> Traits {
        Traits(if condition { self.0 } else { 0 })
    }

    #[inline(always)]
    const fn without(self, other: Traits) -> Traits {
        Traits(self.0 & !other.0)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C, align(4))]
pub(crate) struct Nature {
    pub traits: Traits,
    pub class: Class,
    pub format: Format,
}

impl Nature {
    /// What holds for the opcode in its own format.
    #[inline(always)]
    pub const fn of(op: Op) -> Nature {
        static NATURES: [Nature; Op::COUNT] = {
            let (mut natures, mut index) = ([Nature::work_out(Op::s_nop); Op::COUNT], 0);
            while index < Op::COUNT {
                natures[index] = Nature::work_out(Op::ALL[index]);
                index += 1;
            }
            natures
        };
        NATURES[op as usize]
    }

    const fn work_out(op: Op) -> Nature {
        use {Class::*, Format::*};
        let info = op.info();
        let OpInfo { class, format, dst: [result, carry], src: [a, _, c, _], .. } = *info;
        let arithmetic = (class as u8) < Class::Smem as u8;
        let narrow = arithmetic && info.narrow && info.dst_count == 1 && info.src_count <= 3;
        let masks = matches!(result.ty, Type::Mask) || matches!(carry.ty, Type::Mask) || matches!(c.ty, Type::Mask);
        let is_alu = matches!(format, Vop1 | Vop2 | Vop3 | Vop3p);
        let ordinary = is_alu && matches!((result.file, a.file), (File::Vgpr, File::Any));
        let small = (narrow || matches!(class, Salu | ScalarFloat)) && !matches!(format, Vinterp);
        let tests_vcc = matches!(op, Op::s_cbranch_vccz | Op::s_cbranch_vccnz);
        let counts = !matches!(op, Op::s_waitcnt_depctr | Op::s_delay_alu | Op::s_wait_event | Op::s_wait_bvhcnt);
        let traits = Traits::NARROW
            .when(narrow)
            .and(Traits::ORDINARY.when(narrow && ordinary && !masks && !info.reads_m0))
            .and(
                Traits::SMALL
                    .when(small && !info.writes_exec || matches!((class, format), (Branch, Sopp)) && !tests_vcc),
            )
            .and(Traits::PLAIN.when(
                arithmetic && info.src_count != 0 && !matches!(format, Sopk) && !matches!(op, Op::s_set_gpr_idx_on),
            ))
            .and(Traits::TRANSCENDENTAL.when(matches!(class, Transcendental | DoubleTranscendental)))
            .and(Traits::TRANSCENDENTAL.when(matches!(class, ScalarTranscendental)))
            .and(Traits::AT_ONCE.when(matches!(info.dual, Some(..16)) || matches!(class, Fma)))
            .and(Traits::IMPLICIT.when(info.reads_m0 || info.writes_exec || tests_vcc))
            .and(Traits::COUNTER_WAIT.when(matches!(class, Wait) && counts))
            .and(Traits::WRITES_MEMORY.when(matches!(class, Vmem | Sample) && (info.stores || info.atomic)))
            .and(Traits::LOADS_PARAMETER.when(matches!(format, Ldsdir)))
            .and(Traits::SETS_DENORMALS.when(matches!(op, Op::s_denorm_mode)));
        Nature { traits, class, format }
    }
}

/// A value's [`Register`], and in the five bits below it the size in dwords.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Slot(u16);

impl Slot {
    pub const ABSENT: Slot = Slot(Range::NOWHERE << 6);

    #[inline(always)]
    pub fn new(Register(register): Register, ty: ir::Type) -> Slot {
        Slot(register << 5 | (u16::from(ty.halves) + 1) >> 1)
    }

    #[inline(always)]
    pub fn of(shader: &Shader, value: Value) -> Slot {
        match (shader.column::<Register>().get(value.index()), shader.column::<ir::Type>().get(value.index())) {
            (Some(&register), Some(&ty)) => Slot::new(register, ty),
            _ => Slot::ABSENT,
        }
    }

    #[inline(always)]
    pub fn is(self, location: Location) -> bool {
        self.0 >> 6 == place(location) as u16
    }

    #[inline(always)]
    pub fn is_vgpr(self) -> bool {
        self.0 >> 14 == 1
    }

    #[inline(always)]
    pub fn is_vgpr_or_absent(self) -> bool {
        self.0 >= Location::vgpr(0).0 << 6
    }

    #[inline(always)]
    pub fn any_high_half([a, b, c, d]: [Slot; 4]) -> bool {
        Slot(a.0 | b.0 | c.0 | d.0).is_high_half()
    }

    #[inline(always)]
    pub fn location(self) -> Location {
        Location((self.0 as i16 >> 6) as u16)
    }

    #[inline(always)]
    pub fn is_high_half(self) -> bool {
        self.0 & 1 << 5 != 0
    }

    #[inline(always)]
    fn range(self) -> Range {
        Range { first: self.0 >> 6, count: self.0 % 32 }
    }
}

/// The first four operands and the results.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Slots {
    pub src: [Slot; 4],
    pub dst: [Slot; 2],
}

impl Slots {
    const EMPTY: Slots = Slots { src: [Slot::ABSENT; 4], dst: [Slot::ABSENT; 2] };

    /// Also tells whether there are more operands.
    #[inline(always)]
    pub fn of(shader: &Shader, inst: Inst) -> (Slots, bool) {
        let slot = |value| Slot::of(shader, value);
        let (Operands(operands), Results(results)) = (shader.get_ref(inst), shader.get_ref(inst));
        let src = if operands.len() <= 3 {
            let [a, b, c] = operands.padded();
            [slot(a), slot(b), slot(c), Slot::ABSENT]
        } else {
            let long = &shader.operands(inst)[..4];
            [slot(long[0]), slot(long[1]), slot(long[2]), slot(long[3])]
        };
        let dst = if results.len() <= 1 {
            [slot(results.padded()[0]), Slot::ABSENT]
        } else {
            [slot(shader.results(inst)[0]), slot(shader.results(inst)[1])]
        };
        (Slots { src, dst }, operands.len() > 4)
    }

    #[inline(always)]
    pub fn sources(&self) -> [Location; 4] {
        [self.src[0].location(), self.src[1].location(), self.src[2].location(), self.src[3].location()]
    }

    #[inline(always)]
    pub fn results(&self) -> [Location; 2] {
        [self.dst[0].location(), self.dst[1].location()]
    }

    #[inline(always)]
    pub fn source(&self, slot: usize) -> Range {
        self.src[slot].range()
    }

    #[inline(always)]
    pub fn result(&self, slot: usize) -> Range {
        self.dst[slot].range()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Summary {
    pub nature: Nature,
    pub op: Op,
    pub slots: Slots,
}

const _: () = assert!(size_of::<Summary>() == 20);

impl Summary {
    const BARRIER: Summary = Summary {
        nature: Nature { traits: Traits::ABSTRACT, class: Class::Barrier, format: Format::Sopp },
        op: Op::s_barrier,
        slots: Slots::EMPTY,
    };

    #[inline(never)]
    pub fn of(shader: &Shader, inst: Inst) -> Summary {
        Summary::gather(shader, inst)
    }

    #[inline(always)]
    pub fn gather(shader: &Shader, inst: Inst) -> Summary {
        let Some(op) = machine_op(shader.get(inst)) else { return Summary::BARRIER };
        let (slots, is_long) = Slots::of(shader, inst);
        let mut summary = Summary::new(op, shader.get(inst), shader.get(inst), slots);
        summary.nature.traits = summary.nature.traits.and(Traits::LONG.when(is_long));
        summary
    }

    /// For an instruction with at most four operands.
    #[inline(always)]
    pub fn new(op: Op, modifiers: Modifiers, Opsel(opsel): Opsel, slots: Slots) -> Summary {
        if modifiers.target_bits() | u16::from(opsel) == 0 {
            return Summary::plain(op, slots);
        }
        let mut nature = Nature::of(op);
        nature.traits = nature.traits.without(Traits::PLAIN);
        match form(modifiers) {
            Form::Native | Form::Vop3 | Form::Sdwa => {}
            Form::Dual => {
                nature.traits = nature.traits.without(Traits::NARROW.and(Traits::ORDINARY).and(Traits::SMALL))
            }
            _ => nature.traits = nature.traits.without(Traits::ORDINARY.and(Traits::AT_ONCE)).and(Traits::DPP),
        }
        Summary { nature, op, slots }
    }

    #[inline(always)]
    pub fn plain(op: Op, slots: Slots) -> Summary {
        Summary { nature: Nature::of(op), op, slots }
    }

    #[inline(always)]
    pub fn without_operands(op: Op) -> Summary {
        Summary::plain(op, Slots::EMPTY)
    }

    #[inline(always)]
    pub fn is(&self, any: Traits) -> bool {
        self.nature.traits.has(any)
    }

    #[inline(always)]
    pub fn class(&self) -> Class {
        self.nature.class
    }

    #[inline(always)]
    pub fn format(&self) -> Format {
        self.nature.format
    }

    #[inline(always)]
    pub fn info(&self) -> &'static OpInfo {
        self.op.info()
    }

    #[inline(always)]
    pub fn is_arithmetic(&self) -> bool {
        (self.class() as u8) < Class::Smem as u8
    }

    #[inline(always)]
    pub fn returns(&self) -> bool {
        self.slots.results()[0].is_some()
    }

    /// The data of a store or an atomic.
    pub fn stored_data(&self) -> Range {
        self.slots.source(if self.format().is_buffer() { 3 } else { 2 })
    }

    /// The instruction as the encoder takes it. A branch's `control` is still its target block.
    #[inline(always)]
    pub fn instruction(&self, shader: &Shader, inst: Inst) -> Instruction {
        let mut instruction = self.fields(shader, inst);
        if instruction.has_literal() || instruction.form == Form::Dual {
            instruction.literal = literal(shader, inst);
        }
        if self.format() == Format::Mimg { with_addresses(shader, inst, instruction) } else { instruction }
    }

    /// The same without a literal and without an image's further addresses.
    #[inline(always)]
    pub fn fields(&self, shader: &Shader, inst: Inst) -> Instruction {
        let modifiers = shader.get::<Modifiers>(inst);
        Instruction {
            form: form(modifiers),
            modifiers: isa_modifiers(modifiers),
            opsel: shader.get::<Opsel>(inst).0,
            control: shader.get::<Immediate>(inst).0,
            dst: self.slots.results(),
            src: self.slots.sources(),
            ..Instruction::new(self.op)
        }
    }
}

/// The bits of the instruction's literal, or zero.
#[inline(never)]
pub(crate) fn literal(shader: &Shader, inst: Inst) -> u32 {
    let is_literal = |&&operand: &&Value| location(shader.register(operand)) == Location::LITERAL;
    shader.operands(inst).iter().find(is_literal).map_or(0, |&operand| shader.get::<Constant>(operand).0 as u32)
}

#[inline(never)]
fn with_addresses(shader: &Shader, inst: Inst, mut instruction: Instruction) -> Instruction {
    let (mut addresses, mut count) = ([Location::NONE; 32], 0);
    for &value in &shader.operands(inst)[3..] {
        for dword in Range::of(shader, value).indices() {
            addresses[count] = Location(dword as u16);
            count += 1;
        }
    }
    instruction.set_addresses(&addresses[..count]);
    instruction
}

/// The shader resource with the summary of each instruction in the order.
#[derive(Default)]
pub(crate) struct Summaries {
    /// By row. It only grows, so the other entries are stale.
    rows: Vec<Summary>,
    /// The traits that some instruction may have.
    pub present: Traits,
    pub are_current: bool,
}

impl Summaries {
    /// Runs `body` with the summaries of a `Linear` shader, which it must keep current.
    #[inline]
    pub fn with<R>(shader: &mut Shader, body: impl FnOnce(&mut Shader, &mut Summaries) -> R) -> R {
        shader.with_resource(|shader, summaries: &mut Summaries| {
            if !summaries.are_current {
                summaries.gather(shader);
            }
            body(shader, summaries)
        })
    }

    #[cold]
    pub fn gather(&mut self, shader: &Shader) {
        self.start(shader);
        shader.order.iter().for_each(|&inst| self.renew(shader, inst));
    }

    /// The caller then sets every instruction of the order.
    pub fn start(&mut self, shader: &Shader) {
        (self.present, self.are_current) = (Traits::default(), true);
        if self.rows.len() < shader.count::<Inst>() {
            self.grow(shader.count::<Inst>());
        }
    }

    /// Makes room for this row and more, and gives it.
    #[cold]
    fn grow(&mut self, row: usize) -> &mut Summary {
        self.rows.resize(row + row / 4 + 32, Summary::BARRIER);
        &mut self.rows[row]
    }

    #[inline(always)]
    pub fn set(&mut self, inst: Inst, summary: Summary) {
        *match self.rows.get_mut(inst.index()) {
            Some(row) => row,
            None => self.grow(inst.index()),
        } = summary;
        self.present = self.present.and(summary.nature.traits);
    }

    #[inline]
    pub fn renew(&mut self, shader: &Shader, inst: Inst) {
        self.set(inst, Summary::of(shader, inst));
    }

    #[inline(always)]
    pub fn rows(&self) -> &[Summary] {
        &self.rows
    }
}

/// Must follow a system from outside this crate that may have changed `Linear` code.
pub struct ForgetSummaries;

impl System for ForgetSummaries {
    const NAME: &'static str = "forget-summaries";
    type Query<'a> = ();
    type Scratch = ();

    fn run(&self, shader: &mut Shader, _: &mut (), _: &mut Shader) -> Result<()> {
        shader.resource::<Summaries>().are_current = false;
        Ok(())
    }
}
