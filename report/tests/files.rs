//! Reading and writing profiles, and the arithmetic of comparing them.

use icount_report::compare::{Diff, difference};
use icount_report::formats::{
    CallgrindHeader, Flaw, Keep, parse, write_cachegrind, write_callgrind, write_json,
};
use icount_report::views::{By, breakdown};
use icount_report::{
    Call, CodeBytes, Costs, Function, InlinedCall, Instruction, InstructionSet, Line, Metrics, Object,
    ObjectKind, Process, Profile, Stack, Thread,
};

const CLEAN: &str =
    "desc: a note\ncmd: demo\nevents: Ir Dr\nfl=a.c\nfn=f\n1 5 0\n2 7 1\nfn=g\n3 1 0\nsummary: 13 1\n";

fn read(text: impl AsRef<[u8]>) -> Result<Profile, Flaw> {
    // A small buffer puts its edges inside lines.
    parse(std::io::BufReader::with_capacity(23, text.as_ref()), Keep::Lines)
}

fn written(
    profile: &Profile,
    format: fn(&Profile, &mut dyn std::io::Write) -> std::io::Result<()>,
) -> String {
    let mut text = Vec::new();
    format(profile, &mut text).unwrap();
    String::from_utf8(text).unwrap()
}

fn write_with_calls(profile: &Profile, out: &mut dyn std::io::Write) -> std::io::Result<()> {
    write_callgrind(profile, &CallgrindHeader::default(), out)
}

fn random_profile(random: &mut fastrand::Rng) -> Profile {
    const NAMES: [&str; 8] =
        ["f", "f.part.1", "f.part.2", "a|b = c%20", "</script>", "é", "[jit 0x10]", "z.so+0x20"];
    let name = |random: &mut fastrand::Rng| String::from(NAMES[random.usize(..NAMES.len())]);
    let object =
        |path| Object { path, kind: ObjectKind::Library, isa: Some(InstructionSet::X86_64), build_id: None };
    let call = |name, caller| InlinedCall { name, call_file: 1, call_line: 2, caller };
    let mut profile = Profile {
        events: vec!["Ir".into(), "Dr".into()],
        objects: vec![object(name(random)), object(name(random))],
        files: (0..3).map(|_| format!("/{}/{}", random.u8(..2), name(random))).collect(),
        inlined: vec![call(name(random), None), call(name(random), Some(0))],
        ..Profile::default()
    };
    profile.run.environment.insert(name(random), name(random));
    profile.run.settings.insert("D1".into(), format!("4096,{},64", random.u8(1..3)));
    profile.run.syscalls.insert("read".into(), random.u64(..99));
    profile.run.caveats.push(name(random));
    let mut thread = Thread::default();
    for index in 0..random.u32(1..12) {
        let (object, file) = (Some(random.u32(..2)), random.u32(..3));
        let mut function = Function { name: name(random), object, file, ..Function::default() };
        for _ in 0..random.usize(1..5) {
            let (file, line, counts) =
                (random.u32(..3), random.u32(..4), [random.u64(..1 << 56), random.u64(..3)]);
            let (address, bytes) = (random.u64(..4), CodeBytes::new(&[random.u8(..2)]));
            let inlined = line.checked_sub(2);
            function.code.push(Instruction { address, bytes, file, line, inlined, counts: counts.into() });
            function.lines.push(Line { file, line, costs: counts.into_iter().collect() });
        }
        let (callee, count, inclusive) = (random.u32(..=index), random.u64(..9), profile.costs_of(&function));
        function.calls.push(Call { file: random.u32(..3), line: random.u32(..2), callee, count, inclusive });
        let parent = random.u32(..=index).checked_sub(1);
        profile.stacks.push(Stack { parent, function: index, own: profile.costs_of(&function) });
        thread.functions.push((index, profile.costs_of(&function)));
        profile.functions.push(function);
    }
    profile.processes.push(Process { threads: vec![thread], ..Process::default() });
    profile.canonicalise();
    profile
}

fn for_random_pairs(test: impl Fn(Profile, Profile)) {
    for seed in 0..300 {
        let mut random = fastrand::Rng::with_seed(seed);
        test(random_profile(&mut random), random_profile(&mut random));
    }
}

#[test]
fn what_is_written_reads_back() {
    for_random_pairs(|profile, _| {
        assert_eq!(read(written(&profile, write_json)).unwrap(), profile);
        let with_calls = written(&profile, write_with_calls);
        assert_eq!(written(&read(&with_calls).unwrap(), write_with_calls), with_calls);
        let text = written(&profile, write_cachegrind);
        let by_name = read(&text).unwrap();
        assert_eq!((written(&by_name, write_cachegrind), &by_name.run), (text, &profile.run));
        assert_eq!(read(written(&by_name, write_json)).unwrap(), by_name);
    });
}

#[test]
fn a_sum_is_the_same_in_either_order_and_in_every_view() {
    for_random_pairs(|first, second| {
        let sum = |first: &Profile, second: &Profile| {
            let mut sum = first.clone();
            sum.absorb(second.clone());
            sum
        };
        let (both, expected) = (sum(&first, &second), Costs::sum(2, [&first.totals(), &second.totals()]));
        let lines =
            |profile: &Profile| written(profile, write_cachegrind).split_once("cmd:").unwrap().1.to_owned();
        assert_eq!(lines(&both), lines(&sum(&read(written(&second, write_cachegrind)).unwrap(), &first)));
        assert_eq!(read(written(&both, write_json)).unwrap(), both);
        assert_eq!(Costs::sum(2, both.stacks.iter().map(|stack| &stack.own)), expected);
        assert!(both.inclusive_costs().iter().all(|costs| costs[0] <= expected[0]));
        for by in [By::Function, By::Inlined, By::FileFunction, By::File, By::Object, By::Area, By::Thread] {
            let rows = breakdown(&both, by, Metrics::all(&both.events).leading()).unwrap();
            assert_eq!(Costs::sum(2, rows.iter().map(|row| &row.costs)), expected, "{by:?}");
        }
    });
}

#[test]
fn changes_add_up_to_the_change_in_the_total() {
    for_random_pairs(|old, new| {
        assert_eq!(Diff::new(&old, &old).changed_functions().count(), 0);
        let diff = Diff::new(&old, &new);
        assert_eq!(Costs::sum(2, diff.functions.iter().map(|change| &change.old)), old.totals());
        assert_eq!(Costs::sum(2, diff.functions.iter().map(|change| &change.new)), new.totals());
        let change = read(written(&difference(&old, &new, &diff), write_cachegrind)).unwrap();
        assert_eq!(Costs::sum(2, [&old.totals(), &change.totals()]), new.totals());
    });
}

#[test]
fn variations_read_like_the_clean_file() {
    let clean = read(CLEAN).unwrap();
    for (from, to) in [
        ("\n", "\r\n"),
        ("\n", "\n\n"),
        ("desc", "\u{feff}desc"),
        ("13 1\n", "13 1"),
        ("1 5 0", "1\t5  0 "),
        ("1 5 0", "1 5"),
        ("1 5 0", "1 5 ."),
        ("1 5 0", "1 9 0\n# a comment\n1 -4"),
        ("fn=g", "fl=a.c\nfn=f\nfn=g"),
        ("Dr\n", "Dr \n"),
    ] {
        assert_eq!(read(CLEAN.replace(from, to)).as_ref(), Ok(&clean), "{to:?}");
    }
    assert_eq!(read(CLEAN.replace("summary: 13 1\n", "").replace("fl=", "summary: 13 1\nfl=")), Ok(clean));
    for (from, to) in
        [("desc: a note\n", ""), ("fl=a.c\n", ""), ("\n3 1", "\n-3 1"), ("fn=g", "fi=b.h\nfn=g")]
    {
        assert_eq!(*read(CLEAN.replace(from, to)).unwrap().totals(), [13, 1], "{to:?}");
    }
    assert_eq!(
        read(b"cmd:\nevents: E\nfn=caf\xe9\n0 18446744073709551615\nsummary: 18446744073709551615")
            .unwrap()
            .functions[0]
            .name,
        "caf\u{fffd}"
    );
}

#[test]
fn flaws_name_their_line_and_cause() {
    for (from, to, line, cause) in [
        ("summary: 13 1\n", "", 9, "truncated"),
        ("13 1", "14 1", 10, "gives 14 for Ir, but the counts add up to 13"),
        ("2 7", "2 18446744073709551616", 7, "overflows"),
        ("2 7 1", "2 7 1 1", 7, "more counts"),
        ("2 7", "2 7x", 7, "whole number"),
        ("fn=f\n", "", 5, "before any `fn=`"),
        ("fn=g", "calls=1 2", 8, "calls=1 2"),
        ("cmd: demo\n", "", 2, "no `cmd:`"),
        ("a note", "icount format: 2", 1, "newer"),
        ("Ir Dr", &"E ".repeat(65), 3, "64 events"),
        ("fn=g", &"x".repeat(17 << 20), 8, "16 MiB"),
        (CLEAN, "", 1, "empty"),
    ] {
        let flaw = read(CLEAN.replace(from, to)).unwrap_err();
        assert!(flaw.line == Some(line) && flaw.cause.contains(cause), "{cause}: {flaw:?}");
    }
    let json = written(&read(CLEAN).unwrap(), write_json);
    for (broken, cause) in [
        (json.replace("\"version\":1", "\"version\":2").replace("files", "paths"), "newer"),
        (json[..json.len() / 2].into(), "truncated"),
        (json.replace("[13,1]", "[14,1]"), "not the sum"),
        (json.replace("\"file\":0", "\"file\":9"), "no entry 9"),
        (json.replace("[5,0]", "[5]"), "1 counts for 2 events"),
        (format!("{{\"run\":{}", "[".repeat(100_000)), "expected"),
    ] {
        let flaw = read(broken).unwrap_err();
        assert!(flaw.cause.contains(cause), "{cause}: {flaw:?}");
    }
}

#[test]
fn a_damaged_file_is_refused_or_is_whole() {
    for_random_pairs(|profile, _| {
        let mut random = fastrand::Rng::with_seed(profile.totals()[0] as u64);
        for mut bytes in [write_json, write_cachegrind, write_with_calls]
            .map(|format| written(&profile, format).into_bytes())
        {
            assert!(
                read(&bytes[..random.usize(..bytes.len() - 1)])
                    .map_or(true, |it| it.totals() == profile.totals())
            );
            let at = random.usize(..bytes.len());
            bytes[at] = random.choice(*b"0179-.\n ,[").unwrap();
            if let Ok(survivor) = read(&bytes) {
                assert_eq!(read(written(&survivor, write_json)).unwrap().totals(), survivor.totals());
            }
        }
    });
}
