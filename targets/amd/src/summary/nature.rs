//! The traits, class and format of an instruction, from a table by opcode.

use crate::isa::{Class, File, Format, Op, OpInfo, Type};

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
    pub(super) const fn when(self, condition: bool) -> Traits {
        Traits(if condition { self.0 } else { 0 })
    }

    #[inline(always)]
    pub(super) const fn without(self, other: Traits) -> Traits {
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
