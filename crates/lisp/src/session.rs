//! Takes source text through reading and analysis to one of the two ways of running it.

#![forbid(unsafe_code)]

use tidemark_frontend::Source;

use crate::error::{Error, Fault};
use crate::tree::Call;
use crate::value::Value;
use crate::{analysis, eval, jit, primitives, reader, stack};

/// Which values of top-level forms are printed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Echo {
    Every,
    Last,
}

pub struct Session {
    uses_jit: bool,
}

impl Session {
    pub fn start(uses_jit: bool) -> Result<Session, Fault> {
        primitives::install()?;
        if uses_jit {
            jit::start()?;
        }
        Ok(Session { uses_jit })
    }

    /// Runs the sources as one program. None of it runs unless all of it is well formed.
    pub fn run(&self, sources: Vec<Source>, echo: Echo) -> Result<(), Error> {
        let program = compile(sources.leak())?;
        if self.uses_jit {
            jit::discard_stale_code();
        }
        stack::reset_limit();
        for (index, form) in program.iter().enumerate() {
            tidemark::wipe_stack();
            let value = self.evaluate(form)?;
            if echo == Echo::Every || index + 1 == program.len() {
                primitives::write_line(value).map_err(|fault| fault.at(&form.location))?;
            }
        }
        Ok(())
    }

    fn evaluate(&self, form: &'static Call) -> Result<Value, Error> {
        if self.uses_jit { jit::run(form) } else { eval::run(form) }
    }
}

fn compile(sources: &'static [Source]) -> Result<&'static [Call], Error> {
    let mut forms = Vec::new();
    for source in sources {
        forms.extend(reader::read(source)?);
    }
    Ok(analysis::analyse(&forms)?.leak())
}
