; A textured surface. `PRE11:` and `GFX11:` mark the lines for chips before and from GFX11.
; The vertex buffer holds a position and two texture coordinates. The pixel shader discards right of u = 0.75, and writes
; a sample with implicit derivatives, the coordinates, and the flat vertex number.

define internal void @position(ptr addrspace(6) %buffers, i32 %id) alwaysinline {
  %buffer = load <4 x i32>, ptr addrspace(6) %buffers
  %p = call <4 x float> @llvm.amdgcn.struct.buffer.load.v4f32(<4 x i32> %buffer, i32 %id, i32 0, i32 0, i32 0)
  %x = extractelement <4 x float> %p, i32 0
  %y = extractelement <4 x float> %p, i32 1
  %z = extractelement <4 x float> %p, i32 2
  %w = extractelement <4 x float> %p, i32 3
  call void @llvm.amdgcn.exp.f32(i32 12, i32 15, float %x, float %y, float %z, float %w, i1 true, i1 false)
  ret void
}

define internal void @varyings(ptr addrspace(6) %buffers, i32 %id, ptr addrspace(6) %ring, i32 %thread, i32 %offset) alwaysinline {
  %buffer = load <4 x i32>, ptr addrspace(6) %buffers
  %uv = call <2 x float> @llvm.amdgcn.struct.buffer.load.v2f32(<4 x i32> %buffer, i32 %id, i32 16, i32 0, i32 0)
  %u = extractelement <2 x float> %uv, i32 0
  %v = extractelement <2 x float> %uv, i32 1
  %number = uitofp i32 %id to float
PRE11: call void @llvm.amdgcn.exp.f32(i32 32, i32 7, float %number, float %u, float %v, float poison, i1 false, i1 false)
GFX11: %descriptor = load <4 x i32>, ptr addrspace(6) %ring
GFX11: %shifted = shufflevector <2 x float> %uv, <2 x float> %uv, <4 x i32> <i32 0, i32 0, i32 1, i32 1>
GFX11: %data = insertelement <4 x float> %shifted, float %number, i32 0
GFX11: %bytes = shl i32 %offset, 9
GFX11: call void @llvm.amdgcn.struct.buffer.store.v4f32(<4 x float> %data, <4 x i32> %descriptor, i32 %thread, i32 0, i32 %bytes, i32 0)
  ret void
}

PRE11: define amdgpu_vs void @legacy(i64 inreg %scratch, ptr addrspace(6) inreg %buffers, i32 %id) {
PRE11:   call void @position(ptr addrspace(6) %buffers, i32 %id)
PRE11:   call void @varyings(ptr addrspace(6) %buffers, i32 %id, ptr addrspace(6) null, i32 0, i32 0)
PRE11:   ret void
PRE11: }

define amdgpu_gs void @ngg(i64 inreg %scratch, i32 inreg %group, i32 inreg %wave, i32 inreg %s4, i32 inreg %offset,
    i64 inreg %s6, ptr addrspace(6) inreg %buffers, ptr addrspace(6) inreg %ring,
    i32 %primitive, i32 %v1, i32 %v2, i32 %gfx12_id, i32 %v4, i32 %gfx10_id) {
  call void @llvm.amdgcn.init.exec(i64 -1)
  %low = call i32 @llvm.amdgcn.mbcnt.lo(i32 -1, i32 0)
  %thread = call i32 @llvm.amdgcn.mbcnt.hi(i32 -1, i32 %low)
  %vertices = and i32 %wave, 255
  %primitives = call i32 @llvm.amdgcn.ubfe.i32(i32 %wave, i32 8, i32 8)
  %high = shl i32 %primitives, 12
  %request = or i32 %high, %vertices
  call void @llvm.amdgcn.s.sendmsg(i32 9, i32 %request)
  %has_primitive = icmp ult i32 %thread, %primitives
  br i1 %has_primitive, label %export_primitive, label %next
export_primitive:
  call void @llvm.amdgcn.exp.i32(i32 20, i32 1, i32 %primitive, i32 poison, i32 poison, i32 poison, i1 true, i1 false)
  br label %next
next:
  %has_vertex = icmp ult i32 %thread, %vertices
  br i1 %has_vertex, label %export_vertex, label %end
export_vertex:
  call void @position(ptr addrspace(6) %buffers, i32 %VERTEX_ID)
  call void @varyings(ptr addrspace(6) %buffers, i32 %VERTEX_ID, ptr addrspace(6) %ring, i32 %thread, i32 %offset)
  br label %end
end:
  ret void
}

define internal float @interpolate(float %i, float %j, i32 %mask, i1 %second) alwaysinline {
PRE11: %u1 = call float @llvm.amdgcn.interp.p1(float %i, i32 0, i32 0, i32 %mask)
PRE11: %u = call float @llvm.amdgcn.interp.p2(float %u1, float %j, i32 0, i32 0, i32 %mask)
PRE11: %v1 = call float @llvm.amdgcn.interp.p1(float %i, i32 1, i32 0, i32 %mask)
PRE11: %v = call float @llvm.amdgcn.interp.p2(float %v1, float %j, i32 1, i32 0, i32 %mask)
GFX11: %u0 = call float @llvm.amdgcn.lds.param.load(i32 0, i32 0, i32 %mask)
GFX11: %u1 = call float @llvm.amdgcn.interp.inreg.p10(float %u0, float %i, float %u0)
GFX11: %u = call float @llvm.amdgcn.interp.inreg.p2(float %u0, float %j, float %u1)
GFX11: %v0 = call float @llvm.amdgcn.lds.param.load(i32 1, i32 0, i32 %mask)
GFX11: %v1 = call float @llvm.amdgcn.interp.inreg.p10(float %v0, float %i, float %v0)
GFX11: %v = call float @llvm.amdgcn.interp.inreg.p2(float %v0, float %j, float %v1)
  %result = select i1 %second, float %v, float %u
  ret float %result
}

define amdgpu_ps void @pixel(i64 inreg %scratch, ptr addrspace(6) inreg %set, i32 inreg %mask, <2 x float> %weights) {
  %i = extractelement <2 x float> %weights, i32 0
  %j = extractelement <2 x float> %weights, i32 1
  %u = call float @interpolate(float %i, float %j, i32 %mask, i1 false)
  %v = call float @interpolate(float %i, float %j, i32 %mask, i1 true)
PRE11: %number = call float @llvm.amdgcn.interp.mov(i32 2, i32 0, i32 1, i32 %mask)
GFX11: %flat = call float @llvm.amdgcn.lds.param.load(i32 0, i32 1, i32 %mask)
GFX11: %first = call float @llvm.amdgcn.update.dpp.f32(float poison, float %flat, i32 0, i32 15, i32 15, i1 true)
GFX11: %number = call float @llvm.amdgcn.wqm.f32(float %first)
  %image = load <8 x i32>, ptr addrspace(6) %set
  %at = getelementptr i8, ptr addrspace(6) %set, i32 80
  %sampler = load <4 x i32>, ptr addrspace(6) %at
  %texel = call float @llvm.amdgcn.image.sample.2d.f32.f32(i32 1, float %u, float %v, <8 x i32> %image, <4 x i32> %sampler, i1 false, i32 0, i32 0)
  %keep = fcmp olt float %u, 0.75
  call void @llvm.amdgcn.kill(i1 %keep)
  call void @llvm.amdgcn.exp.f32(i32 0, i32 15, float %texel, float %u, float %v, float %number, i1 true, i1 true)
  ret void
}
