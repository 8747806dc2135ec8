//! Reads the packs of `kiln build`.

use crate::boundary::{Fault, KilnBuffer, KilnBytes, KilnStatus, array, call, free, handle, object, text};
use shaderkiln::Statistics;
use shaderkiln::pack::{Pack, PackError, PackedShader};
use std::ffi::{c_char, c_void};

/// It owns all that its shaders point to.
pub struct KilnPack(Pack);

#[repr(C)]
pub struct KilnPackedShader {
    pub name: KilnBytes,
    pub stage: KilnBytes,
    pub target: KilnBytes,
    pub code: KilnBytes,
    pub elf: KilnBytes,
    pub spirv: KilnBytes,
    /// Where two stages run as one program, the first one's module.
    pub merged_spirv: KilnBytes,
    pub reflection_json: KilnBytes,
    pub statistics: Statistics,
}

impl From<PackError> for Fault {
    fn from(error: PackError) -> Fault {
        let status = if matches!(error, PackError::Version(_)) { KilnStatus::Unsupported } else { KilnStatus::Invalid };
        Fault(status, error.to_string())
    }
}

fn lend(shader: Option<PackedShader<'_>>) -> Result<KilnPackedShader, Fault> {
    let shader = shader.ok_or_else(|| Fault(KilnStatus::NotFound, "the pack has no such shader".into()))?;
    Ok(KilnPackedShader {
        name: shader.name.as_bytes().into(),
        stage: shader.stage.as_bytes().into(),
        target: shader.target.as_bytes().into(),
        code: shader.code.into(),
        elf: shader.elf.into(),
        spirv: shader.spirv.into(),
        merged_spirv: shader.merged_spirv.into(),
        reflection_json: shader.reflection_json.as_bytes().into(),
        statistics: shader.statistics()?,
    })
}

/// Checks and copies a pack's bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kiln_pack_new(
    data: *const c_void,
    size: usize,
    pack: *mut *mut KilnPack,
    message: *mut KilnBuffer,
) -> KilnStatus {
    // SAFETY: the header's rules for pointers.
    unsafe {
        call(pack, message, || Ok(handle(KilnPack(Pack::from_bytes(array(data.cast::<u8>(), size, "data")?.into())?))))
    }
}

/// Shaders are sorted by name, stage and target. Past the last, the status is `KILN_STATUS_NOT_FOUND`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kiln_pack_get(
    pack: *const KilnPack,
    index: usize,
    shader: *mut KilnPackedShader,
    message: *mut KilnBuffer,
) -> KilnStatus {
    // SAFETY: the header's rules for pointers.
    unsafe { call(shader, message, || lend(object(pack, "the pack")?.0.get(index))) }
}

/// `stage` and `target` are spelled as in statistics: `frag`, `gfx1030`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kiln_pack_find(
    pack: *const KilnPack,
    name: *const c_char,
    stage: *const c_char,
    target: *const c_char,
    shader: *mut KilnPackedShader,
    message: *mut KilnBuffer,
) -> KilnStatus {
    // SAFETY: the header's rules for pointers.
    unsafe {
        call(shader, message, || {
            lend(object(pack, "the pack")?.0.find(text(name, "name")?, text(stage, "stage")?, text(target, "target")?))
        })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn kiln_pack_free(pack: *mut KilnPack) {
    // SAFETY: the header's rules for pointers.
    unsafe { free(pack) }
}
