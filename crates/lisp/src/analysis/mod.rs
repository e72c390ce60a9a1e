//! Turns forms into [trees](crate::tree): checks the special forms, resolves variables and finds the
//! tail calls, once, so that running a program does none of that.
//!
//! No name is reserved. A keyword loses its meaning wherever a variable of that name is in scope, so a
//! program may define its own `and`.

#![forbid(unsafe_code)]

mod binding;
mod control;
mod scopes;

use std::collections::HashSet;

use self::binding::defined_name;
use self::scopes::Scopes;
use crate::error::{Error, Fault, Location};
use crate::heap;
use crate::reader::{Form, Shape};
use crate::symbol::Symbol;
use crate::tree::{Arity, Call, Node};
use crate::value::Value;

/// Analyses a program. Each form becomes the call of a lambda that has the form for its body.
pub fn analyse(forms: &[Form]) -> Result<Vec<Call>, Error> {
    let globals = forms.iter().filter_map(|form| defined_name(form.operands_of("define")?)?.name()).collect();
    let mut analyser = Analyser { globals, assigned: HashSet::new(), scopes: Scopes::default(), bodies: 0 };
    forms.iter().map(|form| analyser.top_level(form)).collect()
}

struct Analyser {
    /// The names that the program defines at top level.
    globals: HashSet<&'static str>,
    /// The names that follow a `set!` in this top-level form. Variables of these names get boxes.
    assigned: HashSet<&'static str>,
    scopes: Scopes,
    /// How many bodies of `lambda` and `let` forms enclose the form under analysis.
    bodies: usize,
}

/// A special form: its operands, where it stands, and whether that is in tail position.
#[derive(Clone, Copy)]
struct Special<'a> {
    operands: &'a [Form],
    location: &'a Location,
    is_tail: bool,
}

impl Special<'_> {
    fn expected(&self, usage: &str) -> Error {
        self.location.error(format!("expected `{usage}`"))
    }
}

type Rule = fn(&mut Analyser, Special) -> Result<Node, Error>;

fn rule_for(keyword: &str) -> Option<Rule> {
    Some(match keyword {
        "quote" => Analyser::quote,
        "lambda" => |analyser, form| analyser.lambda(form, None),
        "define" => Analyser::define,
        "set!" => Analyser::set,
        "let" => Analyser::let_,
        "let*" => Analyser::let_star,
        "letrec" => Analyser::letrec,
        "begin" => |analyser, form| analyser.sequence(form.operands, form.is_tail),
        "if" => Analyser::if_,
        "cond" => Analyser::cond,
        "and" => Analyser::and,
        "or" => Analyser::or,
        _ => return None,
    })
}

impl Analyser {
    fn top_level(&mut self, form: &Form) -> Result<Call, Error> {
        self.assigned = HashSet::new();
        self.find_assignments(form);
        self.scopes.enter_function();
        let body = self.expression(form, true)?;
        let callee = Box::new(self.finish_lambda(None, Arity::Exactly(0), body, &form.location));
        Ok(Call { callee, arguments: Vec::new(), is_tail: false, location: form.location })
    }

    fn find_assignments(&mut self, form: &Form) {
        if let Some([target, ..]) = form.operands_of("set!") {
            self.assigned.extend(target.name());
        }
        form.items().into_iter().flatten().for_each(|item| self.find_assignments(item));
    }

    fn is_variable(&self, name: &str) -> bool {
        self.scopes.is_local(name)
            || self.globals.contains(name)
            || Symbol::find(name).is_some_and(|symbol| symbol.value.get() != Value::UNBOUND)
    }

    /// The operands of `form`, if it is the special form `keyword`.
    fn special<'a>(&self, keyword: &str, form: &'a Form) -> Option<&'a [Form]> {
        form.operands_of(keyword).filter(|_| !self.is_variable(keyword))
    }

    fn expression(&mut self, form: &Form, is_tail: bool) -> Result<Node, Error> {
        self.scopes.count_expression();
        let location = &form.location;
        match &form.shape {
            Shape::Name(name) => self.variable(name, location),
            Shape::List(_, Some(_)) => Err(location.error("a dotted list cannot be evaluated; quote it")),
            Shape::List(items, None) if !items.is_empty() => {
                let (head, operands) = (&items[0], &items[1..]);
                match head.name().and_then(|name| rule_for(name).filter(|_| !self.is_variable(name))) {
                    Some(rule) => rule(self, Special { operands, location, is_tail }),
                    None => {
                        let callee = self.operand(head)?;
                        self.call(callee, operands, is_tail, location)
                    }
                }
            }
            _ => constant(form),
        }
    }

    /// An expression that is not in tail position.
    fn operand(&mut self, form: &Form) -> Result<Node, Error> {
        self.expression(form, false)
    }

    fn variable(&mut self, name: &'static str, location: &Location) -> Result<Node, Error> {
        Ok(match self.scopes.resolve(name) {
            Some((place, true)) => Node::Unbox(Box::new(place), *location),
            Some((place, false)) => place,
            None if name == "t" => Node::Constant(Value::T),
            None => Node::Global(Symbol::intern(name).map_err(|fault| fault.at(location))?, *location),
        })
    }

    fn call<'a>(
        &mut self,
        callee: Node,
        operands: impl IntoIterator<Item = &'a Form>,
        is_tail: bool,
        location: &Location,
    ) -> Result<Node, Error> {
        let arguments = operands.into_iter().map(|form| self.operand(form)).collect::<Result<_, _>>()?;
        let call = Call { callee: Box::new(callee), arguments, is_tail, location: *location };
        if let Node::Global(symbol, _) = *call.callee
            && let Some(primitive) = symbol.value.get().as_primitive()
            && let Some(operation) = primitive.operation(call.arguments.len())
        {
            return Ok(Node::Operation(operation, symbol, call));
        }
        Ok(Node::Call(call))
    }

    fn quote(&mut self, form: Special) -> Result<Node, Error> {
        match form.operands {
            [quoted] => constant(quoted),
            _ => Err(form.expected("(quote FORM)")),
        }
    }
}

fn constant(form: &Form) -> Result<Node, Error> {
    datum(form).and_then(heap::keep).map(Node::Constant).map_err(|fault| fault.at(&form.location))
}

/// The value that a form stands for when it is quoted.
fn datum(form: &Form) -> Result<Value, Fault> {
    match &form.shape {
        Shape::Fixnum(number) => Ok(*number),
        Shape::String(text) => Value::string(text),
        Shape::Name("t") => Ok(Value::T),
        Shape::Name(name) => Ok(Symbol::intern(name)?.into()),
        Shape::List(items, tail) => {
            let tail = tail.as_deref().map_or(Ok(Value::NIL), datum)?;
            items.iter().try_rfold(tail, |rest, item| Value::cons(datum(item)?, rest))
        }
    }
}

/// Runs `effects` and then `last`.
fn then(effects: Vec<Node>, last: Node) -> Node {
    if effects.is_empty() { last } else { Node::Sequence(effects, Box::new(last)) }
}
