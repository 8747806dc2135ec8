//! Generates the `Op` enum and its property tables from `tables/`, whose README gives the syntax.

use std::collections::HashSet;
use std::fmt::Write;
use std::{env, fs, path::Path};

const TABLES: [&str; 6] = ["scalar", "vector", "compare", "memory", "image", "flat"];
const COLUMNS: [&str; 14] = ["6", "7", "8", "9", "904", "906", "908", "90a", "10", "1011", "10.3", "11", "11.5", "12"];
const FLAGS: &str = "reads_scc writes_scc writes_exec reads_m0 writes_m0 loads stores atomic mods signs clamp exact \
                     short_only no_sdwa plain mix pair half bare";
const CLASSES: &str = "valu=Valu valu64=Valu64 convert=Convert fma=Fma quarter=QuarterRate trans=Transcendental \
    double=Double dadd=DoubleAdd dconvert=DoubleConvert dtrans=DoubleTranscendental strans=ScalarTranscendental \
    wmma=Wmma salu=Salu sfloat=ScalarFloat smem=Smem vmem=Vmem sample=Sample ds=Ds ldsdirect=LdsDirect export=Export \
    branch=Branch wait=Wait barrier=Barrier message=Message other=Other";
const SWAPPED: &str = "lt=gt le=ge nlt=ngt nle=nge";
const FLOAT_INVERSE: &str = "lt=nlt le=nle gt=ngt ge=nge eq=neq lg=nlg o=u f=tru";
const INTEGER_INVERSE: &str = "lt=ge le=gt eq=ne f=t";
const SCALAR_INTEGER_INVERSE: &str = "lt=ge le=gt eq=lg";

struct Row<'a> {
    name: &'a str,
    format: &'a str,
    operands: &'a str,
    class: &'a str,
    flags: Vec<&'a str>,
    entries: Vec<&'a str>,
}

fn main() {
    println!("cargo::rerun-if-changed=tables");
    let texts = TABLES.map(|name| fs::read_to_string(format!("tables/{name}.txt")).expect("an opcode table"));
    let rows: Vec<Row> = texts.iter().flat_map(|text| parse(text)).collect();
    let names: HashSet<&str> = rows.iter().map(|row| row.name).collect();
    let mut sorted: Vec<&str> = names.iter().copied().collect();
    sorted.sort_unstable();

    let count = rows.len();
    let list = |item: &dyn Fn(&Row) -> String| rows.iter().map(|row| item(row) + ",\n").collect::<String>();
    let by_name: String = sorted.iter().map(|name| format!("Op::{name},")).collect();
    let encodings: Vec<_> = rows.iter().map(encodings).collect();
    let of_column = |index: usize| Vec::from_iter(encodings.iter().map(|row| row[index].as_str())).join(",");
    let by_column: Vec<String> = (0..COLUMNS.len()).map(|index| format!("[{}],\n", of_column(index))).collect();
    let code = format!(
        "/// An operation, under one name for all generations.
        #[allow(non_camel_case_types)]
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[repr(u16)]
        pub enum Op {{ {} }}
        const COUNT: usize = {count};
        static ALL: [Op; COUNT] = [{}];
        static BY_NAME: [Op; COUNT] = [{by_name}];
        static INFO: [OpInfo; COUNT] = [{}];
        static ENCODINGS: [[Option<Encoding>; COUNT]; COLUMNS] = [{}];",
        list(&|row| row.name.to_string()),
        list(&|row| format!("Op::{}", row.name)),
        list(&|row| info(row, &names)),
        by_column.concat(),
    );
    fs::write(Path::new(&env::var("OUT_DIR").unwrap()).join("ops.rs"), code).unwrap();
}

fn parse(text: &str) -> Vec<Row<'_>> {
    let mut format = "";
    let mut rows = Vec::new();
    for line in text.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        if let Some(section) = line.strip_prefix('[') {
            format = section.trim_end_matches(']');
            continue;
        }
        let (left, right) = line.split_once('|').expect("a row has a `|`");
        let words: Vec<&str> = left.split_whitespace().collect();
        let (flags, entries) = (words[3..].to_vec(), right.split_whitespace().collect());
        rows.push(Row { name: words[0], format, operands: words[1], class: words[2], flags, entries });
    }
    rows
}

fn capitalised(word: &str) -> String {
    (word[..1].to_uppercase() + &word[1..]).replace("3interp", "3Interp")
}

fn column(name: &str) -> usize {
    COLUMNS.iter().position(|column| *column == name).unwrap_or_else(|| panic!("no column {name}"))
}

/// The other side of `key` in a list of `a=b` pairs.
fn partner<'a>(pairs: &'a str, key: &str) -> Option<&'a str> {
    let mut pairs = pairs.split_whitespace().filter_map(|pair| pair.split_once('='));
    pairs.find_map(|(a, b)| (a == key).then_some(b).or((b == key).then_some(a)))
}

fn operands(list: &str, slots: usize, usual_file: &str) -> (String, usize) {
    let operand = |text: &str| {
        if text == "-" {
            return "Operand::UNUSED,".to_string();
        }
        let (file, kind) = text.split_once(':').unwrap_or((if text == "mask" { "s" } else { usual_file }, text));
        let file = partner("v=Vgpr s=Sgpr c=Scalar k=Literal a=Any", file).expect("a register file");
        let name = capitalised(kind.trim_end_matches('?')).replace("Pi", "PackedI").replace("Pf", "PackedF");
        format!("Operand{{ty:Type::{name},file:File::{file},optional:{}}},", kind.ends_with('?'))
    };
    let given: Vec<&str> = list.split(',').filter(|text| !text.is_empty()).collect();
    (given.iter().copied().chain(["-"; 4]).take(slots).map(operand).collect(), given.len())
}

/// The swapped, inverse and EXEC-writing partners of a comparison, which follow from its name.
fn comparison(name: &str) -> Option<[Option<String>; 3]> {
    let [unit, kind @ ("cmp" | "cmpx" | "cmpk"), test, ty] = name.split('_').collect::<Vec<_>>()[..] else {
        return None;
    };
    let inverses = match unit {
        _ if ty.starts_with('f') => FLOAT_INVERSE,
        "s" => SCALAR_INTEGER_INVERSE,
        _ => INTEGER_INVERSE,
    };
    let with = |test| format!("{unit}_{kind}_{test}_{ty}");
    let swapped = (test != "class" && kind != "cmpk").then(|| with(partner(SWAPPED, test).unwrap_or(test)));
    Some([swapped, partner(inverses, test).map(with), (kind == "cmp").then(|| format!("{unit}_cmpx_{test}_{ty}"))])
}

fn info(row: &Row, names: &HashSet<&str>) -> String {
    let value = |key: &str| row.flags.iter().find_map(|flag| flag.strip_prefix(key)?.strip_prefix('='));
    let number = |key: &str| value(key).map(|text| text.parse::<u8>().expect("a number"));
    let (dst, src) = row.operands.split_once('=').expect("operands have a `=`");
    let (dst_file, src_file) = if row.format.starts_with('s') { ("s", "c") } else { ("v", "a") };
    let ((dst, dst_count), (src, src_count)) = (operands(dst, 2, dst_file), operands(src, 4, src_file));
    let swapped = if row.flags.contains(&"commutes") { Some(row.name) } else { value("swaps") };
    let [swapped, inverse, cmpx] = comparison(row.name).unwrap_or([swapped.map(String::from), None, None]).map(|op| {
        op.filter(|op| names.contains(op.as_str())).map_or("None".to_string(), |op| format!("Some(Op::{op})"))
    });
    let spellings = row.entries.iter().filter_map(|entry| entry.split_once('>'));
    let spellings: Vec<_> = spellings.map(|(from, name)| (column(from), name)).collect();
    let narrow =
        !["64", "pf32", "b96", "b128", "b256", "b512", "matrix"].iter().any(|wide| row.operands.contains(wide));
    let mut text = format!(
        "OpInfo{{name:{:?},format:Format::{},class:Class::{},dst:[{dst}],src:[{src}],dst_count:{dst_count},\
         src_count:{src_count},tied:{:?},swapped:{swapped},inverse:{inverse},cmpx:{cmpx},dual:{:?},opsel_from:{},\
         narrow:{narrow},spellings:&{spellings:?},",
        row.name,
        capitalised(row.format),
        partner(CLASSES, row.class).expect("a class"),
        number("tied"),
        number("dual"),
        column(value("opsel").unwrap_or("11")),
    );
    for flag in row.flags.iter().filter(|flag| !flag.contains('=') && **flag != "commutes") {
        assert!(FLAGS.split_whitespace().any(|known| known == *flag), "{}: no flag {flag}", row.name);
    }
    for flag in FLAGS.split_whitespace() {
        write!(text, "{flag}:{},", row.flags.contains(&flag)).unwrap();
    }
    text + "}"
}

fn encodings(row: &Row) -> Vec<String> {
    let mut columns = vec!["None".to_string(); COLUMNS.len()];
    for (from, value) in row.entries.iter().filter_map(|entry| entry.split_once(':')) {
        let (format, number) = value.split_once('/').unwrap_or((row.format, value));
        columns[column(from)..].fill(match number {
            "-" => "None".to_string(),
            _ => format!("Some(Encoding{{format:Format::{},number:0x{number}}})", capitalised(format)),
        });
    }
    columns
}
