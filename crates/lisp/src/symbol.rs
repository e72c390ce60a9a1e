//! Symbols, which also hold the global variables.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;

use crate::error::Fault;
use crate::heap;
use crate::value::Value;

/// Three values, like any other row in the heap.
#[repr(C)]
pub struct Symbol {
    /// The global variable of this name, or [`Value::UNBOUND`].
    pub value: Cell<Value>,
    /// A string.
    pub name: Value,
    assigned: Cell<Value>,
}

thread_local! {
    /// Only an index: the collector does not look here, so each symbol is also kept.
    static TABLE: RefCell<HashMap<&'static str, &'static Symbol>> = RefCell::default();
}

impl Symbol {
    /// The symbol called `name`, if there is one yet.
    pub fn find(name: &str) -> Option<&'static Symbol> {
        TABLE.with_borrow(|table| table.get(name).copied())
    }

    /// The one symbol called `name`.
    pub fn intern(name: &'static str) -> Result<&'static Symbol, Fault> {
        if let Some(symbol) = Symbol::find(name) {
            return Ok(symbol);
        }
        let fields =
            Symbol { value: Value::UNBOUND.into(), name: Value::string(name)?, assigned: Value::NIL.into() };
        let object = heap::object(size_of::<Symbol>() / size_of::<Value>())?.cast();
        // SAFETY: the object is new and as large as a symbol.
        let symbol: &Symbol = unsafe {
            object.write(fields);
            object.as_ref()
        };
        heap::keep(symbol.into())?;
        TABLE.with_borrow_mut(|table| table.insert(name, symbol));
        Ok(symbol)
    }

    pub fn name(&self) -> &'static str {
        self.name.as_string().expect("a symbol's name is a string")
    }

    /// Whether any code read so far has a `define` or `set!` of this global. If none has, a call of a
    /// primitive's name is sure to reach that primitive.
    pub fn is_assigned(&self) -> bool {
        !self.assigned.get().is_nil()
    }

    pub fn mark_assigned(&self) {
        self.assigned.set(Value::T);
    }
}
