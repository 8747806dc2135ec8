//! Calls, which are all inlined. Nothing recurses, so a function's ids simply take new values at each call.

use super::exits::{Exits, reaches};
use super::{Next, Task};
use crate::importer::Importer;
use crate::module::{Instruction, List, NONE, flag};
use crate::types::TypeRef;
use kiln_engine::Result;
use kiln_engine::ir::Modifiers;

#[derive(Clone, Copy)]
pub struct Call {
    function: u32,
    scope: u32,
    /// The block and position of the call. The entry point has none.
    site: Option<(usize, u32)>,
    caller: u32,
    /// The first variable and the type of the result, if several returns give one.
    result: Option<(u32, TypeRef)>,
}

impl Importer<'_> {
    #[inline(never)]
    pub(super) fn begin_call(&mut self, function: u32, arguments: &[u32], site: Option<(usize, u32)>) -> Result<Next> {
        let callee = self.module.function(function).filter(|callee| callee.first_block != NONE);
        let callee = callee.ok_or_else(|| invalid!("%{function} is not a function with a body"))?;
        let id = &mut self.module.ids[function as usize];
        ensure!(id.flags & flag::ACTIVE == 0, "function %{function} calls itself");
        id.flags |= flag::ACTIVE;
        let (position, parameters) = (id.position, callee.parameters());
        // For HLSL, glslang leaves out the counter of a buffer that is a call's only argument. It stays undefined.
        let lacks_counter = (arguments.len(), parameters.len()) == (1, 2);
        ensure!(arguments.len() >= parameters.len() || lacks_counter, "too few arguments for %{function}");
        ensure!(arguments.len() <= parameters.len(), "too many arguments for %{function}");
        self.spend(4 + 3 * arguments.len())?;
        let lists = self.module.lists;
        for (parameter, &argument) in Instruction::all(self.words, &lists[List::Parameters][parameters]).zip(arguments)
        {
            self.alias(parameter.result(), argument)?;
        }
        let mut result = None;
        if callee.returns > 1 {
            let ty = self.type_ref(self.instruction(position).word(0))?;
            result = Some((self.new_variables(ty, self.tables.control.loop_depth())?, ty));
        }
        let scope = self.open_scope(None)?;
        let control = &mut self.tables.control;
        control.calls.push(Call { function, scope, site, caller: control.call, result });
        control.tasks.push(Task::EndCall);
        control.call_count += 1;
        control.call = control.call_count;
        Ok(Next::Enter(callee.first_block))
    }

    fn innermost_call(&self) -> Call {
        *self.tables.control.calls.last().expect("the entry point is a call")
    }

    pub(super) fn return_scope(&self) -> u32 {
        self.innermost_call().scope
    }

    pub(super) fn return_value(&mut self, value: u32) -> Result<Next> {
        let call = self.innermost_call();
        if let Some((first, ty)) = call.result {
            let run = self.run_of(value, ty)?;
            self.write_variables(first, run)?;
        } else if let Some((_, position)) = call.site {
            self.alias(self.instruction(position).result(), value)?;
        }
        Ok(Next::Leave(call.scope))
    }

    pub(super) fn end_call(&mut self, exits: Exits) -> Result<Next> {
        let call = self.innermost_call();
        self.tables.control.calls.pop();
        self.tables.control.call = call.caller;
        self.module.ids[call.function as usize].flags &= !flag::ACTIVE;
        self.close_scope();
        let Some((block, position)) = call.site.filter(|_| reaches(&exits, call.scope)) else {
            return Ok(self.end_with(exits));
        };
        self.proceed(exits, Modifiers::NONE)?;
        let inst = self.instruction(position);
        if let Some((first, ty)) = call.result {
            let run = self.read_variables(first, ty)?;
            self.bind(inst.result(), run)?;
        }
        self.module.blocks[block].after_call = position + inst.size();
        Ok(Next::Resume(block as u32))
    }
}
