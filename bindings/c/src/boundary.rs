//! What crosses the boundary in every call: pointers, statuses and messages, but no panic.
//!
//! Each `unsafe fn` here needs pointers that follow the header's rules: null, or valid for the length of the call.

use shaderkiln::batch::{FailureKind, panic_message};
use std::ffi::{CStr, c_char};
use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr;

#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KilnStatus {
    Ok,
    /// The call is wrong: a missing pointer, an unknown target, an index past the end.
    Argument,
    /// A file could not be read.
    Io,
    /// A front end rejected the source text.
    Source,
    /// The input breaks its format's rules.
    Invalid,
    /// The input is valid, but kiln or the target lacks a feature that it uses.
    Unsupported,
    /// The input passes one of the documented limits.
    Limit,
    /// A fault in kiln.
    Internal,
    Cancelled,
    NotFound,
}

/// Bytes that belong to something else.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct KilnBytes {
    pub data: *const u8,
    pub size: usize,
}

/// Bytes for the caller to give to `kiln_buffer_free`. Unless `data` is NULL, a zero byte follows them.
#[repr(C)]
pub struct KilnBuffer {
    pub data: *mut c_char,
    pub size: usize,
}

pub struct Fault(pub KilnStatus, pub String);

impl Fault {
    pub fn argument(cause: impl Display) -> Fault {
        Fault(KilnStatus::Argument, cause.to_string())
    }
}

impl From<FailureKind> for KilnStatus {
    fn from(kind: FailureKind) -> KilnStatus {
        match kind {
            FailureKind::Io => KilnStatus::Io,
            FailureKind::Source => KilnStatus::Source,
            FailureKind::Invalid => KilnStatus::Invalid,
            FailureKind::Unsupported => KilnStatus::Unsupported,
            FailureKind::Limit => KilnStatus::Limit,
            FailureKind::Internal => KilnStatus::Internal,
        }
    }
}

impl From<&[u8]> for KilnBytes {
    fn from(bytes: &[u8]) -> KilnBytes {
        KilnBytes { data: bytes.as_ptr(), size: bytes.len() }
    }
}

impl From<Vec<u8>> for KilnBuffer {
    fn from(mut bytes: Vec<u8>) -> KilnBuffer {
        bytes.push(0);
        KilnBuffer { size: bytes.len() - 1, data: Box::into_raw(bytes.into_boxed_slice()).cast() }
    }
}

/// Runs the body of a call, and stores its result in `out`. On a failure `out` is all zeros.
pub unsafe fn call<T>(out: *mut T, message: *mut KilnBuffer, body: impl FnOnce() -> Result<T, Fault>) -> KilnStatus {
    let result = match out.is_null() {
        true => Err(Fault::argument("the pointer for the result is NULL")),
        false => catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|payload| {
            Err(Fault(KilnStatus::Internal, format!("internal error: {}", panic_message(&*payload))))
        }),
    };
    // SAFETY: both pointers are null or writable, and every `T` is a pointer or a C struct.
    unsafe {
        (!out.is_null()).then(|| out.write_bytes(0, 1));
        (!message.is_null()).then(|| message.write_bytes(0, 1));
        match result {
            Ok(value) => {
                out.write(value);
                KilnStatus::Ok
            }
            Err(Fault(status, cause)) => {
                (!message.is_null()).then(|| message.write(cause.into_bytes().into()));
                status
            }
        }
    }
}

pub unsafe fn object<'a, T>(pointer: *const T, what: &str) -> Result<&'a T, Fault> {
    // SAFETY: the caller of the library promises that it is null or valid.
    unsafe { pointer.as_ref() }.ok_or_else(|| Fault::argument(format_args!("{what} is NULL")))
}

pub unsafe fn array<'a, T>(first: *const T, count: usize, what: &str) -> Result<&'a [T], Fault> {
    // SAFETY: the caller of the library promises `count` elements.
    if count == 0 { Ok(&[]) } else { unsafe { object(first, what).map(|_| std::slice::from_raw_parts(first, count)) } }
}

pub unsafe fn text<'a>(string: *const c_char, what: &str) -> Result<&'a str, Fault> {
    // SAFETY: the caller of the library promises a C string.
    let string = unsafe { object(string, what).map(|_| CStr::from_ptr(string))? };
    string.to_str().map_err(|_| Fault::argument(format_args!("{what} is not UTF-8")))
}

pub unsafe fn texts<'a>(first: *const *const c_char, count: usize, what: &str) -> Result<Vec<&'a str>, Fault> {
    // SAFETY: as for `array` and `text`.
    unsafe { array(first, count, what)?.iter().map(|&string| text(string, what)).collect() }
}

pub fn handle<T>(value: T) -> *mut T {
    Box::into_raw(Box::new(value))
}

pub unsafe fn free<T>(handle: *mut T) {
    // SAFETY: it came from `handle`, and is freed once.
    (!handle.is_null()).then(|| drop(unsafe { Box::from_raw(handle) }));
}

/// As in `0.1.0`.
#[unsafe(no_mangle)]
pub extern "C" fn kiln_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

/// Leaves the buffer empty. Like every `_free`, it takes NULL too.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kiln_buffer_free(buffer: *mut KilnBuffer) {
    // SAFETY: the buffer was made from a boxed slice of this size, with its zero byte.
    unsafe {
        if let Some(buffer) = buffer.as_mut().filter(|buffer| !buffer.data.is_null()) {
            drop(Box::from_raw(ptr::slice_from_raw_parts_mut(buffer.data, buffer.size + 1)));
            *buffer = KilnBuffer { data: ptr::null_mut(), size: 0 };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_becomes_a_status_and_a_message() {
        let (mut out, mut message) = (7, KilnBuffer { data: ptr::null_mut(), size: 0 });
        // SAFETY: both pointers are to locals, and the message is freed once.
        unsafe {
            assert_eq!((call(&mut out, &mut message, || panic!("oh no")), out), (KilnStatus::Internal, 0));
            assert_eq!(CStr::from_ptr(message.data), c"internal error: oh no");
            kiln_buffer_free(&mut message);
        }
    }
}
