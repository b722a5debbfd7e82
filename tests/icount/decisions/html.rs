//! The HTML report, in headless Chromium.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use super::write_profile;
use crate::harness::*;
use crate::names::Full;

const OFFLINE: &str = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
                       --disable-component-update --disable-sync";

/// What `use_page.js` sees in `folder`'s `page.html` when it searches for `search`.
fn use_page(folder: &Path, search: &str, flags: &[&str]) -> Value {
    let page = fs::read_to_string(folder.join("page.html")).unwrap();
    let driven = folder.join("driven.html");
    fs::write(&driven, format!("{page}<script type=\"module\">{}</script>", include_str!("use_page.js")))
        .unwrap();
    let mut chromium = Command::new("chromium");
    chromium.args(OFFLINE.split_whitespace()).args(flags);
    chromium.args(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
    chromium.arg(format!("--user-data-dir={}", folder.join("browser").display()));
    let dom =
        run(chromium.arg("--dump-dom").arg(format!("file://{}#{search}", driven.display()))).success().stdout;
    let body = dom.split_once("<body>").unwrap().1.split_once("</body>").unwrap().0;
    super::json(&body.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&"))
}

#[test]
fn fifty_thousand_functions_can_be_scrolled_sorted_and_searched() {
    let hostile = "</script><!--<img src=x onerror=alert(1)>";
    let names: Vec<String> = (1..50_000).map(|index| format!("function{index}")).collect();
    let mut functions: Vec<_> =
        names.iter().zip(1..).map(|(name, cost)| ("a.c", name.as_str(), cost)).collect();
    functions.push((hostile, hostile, u64::MAX / 2));
    let folder = scratch();
    write_profile(folder.path().join("p"), &[], &functions);
    icount(&folder, &["report", "p", "--html", "page.html"]).success();

    let seen = use_page(folder.path(), "onerror", &[]);
    assert_eq!([&seen["first"], &seen["last"], &seen["firstAscending"]], [hostile, "function1", "function1"]);
    assert_eq!((&seen["found"], &seen["injected"]), (&json!([hostile]), &json!(0)));
    assert!(
        seen["drawn"].as_u64() < Some(200)
            && seen["detail"].to_string().contains("9,223,372,036,854,775,807")
    );
}

#[test]
fn a_click_shows_source_and_assembly_in_light_and_dark() {
    let guest = Guest::build("names/shapes.c");
    let (old, new) = (Full::of(&guest, &[]), Full::of(&guest.args(["twice"]), &[]));
    old.view("report", &["--html", "page.html"]);
    let light = use_page(old.folder.path(), "hidden", &["--blink-settings=preferredColorScheme=1"]);
    let detail = light["detail"].to_string();
    assert!(detail.contains("the hot line") && detail.contains("imul"), "{detail}");
    assert!(light["bars"].as_array().unwrap().contains(&json!("program: shapes")), "{light}");

    old.view("diff", &[new.folder.path().join("profile.json").to_str().unwrap(), "--html", "page.html"]);
    let dark = use_page(old.folder.path(), "hidden", &["--blink-settings=preferredColorScheme=0"]);
    let detail = dark["detail"].to_string();
    assert!(
        dark["first"] == "hidden_loop" && detail.contains("Old: ") && detail.contains("\"40,000"),
        "{detail}"
    );
    assert_ne!(light["background"], dark["background"]);
}

#[test]
fn the_flame_graph_zooms_for_a_profile_and_for_a_difference() {
    let guest = Fixture::new("names/throwing.cpp").flags(&["-fno-reorder-blocks-and-partition"]).build();
    let (old, new) = (Full::of(&guest, &["--calls"]), Full::of(&guest.args(["twice"]), &["--calls"]));
    old.view("report", &["--html", "page.html"]);
    let seen = use_page(old.folder.path(), "thrower", &[]);
    assert!(seen["frames"].as_array().unwrap().contains(&json!("__cxa_throw")), "{seen}");
    assert!(seen["zoomed"][0].as_str().unwrap().starts_with("thrower(int): "), "{seen}");
    assert!(seen["detail"].to_string().contains("100×main"), "{seen}");

    old.view("diff", &[new.folder.path().join("profile.json").to_str().unwrap(), "--html", "page.html"]);
    let seen = use_page(old.folder.path(), "thrower", &[]);
    assert!(seen["zoomed"][0].as_str().unwrap().starts_with("thrower(int): +"), "{seen}");
}
