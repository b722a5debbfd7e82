//! The examples that mark a region from a script.

use crate::harness::*;

#[test]
fn a_marked_region_leaves_out_start_up_and_warm_up() {
    for (runtime, script, hottest) in
        [("node", "region.js", "*sumOfSquares"), ("/usr/bin/python3", "region.py", "_PyEval")]
    {
        let guest = Guest::installed(runtime).args([project_path("examples").join(script)]);
        let guest = guest.env("PATH", std::env::var_os("PATH").unwrap());
        let [whole, region] = ["yes", "no"].map(|at_start| {
            guest.counted(&[&format!("--instr-at-start={at_start}"), "--jit-names"]).success()
        });
        assert_eq!(region.output.stdout, guest.native().success().stdout);
        // One call in 51.
        let share = whole.profile.total("Ir") / region.profile.total("Ir");
        assert!((40..400).contains(&share), "{script}: a part in {share}");
        let costliest =
            region.profile.functions().into_iter().max_by_key(|(_, costs)| costs["Ir"]).unwrap().0;
        assert!(costliest.contains(hottest), "{script}: {costliest}");
    }
}
