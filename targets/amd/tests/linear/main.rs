//! The systems of the `Linear` phase, on short programs in a notation of their own.

mod emit;
mod hazards;
mod hints;
mod notation;
mod waits;
