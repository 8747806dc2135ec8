//! glslang and naga in a process of their own, where a crash or a hang costs one shader. Each message is its length and its body.

use super::Context;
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

/// Both recurse over expressions.
const STACK_BYTES: usize = 64 << 20;

/// A question to a front end.
pub(super) trait Request: Serialize + DeserializeOwned {
    const FRONT_END: &str;
    type Reply: Serialize + DeserializeOwned;

    fn answer(&self) -> Self::Reply;
}

pub(crate) struct Helper {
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

impl Context<'_> {
    /// Where the options name a helper, starts one if the thread has none, and leaves none if it dies.
    pub(super) fn ask<R: Request>(&mut self, request: &R) -> Result<R::Reply, Error> {
        let (Some(command), name) = (&self.options.sources.helper, R::FRONT_END) else { return Ok(request.answer()) };
        let started = self.helper.take().map_or_else(|| Helper::start(command), Ok);
        let mut helper =
            started.map_err(|error| Error::from(error).within(format_args!("cannot start {name}'s process")))?;
        let start = Instant::now();
        let sent = encode(&(name, request)).and_then(|message| send(&mut helper.requests, &message));
        match sent.and_then(|()| decode(&receive(&mut helper.replies)?)) {
            Ok(reply) => {
                *self.helper = Some(helper);
                Ok(reply)
            }
            Err(_) if start.elapsed().as_secs() >= limits::FRONT_END_SECONDS => {
                Err(Error::limit(&format!("seconds in {name}"), limits::FRONT_END_SECONDS as usize))
            }
            Err(_) => {
                Err(Error::new(ErrorKind::Limit, format_args!("{name} crashed or ran out of memory on this source")))
            }
        }
    }
}

fn answer(message: &[u8]) -> io::Result<Vec<u8>> {
    fn reply<R: Request>(body: &[u8]) -> io::Result<Vec<u8>> {
        encode(&decode::<R>(body)?.answer())
    }
    match postcard::take_from_bytes::<&str>(message).map_err(io::Error::other)? {
        #[cfg(feature = "glslang")]
        (super::glslang::Request::FRONT_END, body) => reply::<super::glslang::Request>(body),
        #[cfg(feature = "wgsl")]
        (super::wgsl::Request::FRONT_END, body) => reply::<super::wgsl::Request>(body),
        _ => Err(io::ErrorKind::Unsupported.into()),
    }
}

/// The work of a helper process: answers requests until `input` ends.
///
/// It returns an error when one request takes too long. The process must then exit, as nothing else stops a front end.
pub fn serve_front_end(input: impl Read + Send + 'static, mut output: impl Write + Send + 'static) -> io::Result<()> {
    // Odd while a request is being answered.
    let step = Arc::new(AtomicU64::new(0));
    let (done, finished) = mpsc::channel();
    let (own_step, mut input) = (step.clone(), BufReader::with_capacity(64 << 10, input));
    let mut serve = move || {
        while let Ok(request) = receive(&mut input) {
            own_step.fetch_add(1, Ordering::Relaxed);
            let reply = answer(&request)?;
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

fn encode(message: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut bytes = postcard::to_extend(message, vec![0; 8]).map_err(io::Error::other)?;
    let length = bytes.len() as u64 - 8;
    bytes[..8].copy_from_slice(&length.to_le_bytes());
    Ok(bytes)
}

fn decode<T: DeserializeOwned>(body: &[u8]) -> io::Result<T> {
    postcard::from_bytes(body).map_err(io::Error::other)
}

fn send(output: &mut impl Write, message: &[u8]) -> io::Result<()> {
    output.write_all(message)?;
    output.flush()
}

/// The body of the next message.
fn receive(input: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut length = [0; 8];
    input.read_exact(&mut length)?;
    let length = u64::from_le_bytes(length);
    if length > 4 * limits::FILE_BYTES as u64 {
        return Err(io::ErrorKind::InvalidData.into());
    }
    let mut body = vec![0; length as usize];
    input.read_exact(&mut body)?;
    Ok(body)
}
