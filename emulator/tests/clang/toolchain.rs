//! Builds programs with LLVM's tools.

use std::fs::File;
use std::path::Path;
use std::process::Command;

use kiln_amd_isa::program::{Compute, Stage, UserData};
use kiln_amd_isa::{Device, Generation, Program};
use object::{Object, ObjectSection, ObjectSymbol};

const SOURCE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/clang/kernels.c");
pub const GROUP: u32 = 128;
pub const THREADS: usize = 256;
pub const RESULTS: usize = 32;

pub fn run(command: &mut Command) -> Vec<u8> {
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

fn clang(device: &Device, wave_size: u32) -> Command {
    let generation = [6, 7, 8, 9, 10, 10, 11, 11, 12][device.generation as usize];
    let mut clang = Command::new("clang-22");
    clang.args(["-w", &format!("-DGENERATION={generation}"), &format!("-DWAVE={wave_size}")]);
    clang
}

/// Each kernel's name and what it writes when the host runs it.
pub fn native_results(device: &Device, wave_size: u32, input: &[u8], folder: &Path) -> Vec<(String, Vec<u8>)> {
    let (binary, input_file) = (folder.join("native"), folder.join("input"));
    run(clang(device, wave_size).args(["-O0", SOURCE, "-lm", "-o"]).arg(&binary));
    std::fs::write(&input_file, input).unwrap();
    let output = run(Command::new(binary).stdin(File::open(input_file).unwrap()));
    let (mut rest, mut results) = (&output[..], Vec::new());
    while let Some(end) = rest.iter().position(|&byte| byte == b'\n') {
        let (bytes, after) = rest[end + 1..].split_at(4 * RESULTS * THREADS);
        results.push((String::from_utf8_lossy(&rest[..end]).into(), bytes.to_vec()));
        rest = after;
    }
    results
}

/// All the kernels, linked with their constant data after their code.
pub struct Kernels {
    elf: Vec<u8>,
    device: &'static Device,
    wave_size: u32,
}

impl Kernels {
    pub fn build(device: &'static Device, wave_size: u32, folder: &Path) -> Kernels {
        let (object, script, linked) = (folder.join("kernels.o"), folder.join("layout"), folder.join("kernels"));
        let mut clang = clang(device, wave_size);
        clang.args(["-x", "cl", "-O2", "-target", "amdgcn-amd-amdhsa", "-nogpulib", "-cl-no-stdinc"]);
        clang.args(["-cl-fp32-correctly-rounded-divide-sqrt", "-Xclang", "-fdenormal-fp-math-f32=ieee"]);
        clang.arg(format!("-mcpu={}", device.llvm_name));
        clang.args((wave_size == 64).then_some("-mwavefrontsize64"));
        if device.generation >= Generation::Gfx9 {
            clang.args(["-Xclang", "-target-feature", "-Xclang", "+enable-flat-scratch"]);
        }
        run(clang.args(["-c", SOURCE, "-o"]).arg(&object));
        std::fs::write(&script, "SECTIONS { .text 0 : { *(.text*) } .rodata : { *(.rodata*) } }").unwrap();
        run(Command::new("ld.lld-22").args(["-shared", "-T"]).args([&script, &object]).arg("-o").arg(&linked));
        Kernels { elf: std::fs::read(linked).unwrap(), device, wave_size }
    }

    /// Restates an HSA kernel as a program. Push constants 0 and 1 point at its arguments, 2 and 3 end its scratch
    /// descriptor.
    pub fn program(&self, name: &str) -> Program {
        let elf = object::File::parse(&self.elf[..]).unwrap();
        let mut image = Vec::new();
        for section in [".text", ".rodata"].map(|name| elf.section_by_name(name).unwrap()) {
            image.resize(section.address() as usize, 0);
            image.extend(section.data().unwrap());
        }
        let entry = elf.symbol_by_name(name).unwrap();
        let descriptor = &image[elf.symbol_by_name(&format!("{name}.kd")).unwrap().address() as usize..];
        let [lds_bytes, scratch_bytes_per_lane, rsrc1, rsrc2, enables] =
            [0, 4, 48, 52, 56].map(|offset| u32::from_le_bytes(descriptor[offset..][..4].try_into().unwrap()));

        use UserData::*;
        let user_sgprs: [&[UserData]; 7] = [
            &[ScratchBaseLo, ScratchBaseHi, PushConstant(2), PushConstant(3)],
            &[Unused; 2],
            &[Unused; 2],
            &[PushConstant(0), PushConstant(1)],
            &[Unused; 2],
            &[ScratchBaseLo, ScratchBaseHi],
            &[Unused],
        ];
        let mut user_data: Vec<_> =
            (0..7).filter(|bit| enables >> bit & 1 != 0).flat_map(|bit| user_sgprs[bit]).copied().collect();
        user_data.resize((rsrc2 >> 1 & 31) as usize, Unused);
        let compute = Compute {
            workgroup_size: [GROUP, 1, 1],
            workgroup_ids: [7, 8, 9].map(|bit| rsrc2 >> bit & 1 != 0),
            tg_size: rsrc2 >> 10 & 1 != 0,
            local_ids: (rsrc2 >> 11 & 3) as u8 + 1,
            wgp_mode: rsrc1 >> 29 & 1 != 0,
            is_task: false,
        };
        Program {
            code: image[entry.address() as usize..].to_vec(),
            instruction_bytes: entry.size() as u32,
            vgprs: ((rsrc1 & 63) + 1) * if self.wave_size == 32 || self.device.aligned_vgprs { 8 } else { 4 },
            sgprs: ((rsrc1 >> 6 & 15) + 1) * 8,
            lds_bytes,
            scratch_bytes_per_lane,
            float_mode: (rsrc1 >> 12) as u8,
            user_data,
            ..Program::new(self.device, Stage::Compute(compute), self.wave_size)
        }
    }
}

/// Shaders in LLVM's IR, compiled.
pub struct Module(Kernels);

impl Module {
    pub fn build(source: &str, device: &'static Device, wave_size: u32, folder: &Path) -> Module {
        let file = folder.join("module.ll");
        // 32-bit pointers get the high half that the emulator's loader uses.
        let with_pointers = source.replace(") {\n", ") \"amdgpu-32bit-address-high-bits\"=\"0xffff8000\" {\n");
        std::fs::write(&file, with_pointers).unwrap();
        let mut llc = Command::new("llc-22");
        llc.args(["-mtriple=amdgcn--", "-filetype=obj", "-o", "-", &format!("-mcpu={}", device.llvm_name)]);
        Module(Kernels { elf: run(llc.arg(format!("-mattr=+wavefrontsize{wave_size}")).arg(file)), device, wave_size })
    }

    /// `pointers` are the user SGPRs after the scratch base.
    pub fn program(&self, name: &str, stage: Stage, pointers: &[UserData]) -> Program {
        let Module(Kernels { elf, device, wave_size }) = self;
        let elf = object::File::parse(&elf[..]).unwrap();
        let (entry, text) = (elf.symbol_by_name(name).unwrap(), elf.section_by_name(".text").unwrap());
        Program {
            code: text.data().unwrap()[entry.address() as usize..].to_vec(),
            instruction_bytes: entry.size() as u32,
            vgprs: 128,
            sgprs: 104,
            user_data: [&[UserData::ScratchBaseLo, UserData::ScratchBaseHi], pointers].concat(),
            ..Program::new(device, stage, *wave_size)
        }
    }
}
