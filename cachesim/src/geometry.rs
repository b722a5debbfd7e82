//! The shape of a cache, checked once so that the models can rely on it.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// A whole AVX register must fit in a line, so that an access straddles two lines at most.
const SMALLEST_LINE: u64 = 32;
const LARGEST_LINE: u64 = 4096;
const LARGEST_CACHE: u64 = 1 << 30;

/// A cache's size, associativity and line size. Written `SIZE,WAYS,LINE`, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Geometry {
    size: u32,
    ways: u32,
    line: u32,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum GeometryError {
    #[error("expected SIZE,WAYS,LINE as three positive numbers, such as 32768,8,64")]
    Syntax,
    #[error("the line size {0} is not a power of two from {SMALLEST_LINE} to {LARGEST_LINE}")]
    Line(u64),
    #[error("the size {0} is above the limit of {LARGEST_CACHE}")]
    Size(u64),
    #[error("the number of sets, {size} / ({ways} x {line}), is not a power of two")]
    Sets { size: u64, ways: u64, line: u64 },
}

impl Geometry {
    pub fn new(size: u64, ways: u64, line: u64) -> Result<Self, GeometryError> {
        if size == 0 || ways == 0 {
            return Err(GeometryError::Syntax);
        }
        if !line.is_power_of_two() || !(SMALLEST_LINE..=LARGEST_LINE).contains(&line) {
            return Err(GeometryError::Line(line));
        }
        if size > LARGEST_CACHE {
            return Err(GeometryError::Size(size));
        }
        let set_size = ways.saturating_mul(line);
        if !size.is_multiple_of(set_size) || !(size / set_size).is_power_of_two() {
            return Err(GeometryError::Sets { size, ways, line });
        }
        Ok(Self { size: size as u32, ways: ways as u32, line: line as u32 })
    }

    pub fn size(self) -> u32 {
        self.size
    }

    pub fn ways(self) -> u32 {
        self.ways
    }

    pub fn line(self) -> u32 {
        self.line
    }

    pub fn sets(self) -> u32 {
        self.size / self.ways / self.line
    }
}

impl FromStr for Geometry {
    type Err = GeometryError;

    fn from_str(text: &str) -> Result<Self, GeometryError> {
        let numbers: Result<Vec<u64>, _> = text.split(',').map(|number| number.trim().parse()).collect();
        match numbers.as_deref() {
            Ok(&[size, ways, line]) => Self::new(size, ways, line),
            _ => Err(GeometryError::Syntax),
        }
    }
}

impl fmt::Display for Geometry {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{},{},{}", self.size, self.ways, self.line)
    }
}

impl TryFrom<String> for Geometry {
    type Error = GeometryError;

    fn try_from(text: String) -> Result<Self, GeometryError> {
        text.parse()
    }
}

impl From<Geometry> for String {
    fn from(geometry: Geometry) -> String {
        geometry.to_string()
    }
}

/// The three simulated caches. The default is the same on every host.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CacheSetup {
    pub i1: Geometry,
    pub d1: Geometry,
    pub ll: Geometry,
}

impl CacheSetup {
    /// Wider accesses are cut to this many bytes.
    pub fn smallest_line(&self) -> u32 {
        self.i1.line.min(self.d1.line).min(self.ll.line)
    }
}

impl Default for CacheSetup {
    fn default() -> Self {
        let first_level = Geometry { size: 32 << 10, ways: 8, line: 64 };
        Self { i1: first_level, d1: first_level, ll: Geometry { size: 8 << 20, ways: 16, line: 64 } }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ways_need_not_be_a_power_of_two() {
        let geometry: Geometry = "3072,3,32".parse().unwrap();
        assert_eq!((geometry.sets(), geometry.to_string().as_str()), (32, "3072,3,32"));
    }

    #[test]
    fn each_bad_geometry_names_its_cause() {
        let error = |text: &str| text.parse::<Geometry>().unwrap_err();
        for text in ["", "1,2", "a,b,c", "32768,0,64", "-1,8,64", "32768,8,64,1"] {
            assert_eq!(error(text), GeometryError::Syntax, "{text}");
        }
        assert_eq!(error("32768,8,48"), GeometryError::Line(48));
        assert_eq!(error("32768,8,16"), GeometryError::Line(16));
        assert_eq!(error("4294967296,8,64"), GeometryError::Size(1 << 32));
        assert_eq!(error("1536,8,64"), GeometryError::Sets { size: 1536, ways: 8, line: 64 });
        assert!(matches!(error("64,18446744073709551615,64"), GeometryError::Sets { .. }));
    }
}
