//! Skipped tests: reading them from a program's output, reporting them, and refusing those that nobody expects.

use std::sync::LazyLock;
use std::{env, fs};

use libtest_mimic::{Completion, Failed};

use crate::{Environment, Outcome, repository};

/// The status of a program that skipped itself or some of its sub-tests, and failed in none.
const SKIPPED: i32 = 77;

/// The rows of the file that `TEST_EXPECTED_SKIPS` names. Without that variable every skip is allowed.
static EXPECTED: LazyLock<Option<Vec<Expectation>>> = LazyLock::new(|| {
    let path = repository().join(env::var_os("TEST_EXPECTED_SKIPS")?);
    let text = fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    let rows = text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'));
    Some(rows.map(Expectation::parse).collect())
});

/// A test or sub-test that did not run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Skip {
    sub_test: Option<String>,
    reason: String,
}

impl Skip {
    /// The skip of a whole test.
    pub fn whole(reason: impl Into<String>) -> Self {
        Self { sub_test: None, reason: reason.into() }
    }

    /// What a program skipped, or `None` if its status is not that of a skip.
    ///
    /// A line `skipped: NAME` of its output names a sub-test, whose reason is on the line before.
    /// Without such lines the whole program was skipped, and its last line says why.
    pub fn all_in(outcome: &Outcome) -> Option<Vec<Self>> {
        if outcome.status.code() != Some(SKIPPED) {
            return None;
        }
        let mut skips = Vec::new();
        let mut reason = "";
        for line in outcome.stdout.lines() {
            match line.strip_prefix("skipped: ") {
                Some(name) => skips.push(Self { sub_test: Some(name.into()), reason: reason.into() }),
                None => reason = line,
            }
        }
        if skips.is_empty() {
            skips.push(Self::whole(reason));
        }
        Some(skips)
    }

    fn describe(&self) -> String {
        match &self.sub_test {
            Some(name) => format!("\n    skipped {name}: {}", self.reason),
            None => format!("\n    skipped: {}", self.reason),
        }
    }
}

struct Expectation {
    environment: String,
    name_start: String,
    reason_part: String,
}

impl Expectation {
    fn parse(row: &str) -> Self {
        let cells: Vec<_> = row.split('|').map(|cell| cell.trim().to_owned()).collect();
        let Ok([environment, name_start, reason_part]) = <[String; 3]>::try_from(cells) else {
            panic!("the expected skip `{row}` is not ENVIRONMENT | TEST | REASON")
        };
        Self { environment, name_start, reason_part }
    }

    fn covers(&self, environment: &Environment, test: &str, skip: &Skip) -> bool {
        (self.environment.is_empty() || environment.has(&self.environment))
            && test.starts_with(&self.name_start)
            && skip.reason.contains(&self.reason_part)
    }
}

/// The result of a test that did not fail, and left out `skips`.
pub(crate) fn judge(environment: &Environment, test: &str, skips: &[Skip]) -> Result<Completion, Failed> {
    if let Some(expected) = &*EXPECTED {
        let is_expected = |skip| expected.iter().any(|row| row.covers(environment, test, skip));
        let unexpected: String = skips.iter().filter(|skip| !is_expected(skip)).map(Skip::describe).collect();
        if !unexpected.is_empty() {
            return Err(format!("the list in TEST_EXPECTED_SKIPS does not allow:{unexpected}").into());
        }
    }
    if skips.is_empty() {
        return Ok(Completion::Completed);
    }
    Ok(Completion::ignored_with(skips.iter().map(Skip::describe).collect::<String>()))
}
