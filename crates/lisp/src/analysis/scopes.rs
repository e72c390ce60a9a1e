//! Decides where each local variable lives, and what each lambda captures.

use std::collections::HashMap;

use crate::tree::Node;

#[derive(Clone, Copy)]
struct Variable {
    /// How many functions enclose the one that owns it.
    depth: usize,
    slot: usize,
    is_boxed: bool,
}

/// What is known so far of a function under analysis.
#[derive(Default)]
pub struct Function {
    /// The most slots in use at once.
    pub slots: usize,
    pub size: usize,
    pub captures: Vec<Node>,
    /// The index in `captures` of each outer variable, by its depth and slot.
    captured: HashMap<(usize, usize), usize>,
    /// The slots in use, each with its name once that is visible.
    in_use: Vec<Option<&'static str>>,
}

#[derive(Default)]
pub struct Scopes {
    /// The functions around the form under analysis, outermost first.
    functions: Vec<Function>,
    /// The visible variables of each name, outermost first.
    variables: HashMap<&'static str, Vec<Variable>>,
}

impl Scopes {
    fn innermost(&mut self) -> &mut Function {
        self.functions.last_mut().expect("every form is inside a function")
    }

    pub fn enter_function(&mut self) {
        self.functions.push(Function::default());
    }

    pub fn leave_function(&mut self) -> Function {
        self.release_from(0);
        let function = self.functions.pop().expect("a function was entered");
        if let Some(outer) = self.functions.last_mut() {
            outer.size += 1 + function.captures.len();
        }
        function
    }

    pub fn count_expression(&mut self) {
        self.innermost().size += 1;
    }

    /// The slot that `reserve` will give next.
    pub fn next_slot(&mut self) -> usize {
        self.innermost().in_use.len()
    }

    /// Sets a slot aside for a variable that is not visible yet.
    pub fn reserve(&mut self) -> usize {
        let function = self.innermost();
        function.in_use.push(None);
        function.slots = function.slots.max(function.in_use.len());
        function.in_use.len() - 1
    }

    /// Makes the variable in a reserved slot visible.
    pub fn declare(&mut self, name: &'static str, slot: usize, is_boxed: bool) {
        self.innermost().in_use[slot] = Some(name);
        let depth = self.functions.len() - 1;
        self.variables.entry(name).or_default().push(Variable { depth, slot, is_boxed });
    }

    /// Ends the scope of the variables in `slot` and all later slots.
    pub fn release_from(&mut self, slot: usize) {
        for name in self.innermost().in_use.split_off(slot).into_iter().flatten() {
            self.variables.get_mut(name).and_then(Vec::pop);
        }
    }

    fn find(&self, name: &str) -> Option<Variable> {
        self.variables.get(name)?.last().copied()
    }

    pub fn is_local(&self, name: &str) -> bool {
        self.find(name).is_some()
    }

    /// Whether the innermost function has declared `name` in `slot` or a later one.
    pub fn is_declared_from(&self, name: &str, slot: usize) -> bool {
        self.find(name).is_some_and(|found| found.depth == self.functions.len() - 1 && found.slot >= slot)
    }

    /// The node that fetches a local variable, and whether what it fetches is a box. Each function
    /// between the variable's owner and here captures it from the one before.
    pub fn resolve(&mut self, name: &str) -> Option<(Node, bool)> {
        let Variable { depth, slot, is_boxed } = self.find(name)?;
        let mut place = Node::Local(slot);
        for function in &mut self.functions[depth + 1..] {
            let index = function.captured.entry((depth, slot)).or_insert_with(|| {
                function.captures.push(place);
                function.captures.len() - 1
            });
            place = Node::Captured(*index);
        }
        Some((place, is_boxed))
    }
}
