//! The instruction for each atomic operation in each address space.

use crate::isa::{self, Device, Op::*};
use kiln_engine::ir::AtomicOp;
use kiln_engine::{Error, Result};

/// By `AtomicOp`: buffer, global and flat with 32 and 64 bits, then image.
#[rustfmt::skip]
const DEVICE: [[isa::Op; 7]; 14] = [
    [buffer_atomic_add, buffer_atomic_add_x2, global_atomic_add, global_atomic_add_x2, flat_atomic_add, flat_atomic_add_x2, image_atomic_add],
    [buffer_atomic_sub, buffer_atomic_sub_x2, global_atomic_sub, global_atomic_sub_x2, flat_atomic_sub, flat_atomic_sub_x2, image_atomic_sub],
    [buffer_atomic_smin, buffer_atomic_smin_x2, global_atomic_smin, global_atomic_smin_x2, flat_atomic_smin, flat_atomic_smin_x2, image_atomic_smin],
    [buffer_atomic_smax, buffer_atomic_smax_x2, global_atomic_smax, global_atomic_smax_x2, flat_atomic_smax, flat_atomic_smax_x2, image_atomic_smax],
    [buffer_atomic_umin, buffer_atomic_umin_x2, global_atomic_umin, global_atomic_umin_x2, flat_atomic_umin, flat_atomic_umin_x2, image_atomic_umin],
    [buffer_atomic_umax, buffer_atomic_umax_x2, global_atomic_umax, global_atomic_umax_x2, flat_atomic_umax, flat_atomic_umax_x2, image_atomic_umax],
    [buffer_atomic_and, buffer_atomic_and_x2, global_atomic_and, global_atomic_and_x2, flat_atomic_and, flat_atomic_and_x2, image_atomic_and],
    [buffer_atomic_or, buffer_atomic_or_x2, global_atomic_or, global_atomic_or_x2, flat_atomic_or, flat_atomic_or_x2, image_atomic_or],
    [buffer_atomic_xor, buffer_atomic_xor_x2, global_atomic_xor, global_atomic_xor_x2, flat_atomic_xor, flat_atomic_xor_x2, image_atomic_xor],
    [buffer_atomic_swap, buffer_atomic_swap_x2, global_atomic_swap, global_atomic_swap_x2, flat_atomic_swap, flat_atomic_swap_x2, image_atomic_swap],
    [buffer_atomic_cmpswap, buffer_atomic_cmpswap_x2, global_atomic_cmpswap, global_atomic_cmpswap_x2, flat_atomic_cmpswap, flat_atomic_cmpswap_x2, image_atomic_cmpswap],
    [buffer_atomic_add_f32, buffer_atomic_add_f64, global_atomic_add_f32, global_atomic_add_f64, flat_atomic_add_f32, flat_atomic_add_f64, image_atomic_add_flt],
    [buffer_atomic_fmin, buffer_atomic_fmin_x2, global_atomic_fmin, global_atomic_fmin_x2, flat_atomic_fmin, flat_atomic_fmin_x2, image_atomic_fmin],
    [buffer_atomic_fmax, buffer_atomic_fmax_x2, global_atomic_fmax, global_atomic_fmax_x2, flat_atomic_fmax, flat_atomic_fmax_x2, image_atomic_fmax],
];

/// By `AtomicOp`: 32 bits without and with the old value, then 64 bits likewise.
#[rustfmt::skip]
const SHARED: [[isa::Op; 4]; 14] = [
    [ds_add_u32, ds_add_rtn_u32, ds_add_u64, ds_add_rtn_u64],
    [ds_sub_u32, ds_sub_rtn_u32, ds_sub_u64, ds_sub_rtn_u64],
    [ds_min_i32, ds_min_rtn_i32, ds_min_i64, ds_min_rtn_i64],
    [ds_max_i32, ds_max_rtn_i32, ds_max_i64, ds_max_rtn_i64],
    [ds_min_u32, ds_min_rtn_u32, ds_min_u64, ds_min_rtn_u64],
    [ds_max_u32, ds_max_rtn_u32, ds_max_u64, ds_max_rtn_u64],
    [ds_and_b32, ds_and_rtn_b32, ds_and_b64, ds_and_rtn_b64],
    [ds_or_b32, ds_or_rtn_b32, ds_or_b64, ds_or_rtn_b64],
    [ds_xor_b32, ds_xor_rtn_b32, ds_xor_b64, ds_xor_rtn_b64],
    [ds_write_b32, ds_wrxchg_rtn_b32, ds_write_b64, ds_wrxchg_rtn_b64],
    [ds_cmpst_b32, ds_cmpst_rtn_b32, ds_cmpst_b64, ds_cmpst_rtn_b64],
    [ds_add_f32, ds_add_rtn_f32, ds_add_f64, ds_add_rtn_f64],
    [ds_min_f32, ds_min_rtn_f32, ds_min_f64, ds_min_rtn_f64],
    [ds_max_f32, ds_max_rtn_f32, ds_max_f64, ds_max_rtn_f64],
];

/// From GFX11 compare-and-swap takes the new value first, and has another name.
const SWAPS: [isa::Op; 4] = [ds_cmpstore_b32, ds_cmpstore_rtn_b32, ds_cmpstore_b64, ds_cmpstore_rtn_b64];

fn present(device: &Device, atomic: AtomicOp, op: isa::Op) -> Result<isa::Op> {
    match device.has(op) {
        true => Ok(op),
        false => Err(Error::unsupported(format_args!("the atomic {atomic:?} ({op:?}) on {device}"))),
    }
}

/// Fails if the instruction is an atomic that cannot give its old value on this chip.
#[inline]
pub(super) fn check_result(device: &Device, op: isa::Op) -> Result<()> {
    if !device.float_add_returns && matches!(op, buffer_atomic_add_f32 | global_atomic_add_f32) {
        return Err(Error::unsupported(format_args!("the result of the atomic FAdd on {device}")));
    }
    Ok(())
}

pub(crate) fn buffer(device: &Device, atomic: AtomicOp, wide: bool) -> Result<isa::Op> {
    present(device, atomic, DEVICE[atomic as usize][usize::from(wide)])
}

pub(crate) fn global(device: &Device, atomic: AtomicOp, wide: bool) -> Result<isa::Op> {
    let column = if device.has(global_load_dword) { 2 } else { 4 };
    present(device, atomic, DEVICE[atomic as usize][column + usize::from(wide)])
}

pub(crate) fn image(device: &Device, atomic: AtomicOp) -> Result<isa::Op> {
    present(device, atomic, DEVICE[atomic as usize][6])
}

pub(crate) fn shared(device: &Device, atomic: AtomicOp, wide: bool, returns: bool) -> Result<isa::Op> {
    let row = if atomic == AtomicOp::CompareExchange && device.has(SWAPS[0]) { SWAPS } else { SHARED[atomic as usize] };
    present(device, atomic, row[2 * usize::from(wide) + usize::from(returns)])
}
