//! Turns C++ and Rust symbols into the names that their authors wrote.

pub fn demangle(symbol: &[u8]) -> String {
    // The strict check is many times faster.
    let symbol = str::from_utf8(symbol).map_or_else(|_| String::from_utf8_lossy(symbol), Into::into);
    // A version, as in `name@@GLIBCXX_3.4`, is no part of the mangling.
    let (mangled, version) = symbol.split_at(symbol.find('@').unwrap_or(symbol.len()));
    match rust(mangled).or_else(|| cpp(mangled)) {
        Some(name) => name + version,
        None => symbol.into_owned(),
    }
}

fn rust(mangled: &str) -> Option<String> {
    // Without its hash, a legacy Rust symbol is a C++ one.
    let is_rust = mangled.starts_with("_R") || (mangled.starts_with("_ZN") && mangled.contains("17h"));
    let name = is_rust.then(|| rustc_demangle::try_demangle(mangled).ok())??;
    let mut text = String::new();
    std::fmt::write(&mut text, format_args!("{name:#}")).ok()?;
    Some(text)
}

fn cpp(mangled: &str) -> Option<String> {
    let without_thin_lto_suffix = mangled.split_once(".llvm.").map_or(mangled, |(name, _)| name);
    mangled
        .starts_with("_Z")
        .then(|| cpp_demangle::Symbol::new(without_thin_lto_suffix).ok()?.demangle().ok())?
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names() {
        for (symbol, name) in [
            (&b"main.cold"[..], "main.cold"),
            (b"i", "i"),
            (b"memcpy@@GLIBC_2.14", "memcpy@@GLIBC_2.14"),
            (b"_ZN3foo3barEi.constprop.0", "foo::bar(int) [clone .constprop.0]"),
            (b"_Znwm@@GLIBCXX_3.4", "operator new(unsigned long)@@GLIBCXX_3.4"),
            (b"_ZN4core3fmt5write17h0123456789abcdefE.llvm.42", "core::fmt::write"),
            (b"_RNvCs1234_5crate4work", "crate::work"),
            (b"_Zbroken", "_Zbroken"),
            (b"caf\xe9", "caf\u{fffd}"),
        ] {
            assert_eq!(demangle(symbol), name);
        }
    }
}
