//! `kiln report`

use crate::Project;

const BEFORE: &str = "name,stage,target,instructions,waves
game/sky,vert,gfx1030,1000,16
game/sky,frag,gfx1030,200,16
tool/blur,comp,gfx1030,50,8
tool/old,comp,gfx1030,7,16
";
const AFTER: &str = "name,stage,target,instructions,waves
game/sky,vert,gfx1030,900,16
game/sky,frag,gfx1030,300,12
tool/blur,comp,gfx1030,50,8
tool/new,comp,gfx1030,9,16
";

fn project(before: impl AsRef<[u8]>, after: &str) -> Project {
    let project = Project::new();
    project.write("a.csv", before);
    project.write("b.csv", after);
    project
}

fn squeezed(text: &str) -> String {
    text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ") + "\n").collect()
}

#[test]
fn it_gives_totals_applications_extremes_and_unpaired_shaders() {
    let text = squeezed(&project(BEFORE, AFTER).succeed("report a.csv b.csv"));
    for part in [
        "3 shaders in both, 2 changed; 1 lost, 1 gained\n",
        "\n1250 1250 0 1 1 instructions\n40 36 -10.00% 0 1 waves\n",
        "\n1200 1200 0 1 1 game\n50 50 0 0 0 tool\n",
        "Most hurt: instructions\nbefore after change shader\n200 300 +50.00% game/sky frag gfx1030\n",
        "Most helped: instructions\nbefore after change shader\n1000 900 -10.00% game/sky vert gfx1030\n",
        "Lost\nshader\ntool/old comp gfx1030\n\nGained\nshader\ntool/new comp gfx1030\n",
    ] {
        assert!(text.contains(part), "{part} is not in\n{text}");
    }
}

#[test]
fn a_file_from_a_spreadsheet_reads_like_a_clean_one() {
    let expected = project(BEFORE, AFTER).succeed("report a.csv b.csv");
    let saved = "\u{feff}Nightly, run 3;;;;\r\n\r\nWaves;Stage;Name;Instructions;Target\r\n16;vert;game/sky;1.000,0;GFX1030\r\n\
        ;;;;\r\n16,00;frag;\"game/sky\";200;gfx1030\r\n8;comp;tool/blur;50;gfx1030\r\n16;comp;tool/old;7;gfx1030\r\n56;;Total;1257;";
    let wide: Vec<u8> = saved.replace(';', "\t").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let joined = BEFORE.replace("tool/blur", "name,stage,target,instructions,waves\ntool/blur");
    for bytes in [saved.as_bytes(), &wide, joined.as_bytes()] {
        assert_eq!(project(bytes, AFTER).succeed("report a.csv b.csv"), expected);
    }
}

#[test]
fn a_bad_file_is_named_with_the_cause() {
    for (text, cause) in [
        (BEFORE.replace("1000", "1.000"), "a.csv: line 2: instructions: `1.000` may have three decimals"),
        (BEFORE.replace(",7,16", ""), "a.csv: line 5: the row is cut short"),
        (BEFORE.replace("1000", "1,000"), "a.csv: line 2: the row has more figures"),
        ("a,b\n1,2\n".into(), "a.csv: no header"),
    ] {
        let run = project(text, AFTER).run("report a.csv b.csv");
        assert!(run.status == Some(1) && run.stderr.contains(cause), "{}", run.stderr);
    }
}

#[test]
fn it_reads_what_compile_writes() {
    let project = Project::with_shaders(3);
    for format in ["csv", "json", "fossil"] {
        project.succeed(&format!("compile in --stats {format} --stats-format {format}"));
    }
    for files in ["csv json", "fossil fossil"] {
        let text = project.succeed(&format!("report {files}"));
        assert!(
            text.starts_with("5 shaders in both, 0 changed; 0 lost, 0 gained") && text.contains("latency"),
            "{text}"
        );
    }
}

#[test]
fn shards_in_json_may_be_joined() {
    let project = Project::with_shaders(3);
    let shard = |part| project.succeed(&format!("compile in --shard {part} --stats - --stats-format json"));
    project.write("joined.json", ["1/2", "2/2"].map(shard).concat());
    project.succeed("compile in --stats whole.csv");
    assert!(project.succeed("report whole.csv joined.json").starts_with("5 shaders in both, 0 changed; 0 lost"));
}

#[test]
fn names_stay_text_and_the_page_has_the_diff() {
    let named = |text: &str| text.replace("game/sky", "</script>|*b");
    let project = project(named(BEFORE), &named(AFTER));
    project.write("x/gfx1030/</script>|*b.frag.s", "  s_nop 0 ; a comment\n  s_endpgm\n");
    project.write("y/gfx1030/</script>|*b.frag.s", "  s_nop 1\n  s_endpgm\n  s_code_end\n");
    let text = project.succeed("report a.csv b.csv --markdown --html page.html --listings x y");
    assert!(text.contains("| 200 | 300 | +50.00% | \\</script\\>\\|\\*b frag gfx1030 |"), "{text}");
    let page = project.read("page.html");
    assert_eq!(page.matches("</script>").count(), 3);
    assert!(page.contains("-s_nop 0\\n+s_nop 1\\n s_endpgm") && !page.contains("s_code_end"));
}
