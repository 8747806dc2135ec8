//! Programs as relocatable amdpal ELF files: the code, its entry symbols and a metadata note.

mod metadata;
mod registers;

use std::fmt;

use object::elf::{
    self, FileHeader64, Ident, NoteHeader64, NoteType, OsAbi, SectionHeader64, Sym64, SymbolInfo, SymbolSection,
};
use object::read::elf::{FileHeader, SectionHeader};
use object::{LittleEndian as LE, U16, U32, U64, bytes_of, bytes_of_slice};

use crate::Program;
use crate::program::ENTRY_ALIGNMENT;

const OS_ABI_PAL: OsAbi = OsAbi(65);
const NOTE_METADATA: NoteType = NoteType(32);
const NOTE_OWNER: &str = "AMDGPU";
const FLAG_XNACK: u32 = 0x100;
const FLAG_SRAM_ECC: u32 = 0x200;
/// The section names, each eight bytes after the last. The entries' names follow them.
const NAMES: &[u8; 40] = b"\0\0\0\0\0\0\0\0.text\0\0\0.note\0\0\0.symtab\0.strtab\0";
const TEXT: u16 = 1;
const STRINGS: u16 = 4;

/// Why a file is not one of kiln's code objects.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ElfError(String);

impl fmt::Display for ElfError {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "not a kiln code object: {}", self.0)
    }
}

impl std::error::Error for ElfError {}

impl Program {
    pub fn to_elf(&self) -> Vec<u8> {
        let metadata = metadata::write(self);
        let note = NoteHeader64 {
            n_namesz: U32::new(LE, NOTE_OWNER.len() as u32 + 1),
            n_descsz: U32::new(LE, metadata.len() as u32),
            n_type: U32::new(LE, NOTE_METADATA),
        };
        let (mut symbols, mut names) = (vec![Sym64::default()], NAMES.to_vec());
        for (offset, program) in self.entries() {
            symbols.push(Sym64 {
                st_name: U32::new(LE, names.len() as u32),
                st_info: SymbolInfo::new(elf::STB_GLOBAL, elf::STT_FUNC),
                st_shndx: U16::new(LE, SymbolSection(TEXT)),
                st_value: U64::new(LE, offset.into()),
                st_size: U64::new(LE, program.instruction_bytes.into()),
                ..Sym64::default()
            });
            names.extend(metadata::HardwareStage::of(program).entry.bytes().chain([0]));
        }

        let mut file = Vec::with_capacity(self.code.len() + metadata.len() + 1024);
        file.resize(size_of::<FileHeader64<LE>>(), 0);
        let mut section = |index: u32, kind, alignment: usize, parts: &[&[u8]]| {
            let start = file.len().next_multiple_of(alignment);
            file.resize(start, 0);
            parts.iter().for_each(|part| file.extend_from_slice(part));
            let code = if kind == elf::SHT_PROGBITS { elf::SHF_ALLOC | elf::SHF_EXECINSTR } else { Default::default() };
            let (symbols, present) = (u32::from(kind == elf::SHT_SYMTAB), u64::from(index != 0));
            SectionHeader64 {
                sh_name: U32::new(LE, 8 * index),
                sh_type: U32::new(LE, kind),
                sh_flags: U64::new(LE, code),
                sh_addr: U64::new(LE, 0),
                sh_offset: U64::new(LE, present * start as u64),
                sh_size: U64::new(LE, (file.len() - start) as u64),
                sh_link: U32::new(LE, symbols * u32::from(STRINGS)),
                sh_info: U32::new(LE, symbols),
                sh_addralign: U64::new(LE, present * alignment as u64),
                sh_entsize: U64::new(LE, u64::from(symbols) * size_of::<Sym64<LE>>() as u64),
            }
        };
        let padding = &[0; 3][..metadata.len().wrapping_neg() % 4];
        let sections = [
            section(0, elf::SHT_NULL, 1, &[]),
            section(1, elf::SHT_PROGBITS, ENTRY_ALIGNMENT, &[&self.code]),
            section(2, elf::SHT_NOTE, 4, &[bytes_of(&note), NOTE_OWNER.as_bytes(), &[0; 2], &metadata, padding]),
            section(3, elf::SHT_SYMTAB, 8, &[bytes_of_slice(&symbols)]),
            section(4, elf::SHT_STRTAB, 1, &[&names]),
        ];
        file.resize(file.len().next_multiple_of(8), 0);
        let header = self.file_header(file.len(), sections.len());
        file.extend_from_slice(bytes_of_slice(&sections));
        file[..size_of_val(&header)].copy_from_slice(bytes_of(&header));
        file
    }

    fn file_header(&self, sections_at: usize, sections: usize) -> FileHeader64<LE> {
        let device = self.device;
        let features = u32::from(device.xnack) * FLAG_XNACK + u32::from(device.sram_ecc) * FLAG_SRAM_ECC;
        FileHeader64 {
            e_ident: Ident {
                magic: elf::ELFMAG,
                class: elf::ELFCLASS64,
                data: elf::ELFDATA2LSB,
                version: elf::EV_CURRENT,
                os_abi: OS_ABI_PAL,
                abi_version: 0,
                padding: [0; 7],
            },
            e_type: U16::new(LE, elf::ET_REL),
            e_machine: U16::new(LE, elf::EM_AMDGPU),
            e_version: U32::new(LE, 1),
            e_entry: U64::new(LE, 0),
            e_phoff: U64::new(LE, 0),
            e_shoff: U64::new(LE, sections_at as u64),
            e_flags: U32::new(LE, elf::FileFlags(u32::from(device.elf_machine) | features)),
            e_ehsize: U16::new(LE, size_of::<FileHeader64<LE>>() as u16),
            e_phentsize: U16::new(LE, 0),
            e_phnum: U16::new(LE, 0),
            e_shentsize: U16::new(LE, size_of::<SectionHeader64<LE>>() as u16),
            e_shnum: U16::new(LE, sections as u16),
            e_shstrndx: U16::new(LE, SymbolSection(STRINGS)),
        }
    }

    /// The programs in the file, each with the offset of its code.
    fn entries(&self) -> impl Iterator<Item = (u32, &Program)> {
        [(0, self)].into_iter().chain(self.copy_shader.iter().map(|copy| (copy.gap.end, &copy.program)))
    }

    /// Reads what [`Program::to_elf`] wrote.
    pub fn from_elf(file: &[u8]) -> Result<Program, ElfError> {
        read(file).map_err(|error| ElfError(error.to_string()))
    }
}

fn read(file: &[u8]) -> Result<Program, Box<dyn std::error::Error>> {
    let text = |error: object::Error| error.to_string();
    let sections = FileHeader64::<LE>::parse(file).and_then(|header| header.sections(LE, file)).map_err(text)?;
    let section = |name: &str| sections.section_by_name(LE, name.as_bytes()).ok_or(format!("no {name} section"));
    let notes = section(".note")?.1.notes(LE, file).map_err(text)?.into_iter().flatten();
    let mut notes = notes.map_while(Result::ok);
    let note = notes.find(|note| note.name() == NOTE_OWNER.as_bytes() && note.n_type(LE) == NOTE_METADATA);
    let mut program = metadata::read(note.ok_or("no metadata note")?.desc())?;
    take_code(&mut program, section(".text")?.1.data(LE, file).map_err(text)?)?;
    Ok(program)
}

fn take_code(program: &mut Program, code: &[u8]) -> Result<(), Box<dyn std::error::Error>> {
    const WRONG_SIZE: &str = "the code's size does not match its metadata";
    program.code = code.to_vec();
    let mut end = code.len();
    if let Some(copy) = &mut program.copy_shader {
        end = copy.gap.start as usize;
        let gap = code.get(end..copy.gap.end as usize).ok_or(WRONG_SIZE)?;
        take_code(&mut copy.program, &code[end + gap.len()..])?;
    }
    let (instructions, padding) = (u64::from(program.instruction_bytes), u64::from(program.padding_bytes));
    if instructions + padding > end as u64 || (instructions | padding) % 4 != 0 {
        return Err(WRONG_SIZE.into());
    }
    if program.wave_size != 64 && !(program.wave_size == 32 && program.device.wave32) {
        return Err(format!("{} has no wave size {}", program.device, program.wave_size).into());
    }
    Ok(())
}
