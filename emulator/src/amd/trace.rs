//! The registers that an instruction changed, as text.

use kiln_amd_isa::Location;

use super::alu::Plane;
use super::mode::Mode;
use super::wave::Wave;

pub struct Snapshot {
    sgprs: [u32; 128],
    vgprs: Vec<Plane>,
    scc: bool,
    mode: Mode,
}

impl Snapshot {
    pub fn of(wave: &Wave) -> Snapshot {
        Snapshot { sgprs: wave.sgprs, vgprs: wave.vgprs.clone(), scc: wave.scc, mode: wave.mode }
    }

    /// A VGPR shows its lanes up to the last that changed. A run of equal lanes is `value*count`, and `_` is unchanged.
    pub fn changes(&self, wave: &Wave) -> String {
        let mut changes = Vec::new();
        for number in (0..128).filter(|&number| self.sgprs[number] != wave.sgprs[number]) {
            changes.push(format!("{:?}={:x}", Location(number as u16), wave.sgprs[number]));
        }
        for (number, (old, new)) in self.vgprs.iter().zip(&wave.vgprs).enumerate() {
            let Some(last) = (0..wave.size).rfind(|&lane| old[lane] != new[lane]) else { continue };
            let values: Vec<_> = (0..=last).map(|lane| (old[lane] != new[lane]).then_some(new[lane])).collect();
            let runs = values.chunk_by(PartialEq::eq).map(|run| {
                let value = run[0].map_or("_".into(), |value| format!("{value:x}"));
                if run.len() == 1 { value } else { format!("{value}*{}", run.len()) }
            });
            changes.push(format!("v{number}=[{}]", runs.collect::<Vec<_>>().join(" ")));
        }
        changes.extend((self.scc != wave.scc).then(|| format!("scc={}", u8::from(wave.scc))));
        changes.extend((self.mode != wave.mode).then(|| format!("mode={:x}", wave.mode.0)));
        if changes.is_empty() { String::new() } else { format!("  ; {}", changes.join(" ")) }
    }
}
