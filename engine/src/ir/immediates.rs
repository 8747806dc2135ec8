//! The immediates of memory, stage interface, subgroup and barrier operations.

use crate::{field_enum, packed_struct};

field_enum! {
    /// An address space, and what the `base` operand of an access is in it.
    Space {
        /// A uniform or storage buffer; the base is its `descriptor`.
        Buffer,
        /// The base is a 64-bit address.
        Global,
        /// The base is zero in this and the next three.
        PushConstant,
        Shared,
        /// Per-lane memory.
        Scratch,
        /// `Info::constant_data`.
        Constant,
        /// The base is a constant index into `Info::local_arrays`. Offsets count slots, and an access moves one value
        /// of the slot's type. The optimiser removes this space.
        Local,
    }
}

field_enum! {
    AtomicOp {
        Add,
        Sub,
        IMin,
        IMax,
        UMin,
        UMax,
        And,
        Or,
        Xor,
        Exchange,
        /// Takes the new value, then the one to compare with.
        CompareExchange,
        FAdd,
        FMin,
        FMax,
    }
}

field_enum! {
    /// What each result of a load or datum of a store covers.
    Element {
        /// Any number of 32-bit values. An atomic has one value of 32 or 64 bits.
        Word,
        /// One 32-bit value, of which memory holds the low bits. Loads extend it with zeros.
        Short,
        Byte,
    }
}

impl Element {
    #[inline]
    pub fn bytes(self) -> u32 {
        4 >> self as u32
    }
}

packed_struct! {
    /// Of `load`, `load_invariant`, `store` and `atomic`. The address is base + the offset operand + `offset`.
    MemoryAccess {
        /// In bytes. Only where the target says that offsets wrap may the sum of both offsets pass 32 bits.
        offset: u32,
        space: Space,
        element: Element,
        /// The address without `offset` is a multiple of two to this power.
        align_log2: u8,
        /// Other workgroups must see the access, or it must see theirs.
        coherent: bool,
        volatile: bool,
        non_temporal: bool,
        atomic: AtomicOp,
        /// In a local array: an odd number that divides the offset operand, or zero.
        odd_step: u8,
    }
}

impl MemoryAccess {
    /// The largest power of two that is known to divide the whole address.
    #[inline]
    pub fn alignment(self) -> u32 {
        1 << u32::from(self.align_log2).min(self.offset.trailing_zeros()).min(31)
    }
}

field_enum! {
    /// Which of a binding's descriptors is wanted.
    DescriptorPart {
        Buffer,
        /// An image or a texel buffer.
        Image,
        Sampler,
    }
}

packed_struct! {
    /// Of `descriptor`.
    DescriptorUse {
        /// An index into `Info::resources`.
        resource: u32,
        part: DescriptorPart,
    }
}

/// The 32-bit places that stages pass to each other. Location `l`, component `c` is `l * 4 + c`.
pub mod slot {
    /// The slots below this have a location. For fragment outputs the location is the colour target.
    pub const GENERIC_COUNT: u16 = 128;
    /// Four slots.
    pub const POSITION: u16 = 128;
    pub const POINT_SIZE: u16 = 132;
    pub const LAYER: u16 = 133;
    pub const VIEWPORT: u16 = 134;
    pub const SHADING_RATE: u16 = 135;
    /// Eight slots: `Info::clip_distances` clip distances, then the cull distances.
    pub const CLIP_CULL: u16 = 136;
    pub const PRIMITIVE_ID: u16 = 144;
    /// Two slots.
    pub const POINT_COORD: u16 = 146;
    pub const DEPTH: u16 = 148;
    pub const STENCIL: u16 = 149;
    pub const SAMPLE_MASK: u16 = 150;
    /// Four slots: the second source of dual-source blending.
    pub const SECOND_COLOR: u16 = 152;
    pub const COUNT: u16 = 156;

    // The rest exist only between the stages before the rasteriser.
    /// Eight slots. With these, `CLIP_CULL` holds only the clip distances.
    pub const CULL: u16 = COUNT;
    /// The slots from here on belong to a whole patch: four outer levels, two inner ones, and then the locations.
    pub const PATCH: u16 = 164;
    pub const INNER_LEVELS: u16 = PATCH + 4;
    pub const PATCH_GENERIC: u16 = PATCH + 8;
    pub const LINKED_COUNT: u16 = PATCH_GENERIC + GENERIC_COUNT;
    /// A mesh shader has no patches. In their place are the three vertices of a primitive, and whether it is culled.
    pub const CORNERS: u16 = PATCH;
    pub const IS_CULLED: u16 = CORNERS + 3;
}

field_enum! {
    /// How the bits of an input or output are read, which decides default formats and how 16 bits widen.
    ScalarKind {
        Float,
        Sint,
        Uint,
    }
}

packed_struct! {
    /// Of `load_input`, `interpolate` and `store_output`.
    Varying {
        slot: u16,
        kind: ScalarKind,
        /// Half of a 64-bit value.
        wide: bool,
        /// For a per-vertex fragment input: the vertex of the primitive, counted from one.
        vertex: u8,
        /// A mesh shader gives it for each primitive.
        per_primitive: bool,
    }
}

field_enum! {
    /// Where in the pixel `barycentric` applies.
    SamplePoint {
        Center,
        Centroid,
        Sample,
        /// Takes x and y operands, relative to the centre.
        AtOffset,
        /// Takes the sample's index.
        AtSample,
    }
}

packed_struct! {
    /// Of `barycentric`.
    Interpolation {
        point: SamplePoint,
        no_perspective: bool,
    }
}

field_enum! {
    /// Values that the hardware or the driver supplies. All have 32 bits, but for the Boolean `FrontFacing`.
    Builtin {
        LocalInvocationId,
        LocalInvocationIndex,
        WorkgroupId,
        NumWorkgroups,
        SubgroupId,
        SubgroupSize,
        LaneId,
        /// Includes the base vertex.
        VertexIndex,
        /// Includes the base instance.
        InstanceIndex,
        BaseVertex,
        BaseInstance,
        DrawIndex,
        ViewIndex,
        FragCoord,
        FrontFacing,
        SampleId,
        SamplePosition,
        SampleMask,
        ShadingRate,
        /// Of a tessellation control or geometry shader.
        InvocationId,
        /// Before the rasteriser.
        PrimitiveId,
        TessCoord,
        PatchVertices,
        /// Three weights, from the two of `barycentric`, which are its operands.
        BaryCoord,
        /// The two halves of the address of what a task shader hands to its mesh shaders.
        TaskPayload,
    }
}

packed_struct! {
    /// Of `system_value`.
    SystemValue {
        builtin: Builtin,
        component: u8,
    }
}

field_enum! {
    /// What a geometry shader emits strips of, or what the tessellator cuts up.
    Shape {
        Unspecified,
        Points,
        Lines,
        Triangles,
        Quads,
    }
}

field_enum! {
    Spacing {
        Unspecified,
        Equal,
        FractionalEven,
        FractionalOdd,
    }
}

field_enum! {
    ReduceOp {
        IAdd,
        IMul,
        IMin,
        IMax,
        UMin,
        UMax,
        And,
        Or,
        Xor,
        FAdd,
        FMul,
        FMin,
        FMax,
    }
}

field_enum! {
    Scan {
        Whole,
        Inclusive,
        Exclusive,
    }
}

packed_struct! {
    /// Of `reduce`.
    Reduction {
        op: ReduceOp,
        scan: Scan,
        /// Lanes per cluster; zero for the whole subgroup.
        cluster: u8,
    }
}

packed_struct! {
    /// Of `derivative`.
    Derivative {
        vertical: bool,
        fine: bool,
    }
}

field_enum! {
    Scope {
        Invocation,
        Subgroup,
        Workgroup,
        Device,
    }
}

packed_struct! {
    /// Of `barrier`.
    Barrier {
        /// Who waits for whom.
        execution: Scope,
        /// To whom memory accesses are ordered.
        memory: Scope,
        acquire: bool,
        release: bool,
        shared: bool,
        /// Buffers, global memory and images.
        device: bool,
    }
}

field_enum! {
    TileElement {
        F16,
        Bfloat,
        I8,
    }
}

packed_struct! {
    /// Of `matrix_product`.
    MatrixProduct {
        factors: TileElement,
        /// The sum has the floats of the factors, and not 32 bits.
        narrow_sum: bool,
        signed_left: bool,
        signed_right: bool,
    }
}
