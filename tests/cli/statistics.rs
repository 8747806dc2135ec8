use crate::{Project, modules};
use std::collections::HashMap;

/// The last row of a table without quotes, by column.
fn last_row(table: &str) -> HashMap<&str, &str> {
    let (header, row) = (table.lines().next().unwrap(), table.lines().last().unwrap());
    assert_eq!(header.split(',').count(), row.split(',').count());
    header.split(',').zip(row.split(',')).collect()
}

#[test]
fn every_format_gives_the_same_figures() {
    let project = Project::with_shaders(1);
    let stats = |format| project.succeed(&format!("compile in --stats - --stats-format {format}"));
    let csv = stats("csv");
    let header = "name,stage,target,wave_size,instructions,code_size,vgprs,sgprs,spilled_vgprs,spilled_sgprs,lds,scratch,waves,\
        latency,inv_throughput,valu,salu,vmem,smem,copies,branches,compile_us,used_vgprs,used_sgprs,";
    assert!(csv.starts_with(header));
    let row = last_row(&csv);
    let (instructions, size, vgprs, sgprs) = (row["instructions"], row["code_size"], row["vgprs"], row["sgprs"]);
    assert!(row["vmem"] == "1" && row["compile_us"].parse::<f64>().unwrap() > 0.0);

    let json: Vec<HashMap<String, serde_json::Value>> = serde_json::from_str(&stats("json")).unwrap();
    for (column, value) in row.iter().filter(|(column, _)| **column != "compile_us") {
        assert_eq!(json[2][*column].to_string().trim_matches('"'), *value);
    }
    let shader_db = stats("shader-db");
    assert!(
        shader_db.contains(&format!("\n0/k0 - CS shader: {instructions} inst, 0 loops, {vgprs} vgprs, ")),
        "{shader_db}"
    );
    assert!(
        stats("si").contains(&format!(
            "k0.shader_test - Shader Stats: SGPRS: {sgprs} VGPRS: {vgprs} Code Size: {size} LDS: 0"
        ))
    );
    assert!(stats("table").ends_with("  0/k0\n"));

    let (fossil, rga) = (stats("fossil"), stats("rga"));
    let fossil =
        ["Database", "Pipeline type", "Executable name", "Instructions"].map(|column| last_row(&fossil)[column]);
    assert_eq!(fossil, ["0", "COMPUTE", "Compute Shader", instructions]);
    let rga = ["DEVICE", "THREADS_PER_WORKGROUP", "USED_VGPRs", "ISA_SIZE"].map(|column| last_row(&rga)[column]);
    assert_eq!(rga, ["gfx1030", "64", row["used_vgprs"], size]);
}

#[test]
fn formats_without_a_target_get_a_file_for_each() {
    let project = Project::with_shaders(0);
    project.succeed("compile in -t gfx1030,gfx1031 --stats s/a.csv --stats-format fossil");
    project.succeed("compile in --stats s/ --stats-format rga");
    let expected = ["a.gfx1030.csv", "a.gfx1031.csv", "sky/gfx1030_stats_frag.csv", "sky/gfx1030_stats_vert.csv"];
    assert_eq!(project.names("s"), expected);
    assert_eq!(project.read("s/a.gfx1031.csv").lines().count(), 3);
}

#[test]
fn names_stay_text() {
    let project = Project::new();
    project.write("in/=1+1, b.comp.spv", modules::compute(1));
    assert!(project.succeed("compile in --stats -").contains("\n\"./=1+1, b\",comp,"));
    assert!(project.succeed("compile in --stats - --stats-format shader-db").starts_with("=1+1,%20b - CS shader"));
}
