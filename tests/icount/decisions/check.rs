//! `check`, as a user who follows the docs meets it.

use std::fs;
use std::process::Command;

use super::json;
use crate::harness::*;
use crate::names::tool;

const PROGRAM: &str = r#"
#include <stdio.h>
#include <stdlib.h>
__attribute__((noinline)) void hot(long rounds) {
  for (long i = 0; i < rounds; i++) __asm__ volatile(BODY);
}
int main(void) {
  long rounds = 0;
  if (scanf("%ld", &rounds) != 1) return fputs("no <input>\n", stderr), 3;
  hot(rounds * (getenv("TWICE") ? 2 : 1));
}"#;

struct Project(TempDir);

impl Project {
    fn new(config: &str) -> Self {
        let project = Self(scratch());
        project.write("icount.toml", config);
        project.write("rounds", "5000");
        project.build("nop");
        project
    }

    fn write(&self, name: &str, text: &str) {
        fs::write(self.0.path().join(name), text).unwrap();
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    fn build(&self, body: &str) {
        self.write("loop.c", &PROGRAM.replace("BODY", &format!("{body:?}")));
        tool(self.0.path(), "gcc -O1 -g loop.c -o loop");
    }

    fn check(&self, options: &str) -> Output {
        icount(&self.0, &["check"].into_iter().chain(options.split_whitespace()).collect::<Vec<_>>())
    }
}

const ONE: &str = "[benchmarks.loop]\ncommand = './loop'\ninput = 'rounds'\n";

#[test]
fn one_more_instruction_fails_and_names_its_function() {
    let project = Project::new(ONE);
    assert!(project.check("").expect_status(2).stdout.contains("icount check --save"));
    project.check("--save").success();
    project.build("nop; nop");
    let verdict = project.check("").expect_status(1).stdout;
    assert!(verdict.lines().any(|line| line.starts_with("+5,000") && line.ends_with("hot")), "{verdict}");

    project.write("icount.toml", &format!("{ONE}limits = {{ Ir = 5000, Dw = '0%' }}"));
    assert!(project.check("").success().stdout.contains("within limits"));
    project.build("nop");
    assert!(project.check("").success().stdout.contains("unchanged"));

    // Another checkout, another environment, and another working directory.
    let elsewhere = Project::new(ONE);
    tool(project.0.path(), &format!("cp -r icount-baselines {}", elsewhere.0.path().display()));
    let config = elsewhere.0.path().join("icount.toml");
    let verdict = run(Command::new(ICOUNT).arg("check").arg(config).env("TWICE", "1").current_dir("/"));
    assert!(verdict.success().stdout.contains("unchanged"));
}

#[test]
fn a_failed_save_leaves_the_baselines_alone() {
    let project = Project::new(ONE);
    project.check("--save").success();
    let baseline = project.read("icount-baselines/loop.toml");
    project.build("nop; nop");
    project.write("icount.toml", &format!("{ONE}[benchmarks.starved]\ncommand = ['./loop']"));
    let verdict = project.check("--save").expect_status(2).stdout;
    assert!(verdict.contains("exited with status 3") && verdict.contains("no <input>"), "{verdict}");
    assert_eq!(project.read("icount-baselines/loop.toml"), baseline);
    assert_eq!(project.0.path().join("icount-baselines").read_dir().unwrap().count(), 1);

    project.write("icount.toml", "[benchmarks.starved]\ncommand = ['./loop']\nstatus = 3");
    project.check("--save").success();
    project.write(
        "icount.toml",
        "[benchmarks.starved]\ncommand = ['./loop']\nstatus = 3\noptions = '--cache-sim'",
    );
    assert!(project.check("").expect_status(2).stdout.contains("the events differ"));
}

#[test]
fn shards_combine_into_one_verdict_in_every_format() {
    let second =
        "[benchmarks.'a|b </x> ../y']\ncommand = './loop'\ninput = 'rounds'\nenv = { TWICE = 'yes' }\n";
    let project =
        Project::new(&format!("[defaults]\noptions = ['--cache-sim']\nlimits.Ir = 7000\n{ONE}{second}"));
    project.check("--save --jobs 2").success();
    project.build("nop; nop");
    project.check("--shard 1/3 --results 1.json").expect_status(1);
    project.check("--shard 2/3 --results 2.json").success();
    project.check("--shard 3/3 --results 3.json").success();
    assert!(
        project.check("--combine 2.json 3.json").expect_status(2).stdout.contains("no shard has a result")
    );

    let exports = "--markdown summary --junit junit --github-benchmark github --bencher bencher";
    let combined = project.check(&format!("{exports} --combine 1.json 2.json 3.json")).expect_status(1);
    assert_eq!(combined.stdout, project.check("--jobs 2").stdout);
    assert!(project.read("summary").contains(r"| a\|b &lt;/x&gt; ../y |"), "{}", project.read("summary"));
    let script = "import xml.etree.ElementTree as x; print([(c.get('name'), c[0].tag) for c in x.parse('junit').iter('testcase')])";
    let cases = run(Command::new("python3").args(["-c", script]).current_dir(&project.0)).success().stdout;
    assert_eq!(cases.trim(), "[('a|b </x> ../y', 'failure'), ('loop', 'system-out')]");
    let (github, bencher) = (json(&project.read("github")), json(&project.read("bencher")));
    let entry = github.as_array().unwrap().iter().find(|entry| entry["name"] == "loop: Ir").unwrap();
    assert!(entry["value"].as_u64() > Some(20_000) && entry["unit"] == "Ir");
    assert_eq!(bencher["loop"]["instructions"]["value"], entry["value"]);
}

#[test]
fn mistakes_name_the_file_the_line_and_the_cause() {
    let project = Project::new(&format!("\u{feff}\r\n{}", ONE.trim_end().replace('\n', "\r\n")));
    project.check("--save").success();
    let baseline = project.read("icount-baselines/loop.toml");
    project.write("icount-baselines/loop.toml", &format!("\u{feff}{}", baseline.replace('\n', "\r\n")));
    project.check("").success();
    for (broken, cause) in [
        (baseline.replace("version = 1", "version = 2"), "newer"),
        (baseline.replace("hot = [", "hot = [1"), "not the sum"),
    ] {
        project.write("icount-baselines/loop.toml", &broken);
        let verdict = project.check("").expect_status(2).stdout;
        assert!(verdict.contains("loop.toml") && verdict.contains(cause), "{verdict}");
    }
    project.check("--only other").expect_refusal(2, &["other"]);
    project.check("--shard 3/2").expect_refusal(2, &["K/N"]);

    for (config, words) in [
        (format!("{ONE}limit = 1"), &["icount.toml:4", "unknown field `limit`"][..]),
        (format!("{ONE}limits.Ir = 0.5"), &["icount.toml:4", "percentage"]),
        (format!("\nversion = 2\nnovelty = 1\n{ONE}"), &["icount.toml:2", "newer"]),
        ("[benchmarks.a]\ncommand = 'ls | wc'".into(), &["icount.toml:2", "no shell"]),
        (format!("a = {}", "[".repeat(100_000)), &["icount.toml:1"]),
        (String::new(), &["icount.toml", "[benchmarks.NAME]"]),
    ] {
        project.write("icount.toml", &config);
        project.check("").expect_refusal(2, words);
    }
}
