//! The hardware's hazards and errata, and the generations that have them.

use super::Generation::{self, *};

macro_rules! hazards {
    ($($(#[$doc:meta])* $name:ident $($first:ident ..= $last:ident)|*,)*) => {
        /// Something that the hardware does not handle by itself. Ask [`Device::has_hazard`](crate::Device::has_hazard).
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Hazard { $($(#[$doc])* $name,)* }

        impl Hazard {
            pub const ALL: &'static [Hazard] = &[$(Hazard::$name),*];

            /// The hazards of every chip in a generation, as a bit set.
            pub(super) const fn common_to(generation: Generation) -> u64 {
                let (mut set, generation) = (0, generation as u8);
                $($(if matches!(generation.checked_sub($first as u8), Some(n) if n < $last as u8 + 1 - $first as u8) {
                    set |= Hazard::$name.bit();
                })*)*
                set
            }
        }
    };
}

hazards! {
    /// SMEM reads an SGPR that a VALU wrote, or a buffer descriptor that a SALU wrote.
    SgprWriteThenSmem Gfx6..=Gfx6,
    /// `v_readlane` or `v_readfirstlane` reads the result of a `v_interp`.
    InterpThenReadLane Gfx6..=Gfx6,
    /// Colour and depth exports must always set enable bit 0.
    ExportNeedsChannelX,
    /// A store's data VGPRs are held until the export counter drops.
    StoreHoldsData Gfx6..=Gfx6,
    /// SMEM in flight can corrupt `vccz`.
    SmemCorruptsVccz Gfx6..=Gfx7,
    /// A buffer access's scalar offset escapes the bounds check.
    ScalarOffsetUnchecked Gfx6..=Gfx7,
    /// A branch reads `vccz`, which a write of only half of VCC has left as it was.
    HalfVccThenBranch Gfx6..=Gfx9,
    /// VMEM reads an SGPR that a VALU wrote.
    ValuSgprThenVmem Gfx6..=Gfx9,
    /// `v_readlane` or `v_writelane` takes its lane from an SGPR that a VALU wrote.
    ValuSgprThenLaneSelect Gfx6..=Gfx9,
    /// `v_div_fmas` reads the VCC that a VALU wrote.
    ValuVccThenDivFmas Gfx6..=Gfx9,
    /// `s_getreg` or `s_setreg` follows `s_setreg`.
    SetregThenGetreg Gfx6..=Gfx9,
    /// `s_sendmsg` reads the M0 that a SALU wrote.
    M0ThenMessage Gfx6..=Gfx9,
    /// A VALU overwrites the data of a store wider than 64 bits.
    WideStoreThenOverwrite Gfx6..=Gfx9,
    /// With xnack, a replayed clause reads a register that it has overwritten.
    ClauseOverwritesSource,
    /// DPP reads a VGPR, or runs under an EXEC, that a VALU wrote.
    ValuThenDpp Gfx8..=Gfx9,
    /// `s_movrel`, `v_interp` or `ds_*_addtid` reads the M0 that a SALU wrote.
    M0ThenIndexing Gfx9..=Gfx9,
    /// A merged LS-HS wave without HS threads gets its LS VGPRs in the wrong place.
    LsVgprInit,
    /// A 64-bit shift count lies in the last VGPR of a block of eight.
    Shift64HighRegister,
    /// SALU or SMEM writes a scalar register that VMEM or DS still reads.
    VmemToScalarWrite Gfx10..=Gfx10,
    /// A VALU writes an SGPR that SMEM still reads.
    SmemToVectorWrite Gfx10..=Gfx10,
    /// A VALU writes EXEC after another unit read it.
    VcmpxExecWar Gfx10..=Gfx10,
    /// DS and VMEM on either side of a branch.
    LdsBranchVmemWar Gfx10..=Gfx10,
    /// A buffer access with `offset & 6` follows a long NSA image instruction.
    NsaToVmem Gfx10..=Gfx10,
    /// An NSA image instruction follows `v_writelane`.
    WriteLaneThenNsa Gfx10..=Gfx10,
    /// A branch's offset is 0x3f.
    BranchOffset3f Gfx10..=Gfx10,
    /// An NSA image instruction lies in an `s_clause`.
    NsaInClause Gfx10..=Gfx10,
    /// `s_inst_prefetch` can hang.
    InstructionPrefetch Gfx10..=Gfx10,
    /// Multi-dword LDS and flat accesses must be aligned in WGP mode.
    LdsMisaligned Gfx10..=Gfx10,
    /// A negative scratch offset must be a multiple of four.
    NegativeUnalignedScratch Gfx10..=Gfx10_3,
    /// A fully culled NGG group must still export a primitive.
    NggFullyCulled Gfx10..=Gfx10,
    /// The depth that a fragment two pixels wide is given lies a sixteenth of a fragment to its left.
    CoarseFragmentDepth,
    /// `v_permlane` follows `v_cmpx`.
    VcmpxPermlane Gfx10..=Gfx10 | Gfx11..=Gfx12,
    /// `s_denorm_mode` follows a float memory atomic.
    FloatAtomicThenDenormMode Gfx10..=Gfx10_3,
    /// A long NSA image instruction follows a SALU write of EXEC.
    ExecWriteThenNsa Gfx10..=Gfx10_3,
    /// A VALU reads a transcendental's result too soon.
    ValuTransUse Gfx11..=Gfx11,
    /// The result of `v_mad_u64_u32` or `v_mad_i64_i32` overlaps a source.
    MadOverlap Gfx11..=Gfx11,
    /// A wave32 shader needs at least 16 user and system SGPRs.
    UserSgprInit16,
    /// A VALU reads two VGPRs written on either side of a SALU write of EXEC.
    ValuPartialForwarding Gfx11..=Gfx11_5,
    /// In wave64, an SGPR is read as a lane mask, then written, then read.
    ValuMaskWrite Gfx11..=Gfx11_5,
    /// The last export must wait for attribute ring stores.
    AttributeRingWait Gfx11..=Gfx11_5,
    /// Exports need a lower wave priority than the rest of the shader.
    ExportPriority Gfx11_5..=Gfx11_5,
    /// An LDS parameter load overwrites a VGPR that a recent VALU uses.
    LdsDirectValu Gfx11..=Gfx12,
    /// An LDS parameter load overwrites a VGPR that VMEM or DS uses.
    LdsDirectVmem Gfx11..=Gfx12,
    /// WMMA reads the last WMMA's result as a factor.
    WmmaThenWmma Gfx11..=Gfx12,
    /// The message that frees VGPRs needs an `s_nop` before it.
    DeallocMessage Gfx11..=Gfx12,
    /// An SGPR pair that a VALU has read is written, then read.
    ValuReadSgpr Gfx12..=Gfx12,
    /// The halves of a VOPD read two even or two odd VGPRs in one source slot, and may miss a recent result.
    DualSourceParity Gfx11..=Gfx11_5,
    /// The first half of a VOPD overwrites a source of the second.
    DualOverwritesSource Gfx12..=Gfx12,
}

impl Hazard {
    #[inline]
    pub(super) const fn bit(self) -> u64 {
        1 << self as u8
    }
}
