//! Finds the user's names that mean something else in GLSL 4.60.

use crate::source::opengl::token::{Kind, Token, text_at};
use crate::source::opengl::{PREFIX, Version};
use ahash::AHashSet;

/// Words that older versions leave free, and that later ones or Vulkan take.
const LATER_KEYWORDS: &str = "active attribute buffer case centroid coherent common default demote external filter fixed \
    flat half highp input interface invariant layout long lowp mediump noperspective output packed partition patch \
    precise precision readonly resource restrict sample sampler samplerShadow shared short smooth subpassInput \
    subroutine superp switch varying volatile writeonly";

/// Built-in functions, by the version that brought them. A shader for an earlier one may define its own.
const LATER_FUNCTIONS: [(u32, &str); 7] = [
    (120, "outerProduct transpose"),
    (130, "acosh asinh atanh cosh isinf isnan modf round roundEven sinh tanh trunc"),
    (140, "inverse"),
    (150, "determinant"),
    (330, "floatBitsToInt floatBitsToUint intBitsToFloat uintBitsToFloat"),
    (
        400,
        "barrier bitCount bitfieldExtract bitfieldInsert bitfieldReverse findLSB findMSB fma frexp imulExtended ldexp \
        packSnorm4x8 packUnorm2x16 packUnorm4x8 uaddCarry umulExtended unpackSnorm4x8 unpackUnorm2x16 unpackUnorm4x8 \
        usubBorrow",
    ),
    (420, "imageLoad imageStore memoryBarrier packHalf2x16 packSnorm2x16 unpackHalf2x16 unpackSnorm2x16"),
];

pub(super) struct Names<'a> {
    /// Variables, parameters, members, functions and structures.
    declared: AHashSet<&'a str>,
    functions: AHashSet<&'a str>,
    renamed: AHashSet<&'a str>,
    /// Renamed except where they are called, for GLSL 1.10 keeps functions and variables apart.
    renamed_variables: AHashSet<&'a str>,
}

impl<'a> Names<'a> {
    pub(super) fn survey(tokens: &[Token<'a>], version: Version, renames_functions: bool) -> Names<'a> {
        let [mut structures, mut variables, mut functions, mut called] = std::array::from_fn(|_| AHashSet::new());
        // The bracket depths of the declarations that are open, where a comma is followed by another name.
        let (mut depth, mut lists) = (0usize, Vec::new());
        for (at, token) in tokens.iter().enumerate() {
            let (word, before, after) = (token.text, text_at(tokens, at.wrapping_sub(1)), text_at(tokens, at + 1));
            if token.kind == Kind::Symbol {
                if matches!(word, ";" | ")" | "]" | "{" | "}") {
                    lists.pop_if(|list| *list == depth);
                }
                depth += usize::from(matches!(word, "(" | "[" | "{"));
                depth = depth.saturating_sub(matches!(word, ")" | "]" | "}").into());
            } else if matches!(token.kind, Kind::Word | Kind::Frozen) {
                let follows_type = is_built_in_type(before) || structures.contains(before);
                let ends_name = matches!(after, ";" | "," | "=" | "[" | ")");
                if before == "struct" {
                    structures.insert(word);
                } else if after == "(" {
                    if follows_type { &mut functions } else { &mut called }.insert(word);
                } else if ends_name && follows_type {
                    variables.insert(word);
                    lists.extend((lists.last() != Some(&depth)).then_some(depth));
                } else if ends_name && before == "," && lists.last() == Some(&depth) && !is_type(word, &structures) {
                    variables.insert(word);
                }
            }
        }
        let declared: AHashSet<_> = variables.iter().chain(&functions).chain(&structures).copied().collect();
        let is_own = |name: &str| renames_functions && name != "main" && functions.contains(name);
        let renamed = declared.iter().copied().filter(|name| is_own(name) || is_taken(name, version)).collect();
        let is_shared = |name: &&str| {
            let is_swizzle = name.len() <= 4 && name.bytes().all(|letter| b"xyzwrgbastpq".contains(&letter));
            (called.contains(name) || functions.contains(name)) && !structures.contains(name) && !is_swizzle
        };
        let renamed_variables =
            variables.into_iter().filter(|_| version == Version::OLDEST).filter(is_shared).collect();
        Names { declared, functions, renamed, renamed_variables }
    }

    pub(super) fn declares(&self, name: &str) -> bool {
        self.declared.contains(name)
    }

    pub(super) fn defines_function(&self, name: &str) -> bool {
        self.functions.contains(name)
    }

    pub(super) fn must_rename(&self, word: &str, is_call: bool) -> bool {
        // Nothing that the user declares may be called `texture2D` in Vulkan, but the old function is not the user's.
        let is_old_call = is_call && word.starts_with("texture") && !self.defines_function(word);
        word.starts_with(PREFIX)
            || (self.renamed.contains(word) && !is_old_call)
            || (!is_call && self.renamed_variables.contains(word))
    }
}

fn is_taken(name: &str, version: Version) -> bool {
    let is_in = |list: &str| list.contains(name) && list.split(' ').any(|word| word == name);
    let version = version.as_desktop();
    let is_texture_type = strip_class(name).strip_prefix("texture").is_some_and(starts_with_dimension);
    let is_texture_function = version < 130 && (name.starts_with("texture") || name.starts_with("texelFetch"));
    is_built_in_type(name)
        || is_texture_type
        || is_texture_function
        || is_in(LATER_KEYWORDS)
        || LATER_FUNCTIONS.iter().any(|&(since, list)| version < since && is_in(list))
}

fn is_type(word: &str, structures: &AHashSet<&str>) -> bool {
    is_built_in_type(word) || structures.contains(word)
}

pub(super) fn is_built_in_type(word: &str) -> bool {
    let size = |byte: &u8| matches!(byte, b'2'..=b'4');
    match word.as_bytes() {
        b"void" | b"bool" | b"int" | b"uint" | b"float" | b"double" | b"atomic_uint" | b"int64_t" | b"uint64_t" => true,
        [b'v', b'e', b'c', n] | [b'b' | b'i' | b'u' | b'd', b'v', b'e', b'c', n] => size(n),
        [b'm', b'a', b't', rest @ ..] | [b'd', b'm', b'a', b't', rest @ ..] => match rest {
            [n] => size(n),
            [columns, b'x', rows] => size(columns) && size(rows),
            _ => false,
        },
        _ => {
            let rest =
                [word, strip_class(word)].map(|word| word.strip_prefix("sampler").or(word.strip_prefix("image")));
            rest.into_iter().flatten().any(starts_with_dimension)
        }
    }
}

/// Takes off the `i` or `u` of an integer sampler.
fn strip_class(word: &str) -> &str {
    word.strip_prefix(['i', 'u']).unwrap_or(word)
}

fn starts_with_dimension(rest: &str) -> bool {
    let dimensions = ["1D", "2DRect", "2DMS", "2D", "3D", "Cube", "Buffer", "ExternalOES"];
    let rest = dimensions.iter().find_map(|dimension| rest.strip_prefix(dimension));
    rest.is_some_and(|rest| ["", "Array", "Shadow", "ArrayShadow"].contains(&rest))
}
