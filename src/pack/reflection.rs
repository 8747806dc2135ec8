//! What a shader expects of its application, whatever the target.

use crate::Result;
use ahash::AHashMap;
use kiln_engine::Workspace;
use kiln_engine::pipeline::StageSource;
use kiln_inputs::words::{operations, stage, string};
use serde::{Deserialize, Serialize};
use spirv::{Decoration, Op, StorageClass};

/// Names are empty where the module has none.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Reflection {
    /// The entry point's name in the SPIR-V.
    pub entry: String,
    /// By set, then binding.
    pub bindings: Vec<Descriptor>,
    pub push_constant_bytes: u32,
    /// As declared, before linking removes and packs varyings. Built-in variables are left out.
    pub inputs: Vec<Variable>,
    pub outputs: Vec<Variable>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Descriptor {
    pub set: u32,
    pub binding: u32,
    /// `VkDescriptorType`'s name, as in `storage_buffer`.
    pub kind: String,
    /// Zero for an array without a size.
    pub count: u32,
    /// The variable's, or else its block's.
    pub name: String,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Variable {
    pub location: u32,
    pub name: String,
}

#[derive(Default)]
struct Id {
    name: String,
    location: Option<u32>,
    set: u32,
    binding: Option<u32>,
    class: Option<StorageClass>,
    /// A variable's type, or what a pointer points to.
    inner: u32,
}

/// The declarations of one entry point.
#[derive(Default)]
struct Declarations<'a> {
    entry: Option<String>,
    interface: &'a [u32],
    ids: AHashMap<u32, Id>,
}

impl<'a> Declarations<'a> {
    fn read(source: &'a StageSource) -> Declarations<'a> {
        let mut found = Declarations::default();
        for instruction in operations(&source.spirv).take_while(|(op, _)| *op != Op::Function) {
            match instruction {
                (Op::EntryPoint, [model, _, rest @ ..]) if stage(*model) == Some(source.stage) => {
                    let name = string(rest);
                    if found.entry.is_none() && source.entry.as_ref().is_none_or(|wanted| *wanted == name) {
                        let last = rest.iter().position(|word| word >> 24 == 0);
                        (found.entry, found.interface) = (Some(name), last.map_or(&[][..], |last| &rest[last + 1..]));
                    }
                }
                (Op::Name, [id, name @ ..]) => found.id(id).name = string(name),
                (Op::Decorate, [id, decoration, value]) => match Decoration::from_u32(*decoration) {
                    Some(Decoration::Location) => found.id(id).location = Some(*value),
                    Some(Decoration::DescriptorSet) => found.id(id).set = *value,
                    Some(Decoration::Binding) => found.id(id).binding = Some(*value),
                    _ => {}
                },
                (Op::TypePointer, [id, _, inner]) => found.id(id).inner = *inner,
                (Op::Variable, [pointer, id, class, ..]) => {
                    let variable = found.id(id);
                    (variable.inner, variable.class) = (*pointer, StorageClass::from_u32(*class));
                }
                _ => {}
            }
        }
        found
    }

    fn id(&mut self, id: &u32) -> &mut Id {
        self.ids.entry(*id).or_default()
    }

    fn name(&self, variable: &Id) -> String {
        let chain = std::iter::successors(Some(variable), |id| self.ids.get(&id.inner)).take(3);
        chain.map(|id| &id.name).find(|name| !name.is_empty()).cloned().unwrap_or_default()
    }

    fn variables(&self, class: StorageClass) -> Vec<Variable> {
        let ids = self.interface.iter().filter_map(|id| self.ids.get(id)).filter(|id| id.class == Some(class));
        let mut variables =
            Vec::from_iter(ids.filter_map(|id| Some(Variable { location: id.location?, name: self.name(id) })));
        variables.sort();
        variables
    }

    /// Of variables that share a binding, the first declared gives the name.
    fn binding_names(&self) -> AHashMap<(u32, u32), String> {
        let mut bound = Vec::from_iter(self.ids.iter().filter_map(|(number, id)| Some((number, id, id.binding?))));
        bound.sort_unstable_by_key(|&(number, ..)| std::cmp::Reverse(number));
        bound.into_iter().map(|(_, id, binding)| ((id.set, binding), self.name(id))).collect()
    }
}

impl Reflection {
    /// Of one stage, or of two that run as one program: the inputs are then the first's, and the outputs the second's.
    pub fn of(stages: &[&StageSource]) -> Result<Reflection> {
        let mut all = Reflection::default();
        for (index, source) in stages.iter().enumerate() {
            let declared = Declarations::read(source);
            let names = declared.binding_names();
            Workspace::with(|workspace| {
                let mut shader = workspace.new_shader();
                let imported = kiln_spirv::import(source, &mut shader, workspace);
                all.push_constant_bytes = all.push_constant_bytes.max(shader.info.push_constant_bytes);
                all.bindings.extend(shader.info.resources.iter().map(|resource| Descriptor {
                    set: resource.set,
                    binding: resource.binding,
                    kind: resource.kind.name().into(),
                    count: resource.count,
                    name: names.get(&(resource.set, resource.binding)).cloned().unwrap_or_default(),
                }));
                workspace.recycle(shader);
                imported
            })?;
            if index == 0 {
                all.inputs = declared.variables(StorageClass::Input);
            }
            (all.outputs, all.entry) = (declared.variables(StorageClass::Output), declared.entry.unwrap_or_default());
        }
        all.bindings.sort();
        all.bindings.dedup_by(|a, b| (a.set, a.binding, &a.kind) == (b.set, b.binding, &b.kind));
        Ok(all)
    }
}
