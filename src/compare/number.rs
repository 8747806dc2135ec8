//! Counts as spreadsheets write them.

/// Reads a whole number that may have separators between its thousands, or decimals that are all zero.
pub(super) fn count(text: &str) -> Result<u32, &'static str> {
    const NOT_WHOLE: &str = "is not a whole number below 2^32";
    if let Ok(plain) = text.parse() {
        return Ok(plain);
    }
    let is_mark = |letter| matches!(letter, '.' | ',');
    let whole = match text.rsplit_once(is_mark) {
        Some((whole, "000")) if whole.len() <= 3 && whole != "0" => {
            return Err("may have three decimals or a separator of thousands; save the file with plain numbers");
        }
        // A mark that comes only once, after so many digits, is the decimal one.
        Some((whole, "000")) if !whole.contains(text.as_bytes()[whole.len()] as char) => whole,
        Some((whole, decimals)) if decimals.len() != 3 && decimals.bytes().all(|digit| digit == b'0') => whole,
        _ => text,
    };
    let groups: Vec<_> = whole.split(|letter| is_mark(letter) || letter == '\'' || letter.is_whitespace()).collect();
    if groups[1..].iter().any(|group| group.len() != 3) {
        return Err(NOT_WHOLE);
    }
    groups.concat().parse().map_err(|_| NOT_WHOLE)
}

#[cfg(test)]
mod tests {
    use super::count;

    #[test]
    fn separators_and_zero_decimals_are_dropped() {
        for text in ["1234", "1,234", "1.234", "1\u{a0}234", "1'234", "1234,0", "1234.00", "1.234,00", "1234.000"] {
            assert_eq!(count(text), Ok(1234), "{text}");
        }
        assert_eq!((count("1,000,000"), count("0,000"), count("1,000.000")), (Ok(1_000_000), Ok(0), Ok(1000)));
    }

    #[test]
    fn fractions_and_ambiguous_numbers_are_refused() {
        for text in ["12.5", "12,50", "1.000", "-3", "1e3", "many", "5000000000"] {
            assert!(count(text).is_err(), "{text}");
        }
    }
}
