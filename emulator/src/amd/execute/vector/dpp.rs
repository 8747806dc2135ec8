//! Which lane a DPP source comes from.

use kiln_amd_isa::control::{Dpp, Dpp8};
use kiln_amd_isa::{Form, Instruction};

use crate::Fault;
use crate::amd::alu::{MAX_LANES, Plane};

#[derive(Clone)]
pub struct Shuffle {
    from: [Option<u8>; MAX_LANES],
    /// The lanes that the row and bank masks enable.
    enabled: u64,
    fetch_inactive: bool,
    /// A lane without a source reads zero. Otherwise it is disabled.
    reads_zero: bool,
}

impl Shuffle {
    /// Every lane reads the same lane of its quad, active or not.
    pub fn broadcast(lane_of_quad: u8) -> Shuffle {
        let from = std::array::from_fn(|lane| Some(lane as u8 & !3 | lane_of_quad));
        Shuffle { from, enabled: u64::MAX, fetch_inactive: true, reads_zero: true }
    }

    pub fn of(instruction: &Instruction) -> Result<Option<Shuffle>, Fault> {
        Ok(match instruction.form {
            Form::Dpp8 | Form::Vop3Dpp8 => {
                let Dpp8 { lanes, fetch_inactive } = Dpp8::unpack(instruction.control);
                let from = std::array::from_fn(|lane| Some(lane as u8 & !7 | (lanes >> (lane % 8 * 3) & 7) as u8));
                Some(Shuffle { from, enabled: u64::MAX, fetch_inactive, reads_zero: true })
            }
            Form::Dpp16 | Form::Vop3Dpp16 => {
                let dpp = Dpp::unpack(instruction.control);
                let mut from = [None; MAX_LANES];
                for (lane, from) in (0..).zip(&mut from) {
                    *from = source_lane(dpp.pattern, lane)?;
                }
                let enables = |lane: &usize| dpp.row_mask >> (lane / 16) & dpp.bank_mask >> (lane / 4 % 4) & 1 != 0;
                let enabled = (0..MAX_LANES).filter(enables).map(|lane| 1 << lane).sum();
                Some(Shuffle { from, enabled, fetch_inactive: dpp.fetch_inactive, reads_zero: dpp.bound_ctrl })
            }
            _ => None,
        })
    }

    /// Returns the lanes that stay enabled.
    pub fn apply(&self, source: &Plane, exec: u64, out: &mut Plane) -> u64 {
        let mut enabled = self.enabled;
        for (lane, from) in self.from.iter().enumerate() {
            let from = from.filter(|from| self.fetch_inactive || exec >> from & 1 != 0);
            out[lane] = from.map_or(0, |from| source[usize::from(from)]);
            enabled &= !(u64::from(from.is_none() && !self.reads_zero) << lane);
        }
        enabled
    }
}

fn source_lane(pattern: u16, lane: u8) -> Result<Option<u8>, Fault> {
    let (row, column, amount) = (lane & !15, lane & 15, pattern as u8 & 15);
    Ok(match (pattern, pattern & !15) {
        (..=0xff, _) => Some(lane & !3 | (pattern >> (lane % 4 * 2) & 3) as u8),
        (_, Dpp::ROW_SHL) => (column + amount < 16).then_some(lane + amount),
        (_, Dpp::ROW_SHR) => column.checked_sub(amount).map(|column| row | column),
        (_, Dpp::ROW_ROR) => Some(row | column.wrapping_sub(amount) & 15),
        (_, Dpp::ROW_SHARE) => Some(row | amount),
        (_, Dpp::ROW_XMASK) => Some(lane ^ amount),
        (Dpp::WAVE_SHL1, _) => (lane < 63).then_some(lane + 1),
        (Dpp::WAVE_ROL1, _) => Some((lane + 1) % 64),
        (Dpp::WAVE_SHR1, _) => lane.checked_sub(1),
        (Dpp::WAVE_ROR1, _) => Some((lane + 63) % 64),
        (Dpp::ROW_MIRROR, _) => Some(lane ^ 15),
        (Dpp::ROW_HALF_MIRROR, _) => Some(lane ^ 7),
        (Dpp::ROW_BCAST15, _) => row.checked_sub(1),
        (Dpp::ROW_BCAST31, _) => (lane >= 32).then_some(31),
        _ => return Err(Fault::Illegal(format!("{pattern:#x} is no DPP pattern"))),
    })
}
