//! The choices between equally right programs that `-O3` searches through.

/// The default is what `-O2` does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tuning {
    /// Multiplies what an unrolled loop may cost.
    pub unroll_factor: u8,
    /// The most that both branches of an `if` may cost together if it is to become selects.
    pub flatten_cost: u8,
    /// How many registers may hold the invariants of one nest of loops: uniform ones, then divergent ones.
    pub hoisted_registers: [u8; 2],
    /// Inputs and descriptors are read again in each branch that needs them, and not kept in registers.
    pub rematerialises: bool,
    /// How many steps of occupancy the scheduler may give up to have more loads in flight.
    pub occupancy_steps: u8,
    /// How many cycles a wait may last longer in order to save another one.
    pub wait_slack: u8,
    /// Spills more than it must, for the rare shader whose groups do not fit a nearly full register file.
    pub keeps_room: bool,
}

impl Default for Tuning {
    #[inline]
    fn default() -> Tuning {
        Tuning {
            unroll_factor: 1,
            flatten_cost: 24,
            hoisted_registers: [32, 2],
            rematerialises: false,
            occupancy_steps: 0,

            wait_slack: 24,
            keeps_room: false,
        }
    }
}
