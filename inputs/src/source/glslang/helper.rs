//! glslang in a process of its own, where a crash or a hang costs one shader. Each message is its length and its body.

use super::{Reply, Request, ffi};
use crate::{Error, ErrorKind, limits};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::ffi::OsString;
use std::io::{self, BufReader, Read, Write};
use std::path::PathBuf;
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

/// glslang recurses over expressions.
const STACK_BYTES: usize = 64 << 20;

pub(super) struct Helper {
    process: Child,
    requests: ChildStdin,
    replies: BufReader<ChildStdout>,
}

impl Helper {
    fn start((program, arguments): &(PathBuf, Vec<OsString>)) -> io::Result<Helper> {
        let mut command = Command::new(program);
        let mut process =
            command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
        let (requests, replies) = process.stdin.take().zip(process.stdout.take()).expect("both are piped");
        Ok(Helper { process, requests, replies: BufReader::with_capacity(64 << 10, replies) })
    }
}

impl Drop for Helper {
    fn drop(&mut self) {
        // It may have ended already.
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

/// Starts a helper if `slot` has none, and leaves none there if it dies.
pub(super) fn ask(
    slot: &mut Option<Helper>,
    command: &(PathBuf, Vec<OsString>),
    request: &Request,
) -> Result<Reply, Error> {
    let started = slot.take().map_or_else(|| Helper::start(command), Ok);
    let mut helper = started.map_err(|error| Error::from(error).within("cannot start glslang's process"))?;
    let start = Instant::now();
    match send(&mut helper.requests, request).and_then(|()| receive(&mut helper.replies)) {
        Ok(reply) => {
            *slot = Some(helper);
            Ok(reply)
        }
        Err(_) if start.elapsed().as_secs() >= limits::FRONT_END_SECONDS => {
            Err(Error::limit("seconds in glslang", limits::FRONT_END_SECONDS as usize))
        }
        Err(_) => Err(Error::new(ErrorKind::Limit, "glslang crashed or ran out of memory on this source")),
    }
}

/// The work of a helper process: answers requests until `input` ends.
///
/// It returns an error when one request takes too long. The process must then exit, as nothing else stops glslang.
pub fn serve_front_end(input: impl Read + Send + 'static, mut output: impl Write + Send + 'static) -> io::Result<()> {
    // Odd while a request is being answered.
    let step = Arc::new(AtomicU64::new(0));
    let (done, finished) = mpsc::channel();
    let (own_step, mut input) = (step.clone(), BufReader::with_capacity(64 << 10, input));
    let mut serve = move || {
        while let Ok(request) = receive(&mut input) {
            own_step.fetch_add(1, Ordering::Relaxed);
            let reply = ffi::compile(&request);
            own_step.fetch_add(1, Ordering::Relaxed);
            send(&mut output, &reply)?;
        }
        Ok(())
    };
    std::thread::Builder::new().stack_size(STACK_BYTES).spawn(move || done.send(serve()))?;
    let (mut last, mut seconds) = (0, 0);
    while seconds < limits::FRONT_END_SECONDS {
        match finished.recv_timeout(Duration::from_secs(1)) {
            Ok(result) => return result,
            Err(RecvTimeoutError::Disconnected) => return Err(io::Error::other("the front end panicked")),
            Err(RecvTimeoutError::Timeout) => {
                let now = step.load(Ordering::Relaxed);
                (last, seconds) = (now, if now == last && now % 2 == 1 { seconds + 1 } else { 0 });
            }
        }
    }
    Err(io::ErrorKind::TimedOut.into())
}

fn send(output: &mut impl Write, message: &impl Serialize) -> io::Result<()> {
    let mut bytes = postcard::to_extend(message, vec![0; 8]).map_err(io::Error::other)?;
    let length = bytes.len() as u64 - 8;
    bytes[..8].copy_from_slice(&length.to_le_bytes());
    output.write_all(&bytes)?;
    output.flush()
}

fn receive<T: DeserializeOwned>(input: &mut impl Read) -> io::Result<T> {
    let mut length = [0; 8];
    input.read_exact(&mut length)?;
    let length = u64::from_le_bytes(length);
    if length > 4 * limits::FILE_BYTES as u64 {
        return Err(io::ErrorKind::InvalidData.into());
    }
    let mut bytes = vec![0; length as usize];
    input.read_exact(&mut bytes)?;
    postcard::from_bytes(&bytes).map_err(io::Error::other)
}
