//! Options, files and output.

use std::process::{Command, Stdio};

use tidemark_testkit::Run;

use crate::{VM, run, run_file, sample, saved};

#[test]
fn disassembly_lists_functions_and_does_not_run() {
    let run = run("fn half(x: float): float {\n return x * 0.5;\n}\nprint(half(1 / 0));", &["--disassemble"]);
    for part in ["function 1: half (arity 1", "line 2    MultiplyFloat", "; 0.5", "; half"] {
        assert!(run.output().contains(part), "no `{part}` in {}", run.stdout);
    }
}

#[test]
fn only_arrays_of_numbers_and_booleans_are_pointer_free() {
    for (element, storage) in
        [("1", "PointerFree"), ("1.0", "PointerFree"), ("\"s\"", "Scanned"), ("[]", "Scanned")]
    {
        let run = run(format!("let a = []; push(a, {element});"), &["--disassemble"]);
        assert!(run.output().contains(&format!("ArrayPush({storage})")), "{}", run.stdout);
    }
}

#[test]
fn files_from_other_editors_work() {
    let program = "\u{feff}// café\r\n\r\n\tlet marée = \"潮\";\r\nprint(marée); // no final newline";
    assert_eq!(run(program, &[]).output(), "潮\n");
}

#[test]
fn unreadable_files_are_errors() {
    run_file(&sample("absent.na"), &[]).assert_fails("absent.na: No such file");
    run(b"print(1);\n// caf\xe9", &[]).assert_fails("line 2 is not valid UTF-8");
}

#[test]
fn lost_output_is_an_error() {
    let shell = Run::host("sh").args(["-c", r#"exec "$0" "$1" >/dev/full"#, VM]);
    shell.arg(sample("words.na")).finish().assert_fails("cannot write the output");
}

#[test]
fn a_closed_pipe_ends_the_program_quietly() {
    let program = saved("while (true) print(1);");
    let mut child = Command::new(VM).arg(program.path()).stdout(Stdio::piped()).spawn().unwrap();
    drop(child.stdout.take());
    assert!(child.wait().unwrap().success());
}
