//! The fields of an instruction that are no operands, and the values that they take.

/// How a field prints.
pub(crate) enum Style {
    Number,
    Signed,
    /// By value. An empty name prints nothing, and `?` marks a value without a known meaning.
    Names(&'static str),
    Special,
    Hidden,
}

macro_rules! fields {
    ($($(#[$doc:meta])* $field:ident $shift:literal $width:literal $style:expr;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Field {
            $($(#[$doc])* $field,)*
        }

        impl Field {
            /// Its place in a [`Control`]. Fields that no instruction has together may overlap.
            #[inline]
            const fn place(self) -> (u32, u64) {
                [$(($shift, (1 << $width) - 1)),*][self as usize]
            }

            pub(crate) fn style(self) -> Style {
                use Style::*;
                match self {
                    $(Field::$field => $style,)*
                }
            }
        }
    };
}

fields! {
    /// An immediate, a bit field's width, a tile offset or the mask of a pixel wait.
    Number 0 32 Number;
    /// In bytes from the jump's own start.
    Distance 0 32 Signed;
    Special 0 8 Special;
    Dim 0 4 Names("1d,1d_array,2d,2d_array,2d_ms,3d,cube,cube_array,2d_ms_array");
    Lod 4 4 Names("auto_lod,auto_lod_bias,lod_min,?,lod_grad,auto_lod_bias,lod_min,?,?,auto_lod_bias_min,?,?,lod_grad_min,auto_lod_bias_min");
    Gather 8 4 Names(",gather_r,?,gather_g,?,gather_b,?,gather_a");
    Shadow 12 1 Names(",shadow");
    TexelOffset 13 1 Hidden;
    QueryLod 14 1 Names(",query_lod");
    Writable 15 1 Names(",rw");
    CoherentImage 16 1 Names(",coherent");
    Sparse 17 1 Names(",sparse");
    TowardZero 18 1 Names(",rtz");
    Interpolation 0 2 Names(",sample,centroid,sample");
    /// Zero stands for four.
    Channels 2 2 Hidden;
    Forward 4 1 Names(",fwd");
    Elide 5 1 Names(",elide");
    Atomic 0 4 Names("add,sub,xchg,cmpxchg,umin,imin,umax,imax,and,or,xor");
    Reduction 0 5 Names("and,fadd,or,fmul,xor,fmin,?,fmax,?,?,?,?,?,?,?,?,iadd,?,?,?,smin,?,smax,?,?,?,?,?,umin,?,umax");
    Prefix 5 1 Names(",prefix");
    Shuffle 0 2 Names(",xor,up,down");
    Rotate 2 1 Names(",rotate");
    Rounding 0 2 Names("rtz,rte");
    Last 0 1 Names(",last");
    Format 32 4 Names("i8,i16,i32,f16,u8norm,s8norm,u16norm,s16norm,rgb10a2,?,srgba8,?,rg11b10f,rgb9e5,rg11b10f_rtz,rgb9e5_rtz");
    Mask 36 4 Names("none,x,y,xy,z,xz,yz,xyz,w,xw,yw,xyw,zw,xzw,yzw,xyzw");
    IntegerCondition 32 4 Names("ieq,ult,ugt,?,seq,slt,sgt,?,ine,ugte,ulte,?,nseq,sgte,slte");
    FloatCondition 32 4 Names("feq,flt,fgt,fltn,?,fgte,flte,fgtn,fneq,fnlt,fngt,fnltn,?,fngte,fnlte,fngtn");
    Shift 40 3 Names(",lsl 1,lsl 2,lsl 3,lsl 4");
    Saturate 43 1 Names(",sat");
    /// Which of the two scoreboard slots.
    Slot 44 1 Names("a,b");
    Coherency 45 2 Names(",coherent1,coherent2,coherent");
    /// The levels of nesting, or a second small number.
    Nest 47 2 Number;
    Cache 49 1 Names(",cache");
    /// The whole SIMD group, and not each quad.
    Wide 50 1 Names("quad,");
    Kill 51 1 Names(",kill");
    ExplicitCoordinates 52 1 Names(",explicit_coords");
    /// The mask, where the operands show it.
    Halves 36 4 Hidden;
}

/// The values of an instruction's fields.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Control(pub u64);

impl Control {
    pub const NONE: Control = Control(0);

    #[inline]
    pub const fn get(self, field: Field) -> u32 {
        let (shift, mask) = field.place();
        (self.0 >> shift & mask) as u32
    }

    #[inline]
    pub const fn has(self, field: Field) -> bool {
        self.get(field) != 0
    }

    #[inline]
    pub const fn with(self, field: Field, value: u32) -> Control {
        let (shift, mask) = field.place();
        Control(self.0 & !(mask << shift) | (value as u64 & mask) << shift)
    }
}

impl Field {
    /// A control with only this field.
    #[inline]
    pub const fn is(self, value: u32) -> Control {
        Control::NONE.with(self, value)
    }
}

macro_rules! values {
    ($($(#[$doc:meta])* $name:ident { $($variant:ident = $value:literal),* })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $name {
            $($variant = $value),*
        }

        impl $name {
            pub fn from_bits(bits: u32) -> Option<$name> {
                [$($name::$variant),*].into_iter().find(|&variant| variant as u32 == bits)
            }
        }
    )*};
}

values! {
    Format { I8 = 0, I16 = 1, I32 = 2, Unorm8 = 4, Snorm8 = 5, Unorm16 = 6, Snorm16 = 7, Rgb10A2 = 8, Srgb8 = 10, Rg11B10 = 12 }
    Dim { D1 = 0, D1Array = 1, D2 = 2, D2Array = 3, D2Samples = 4, D3 = 5, Cube = 6, CubeArray = 7, D2SamplesArray = 8 }
    /// Where the level of detail comes from. `Level` and the biases are 16-bit floats.
    Lod { Automatic = 0, UniformBias = 1, UniformLevel = 2, Gradients = 4, Bias = 5, Level = 6, GradientsAndMinimum = 12, BiasAndMinimum = 13 }
    Atomic { Add = 0, Sub = 1, Exchange = 2, CompareExchange = 3, UMin = 4, IMin = 5, UMax = 6, IMax = 7, And = 8, Or = 9, Xor = 10 }
    Reduction { And = 0, FAdd = 1, Or = 2, FMul = 3, Xor = 4, FMin = 5, FMax = 7, IAdd = 16, IMin = 20, IMax = 22, UMin = 28, UMax = 30 }
}

impl Dim {
    /// The coordinates along which gradients run.
    pub fn axes(self) -> u8 {
        [1, 1, 2, 2, 2, 3, 3, 3, 2][self as usize]
    }

    /// Whether one more word holds the layer, the sample or both.
    pub fn has_index(self) -> bool {
        !matches!(self, Dim::D1 | Dim::D2 | Dim::D3 | Dim::Cube)
    }
}

/// The values of both condition fields.
pub struct Condition;

impl Condition {
    pub const EQUAL: u32 = 0;
    /// For floats and unsigned integers.
    pub const LESS: u32 = 1;
    pub const GREATER: u32 = 2;
    /// Added to an integer condition.
    pub const SIGNED: u32 = 4;
    /// These two also hold where only the second float is a NaN.
    pub const MINIMUM: u32 = 3;
    pub const MAXIMUM: u32 = 7;
    pub const FLOAT_AT_LEAST: u32 = 5;
    pub const FLOAT_AT_MOST: u32 = 6;
    /// Added to any condition, except in a select.
    pub const NOT: u32 = 8;
}

/// The special registers. Those of a position are followed by its y and z.
pub mod special {
    pub const GROUP: u32 = 0;
    pub const THREAD_IN_GROUP: u32 = 48;
    pub const INDEX_IN_GROUP: u32 = 51;
    pub const LANE: u32 = 52;
    pub const SIMD_GROUP: u32 = 53;
    pub const ACTIVE_INDEX: u32 = 58;
    pub const BACK_FACING: u32 = 62;
    pub const IS_COVERED: u32 = 63;
    /// In a fragment shader, the pixel.
    pub const THREAD_IN_GRID: u32 = 80;
    pub const INPUT_SAMPLE_MASK: u32 = 124;

    /// Whether the value changes with the active threads or with coverage.
    pub fn follows_coverage(register: u32) -> bool {
        matches!(register, 56..=60 | IS_COVERED)
    }

    /// Whether each read is an effect, as in the program that hands out stack memory.
    pub fn is_volatile(register: u32) -> bool {
        matches!(register, 144 | 146 | 147)
    }

    pub(crate) fn name(register: u32) -> Option<(&'static str, &'static str)> {
        let axis = ["_x", "_y", "_z", ""][register as usize % 4];
        let name = match register {
            0..=2 => return Some(("threadgroup_in_grid", axis)),
            4..=6 => return Some(("threads_per_threadgroup", axis)),
            8..=10 => return Some(("dispatch_threads_per_threadgroup", axis)),
            48..=50 => return Some(("thread_in_threadgroup", axis)),
            80..=82 => return Some(("thread_in_grid", axis)),
            12 => "threadgroup_width",
            13 => "threadgroup_height",
            14 => "samples_log2",
            20 => "core_index",
            21 => "vm_slot",
            51 => "thread_index_in_threadgroup",
            52 => "thread_index_in_simdgroup",
            53 => "simdgroup_index_in_threadgroup",
            56 => "active_thread_index_in_quadgroup",
            57 => "total_active_threads_in_quadgroup",
            58 => "active_thread_index_in_simdgroup",
            59 => "total_active_threads_in_simdgroup",
            60 => "internal_coverage_mask",
            62 => "backfacing",
            63 => "is_active_thread",
            124 => "input_sample_mask",
            144 => "helper_op",
            146 => "helper_arg_l",
            147 => "helper_arg_h",
            _ => return None,
        };
        Some((name, ""))
    }
}
