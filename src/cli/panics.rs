//! Turns a panic into part of an ordinary message. With `RUST_BACKTRACE` set, Rust's own report is printed too.

use super::{Fatal, Outcome};
use std::collections::HashMap;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{LazyLock, Mutex};

/// Where each panic message came from. A panic's payload does not say, and the hook belongs to the process.
static PLACES: LazyLock<Mutex<HashMap<String, String>>> = LazyLock::new(Mutex::default);

pub fn contain(command: impl FnOnce() -> Outcome) -> Outcome {
    let default = panic::take_hook();
    panic::set_hook(Box::new(move |info| {
        if let (Ok(mut places), Some(place)) = (PLACES.lock(), info.location()) {
            places.insert(info.payload_as_str().unwrap_or_default().into(), place.to_string());
        }
        if std::env::var_os("RUST_BACKTRACE").is_some_and(|value| value != "0") {
            default(info);
        }
    }));
    panic::catch_unwind(AssertUnwindSafe(command)).unwrap_or_else(|payload| {
        Err(Fatal::Failed(format!("internal error: {}", with_place(shaderkiln::batch::panic_message(&*payload)))))
    })
}

pub fn with_place(message: &str) -> String {
    let place = PLACES.lock().ok().and_then(|places| places.get(message).cloned());
    place.map_or(message.into(), |place| format!("{message} (at {place})"))
}
