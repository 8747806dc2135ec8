//! `kiln pack`

use super::{Fatal, Outcome, console};
use serde_json::json;
use shaderkiln::pack::{Pack, PackError, PackedShader};
use std::path::PathBuf;

const EXAMPLES: &str = "Examples:
  kiln pack build/shaders.kpack
  kiln pack build/shaders.kpack --json";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A pack that `kiln build` wrote
    file: PathBuf,
    /// Print an array with each shader's reflection and statistics
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> Outcome {
    let text = Pack::open(&args.file).and_then(|pack| if args.json { to_json(&pack) } else { to_table(&pack) });
    console::print(text.map_err(|error| Fatal::Failed(format!("{}: {error}", args.file.display())))?).map(|()| true)
}

fn to_json(pack: &Pack) -> Result<String, PackError> {
    let object = |shader: PackedShader<'_>| {
        let (PackedShader { name, stage, target, .. }, reflection) = (shader, shader.reflection()?);
        let statistics = shader.statistics()?;
        Ok(json!({ "name": name, "stage": stage, "target": target, "reflection": reflection, "statistics": statistics }).to_string())
    };
    Ok(format!("[\n{}\n]", pack.iter().map(object).collect::<Result<Vec<_>, PackError>>()?.join(",\n")))
}

fn to_table(pack: &Pack) -> Result<String, PackError> {
    let mut table = String::from("target  stage      instrs   vgprs   waves   bytes  name");
    for shader @ PackedShader { name, stage, target, .. } in pack.iter() {
        let shaderkiln::Statistics { instructions, used_vgprs, waves, code_size, .. } = shader.statistics()?;
        let row = format!("{target:7} {stage:9}{instructions:8}{used_vgprs:8}{waves:8}{code_size:8}  {name}");
        table.extend(["\n", &row.replace(char::is_control, "?")]);
    }
    Ok(table)
}
