//! From a record to each form of the report. The command line's tests cover real programs.

use serde_json::{Value, json};

use crate::text::{Look, Printer};
use crate::{Frame, Record, Report, Reporter, Suppressions, flame_graph, json};

const RECORD: &str = "\
tidemark-record 1 -
process 7 exit /opt/my%20app
module 4 /nowhere/libodd%3C%26%22%1B%0A.so c0ffee
module 9 /nowhere/app -
stack 1 malloc 4:10 9:20
stack 2 new[] 9:30 -:7f00 9:20
stack 3 malloc 4:10 9:20
stack 4 delete 9:40
stack 5 -
leak 1 1 32 2 64 a-field-from-the-future
leak 2 1 1000 0 0
leak 3 2 64 0 0
reachable 5 3 3000
error mismatched-free 5000 16 0 4 - 2
error overflow 5010 16 16 4 - 1
a-line-from-the-future 1 2 3
end
";

struct Forms {
    text: String,
    json: Value,
    svg: String,
}

fn forms_of(report: &Report, frames: &[Frame]) -> Forms {
    let [mut text, mut json, mut svg] = [Vec::new(), Vec::new(), Vec::new()];
    let look = Look { colour: false, top: 10, suppressions: true, directory: "".into() };
    let mut printer = Printer::new(&mut text, frames, &look);
    printer.events(report).and(printer.groups(report)).and(printer.summary(report)).unwrap();
    json::write(&mut json, report, frames).unwrap();
    flame_graph::write(&mut svg, report, frames).unwrap();
    let [text, svg] = [text, svg].map(|bytes| String::from_utf8(bytes).unwrap());
    Forms { text, json: serde_json::from_slice(&json).unwrap(), svg }
}

fn forms(records: &[&str], rules: &str) -> Forms {
    let mut suppressions = Suppressions::default();
    suppressions.add(rules, "rules").unwrap();
    let (mut reporter, mut total) = (Reporter::new(suppressions, Vec::new()), Report::default());
    for record in records {
        total.merge(reporter.report(&Record::parse(record.as_bytes()).unwrap(), &mut |_, _| {}));
    }
    forms_of(&total, reporter.frames())
}

fn with_line(line: &str) -> String {
    RECORD.replace("\nend\n", &format!("\n{line}\nend\n"))
}

#[test]
fn equal_stacks_are_added_up_across_processes_and_the_largest_comes_first() {
    let Forms { text, json, .. } = forms(&[RECORD, &RECORD.replace("process 7", "process 8")], "");
    let counts = |leak: &Value| json!([leak["direct_blocks"], leak["direct_bytes"], leak["indirect_bytes"]]);
    let leaks: Vec<Value> = json["leaks"].as_array().unwrap().iter().map(counts).collect();
    assert_eq!(leaks, [json!([2, 2000, 0]), json!([6, 192, 128])]);
    assert_eq!(json["leaks"][0]["pids"], json!([7, 8]));
    assert!(
        text.contains("leaked 2,320 bytes in 12 blocks (8 direct, 4 indirect) from 2 stacks in 2 processes")
    );
}

#[test]
fn errors_say_what_happened() {
    let Forms { text, json, .. } = forms(&[RECORD], "");
    assert!(text.contains("mismatched-free: a block of 16 bytes from new[] was given to delete"), "{text}");
    assert!(text.contains("overflow: a write landed just past the end of a block of 16 bytes"), "{text}");
    assert_eq!(json["errors"][0]["stacks"]["freed"], json!([]));
    assert_eq!(json["errors"][0]["stacks"]["detected"][0]["address"], "0x40");
}

#[test]
fn odd_names_stay_text() {
    let Forms { text, json, svg } = forms(&[RECORD], "");
    assert!(text.contains(r#"(libodd<&"\u{1b}\n.so+0x10)"#), "{text}");
    assert_eq!(json["leaks"][1]["stack"][0]["module"], "libodd<&\"\x1b\n.so");
    assert!(svg.contains(r#"libodd&lt;&amp;&quot;\u{1b}\n.so+0x10"#), "{svg}");
}

#[test]
fn a_suppressed_leak_takes_its_indirect_blocks_with_it() {
    let built_in = with_line("suppressions leak:libodd%0Aoverflow:libodd");
    for Forms { json, .. } in [forms(&[RECORD], "leak:libodd\noverflow:libodd"), forms(&[&built_in], "")] {
        assert_eq!(
            json["suppressed"][0],
            json!({"rule": "leak:libodd", "blocks": 5, "bytes": 160, "errors": 0})
        );
        assert_eq!([&json["leaks"], &json["errors"]].map(|list| list.as_array().unwrap().len()), [1, 1]);
    }
}

#[test]
fn a_failed_check_never_reads_as_no_leaks() {
    let record = "tidemark-record 1 -\nprocess 7 exit app\nfailure a%20thread%20would%20not%20stop\nend\n";
    let Forms { text, json, svg } = forms(&[record], "");
    assert_eq!(text, "tidemark: error: app (process 7) was not checked: a thread would not stop\n");
    assert_eq!((json.get("leaks"), &json["complete"]), (None, &json!(false)));
    assert!(svg.contains("Incomplete") && !svg.contains("No leaks"));
}

#[test]
fn a_box_is_as_wide_as_its_share_of_the_bytes() {
    let svg = forms(&[RECORD], "").svg;
    assert!(svg.contains("app+0x20\n1,160 bytes in 6 blocks (100.0%)"), "{svg}");
    assert!(svg.contains("new[]\n1,000 bytes in 1 block (86.2%)"), "{svg}");
}

#[test]
fn a_record_cut_short_anywhere_is_refused() {
    for length in 0..RECORD.len() {
        assert!(Record::parse(&RECORD.as_bytes()[..length]).is_err(), "{length}");
    }
}

#[test]
fn a_damaged_line_is_named() {
    for line in ["leak 99 1 1 0 0", "leak 1 1 1", "stack 6 malloc 5:10", "module 1 %4 -", "module 1 x abc"] {
        let error = Record::parse(with_line(line).as_bytes()).unwrap_err();
        assert_eq!(error.to_string(), "line 17 of the record is damaged", "{line}");
    }
}

#[test]
fn a_mutated_record_is_refused_or_reported_in_every_form() {
    let fields = [
        "-",
        "",
        "0",
        "1",
        "-1",
        "4:0",
        "-:0",
        "%",
        "%00",
        "%1B",
        "é",
        "%é",
        "why",
        "\n",
        "18446744073709551615",
    ];
    let original = with_line("root static%20data 10 9:8\nlink 5000 16 8 1\nlink 6000 0 - -");
    let mut random = fastrand::Rng::with_seed(3);
    let mut reported = 0;
    for _ in 0..4000 {
        let mut lines: Vec<Vec<&str>> = original.lines().map(|line| line.split(' ').collect()).collect();
        for _ in 0..random.usize(1..4) {
            let (line, other) = (random.usize(1..lines.len()), random.usize(1..lines.len()));
            let field = random.usize(..lines[line].len());
            match random.u8(..4) {
                0 => lines.swap(line, other),
                1 => lines[line].truncate(field + 1),
                _ => lines[line][field] = fields[random.usize(..fields.len())],
            }
        }
        let text: String = lines.iter().map(|line| line.join(" ") + "\n").collect();
        if let Ok(record) = Record::parse(text.as_bytes()) {
            let mut reporter = Reporter::new(Suppressions::default(), Vec::new());
            let report = reporter.report(&record, &mut |_, _| {});
            let Forms { text, svg, .. } = forms_of(&report, reporter.frames());
            assert!(!text.chars().chain(svg.chars()).any(|c| c.is_control() && c != '\n'), "{text}");
            assert!(!svg.contains("NaN") && !svg.contains("inf"), "{svg}");
            reported += 1;
        }
    }
    assert!(reported > 500, "{reported}");
}
