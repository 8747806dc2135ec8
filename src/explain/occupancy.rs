//! What keeps more waves from running, and what it would take for more.

use crate::{CompiledShader, Program};
use kiln_agx::isa::device as agx;
use kiln_amd::isa::{self, Limiter, Usage};
use serde::Serialize;

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Occupancy {
    pub waves: u32,
    /// What the chip holds at most.
    pub max_waves: u32,
    /// `None` at the chip's most.
    pub limited_by: Option<Resource>,
    /// The next step up, which may be more than one wave. `None` where no saving gives more.
    pub next_waves: Option<u32>,
    /// All of these together lead to `next_waves`.
    pub savings: Vec<Saving>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Resource {
    Vgprs,
    Sgprs,
    Lds,
    /// Only whole workgroups run, and only so many.
    Workgroups,
    /// Apple's registers, in 16-bit halves.
    Halves,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Saving {
    pub resource: Resource,
    pub used: u32,
    pub allowed: u32,
}

impl Resource {
    pub fn name(self) -> &'static str {
        ["VGPRs", "SGPRs", "bytes of LDS", "workgroups", "register halves"][self as usize]
    }
}

impl Occupancy {
    pub fn of(shader: &CompiledShader) -> Occupancy {
        let (waves, max_waves) = (shader.statistics.waves, shader.target.properties().max_waves);
        let (limited_by, next_waves, savings) = match &shader.program {
            Program::Amd(program) => amd(program),
            Program::Agx(program) => {
                let allowed = agx::registers_for(agx::threads(program.registers) + 1);
                let saving =
                    (allowed > 0).then_some(Saving { resource: Resource::Halves, used: program.registers, allowed });
                let next_waves = saving.map(|_| agx::threads(allowed) / agx::SIMD_WIDTH);
                (saving.map(|saving| saving.resource), next_waves, Vec::from_iter(saving))
            }
        };
        Occupancy { waves, max_waves, limited_by, next_waves, savings }
    }

    /// Two sentences at most.
    pub fn describe(&self) -> String {
        let Occupancy { waves, max_waves, .. } = *self;
        let cause = match self.limited_by {
            None => "nothing limits it".into(),
            Some(Resource::Lds) => "limited by LDS".into(),
            Some(Resource::Workgroups) => "limited by the workgroup's size".into(),
            Some(resource) => format!("limited by {}", resource.name()),
        };
        let saving = |Saving { resource, used, allowed }: &Saving| {
            let one = ["VGPR", "SGPR", "byte of LDS", "workgroup", "register half"][*resource as usize];
            format!(
                "{} {} ({used} to {allowed})",
                used - allowed,
                if used - allowed == 1 { one } else { resource.name() }
            )
        };
        let savings = Vec::from_iter(self.savings.iter().map(saving)).join(" and ");
        let advice = self.next_waves.map_or(String::new(), |next| format!(" For {next} waves, save {savings}."));
        format!("{waves} of {max_waves} waves: {cause}.{advice}")
    }
}

fn amd(program: &isa::Program) -> (Option<Resource>, Option<u32>, Vec<Saving>) {
    const RESOURCES: [Resource; 3] = [Resource::Vgprs, Resource::Sgprs, Resource::Lds];
    let usage = program.usage();
    let with =
        |[vgprs, sgprs, lds_bytes]: [u32; 3]| program.device.occupancy(&Usage { vgprs, sgprs, lds_bytes, ..usage });
    let used = [usage.vgprs, usage.sgprs, usage.lds_bytes];
    let now = with(used);
    let limited_by = match now.limiter {
        Limiter::WaveSlots => None,
        Limiter::Vgprs => Some(Resource::Vgprs),
        Limiter::Sgprs => Some(Resource::Sgprs),
        Limiter::Lds => Some(Resource::Lds),
        Limiter::Workgroups => Some(Resource::Workgroups),
    };
    if with([0; 3]).waves <= now.waves {
        return (limited_by, None, Vec::new());
    }
    // Each resource limits on its own, so each can be searched with the others at nothing.
    let allowed: [u32; 3] = std::array::from_fn(|index| {
        let fits =
            |&amount: &u32| with(std::array::from_fn(|each| if each == index { amount } else { 0 })).waves > now.waves;
        (0..=used[index]).rev().find(fits).unwrap_or(0)
    });
    let savings = (0..3).map(|index| Saving { resource: RESOURCES[index], used: used[index], allowed: allowed[index] });
    (limited_by, Some(with(allowed).waves), savings.filter(|saving| saving.allowed < saving.used).collect())
}
