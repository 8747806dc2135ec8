use kiln_amd_isa::*;

use crate::sample;

#[test]
fn decoding_undoes_encoding() {
    for (device, wave_size) in sample::targets() {
        for instruction in sample::instructions(device, wave_size, 4) {
            let mut code = Vec::new();
            encode(&instruction, device, &mut code);
            assert_eq!(decode(&code, device), Ok((instruction, code.len())), "{device}");
            assert!(decode(&code[..code.len() - 1], device).is_err(), "{device}: {instruction:?}");
        }
    }
}

#[test]
fn the_short_cuts_agree_with_the_general_layouts() {
    for (device, wave_size) in sample::targets() {
        let mut short = 0;
        for instruction in sample::instructions(device, wave_size, 4) {
            let Instruction { op, form, opsel, modifiers, dst: [result, carry], src: [a, b, c, d], .. } = instruction;
            let (cuts, operands) = (ShortCuts::new(device), [result, a, b, c]);
            let finish = |words: &[u32], has_literal: bool| {
                Vec::from_iter(words.iter().copied().chain(has_literal.then_some(instruction.literal)))
            };
            let format = op.format(device);
            let is_short_alu = format.is_short_valu() || matches!(format, Format::Sop1 | Format::Sop2 | Format::Sopc);
            let words = match form {
                Form::Native if !matches!(format, Format::Mimg | Format::Mtbuf) && !is_short_alu => {
                    let mut words = Vec::new();
                    cuts.native(format, instruction, &mut words).map(|()| words)
                }
                _ if opsel != 0 || instruction.control != 0 || a.is_none() => None,
                Form::Native => cuts.plain(op, operands).map(|(words, literal)| finish(&words, literal)),
                Form::Vop3 if carry.is_none() && d.is_none() => {
                    cuts.vop3(op, operands, modifiers).map(|(words, literal)| finish(&words, literal))
                }
                _ => None,
            };
            if let Some(words) = words {
                let mut code = Vec::new();
                encode(&instruction, device, &mut code);
                assert_eq!(words, code, "{device}: {instruction:?}");
                short += 1;
            }
        }
        assert!(short > 200, "{device}: {short}");
    }
}

#[test]
fn random_bits_decode_print_and_check_without_a_panic() {
    let mut random = fastrand::Rng::with_seed(1);
    for (device, wave_size) in sample::targets() {
        let mut decoded = 0;
        for _ in 0..30_000 {
            let mut code = [(); 5].map(|()| random.u32(..) & random.u32(..));
            code[0] |= random.u32(..) << 23;
            if let Ok((instruction, _)) = decode(&code, device) {
                let verdict = check(&instruction, device, wave_size);
                assert!(!print(&instruction, device, wave_size).is_empty(), "{verdict:?}");
                decoded += 1;
            }
        }
        assert!(decoded > 5000, "{device}: {decoded}");
    }
}
