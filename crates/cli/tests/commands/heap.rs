//! `tidemark heap`.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};

use serde_json::Value;
use tidemark_testkit::{Link, Run, installed};

use crate::{Place, TIDEMARK, expect, program};

const MB: f64 = 1e6;
const FLAGS: [&str; 4] = ["-O1", "-g", "-D_GNU_SOURCE", "-pthread"];

impl Place {
    /// Builds a program that uses `malloc`, or libgc if it is to be `collected`.
    fn build_for(&self, source: &str, collected: bool) {
        let build = program(source).flags(FLAGS);
        if collected { build.flags(["-DCOLLECTED"]).link(Link::Shared) } else { build }.program(&self.dir);
    }

    /// `tidemark heap` with a fixed seed. The profile is left in `profile.json`.
    fn heap(&self, words: &str) -> Run {
        self.tidemark(&format!("heap --json profile.json {words}")).env("TIDEMARK_HEAP_SEED", "1")
    }
}

fn holder<'a>(profile: &'a Value, name: &str) -> &'a Value {
    let is_named = |holder: &&Value| holder["name"].as_str().unwrap().contains(name);
    profile["holders"].as_array().unwrap().iter().find(is_named).unwrap_or_else(|| panic!("no holder {name}"))
}

fn functions<'a>(profile: &'a Value, stack: &Value) -> Vec<&'a str> {
    let name = |index: &Value| profile["frames"][index.as_u64().unwrap() as usize]["function"].as_str();
    stack["frames"].as_array().unwrap().iter().map(|index| name(index).unwrap_or("??")).collect()
}

/// The sum of a field, such as `/live/bytes`, over the stacks that pass through `function`.
fn total(profile: &Value, function: &str, field: &str) -> f64 {
    let stacks = profile["stacks"].as_array().unwrap().iter();
    let through = stacks.filter(|stack| functions(profile, stack).contains(&function));
    through.map(|stack| stack.pointer(field).unwrap().as_f64().unwrap()).sum()
}

#[track_caller]
fn assert_near(what: &str, found: f64, expected: f64) {
    assert!((found / expected - 1.0).abs() < 0.1, "{what}: {found}, and not about {expected}");
}

fn tells_what_holds_what(name: &str, collected: bool) {
    let Some(place) = Place::new(name) else { return };
    place.build_for("holders.c", collected);
    let outcome = place.heap("--sample 4K -- ./holders").input("50000").finish();
    expect(&outcome, 0, "alive, allocated in `login`, held by `recent_visits`.\n");
    assert!(outcome.stderr.lines().count() < 45, "{outcome}");
    let profile = place.json("profile.json");
    let bytes = |name| holder(&profile, name)["live"]["bytes"].as_f64().unwrap();

    let visits = holder(&profile, "recent_visits");
    assert_eq!(visits["live"]["objects"], 100_000);
    assert_eq!(visits["retained_bytes"], visits["live"]["bytes"]);
    assert_eq!(visits["groups"][0]["allocated_in"], "login");
    assert_eq!(visits["groups"][0]["groups"][0]["own"]["objects"], 50_000);
    assert_near("login", total(&profile, "login", "/live/bytes"), bytes("recent_visits"));
    assert_eq!(holder(&profile, "dictionary")["live"]["objects"], 4000);
    assert_near("worker", bytes("(<b>worker</b>)"), MB);
    assert_near("cursor", bytes("cursor"), 3.0 * MB);
    assert_eq!(holder(&profile, "cursor")["doubtful"], true);
    assert_eq!(visits["doubtful"], false);
    assert_near("append", total(&profile, "append", "/live/bytes"), bytes("journal"));
    // A sampled block grows in place like any other. Each move would count as an allocation.
    assert!(collected || total(&profile, "append", "/allocated/bytes") < 2.0 * bytes("journal"));
    let holders = profile["holders"].as_array().unwrap();
    let shared = holders.iter().find(|it| it["name"] == "left" || it["name"] == "right").unwrap();
    assert_eq!((&shared["retained_bytes"], &shared["groups"][0]["shared"]), (&0.into(), &true.into()));

    assert_near("spike", total(&profile, "spike", "/peak_bytes"), 50.0 * MB);
    assert_eq!(total(&profile, "spike", "/live/bytes") + total(&profile, "login", "/peak_bytes"), 0.0);
    let highest = |size| profile["timeline"].as_array().unwrap().iter().map(|it| it[size].as_u64()).max();
    assert!(highest("in_use_bytes").min(highest("resident_bytes")) > Some(Some(50_000_000)));
    assert_eq!(highest("pauses") > Some(Some(0)), collected);
}

#[test]
fn tells_what_holds_the_blocks_of_malloc() {
    tells_what_holds_what("heap-malloc", false);
}

#[test]
fn tells_what_holds_the_objects_of_libgc() {
    tells_what_holds_what("heap-libgc", true);
}

#[test]
fn samples_agree_with_a_record_of_every_allocation() {
    let Some(place) = Place::new("heap-rhythms") else { return };
    for collected in [false, true] {
        place.build_for("rhythms.c", collected);
        let [exact, sampled] = ["--exact", "--sample 4K"].map(|option| {
            place.heap(&format!("{option} -- ./rhythms")).succeed();
            place.json("profile.json")
        });
        let chained: &[_] = if collected { &["even", "odd"] } else { &[] };
        for function in ["temporary", "lasting"].iter().chain(chained) {
            assert_eq!(total(&exact, function, "/allocated/objects"), 65_536.0, "{function}");
        }
        for function in ["temporary", "lasting", "small", "big", "burst", "after_burst"].iter().chain(chained)
        {
            for field in ["/allocated/bytes", "/allocated/objects"] {
                assert_near(function, total(&sampled, function, field), total(&exact, function, field));
            }
        }
        assert_eq!(total(&exact, "lasting", "/live/objects"), 65_536.0);
        assert_near("live", total(&sampled, "lasting", "/live/objects"), 65_536.0);
        // The peak of a collected heap has as much garbage in it as the pacer allows on that run.
        if !collected {
            assert_near(
                "peak",
                sampled["peak_bytes"].as_f64().unwrap(),
                exact["peak_bytes"].as_f64().unwrap(),
            );
        }
    }
}

#[test]
fn sizes_with_short_refills_take_no_samples_from_others() {
    let Some(place) = Place::new("heap-refills") else { return };
    place.build_for("refills.c", true);
    place.heap("-- ./refills").succeed();
    let profile = place.json("profile.json");
    for (function, objects) in [("large", 20_000.0), ("small", 400_000.0)] {
        assert_near(function, total(&profile, function, "/allocated/objects"), objects);
    }
}

#[test]
fn two_snapshots_of_a_running_process_tell_what_grew() {
    let Some(place) = Place::new("heap-growth") else { return };
    for collected in [false, true] {
        place.build_for("holders.c", collected);
        let mut server = Command::new(TIDEMARK)
            .args(["heap", "--sample", "256", "-o", "/dev/null", "--", "./holders"])
            .current_dir(&place.dir)
            .env("TIDEMARK_LIB_DIR", &place.libraries)
            // Cargo's path may lead to a library from an earlier build.
            .env_remove("LD_LIBRARY_PATH")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut answers = BufReader::new(server.stdout.take().unwrap()).lines();
        for (visits, file) in [(10, "old.json"), (10_000, "new.json")] {
            writeln!(server.stdin.as_ref().unwrap(), "{visits}").unwrap();
            answers.next().unwrap().unwrap();
            place.tidemark(&format!("heap --pid {} --json {file}", server.id())).succeed();
        }
        assert!(server.wait().unwrap().success());
        let outcome = place.heap("--diff old.json new.json").finish();
        expect(&outcome, 0, " MB more, allocated in `login`, held by `recent_visits`.\n");
        assert!(!outcome.stderr.contains("dictionary"), "{outcome}");
        assert_eq!(holder(&place.json("profile.json"), "recent_visits")["live"]["objects"], 20_000);
        expect(&place.tidemark("heap --diff new.json new.json").finish(), 0, "Nothing grew.");
    }
}

#[test]
fn a_program_that_is_interrupted_is_reported_and_keeps_its_status() {
    let Some(place) = Place::new("heap-endings") else { return };
    for collected in [true, false] {
        place.build_for("holders.c", collected);
        let outcome = place.heap(&format!("-- ./holders {}", libc::SIGTERM)).finish();
        assert!(
            outcome.status.signal() == Some(libc::SIGTERM) && outcome.stderr.contains("dictionary"),
            "{outcome}"
        );
    }
    expect(&place.heap("-- ./holders 0").finish(), 7, "dictionary");
    let killed = place.heap(&format!("-- ./holders {}", libc::SIGKILL)).finish();
    assert!(
        killed.status.signal() == Some(libc::SIGKILL) && killed.stderr.contains("sent no snapshot"),
        "{killed}"
    );
    place.write("script", "./holders; true");
    expect(&place.heap("-- sh script").finish(), 0, "this one had the highest peak");
    holder(&place.json("profile.json"), "dictionary");
}

#[test]
fn a_linked_program_is_profiled_by_the_command_a_variable_or_a_call() {
    let Some(place) = Place::new("heap-linked") else { return };
    let answer = "allocated in `remember`, held by `cache`.";
    for link in [Link::Shared, Link::Static] {
        let profiled = program("profiled.c").flags(FLAGS).link(link).program(&place.dir);
        expect(&place.heap("-- ./profiled").finish(), 0, answer);
        let profile = place.json("profile.json");
        assert_eq!(functions(&profile, &profile["stacks"][0]), ["remember", "main"]);

        Run::built(&profiled).dir(&place.dir).env("TIDEMARK_HEAP_PROFILE", "variable.heap").succeed();
        expect(&place.heap("--open variable.heap").finish(), 0, answer);
        Run::built(&profiled).dir(&place.dir).args(["end.heap", "half.heap"]).succeed();
        expect(&place.heap("--diff half.heap end.heap").finish(), 0, answer);
        assert_eq!(holder(&place.json("profile.json"), "cache")["live"]["objects"], 10_000);
    }
}

#[test]
fn leak_reports_that_list_reachable_memory_can_be_compared() {
    let Some(place) = Place::new("heap-leak-reports") else { return };
    place.build_for("holders.c", false);
    for (visits, file) in [("1", "old.json"), ("10001", "new.json")] {
        place.tidemark(&format!("leaks --reachable --json {file} -- ./holders")).input(visits).succeed();
    }
    expect(&place.heap("--diff old.json new.json").finish(), 0, "2.0 MB more, allocated in `");
    assert_eq!(total(&place.json("profile.json"), "login", "/live/bytes"), 2_160_000.0);
    place.tidemark("leaks --json old.json -- ./holders").input("1").succeed();
    expect(
        &place.heap("--diff old.json new.json").finish(),
        125,
        "old.json: it is a leak report that was made without",
    );
}

/// A name that would end a script, an attribute or an element, if it were not escaped.
const HOSTILE: &str = "</script><img/src=\"x\"/onerror='document.title=1'>&lt;é";

/// Profiles generated code that is named [`HOSTILE`], built with a `flag` and run with further `options`.
fn profile_generated_code(place: &Place, flag: &str, options: &str) {
    program("generated.c").flags(FLAGS).flags([flag]).program(&place.dir);
    let outcome = place.heap(&format!("--exact {options} -- ./generated {HOSTILE}")).succeed();
    fs::remove_file(outcome.stdout.trim()).unwrap();
}

#[test]
fn stacks_pass_through_generated_code_and_pprof_opens_them() {
    let Some(place) = Place::new("heap-pprof") else { return };
    let [_, profile] = ["-DFRAMELESS", "-fno-omit-frame-pointer"].map(|flag| {
        profile_generated_code(&place, flag, "--pprof heap.pb.gz");
        let profile = place.json("profile.json");
        assert_eq!(functions(&profile, &profile["stacks"][0]), ["make_table", HOSTILE, "interpret", "main"]);
        profile
    });

    let Some(go) = installed("go") else { return eprintln!("skipped pprof: go is not installed") };
    let pprof = |view| {
        let run = Run::host(&go).args(["tool", "pprof", "-unit=B", view, "heap.pb.gz"]).dir(&place.dir);
        run.env("GOCACHE", place.dir.join("go")).timeout(std::time::Duration::from_secs(600)).succeed().stdout
    };
    let traces = pprof("-traces");
    let bytes = format!("{}B", total(&profile, "make_table", "/live/bytes"));
    for part in ["Type: inuse_space", "holder:  table", &bytes, "make_table", "interpret"] {
        assert!(traces.contains(part), "no {part} in {traces}");
    }
}

/// Uses the page as a reader would, and leaves what it saw in the title.
const READER: &str = r#"<script>
const buttons = () => [...document.querySelectorAll(".flames:not([hidden]) button")];
const named = name => buttons().find(button => button.textContent === name);
const share = name => Math.round(100 * named(name).offsetWidth / named("all").offsetWidth);
const seen = [share("make_table"), share("make_other")];
search.value = "MAKE_T";
search.dispatchEvent(new Event("input"));
seen.push(Math.round(parseFloat(found.value)), document.querySelectorAll(".match").length);
named("make_other").click();
seen.push(share("make_table"), share("make_other"));
named("all").click();
seen.push(share("make_table"), document.images.length, document.querySelectorAll("polyline").length);
seen.push(document.querySelector("summary").textContent);
document.title = seen.join();
</script>"#;

#[test]
fn the_page_can_be_searched_and_zoomed_and_names_stay_text() {
    let Some(place) = Place::new("heap-page") else { return };
    let Some(chromium) = installed("chromium") else {
        return eprintln!("skipped: chromium is not installed");
    };
    profile_generated_code(&place, "-DFRAMELESS", "--html page.html");
    let page = fs::read_to_string(place.dir.join("page.html")).unwrap();
    place.write("used.html", &(page + READER));
    // Chromium's own sandbox cannot start as root or in a container, and the page is ours.
    let browser = Run::host(chromium)
        .args(["--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking"])
        .args(["--host-resolver-rules=MAP * ~NOTFOUND", "--user-data-dir=browser", "--dump-dom", "used.html"])
        .dir(&place.dir)
        .succeed();
    let title = browser.stdout.split_once("<title>").unwrap().1.split_once("</title>").unwrap().0;
    assert_eq!(title, "75,25,75,1,0,100,75,0,3,3.0 MBtable in generated");
    let as_text = HOSTILE.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    assert!(browser.stdout.contains(&format!(">{as_text}</button>")));
}

#[test]
fn a_damaged_or_foreign_file_is_refused_with_its_cause() {
    let Some(place) = Place::new("heap-damage") else { return };
    let profiled = program("profiled.c").flags(FLAGS).link(Link::Shared).program(&place.dir);
    Run::built(&profiled).dir(&place.dir).env("TIDEMARK_HEAP_PROFILE", "good.heap").succeed();
    let good = place.heap("--pprof pprof --html page --open good.heap").succeed();
    let read = |name: &str| fs::read(place.dir.join(name)).unwrap();
    let (snapshot, json) = (read("good.heap"), String::from_utf8(read("profile.json")).unwrap());
    for (contents, cause) in [
        (&b""[..], "it is empty"),
        (b"hello", "neither a heap snapshot nor JSON"),
        (b"{\"name\": 1}", "neither a heap profile nor a leak report"),
        (&read("pprof"), "as a pprof file is"),
        (&read("page"), "it is a page"),
        (&snapshot[..snapshot.len() / 2], "the snapshot is cut short"),
        (&json.as_bytes()[..json.len() / 2], "its JSON is cut short"),
        (json.replace("\"version\":1", "\"version\":9").as_bytes(), "of version 9"),
        (json.replace("\"holder\":0", "\"holder\":99").as_bytes(), "a holder that is not there"),
    ] {
        fs::write(place.dir.join("bad"), contents).unwrap();
        expect(&place.tidemark("heap --diff good.heap bad").finish(), 125, cause);
    }
    expect(&place.tidemark("heap --open missing").finish(), 125, "cannot read missing: No such file");
    place.write("edited.json", &format!("\u{feff}\r\n{}", json.replace(",\"", ",\r\n\r\n\"")));
    assert_eq!(place.tidemark("heap --open edited.json").succeed().stderr, good.stderr);
}

const SHOP: &str = "(define pages (make-hash-table))
(define (render id) (make-vector 50 id))
(define (page id)
  (hash-set! pages id (render id))
  id)
(set! render render)
(set! page page)
(for-each page (iota 20000))
";

#[test]
fn stacks_name_the_procedures_of_guile() {
    let Some(place) = Place::new("heap-guile") else { return };
    if installed("guile").is_none() {
        return eprintln!("skipped: guile is not installed");
    }
    place.write("shop.scm", SHOP);
    // The first run compiles the file. The second uses no JIT compiler.
    for threshold in ["0", "-1"] {
        let run = place.heap("--sample 2K -- guile shop.scm").env("XDG_CACHE_HOME", &place.dir);
        let outcome = run.env("GUILE_JIT_THRESHOLD", threshold).finish();
        expect(&outcome, 0, "render (shop.scm:2) < page (shop.scm:4)");
        assert_near("render", total(&place.json("profile.json"), "render", "/live/objects"), 20_000.0);
    }
}

#[test]
fn a_guile_with_another_layout_has_stacks_of_c() {
    let Some(place) = Place::new("heap-other-guile") else { return };
    let library = place.dir.join("libguile-3.0.so");
    for fill in ["-DFILL=0", "-DFILL=4096"] {
        let build = || program("other_guile.c").flags(FLAGS);
        fs::rename(build().flags([fill]).shared_library(&place.dir), &library).unwrap();
        build().flags([&library]).program(&place.dir);
        place.heap("--exact -- ./other_guile").succeed();
        let profile = place.json("profile.json");
        assert_eq!(functions(&profile, &profile["stacks"][0]), ["make_table", "scm_call_n", "main"]);
    }
}

#[test]
fn the_profiler_adds_no_lost_block_of_its_own() {
    let Some(place) = Place::new("heap-nothing-lost") else { return };
    let outcome = place.heap("--exact -- true").finish();
    expect(&outcome, 0, "at exit");
    assert!(!outcome.stderr.contains("lost"), "{outcome}");
}
