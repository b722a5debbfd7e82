//! The library API.

use crate::harness::*;

#[test]
fn runs_reads_and_compares() {
    let shapes =
        icount::Run::new(Guest::build("names/shapes.c").program).icount(ICOUNT).option("--clean-env");
    let (once, twice) = (shapes.finish().unwrap(), shapes.arg("twice").finish().unwrap());
    assert!(once.output.status.success() && once.output.stdout != twice.output.stdout);
    assert_eq!((once.profile.total("D1mr"), once.profile.caveats().count()), (None, 0));
    let hottest = once.profile.functions().next().unwrap();
    assert_eq!(hottest.name(), "hidden_loop");
    assert!(hottest.file().unwrap().contains("/names/"));

    let diff = once.profile.diff(&twice.profile).unwrap();
    let grown = diff.functions().next().unwrap();
    assert_eq!((grown.name(), grown.change("Bc"), grown.is_new()), ("hidden_loop", Some(20_000), false));
    assert_eq!(diff.change("Ir"), diff.functions().map(|function| function.change("Ir")).sum());
    assert!(diff.differing_inputs().any(|input| input.contains("twice")));
}

#[test]
fn errors_name_their_cause() {
    assert!(
        icount::Run::new("/no/program")
            .icount(ICOUNT)
            .finish()
            .unwrap_err()
            .to_string()
            .contains("/no/program")
    );
    assert!(icount::Profile::read("/no/profile").unwrap_err().to_string().contains("/no/profile"));
}
