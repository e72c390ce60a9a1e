//! The conditions that a built program is run in: as whom, in which sandbox, and on which glibc.

use std::os::unix::fs::chown;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::{env, fs};

use libtest_mimic::{Failed, Trial};

use crate::places::own_dir;
use crate::sandbox::Sandbox;
use crate::{Run, Skip, Source, emulated, library_dir, musl_compiler, skips};

/// The user and group `nobody`.
const ORDINARY_USER: u32 = 65534;

const LOADER: &str =
    if cfg!(target_arch = "aarch64") { "ld-linux-aarch64.so.1" } else { "ld-linux-x86-64.so.2" };

/// One way to run programs. Its name is `host`, or some of these parts joined by `+`:
///
/// | Part | Programs run |
/// |---|---|
/// | `user` | As an ordinary user, who must be able to read `TESTKIT_DIR` and `TESTKIT_LIBRARIES` |
/// | `docker`, `systemd` | Under a seccomp filter like Docker's default, or like systemd's `@system-service` |
/// | `glibc-VERSION` | On the libraries in the directory of that name in `TESTKIT_DIR`. This needs `patchelf` |
#[derive(Debug)]
pub struct Environment {
    name: String,
    /// The user to become, if the tests run as root and programs should not.
    other_user: Option<u32>,
    sandbox: Option<Sandbox>,
    glibc: Option<PathBuf>,
}

impl Environment {
    /// The environments that `TEST_ENVIRONMENTS` lists, or else only `host`.
    pub fn chosen() -> &'static [Self] {
        static CHOSEN: LazyLock<Vec<Environment>> = LazyLock::new(|| {
            let names = env::var("TEST_ENVIRONMENTS").unwrap_or_else(|_| "host".into());
            names.split_whitespace().map(Environment::parse).collect()
        });
        &CHOSEN
    }

    /// The machine as it is.
    pub fn host() -> &'static Self {
        static HOST: LazyLock<Environment> = LazyLock::new(|| Environment::parse("host"));
        &HOST
    }

    fn parse(name: &str) -> Self {
        let mut environment = Self { name: name.into(), other_user: None, sandbox: None, glibc: None };
        for part in name.split('+') {
            match part {
                "host" => {}
                "user" => environment.other_user = (own_user() == 0).then_some(ORDINARY_USER),
                "docker" => environment.sandbox = Some(Sandbox::Docker),
                "systemd" => environment.sandbox = Some(Sandbox::Systemd),
                _ if part.starts_with("glibc-") => environment.glibc = Some(own_dir().join(part)),
                _ => {
                    panic!("TEST_ENVIRONMENTS: `{part}` is not host, user, docker, systemd or glibc-VERSION")
                }
            }
        }
        environment
    }

    /// Whether this is the machine as it is.
    pub fn is_host(&self) -> bool {
        self.name == "host"
    }

    /// Whether `part` describes this environment. Beside the parts of its name, `glibc` means any other
    /// glibc, `qemu` means an emulator, `musl` that programs are built for it, and `user`
    /// also holds when the tests themselves do not run as root.
    pub fn has(&self, part: &str) -> bool {
        match part {
            "glibc" => self.glibc.is_some(),
            "qemu" => emulated(),
            "musl" => musl_compiler().is_some(),
            "user" => self.other_user.is_some() || own_user() != 0,
            _ => self.name.split('+').any(|own| own == part),
        }
    }

    /// A test named `name`, or `name@ENVIRONMENT`, whose body returns what it skipped.
    pub fn trial(
        &'static self,
        name: &str,
        body: impl FnOnce() -> Result<Vec<Skip>, Failed> + Send + 'static,
    ) -> Trial {
        let name = if self.is_host() { name.to_owned() } else { format!("{name}@{}", self.name) };
        Trial::ignorable_test(name.clone(), move || skips::judge(self, &name, &body()?))
    }

    /// Why `source` cannot run here, by its lines `// native: why` and `// not in PART: why`.
    pub fn objection_of(&self, source: &Source) -> Option<Skip> {
        let objection = |line: &str| {
            let (key, reason) = line.strip_prefix("// ")?.split_once(": ")?;
            let part = if key == "native" { "qemu" } else { key.strip_prefix("not in ")? };
            self.has(part).then(|| Skip::whole(reason))
        };
        source.text.lines().find_map(objection)
    }

    /// Readies `program` to run here, and returns the path to give to [`Self::run`].
    ///
    /// Except on the host, that is a copy in a directory of its own, with the libraries that lay beside it.
    pub fn install(&self, program: &Path) -> PathBuf {
        if self.is_host() {
            return program.to_owned();
        }
        let dir = program.with_file_name(&self.name);
        fs::create_dir(&dir).expect("a program is installed once in each environment");
        chown(&dir, self.other_user, self.other_user).expect("root can give a directory away");
        let beside = fs::read_dir(program.with_file_name("")).expect("the program is in a directory");
        let libraries = beside.flatten().map(|entry| entry.path()).filter(|path| is_library(path));
        // If this process wrote the copy, a child forked meanwhile would hold it open, and it could not start.
        Run::host("cp").arg(program).args(libraries).arg(&dir).succeed();
        let copy = dir.join(program.file_name().expect("a program has a name"));
        if let Some(glibc) = &self.glibc {
            // Unlike a call of the loader by hand, this lasts when the program starts itself again.
            Run::host("patchelf")
                .args([Path::new("--set-interpreter"), &glibc.join(LOADER)])
                .args(["--force-rpath", "--set-rpath"])
                .arg(format!("{}:{}:$ORIGIN", glibc.display(), library_dir().display()))
                .arg(&copy)
                .succeed();
            // A library with a run path of its own would pass over the program's, and load the host's unwinder.
            // So the program asks for it first, unless AddressSanitizer has to come first.
            if !Run::host("patchelf").arg("--print-needed").arg(&copy).succeed().stdout.contains("libasan") {
                Run::host("patchelf").args(["--add-needed", "libgcc_s.so.1"]).arg(&copy).succeed();
            }
        }
        copy
    }

    /// A run of an installed program, in its directory. `TEST_ENVIRONMENT` tells it this environment's name,
    /// and `TEST_EMULATED` is set under an emulator.
    pub fn run(&'static self, program: &Path) -> Run {
        let run = Run::built(program).dir(program.with_file_name("")).within(self);
        let run = run.env("TEST_ENVIRONMENT", &self.name);
        if emulated() { run.env("TEST_EMULATED", "1") } else { run }
    }

    pub(crate) fn apply(&self, command: &mut Command) {
        if let Some(user) = self.other_user {
            command.uid(user).gid(user);
        }
        if let Some(sandbox) = self.sandbox {
            sandbox.confine(command);
        }
    }
}

fn is_library(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "so")
}

fn own_user() -> u32 {
    // SAFETY: `geteuid` takes no argument and cannot fail.
    unsafe { libc::geteuid() }
}
