//! Why a run stopped.

use std::fmt;

/// What a single instruction did wrong.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The bytes are no instruction of this chip, or control left the code.
    BadInstruction(String),
    /// Valid machine code that the emulator does not model.
    Unsupported(String),
    StrayAddress {
        space: &'static str,
        address: u64,
        size: usize,
    },
    ReadOnly {
        address: u64,
    },
    /// A register was used while a memory operation or export still owned it.
    MissingWait {
        register: String,
        counter: &'static str,
        issued_at: u32,
    },
    /// A register beyond those that the program allocates.
    UnallocatedRegister(String),
    BadDescriptor(String),
    /// The program broke a rule of its stage or of an instruction.
    Illegal(String),
    Race {
        space: &'static str,
        address: u64,
    },
    EndlessLoop {
        instructions: u64,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Error {
    /// The program, its resources or the command do not fit together.
    Setup(String),
    /// An instruction failed. `pc` is its offset in bytes from the start of the code.
    Execution { pc: u32, instruction: String, wave: String, fault: Box<Fault> },
}

impl Error {
    pub fn fault(&self) -> Option<&Fault> {
        match self {
            Error::Setup(_) => None,
            Error::Execution { fault, .. } => Some(fault),
        }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Fault::BadInstruction(why) | Fault::Illegal(why) => f.write_str(why),
            Fault::Unsupported(what) => write!(f, "the emulator does not support {what}"),
            Fault::StrayAddress { space, address, size } => {
                write!(f, "stray access to {size} bytes at {space} address {address:#x}")
            }
            Fault::ReadOnly { address } => write!(f, "write to read-only memory at {address:#x}"),
            Fault::MissingWait { register, counter, issued_at } => {
                write!(f, "{register} is used before a wait on {counter} covers the instruction at {issued_at:#x}")
            }
            Fault::UnallocatedRegister(register) => write!(f, "{register} is beyond the program's registers"),
            Fault::BadDescriptor(why) => write!(f, "bad descriptor: {why}"),
            Fault::Race { space, address } => {
                write!(f, "data race with another invocation at {space} address {address:#x}")
            }
            Fault::EndlessLoop { instructions } => {
                write!(f, "endless loop: the wave is still running after {instructions} instructions")
            }
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Error::Setup(why) => f.write_str(why),
            Error::Execution { pc, instruction, wave, fault } => {
                write!(f, "pc {pc:#x}: {instruction}: {fault} ({wave})")
            }
        }
    }
}

impl std::error::Error for Error {}
