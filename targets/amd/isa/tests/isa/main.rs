//! Tests that need no outside tool.

mod devices;
mod elf;
mod limits;
mod programs;
mod round_trip;
mod sample;
mod tables;
