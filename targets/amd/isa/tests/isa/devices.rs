use kiln_amd_isa::*;

fn chip(name: &str) -> &'static Device {
    Device::find(name).unwrap()
}

#[test]
fn every_name_finds_its_chip() {
    for device in Device::all() {
        for name in device.aliases.iter().chain([&device.name]) {
            assert_eq!(Device::find(&name.to_uppercase()), Some(device));
        }
    }
    assert_eq!(chip("steamdeck").name, "gfx1033");
    assert_eq!(chip("raven:xnack+").to_string(), "gfx902:xnack+");
    assert!(chip("gfx902:xnack+").has_hazard(Hazard::ClauseOverwritesSource) && !chip("gfx902").xnack);
    for wrong in ["", "gfx1030:xnack+", "gfx900:fast", "gfx9000"] {
        assert_eq!(Device::find(wrong), None);
    }
}

#[test]
fn occupancy_names_what_limits_it() {
    let none = Usage::default();
    let cases = [
        ("gfx1030", none, 16, Limiter::WaveSlots),
        ("gfx1030", Usage { vgprs: 65, ..none }, 7, Limiter::Vgprs),
        ("gfx900", Usage { sgprs: 100, ..none }, 7, Limiter::Sgprs),
        ("tonga", none, 8, Limiter::Sgprs),
        ("gfx1030", Usage { lds_bytes: 32768, workgroup_size: 256, ..none }, 4, Limiter::Lds),
        ("gfx1030", Usage { pixel_inputs: 32, ..none }, 16, Limiter::WaveSlots),
        ("gfx900", Usage { pixel_inputs: 33, ..none }, 8, Limiter::Lds),
        ("gfx900", Usage { workgroup_size: 128, ..none }, 8, Limiter::Workgroups),
        ("gfx900", Usage { workgroup_size: 1024, vgprs: 100, ..none }, 0, Limiter::Vgprs),
    ];
    for (name, usage, waves, limiter) in cases {
        assert_eq!(chip(name).occupancy(&usage), Occupancy { waves, limiter }, "{name}: {usage:?}");
    }
}

#[test]
fn register_budgets_are_the_inverse_of_occupancy() {
    for device in Device::all() {
        for wave_size in [32, 64].into_iter().filter(|&size| size == 64 || device.wave32) {
            let waves_with =
                |vgprs, sgprs| device.occupancy(&Usage { wave_size, vgprs, sgprs, ..Usage::default() }).waves;
            for waves in 1..=waves_with(0, 0) {
                let extra = device.extra_sgprs(true, false);
                let (vgprs, sgprs) = (device.max_vgprs(waves, wave_size), device.max_sgprs(waves, extra));
                assert!(waves_with(vgprs, sgprs + extra) >= waves, "{device}");
                assert!(vgprs == device.vgpr_limit || waves_with(vgprs + 1, 0) < waves, "{device}");
                assert!(sgprs == device.sgpr_limit || waves_with(0, sgprs + extra + 1) < waves, "{device}");
            }
        }
    }
}
