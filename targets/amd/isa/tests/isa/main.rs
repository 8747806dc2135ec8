//! Tests that need no outside tool.

mod round_trip;
mod sample;
