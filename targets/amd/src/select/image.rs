//! Image, texel-buffer and vertex-fetch instructions, whose opcodes the lowering chose. Unread channels are trimmed here.

use super::memory::Chosen;
use super::source::Source;
use super::{Grouped, Selector, atomics};
use crate::code;
use crate::isa::control::{Buffer, Image};
use crate::isa::{self, Format};
use kiln_engine::ir::Op;
use kiln_engine::{Inst, Result, Value};
use smallvec::SmallVec;

type Sources = SmallVec<[Source; 8]>;
/// The mid-level results that the instruction is to give, in order.
type Kept = SmallVec<[Value; 5]>;

impl Selector<'_> {
    #[inline(never)]
    pub(super) fn image(&mut self, inst: Inst) -> Result<()> {
        let mid = self.mid;
        let op = code::machine_op(mid.get(inst)).expect("it was lowered");
        let mut sources = Sources::new();
        mid.operands(inst).iter().for_each(|&operand| sources.push(self.get(operand)));
        sources[0] = Source::new(self.resource(sources[0]), sources[0].halves());
        let mut kept = Kept::from_slice(mid.results(inst));
        if op.info().atomic && kept.iter().all(|&result| mid.use_count(result) == 0) {
            kept.clear();
        } else {
            atomics::check_result(self.device, op)?;
        }
        let immediate = mid.immediate::<u64>(inst);
        let operands = &mut Grouped::default();
        let chosen = match op.info().format {
            Format::Mimg => self.image_access(op, Image::unpack(immediate), &sources, &mut kept, operands),
            _ => self.indexed_access(op, Buffer::unpack(immediate), &sources, &mut kept, operands),
        };
        let masked = matches!(mid.op(inst), Op::ImageStore | Op::ImageAtomic);
        let first = self.emit_access(mid.op(inst), chosen, operands, kept.len(), masked);
        self.set_words(&kept, first);
        Ok(())
    }

    /// The data of a store or an atomic, or the zeros that a sparse read leaves where texels are missing.
    fn push_data(&mut self, operands: &mut Grouped, data: &[Source], zeros: usize) -> Option<usize> {
        let index = operands.len();
        if data.is_empty() && zeros > 0 {
            let zeros: Sources = (0..zeros).map(|_| self.uint(0)).collect();
            self.push_vgprs(operands, &zeros);
        } else {
            self.push_vgprs(operands, data);
        }
        (operands.len() > index).then_some(index)
    }

    fn image_access(
        &mut self,
        op: isa::Op,
        mut control: Image,
        sources: &[Source],
        kept: &mut Kept,
        operands: &mut Grouped,
    ) -> Chosen {
        let (addresses, data) = sources[2..].split_at(control.address_count.into());
        // A gather's mask picks a channel instead, and always gives four texels.
        if data.is_empty() && (control.dmask.count_ones() > 1 || kept.len() < 4) {
            let channels = kept.len() - usize::from(control.tfe);
            let used = (0..channels)
                .fold(0, |mask, channel| mask | u8::from(self.mid.use_count(kept[channel]) > 0) << channel);
            control.dmask = used.max(1);
            let mut channel = 0..;
            kept.retain(|_| {
                channel.next().is_some_and(|channel| channel >= channels || control.dmask >> channel & 1 != 0)
            });
        }
        let sampler = if sources[1].halves() == 8 { self.resource(sources[1]) } else { self.absent };
        operands.extend([sources[0].value(), sampler]);
        let tied = self.push_data(operands, data, if control.tfe { kept.len() } else { 0 });
        if tied.is_none() {
            operands.push(self.absent);
        }
        let limit = self.device.nsa_limit_of(op) as usize;
        let separate = match () {
            _ if addresses.len() <= limit => addresses.len(),
            _ if self.device.partial_nsa => limit - 1,
            _ => 0,
        };
        addresses[..separate].chunks(1).chain([&addresses[separate..]]).for_each(|run| self.push_vgprs(operands, run));
        Chosen { op, control: control.pack(), tied }
    }

    fn indexed_access(
        &mut self,
        mut op: isa::Op,
        mut control: Buffer,
        sources: &[Source],
        kept: &mut Kept,
        operands: &mut Grouped,
    ) -> Chosen {
        use isa::Op::*;
        if op == buffer_load_format_xyzw && !control.tfe {
            kept.truncate(kept.iter().rposition(|&result| self.mid.use_count(result) > 0).unwrap_or(0) + 1);
            op = [buffer_load_format_x, buffer_load_format_xy, buffer_load_format_xyz, buffer_load_format_xyzw]
                [kept.len() - 1];
        }
        let excess = control.offset & !self.device.max_buffer_offset;
        control.offset -= excess;
        let offset = sources.get(2).copied().unwrap_or_else(|| self.uint(excess));
        let address = if control.idxen || control.offen { self.vgpr(sources[1]) } else { self.absent };
        operands.extend([sources[0].value(), address, self.scalar_offset(offset)]);
        let tied = self.push_data(operands, sources.get(3..).unwrap_or(&[]), if control.tfe { kept.len() } else { 0 });
        Chosen { op, control: control.pack(), tied }
    }
}
