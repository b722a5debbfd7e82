//! `s/OLD/NEW/` expressions, as `cg_diff` takes them.

use std::str::FromStr;

use regex_lite::{Regex, RegexBuilder};

use crate::Profile;

#[derive(Clone, Debug)]
pub struct Substitution {
    pattern: Regex,
    replacement: String,
    is_global: bool,
}

impl Substitution {
    fn apply(&self, text: &mut String) {
        *text = self.pattern.replacen(text, usize::from(!self.is_global), &self.replacement).into_owned();
    }
}

impl FromStr for Substitution {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        const SHAPE: &str = "expected s/OLD/NEW/, and after it at most the flags g and i";
        let mut rest = text.strip_prefix('s').ok_or(SHAPE)?.chars().peekable();
        let delimiter = rest.next().ok_or(SHAPE)?;
        let (mut parts, mut part) = (Vec::new(), String::new());
        while let Some(c) = rest.next() {
            let is_replacement = parts.len() == 1;
            match c {
                _ if c == delimiter => parts.push(std::mem::take(&mut part)),
                // Python's `\1` and Perl's `$1` both, since `cg_diff` has been written in each.
                '\\' | '$' if is_replacement && rest.peek().is_some_and(char::is_ascii_digit) => {
                    part.extend(['$', '{'].into_iter().chain(rest.next()).chain(['}']));
                }
                '$' if is_replacement && rest.peek() != Some(&'{') => part.push_str("$$"),
                '\\' if is_replacement => part.extend(rest.next()),
                '\\' => part.extend(['\\'].into_iter().chain(rest.next())),
                _ => part.push(c),
            }
        }
        let (Ok([pattern, replacement]), flags) = (<[String; 2]>::try_from(parts), part) else {
            return Err(SHAPE.into());
        };
        if !flags.chars().all(|flag| "gi".contains(flag)) {
            return Err(SHAPE.into());
        }
        let pattern = RegexBuilder::new(&pattern).case_insensitive(flags.contains('i')).build();
        Ok(Self {
            pattern: pattern.map_err(|error| error.to_string())?,
            replacement,
            is_global: flags.contains('g'),
        })
    }
}

impl Profile {
    pub fn rename(&mut self, files: &[Substitution], functions: &[Substitution]) {
        for substitution in files {
            self.files.iter_mut().for_each(|file| substitution.apply(file));
        }
        for substitution in functions {
            self.functions.iter_mut().for_each(|function| substitution.apply(&mut function.name));
        }
        if !files.is_empty() || !functions.is_empty() {
            self.canonicalise();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn substitutions() {
        for (expression, text, expected) in [
            (r"s/v[0-9]\//vN\//", "v1/v2/a.c", "vN/v2/a.c"),
            ("s|V([0-9])|$1x|gi", "v1/v2", "1x/2x"),
            (r"s/T\.([0-9]+)/\1$/", "T.12", "12$"),
        ] {
            let mut text = text.to_owned();
            expression.parse::<Substitution>().unwrap().apply(&mut text);
            assert_eq!(text, expected);
        }
        for bad in ["", "s", "s/a/b", "s/a/b/x", "s/(/b/", "s/a/b/c/"] {
            assert!(bad.parse::<Substitution>().is_err(), "{bad}");
        }
    }
}
