//! `kiln targets`

use super::{Outcome, console};
use serde::Serialize;
use shaderkiln::{Properties, Target};

const EXAMPLES: &str = "Examples:
  kiln targets
  kiln targets --json";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Print an array of objects
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Row {
    name: String,
    family: &'static str,
    /// The other names that `--target` takes.
    chips: &'static [&'static str],
    wave_sizes: &'static [u32],
    /// What one wave or workgroup can have.
    vgprs: u32,
    sgprs: u32,
    lds_bytes: u32,
    /// Per SIMD.
    max_waves: u32,
    graphics: bool,
}

fn describe(target: Target) -> Row {
    let Properties { family, chips, wave_sizes, vgprs, sgprs, lds_bytes, max_waves, graphics } = target.properties();
    Row { name: target.name(), family, chips, wave_sizes, vgprs, sgprs, lds_bytes, max_waves, graphics }
}

pub fn run(args: &Args) -> Outcome {
    let rows: Vec<_> = Target::all().map(describe).collect();
    if args.json {
        return console::print(format_args!("{:#}", serde_json::json!(rows))).map(|()| true);
    }
    let mut table = String::from("target    family   wave    vgprs  sgprs    lds  waves  chips");
    for Row { name, family, chips, wave_sizes, vgprs, sgprs, lds_bytes, max_waves, graphics } in rows {
        let sizes = wave_sizes.iter().map(u32::to_string).collect::<Vec<_>>().join(", ");
        let chips = chips.join(", ") + if graphics { "" } else { " (compute only)" };
        table += &format!("\n{name:10}{family:9}{sizes:6}{vgprs:7}{sgprs:7}{lds_bytes:7}{max_waves:7}  {chips}");
    }
    console::print(table).map(|()| true)
}
