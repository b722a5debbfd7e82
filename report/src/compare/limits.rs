//! How much an event may grow.

use std::fmt;
use std::str::FromStr;

use crate::text::grouped;

/// Percentages are kept as whole numbers of this many decimal places, so that a limit is exact.
const DECIMALS: usize = 9;
const ONE_PERCENT: i128 = 10i128.pow(DECIMALS as u32);

/// Written `1.5%` or `1000`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Allowance {
    /// In units of [`DECIMALS`] decimal places of a percent.
    Relative(u64),
    Absolute(u64),
}

/// Written `EVENT=ALLOWANCE`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Limit {
    pub event: String,
    pub allowance: Allowance,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LimitCheck {
    pub limit: Limit,
    pub old: i128,
    pub new: i128,
}

impl LimitCheck {
    pub fn is_exceeded(&self) -> bool {
        let allowed = match self.limit.allowance {
            Allowance::Relative(share) => self.old.abs().saturating_mul(share.into()) / (100 * ONE_PERCENT),
            Allowance::Absolute(count) => count.into(),
        };
        self.new - self.old > allowed
    }
}

impl fmt::Display for LimitCheck {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let change = self.new - self.old;
        write!(out, "{} {}", self.limit.event, crate::text::signed(change))?;
        if change != 0 && self.old != 0 {
            write!(out, " ({})", crate::text::relative(change, self.old))?;
        }
        let verdict = if self.is_exceeded() { "over" } else { "within" };
        write!(out, " is {verdict} the limit of {}", self.limit.allowance)
    }
}

impl FromStr for Allowance {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parsed = match text.trim().strip_suffix('%').map(str::trim_end) {
            Some(percent) => {
                let (whole, fraction) = percent.split_once('.').unwrap_or((percent, ""));
                let is_sound = fraction.len() <= DECIMALS && percent.contains(|c: char| c.is_ascii_digit());
                format!("{whole}{fraction:0<DECIMALS$}").parse().ok().filter(|_| is_sound).map(Self::Relative)
            }
            None => text.trim().replace('_', "").parse().ok().map(Self::Absolute),
        };
        parsed
            .ok_or_else(|| format!("`{text}` is neither a percentage such as 0.5% nor a count such as 1000"))
    }
}

impl fmt::Display for Allowance {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Absolute(count) => out.write_str(&grouped(count.into())),
            Self::Relative(share) => {
                let share = i128::from(share);
                let decimal = format!("{}.{:0DECIMALS$}", share / ONE_PERCENT, share % ONE_PERCENT);
                write!(out, "{}%", decimal.trim_end_matches('0').trim_end_matches('.'))
            }
        }
    }
}

impl FromStr for Limit {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (event, allowance) = text.split_once('=').ok_or("expected EVENT=PERCENT% or EVENT=COUNT")?;
        Ok(Self { event: event.trim().into(), allowance: allowance.parse()? })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_of_exactly_the_limit_passes() {
        for (limit, old, most) in
            [("Ir=0.1%", 1000, 1001), ("Ir=10%", 19, 20), ("Ir=7", 5, 12), ("Ir=50%", 0, 0)]
        {
            let check = |new| LimitCheck { limit: limit.parse().unwrap(), old, new }.is_exceeded();
            assert_eq!([check(0), check(most), check(most + 1)], [false, false, true], "{limit}");
        }
    }

    #[test]
    fn allowances_print_as_they_parse() {
        for text in ["0%", "0.25%", "100%", "999"] {
            assert_eq!(text.parse::<Allowance>().unwrap().to_string(), text);
        }
        for text in ["", "%", ".%", "-1%", "1,5%", "1.5", "1e3", "nan%", "0.0000000001%"] {
            assert!(text.parse::<Allowance>().is_err(), "{text}");
        }
    }
}
