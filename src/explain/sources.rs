//! The text of source files: what the modules embed, or else what is on disk.

use crate::Pipeline;
use kiln_inputs::words::{operations, string};
use spirv::Op;
use std::collections::HashMap;
use std::path::Path;

/// The most of a line that is shown.
const SHOWN_LETTERS: usize = 200;

pub(super) struct Sources(HashMap<String, Vec<String>>);

fn lines(text: &str) -> Vec<String> {
    let shown = |line: &str| {
        line.replace('\t', "    ").chars().filter(|letter| !letter.is_control()).take(SHOWN_LETTERS).collect()
    };
    text.replace("\r\n", "\n").split(['\n', '\r']).map(shown).collect()
}

impl Sources {
    pub fn new(pipeline: &Pipeline) -> Sources {
        let mut files = HashMap::new();
        for stage in &pipeline.stages {
            let (mut names, mut texts) = (HashMap::new(), Vec::new());
            for instruction in operations(&stage.spirv) {
                match instruction {
                    (Op::String, [id, name @ ..]) => _ = names.insert(id, name),
                    (Op::Source, [_, _, file, text @ ..]) => texts.push((file, string(text))),
                    (Op::SourceContinued, text) => {
                        texts.last_mut().into_iter().for_each(|last| last.1 += &string(text))
                    }
                    _ => {}
                }
            }
            for (file, text) in texts.iter().filter(|(_, text)| !text.is_empty()) {
                // For SPIR-V 1.0, glslang puts its options in front.
                let options = text.starts_with("// OpModuleProcessed").then(|| text.split_once("#line 1\n")).flatten();
                files.extend(names.get(file).map(|name| (string(name), lines(options.map_or(text, |parts| parts.1)))));
            }
        }
        Sources(files)
    }

    /// Empty where the text is not to be had.
    pub fn line(&mut self, file: &str, number: u32) -> String {
        let text = self.0.entry(file.into()).or_insert_with(|| {
            let path = Path::new(file);
            lines(&path.is_file().then(|| kiln_inputs::read_text(path).ok()).flatten().unwrap_or_default())
        });
        text.get((number as usize).wrapping_sub(1)).map_or("", |line| line.trim_end()).into()
    }
}
