//! Assembles SPIR-V text in the syntax of `spirv-as`, with `;` between instructions on one line.

use std::collections::HashMap;
use std::sync::LazyLock;

/// Declares whatever the tests' compute shaders have in common. `%data` is a buffer of words.
pub fn compute_shader(decorations: &str, declarations: &str, functions: &str) -> String {
    format!(
        "OpCapability Shader
        OpMemoryModel Logical GLSL450
        OpEntryPoint GLCompute %main \"main\"
        OpExecutionMode %main LocalSize 1 1 1
        OpDecorate %words ArrayStride 4; OpDecorate %block Block; OpMemberDecorate %block 0 Offset 0
        OpDecorate %data DescriptorSet 0; OpDecorate %data Binding 0
        {decorations}
        %void = OpTypeVoid; %action = OpTypeFunction %void; %bool = OpTypeBool; %uint = OpTypeInt 32 0
        %true = OpConstantTrue %bool; %false = OpConstantFalse %bool
        %0 = OpConstant %uint 0; %1 = OpConstant %uint 1; %2 = OpConstant %uint 2; %3 = OpConstant %uint 3
        %words = OpTypeRuntimeArray %uint; %block = OpTypeStruct %words
        %block_pointer = OpTypePointer StorageBuffer %block; %word_pointer = OpTypePointer StorageBuffer %uint
        %local = OpTypePointer Function %uint
        %data = OpVariable %block_pointer StorageBuffer
        {declarations}
        {functions}"
    )
}

fn names<T: std::fmt::Debug>(from_number: fn(u32) -> Option<T>) -> HashMap<String, u32> {
    (0..7000).filter_map(|number| Some((format!("{:?}", from_number(number)?), number))).collect()
}

fn enumerant(op: &str, place: usize, name: &str) -> u32 {
    let found = match (op, place) {
        ("Capability", _) => name.parse::<spirv::Capability>().map(|found| found as u32),
        ("MemoryModel", 0) => name.parse::<spirv::AddressingModel>().map(|found| found as u32),
        ("MemoryModel", _) => name.parse::<spirv::MemoryModel>().map(|found| found as u32),
        ("EntryPoint", _) => name.parse::<spirv::ExecutionModel>().map(|found| found as u32),
        ("ExecutionMode" | "ExecutionModeId", _) => name.parse::<spirv::ExecutionMode>().map(|found| found as u32),
        ("Decorate", 1) | ("MemberDecorate", 2) => name.parse::<spirv::Decoration>().map(|found| found as u32),
        ("Decorate" | "MemberDecorate", _) => name.parse::<spirv::BuiltIn>().map(|found| found as u32),
        ("TypePointer" | "Variable", _) => name.parse::<spirv::StorageClass>().map(|found| found as u32),
        ("SpecConstantOp", _) => Ok(OPCODES[name]),
        _ => ["None", "Unroll", "DontUnroll"].iter().position(|&mask| mask == name).map(|bits| bits as u32).ok_or(()),
    };
    found.unwrap_or_else(|()| panic!("Op{op} has no `{name}`"))
}

static OPCODES: LazyLock<HashMap<String, u32>> = LazyLock::new(|| names(spirv::Op::from_u32));

pub fn assemble(text: &str) -> Vec<u32> {
    let mut words = vec![spirv::MAGIC_NUMBER, 0x1_0300, 0, 0, 0];
    let mut ids = HashMap::new();
    for line in text.split(['\n', ';']) {
        let mut tokens: Vec<_> = line.split_whitespace().collect();
        let result = (tokens.get(1) == Some(&"=")).then(|| tokens.drain(..2).next().unwrap());
        let Some(op) = tokens.first().map(|op| &op[2..]) else { continue };
        tokens.remove(0);
        let has_type =
            !op.starts_with("Type") && !["Label", "ExtInstImport", "String", "DecorationGroup"].contains(&op);
        if let Some(result) = result {
            tokens.insert(usize::from(has_type), result);
        }
        let start = words.len();
        words.push(*OPCODES.get(op).unwrap_or_else(|| panic!("no Op{op}")));
        for (place, token) in tokens.into_iter().enumerate() {
            if token.starts_with('%') {
                let next = ids.len() as u32 + 1;
                words.push(*ids.entry(token).or_insert(next));
            } else if token.starts_with('"') {
                let padded = format!("{}\0\0\0\0", token.trim_matches('"'));
                words.extend(padded.as_bytes().as_chunks().0.iter().map(|&bytes| u32::from_le_bytes(bytes)));
            } else {
                let number = token.parse().ok().or_else(|| token.parse().ok().map(f32::to_bits));
                words.push(number.unwrap_or_else(|| enumerant(op, place, token)));
            }
        }
        words[start] |= ((words.len() - start) as u32) << 16;
    }
    words[3] = ids.len() as u32 + 1;
    words
}
