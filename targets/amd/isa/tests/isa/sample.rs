//! Random instructions that pass `check`, in the shape that the decoder gives.

use fastrand::Rng;
use kiln_amd_isa::control::*;
use kiln_amd_isa::*;

/// A chip for each column of the opcode tables and each other difference in encoding, with a wave size.
pub fn targets() -> impl Iterator<Item = (&'static Device, u32)> {
    let wave64 = "gfx600 gfx701 gfx803 gfx810 gfx900 gfx904 gfx906 gfx908 gfx90a gfx1010 gfx1030 gfx1100 gfx1201";
    let wave32 = "gfx1012 gfx1030 gfx1100 gfx1150 gfx1201";
    let chips = |names: &'static str, size| names.split(' ').map(move |name| (Device::find(name).unwrap(), size));
    chips(wave64, 64).chain(chips(wave32, 32))
}

/// Up to `each` instructions for every opcode and form. Every opcode of the chip is among them.
pub fn instructions(device: &'static Device, wave_size: u32, each: usize) -> Vec<Instruction> {
    let mut sampler = Sampler { random: Rng::with_seed(wave_size.into()), device };
    let mut all = Vec::new();
    for &op in Op::ALL.iter().filter(|&&op| device.has(op)) {
        let before = all.len();
        for form in forms(op, device, wave_size) {
            let candidates = (0..300 * each).map(|_| sampler.instruction(op, form));
            all.extend(candidates.filter(|candidate| check(candidate, device, wave_size).is_ok()).take(each));
        }
        assert!(all.len() > before, "no valid {op:?} for {device}");
    }
    all
}

fn forms(op: Op, device: &Device, wave_size: u32) -> Vec<Form> {
    let (short, dpp) = (op.format(device).is_short_valu(), op.has_dpp(device));
    let forms = [
        (Form::Native, op.format(device) != Format::Vop3),
        (Form::Vop3, op.has_vop3(device)),
        (Form::Sdwa, op.has_sdwa(device)),
        (Form::Dpp16, dpp && short),
        (Form::Dpp8, dpp && short && device.dpp8),
        (Form::Vop3Dpp16, dpp && device.vop3_dpp),
        (Form::Vop3Dpp8, dpp && device.vop3_dpp),
        (Form::Dual, op.info().dual.is_some() && device.dual_issue && wave_size == 32),
    ];
    forms.into_iter().filter(|(_, exists)| *exists).map(|(form, _)| form).collect()
}

struct Sampler {
    random: Rng,
    device: &'static Device,
}

impl Sampler {
    fn pick<T: Copy>(&mut self, values: &[T]) -> T {
        values[self.random.usize(..values.len())]
    }

    /// Random bits, of which one in four is set.
    fn sparse(&mut self) -> u64 {
        self.random.u64(..) & self.random.u64(..)
    }

    fn rarely(&mut self) -> bool {
        self.random.u8(..5) == 0
    }

    fn location(&mut self, operand: Operand) -> Location {
        let vgpr = Location::vgpr(self.random.u16(..240) >> self.random.u8(..2));
        let sgpr = match self.random.u8(..8) {
            0 => self.pick(&[Location::VCC, Location::VCC_HI, Location::M0, Location::NULL, Location::EXEC]),
            _ => Location::sgpr(self.random.u16(..90) & if operand.ty.bits() > 64 { !3 } else { !0 }),
        };
        let inline = [Location(self.random.u16(128..=208)), Location(self.random.u16(240..=248))];
        match operand.file {
            _ if operand.ty == Type::Unused || (operand.optional && self.random.bool()) => Location::NONE,
            _ if operand.ty == Type::Mask => self.pick(&[Location::VCC, Location::VCC, Location::EXEC, sgpr]),
            File::Vgpr => vgpr,
            File::Sgpr => sgpr,
            File::Literal => Location::LITERAL,
            File::Scalar => self.pick(&[sgpr, sgpr, sgpr, inline[0], inline[1], Location::LITERAL]),
            File::Any => self.pick(&[vgpr, vgpr, vgpr, vgpr, sgpr, inline[0], inline[1], Location::LITERAL]),
        }
    }

    fn instruction(&mut self, op: Op, form: Form) -> Instruction {
        if form == Form::Dual {
            let partners: Vec<Op> = Op::ALL.iter().copied().filter(|op| op.info().dual.is_some()).collect();
            let partner = self.pick(&partners);
            return Instruction::dual(&self.instruction(op, Form::Native), &self.instruction(partner, Form::Native));
        }
        let info = op.info();
        let mut instruction = Instruction { form, ..Instruction::new(op) };
        instruction.dst = info.dst.map(|operand| self.location(operand));
        instruction.src = info.src.map(|operand| self.location(operand));
        if let Some(slot) = info.tied.filter(|_| !info.atomic || instruction.dst[0].is_some()) {
            instruction.src[usize::from(slot)] = instruction.dst[0];
        }
        if matches!(op, Op::v_swap_b32 | Op::v_swap_b16) {
            instruction.dst[1] = instruction.src[0];
        }
        if instruction.has_literal() {
            let literals = [self.random.u32(..), self.random.u32(..0x10000), self.random.u32(..0x10000)];
            instruction.literal = if self.rarely() {
                self.pick(&[1, !0, 0x3c00, 0x3f80_0000, 0x3ff0_0000])
            } else {
                self.pick(&literals)
            };
        }
        if info.format.is_valu() {
            instruction.modifiers = Modifiers(self.sparse() as u16 & self.pick(&[0, 0x1ff, 0x1ff]));
            instruction.opsel = self.random.u8(..) & if op.is_permlane16() { 3 } else { op.opsel_mask(self.device) };
        }
        self.control(&mut instruction);
        instruction
    }

    fn cache(&mut self, instruction: &Instruction) -> Cache {
        let cache = Cache::unpack(self.sparse() & self.pick(&[0, 7, 31]));
        Cache { glc: if instruction.op.info().atomic { instruction.dst[0].is_some() } else { cache.glc }, ..cache }
    }

    fn offset(&mut self) -> i32 {
        self.random.i32(..) >> self.pick(&[8, 11, 19, 20, 22, 31])
    }

    fn control(&mut self, instruction: &mut Instruction) {
        let (op, bits) = (instruction.op, self.random.u64(..));
        let info = op.info();
        let cache = self.cache(instruction);
        let interp = Interp::unpack(bits);
        let attribute = Interp { attribute: interp.attribute % 33, channel: interp.channel, ..Interp::default() };
        instruction.control = match (instruction.form, op.format(self.device)) {
            (Form::Sdwa, format) => {
                let sdwa = Sdwa { sext0: self.rarely(), sext1: self.rarely(), ..Sdwa::unpack(bits) };
                match format {
                    Format::Vop1 => Sdwa { src1: Select::Dword, sext1: false, ..sdwa }.pack(),
                    Format::Vopc => Sdwa { dst: Select::Dword, unused: Unused::Pad, ..sdwa }.pack(),
                    _ => sdwa.pack(),
                }
            }
            (Form::Dpp16 | Form::Vop3Dpp16, _) => Dpp::unpack(bits).pack(),
            (Form::Dpp8 | Form::Vop3Dpp8, _) => Dpp8::unpack(bits).pack(),
            (_, format) if format.is_salu() => bits & self.pick(&[0, 0xf, 0xff, 0x3f7f, 0xffff]),
            (_, Format::Vintrp) if op == Op::v_interp_mov_f32 => {
                Interp { parameter: interp.parameter, ..attribute }.pack()
            }
            (_, Format::Vintrp) => attribute.pack(),
            (_, Format::Vop3Interp) => Interp { high: interp.high, ..attribute }.pack(),
            (_, Format::Vinterp) => Interp { wait_exp: interp.wait_exp, ..Interp::default() }.pack(),
            (_, Format::Ldsdir) => {
                let wait_vsrc = interp.wait_vsrc && self.device.generation >= Generation::Gfx12;
                let base = if op == Op::lds_param_load { attribute } else { Interp::default() };
                Interp { wait_vdst: interp.wait_vdst, wait_vsrc, ..base }.pack()
            }
            (_, Format::Smem) if info.loads => Smem { offset: self.offset() & !3, cache }.pack(),
            (_, Format::Ds) => bits & if info.pair { 0xff_00ff } else { 0xffff },
            (_, Format::Flat | Format::Global | Format::Scratch) => Flat { offset: self.offset(), cache }.pack(),
            (_, Format::Mubuf | Format::Mtbuf) if info.src_count != 0 => return self.buffer(instruction, cache),
            (_, Format::Mimg) => return self.image(instruction, cache),
            (_, Format::Exp) => {
                let export = Export::unpack(bits & !(self.sparse() | self.sparse()));
                let vgpr = Operand { optional: false, ..info.src[0] };
                instruction.src =
                    [0, 1, 2, 3].map(|slot| if export.reads(slot) { self.location(vgpr) } else { Location::NONE });
                export.pack()
            }
            _ => 0,
        };
    }

    fn buffer(&mut self, instruction: &mut Instruction, cache: Cache) {
        let (info, formats) = (instruction.op.info(), Buffer::unpack(self.random.u64(..)));
        let mut buffer =
            Buffer { offset: self.offset().unsigned_abs(), cache, tfe: self.rarely(), ..Buffer::default() };
        if instruction.src[1].is_some() {
            (buffer.offen, buffer.idxen, buffer.addr64) = (formats.offen, formats.idxen, self.rarely());
        }
        if info.format == Format::Mtbuf {
            (buffer.data_format, buffer.numeric_format) = (formats.data_format, formats.numeric_format);
        }
        if info.loads && !info.half && !buffer.tfe {
            instruction.src[3] = Location::NONE;
        }
        if self.device.generation >= Generation::Gfx12 && instruction.src[2] == Location::NULL {
            instruction.src[2] = Location::ZERO;
        }
        instruction.control = buffer.pack();
    }

    fn image(&mut self, instruction: &mut Instruction, cache: Cache) {
        let (dmask, dim) = (self.random.u8(1..16), self.pick(Dim::ALL));
        let dim = match self.device.generation {
            generation if generation >= Generation::Gfx10 => dim,
            _ => self.pick(&[Dim::D1, Dim::D1Array]),
        };
        let image = Image { dmask, dim, cache, ..Image::unpack(self.sparse()) };
        if instruction.op.info().loads && !image.tfe && !image.lwe {
            instruction.src[2] = Location::NONE;
        }
        instruction.control = image.pack();
        let scattered = self.pick(&[0, 0, 3, 13]);
        let first = instruction.src[3];
        let address =
            |index| if index < scattered { Location::vgpr(self.random.u16(..256)) } else { first.offset(index) };
        instruction.set_addresses(&(0..image.addresses_of(instruction.op).into()).map(address).collect::<Vec<_>>());
    }
}
