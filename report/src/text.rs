//! Numbers as people read them, and names made harmless for each kind of output.

use std::borrow::Cow;
use std::fmt::Write;

/// `1234567` as `1,234,567`.
pub fn grouped(number: i128) -> String {
    let digits = number.unsigned_abs().to_string();
    let mut text = String::from(if number < 0 { "-" } else { "" });
    for (index, digit) in digits.chars().enumerate() {
        if index > 0 && (digits.len() - index).is_multiple_of(3) {
            text.push(',');
        }
        text.push(digit);
    }
    text
}

/// Like [`grouped`], with a plus sign on an increase.
pub fn signed(number: i128) -> String {
    if number > 0 { format!("+{}", grouped(number)) } else { grouped(number) }
}

/// `part` as a percentage of `whole`, or nothing if that is zero.
pub fn share(part: i128, whole: i128) -> String {
    match 100.0 * part as f64 / whole as f64 {
        _ if whole == 0 => String::new(),
        percent if percent > 0.0 && percent < 0.05 => "<0.1%".into(),
        percent => format!("{percent:.1}%"),
    }
}

/// `change` as a percentage of `old`. A change never rounds to zero.
pub fn relative(change: i128, old: i128) -> String {
    let percent = 100.0 * change as f64 / old.abs() as f64;
    match (change, old) {
        (0, _) | (_, 0) => String::new(),
        _ if percent.abs() < 0.005 => format!("{}<0.01%", if change > 0 { '+' } else { '-' }),
        _ => format!("{percent:+.2}%"),
    }
}

pub fn hex(bytes: &[u8]) -> String {
    let digits = bytes.iter().flat_map(|byte| [byte >> 4, byte & 15]);
    digits.map(|digit| char::from(b"0123456789abcdef"[usize::from(digit)])).collect()
}

/// The last part of a path.
pub fn base_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// Spells out the characters that would end a line, drive a terminal or reorder what it shows.
pub fn printable(text: &str) -> Cow<'_, str> {
    let is_unsafe = |c: char| {
        c.is_control()
            || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
    };
    // Without a branch, so that the compiler checks many bytes at once.
    let is_plain = text.bytes().fold(true, |all, byte| all & matches!(byte, b' '..=b'~'));
    if is_plain || !text.contains(is_unsafe) {
        return text.into();
    }
    let mut shown = String::new();
    for c in text.chars() {
        if is_unsafe(c) { shown.extend(c.escape_default()) } else { shown.push(c) }
    }
    shown.into()
}

/// Text for an XML or HTML element or attribute.
pub fn xml(text: &str) -> String {
    let mut escaped = String::new();
    for c in printable(text).chars() {
        if "<>&\"'".contains(c) {
            let _ = write!(escaped, "&#{};", u32::from(c));
        } else {
            escaped.push(c);
        }
    }
    escaped
}

/// Text for a Markdown paragraph or table cell.
pub fn markdown(text: &str) -> String {
    let mut escaped = String::new();
    for c in printable(text).chars() {
        match c {
            '<' => escaped.push_str("&lt;"),
            '>' => escaped.push_str("&gt;"),
            '&' => escaped.push_str("&amp;"),
            // A backslash does not keep GitHub from notifying the user whom `name@plt` seems to mention.
            '@' => escaped.push_str("@&#8203;"),
            '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '#' | '$' | '!' => escaped.extend(['\\', c]),
            _ => escaped.push(c),
        }
    }
    escaped
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers() {
        assert_eq!([0, 999, 1000, -1234567].map(grouped), ["0", "999", "1,000", "-1,234,567"]);
        assert_eq!([relative(1, 1_000_000), relative(-5, 200), relative(3, 0)], ["+<0.01%", "-2.50%", ""]);
    }

    #[test]
    fn names_stay_text() {
        assert_eq!(printable("a\n\u{1b}[2Jé\u{202e}"), "a\\n\\u{1b}[2Jé\\u{202e}");
        assert_eq!(xml("</script>\0&"), "&#60;/script&#62;\\u{0}&#38;");
        assert_eq!(markdown("a|b<i>*[x](y)"), "a\\|b&lt;i&gt;\\*\\[x\\](y)");
    }
}
