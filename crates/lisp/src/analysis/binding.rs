//! The forms that make and change variables.

use super::scopes::Function;
use super::{Analyser, Special, constant, then};
use crate::error::{Error, Location};
use crate::reader::{Form, Shape};
use crate::symbol::Symbol;
use crate::tree::{Arity, Lambda, Node};
use crate::value::Value;

/// A name and the expression that gives its value.
type Binding<'a> = (&'a Form, &'a Form);

/// The name in the operands of `(define NAME ...)` or `(define (NAME ...) ...)`.
pub fn defined_name(operands: &[Form]) -> Option<&Form> {
    let target = operands.first()?;
    match &target.shape {
        Shape::List(items, _) => items.first(),
        _ => Some(target),
    }
}

fn name_of(form: &Form) -> Result<&'static str, Error> {
    form.name().ok_or_else(|| form.location.error("expected the name of a variable"))
}

/// Splits the operands of a `let` into its bindings and its body.
fn bindings_and_body<'a>(form: Special<'a>) -> Result<(Vec<Binding<'a>>, &'a [Form]), Error> {
    let malformed = || form.expected("(let ((NAME VALUE)...) BODY...)");
    let (list, body) =
        form.operands.split_first().filter(|(_, body)| !body.is_empty()).ok_or_else(malformed)?;
    let bindings = list.items().ok_or_else(malformed)?.iter().map(|binding| match binding.items() {
        Some([name, value]) => Ok((name, value)),
        _ => Err(binding.location.error("expected a binding: `(NAME VALUE)`")),
    });
    Ok((bindings.collect::<Result<_, _>>()?, body))
}

/// The symbol of a global that is about to be defined or set.
fn assigned_global(name: &Form) -> Result<&'static Symbol, Error> {
    let symbol = match name_of(name)? {
        "t" => return Err(name.location.error("`t` is a constant")),
        text => Symbol::intern(text).map_err(|fault| fault.at(&name.location))?,
    };
    symbol.mark_assigned();
    Ok(symbol)
}

fn bind_box(slot: usize, contents: Node, name: &Form) -> Node {
    Node::Bind(slot, Box::new(Node::NewBox(Box::new(contents), name.location)))
}

impl Analyser {
    pub(super) fn lambda(&mut self, form: Special, name: Option<&'static str>) -> Result<Node, Error> {
        let [parameters, body @ ..] = form.operands else {
            return Err(form.expected("(lambda (PARAMETER...) BODY...)"));
        };
        let (required, rest) = match &parameters.shape {
            Shape::List(required, rest) => (required.as_slice(), rest.as_deref()),
            _ => (&[][..], Some(parameters)),
        };
        self.function(name, required.iter().collect(), rest, body, form.location)
    }

    fn function(
        &mut self,
        name: Option<&'static str>,
        required: Vec<&Form>,
        rest: Option<&Form>,
        body: &[Form],
        location: &Location,
    ) -> Result<Node, Error> {
        if body.is_empty() {
            return Err(location.error("this function has no body"));
        }
        let arity =
            if rest.is_some() { Arity::AtLeast(required.len()) } else { Arity::Exactly(required.len()) };
        self.scopes.enter_function();
        let mut boxing = Vec::new();
        for parameter in required.into_iter().chain(rest) {
            let slot = self.scopes.reserve();
            self.declare(parameter, slot, 0, &mut boxing)?;
        }
        let body = then(boxing, self.body(body, true)?);
        Ok(self.finish_lambda(name, arity, body, location))
    }

    pub(super) fn finish_lambda(
        &mut self,
        name: Option<&'static str>,
        arity: Arity,
        body: Node,
        location: &Location,
    ) -> Node {
        let Function { slots, size, captures, .. } = self.scopes.leave_function();
        let compiled = Default::default();
        let lambda = Lambda { name, arity, slots, size, captures, body, location: *location, compiled };
        Node::Lambda(Box::leak(Box::new(lambda)))
    }

    /// Names the value in `slot`, and adds to `steps` its move into a box if it needs one. The names
    /// from `first_slot` on must differ.
    fn declare(
        &mut self,
        name: &Form,
        slot: usize,
        first_slot: usize,
        steps: &mut Vec<Node>,
    ) -> Result<(), Error> {
        let text = name_of(name)?;
        if self.scopes.is_declared_from(text, first_slot) {
            return Err(name.location.error(format!("`{text}` is bound twice")));
        }
        let is_boxed = self.assigned.contains(text);
        self.scopes.declare(text, slot, is_boxed);
        steps.extend(is_boxed.then(|| bind_box(slot, Node::Local(slot), name)));
        Ok(())
    }

    /// Declares a variable before it has a value, so that closures can refer to it and to each other.
    fn declare_empty(&mut self, name: &Form) -> Result<Node, Error> {
        let slot = self.scopes.reserve();
        self.scopes.declare(name_of(name)?, slot, true);
        Ok(bind_box(slot, Node::Constant(Value::UNBOUND), name))
    }

    /// Runs `analyse` and then forgets the variables that it declared. It is told the first free slot.
    fn scope(
        &mut self,
        analyse: impl FnOnce(&mut Self, usize) -> Result<Node, Error>,
    ) -> Result<Node, Error> {
        let first_slot = self.scopes.next_slot();
        let node = analyse(self, first_slot);
        self.scopes.release_from(first_slot);
        node
    }

    /// A sequence whose definitions are local, and visible throughout it.
    pub(super) fn body(&mut self, forms: &[Form], is_tail: bool) -> Result<Node, Error> {
        let mut statements = Vec::new();
        self.splice_begins(forms, &mut statements);
        self.bodies += 1;
        let node = self.scope(|this, first_slot| {
            let mut steps = Vec::new();
            for form in &statements {
                if let Some(name) = this.special("define", form).and_then(defined_name)
                    && !this.scopes.is_declared_from(name_of(name)?, first_slot)
                {
                    steps.push(this.declare_empty(name)?);
                }
            }
            for (index, form) in statements.iter().enumerate() {
                steps.push(match this.special("define", form) {
                    Some(operands) => {
                        this.local_define(Special { operands, location: &form.location, is_tail })?
                    }
                    None => this.expression(form, is_tail && index + 1 == statements.len())?,
                });
            }
            let last = steps.pop().expect("a body has a form");
            Ok(then(steps, last))
        });
        self.bodies -= 1;
        node
    }

    fn splice_begins<'a>(&self, forms: &'a [Form], statements: &mut Vec<&'a Form>) {
        for form in forms {
            match self.special("begin", form) {
                Some(inner @ [_, ..]) => self.splice_begins(inner, statements),
                _ => statements.push(form),
            }
        }
    }

    /// The value for the variable `name`. A lambda takes that name, to show when it is printed.
    fn named_value(&mut self, (name, value): Binding) -> Result<Node, Error> {
        match self.special("lambda", value) {
            Some(operands) => {
                self.lambda(Special { operands, location: &value.location, is_tail: false }, name.name())
            }
            None => self.operand(value),
        }
    }

    /// The name and the value in either shape of `define`.
    fn definition<'a>(&mut self, form: Special<'a>) -> Result<(&'a Form, Node), Error> {
        match form.operands {
            [Form { shape: Shape::List(items, rest), .. }, body @ ..] if !items.is_empty() => {
                let (name, required) = (&items[0], items[1..].iter().collect());
                Ok((name, self.function(name.name(), required, rest.as_deref(), body, form.location)?))
            }
            [name, value] => Ok((name, self.named_value((name, value))?)),
            _ => Err(form.expected("(define NAME VALUE)")),
        }
    }

    pub(super) fn define(&mut self, form: Special) -> Result<Node, Error> {
        if self.bodies > 0 {
            return Err(form.location.error("a local `define` must stand directly in a body"));
        }
        let (name, value) = self.definition(form)?;
        Ok(Node::Define(assigned_global(name)?, Box::new(value)))
    }

    fn local_define(&mut self, form: Special) -> Result<Node, Error> {
        let (name, value) = self.definition(form)?;
        Ok(then(vec![self.assign(name, value)?], constant(name)?))
    }

    pub(super) fn set(&mut self, form: Special) -> Result<Node, Error> {
        let [name, value] = form.operands else { return Err(form.expected("(set! NAME VALUE)")) };
        let value = self.named_value((name, value))?;
        self.assign(name, value)
    }

    fn assign(&mut self, name: &Form, value: Node) -> Result<Node, Error> {
        Ok(match self.scopes.resolve(name_of(name)?) {
            Some((place, _)) => Node::SetBox(Box::new(place), Box::new(value)),
            None => Node::SetGlobal(assigned_global(name)?, Box::new(value), name.location),
        })
    }

    /// Evaluates a binding's value into a new slot.
    fn bind(&mut self, binding: Binding) -> Result<Node, Error> {
        let value = self.named_value(binding)?;
        Ok(Node::Bind(self.scopes.reserve(), Box::new(value)))
    }

    pub(super) fn let_(&mut self, form: Special) -> Result<Node, Error> {
        if let [name @ Form { shape: Shape::Name(_), .. }, operands @ ..] = form.operands {
            return self.named_let(name, Special { operands, ..form });
        }
        let (bindings, body) = bindings_and_body(form)?;
        self.scope(|this, first_slot| {
            let mut steps = bindings.iter().map(|&binding| this.bind(binding)).collect::<Result<_, _>>()?;
            for (slot, (name, _)) in (first_slot..).zip(bindings) {
                this.declare(name, slot, first_slot, &mut steps)?;
            }
            Ok(then(steps, this.body(body, form.is_tail)?))
        })
    }

    pub(super) fn let_star(&mut self, form: Special) -> Result<Node, Error> {
        let (bindings, body) = bindings_and_body(form)?;
        self.scope(|this, first_slot| {
            let mut steps = Vec::new();
            for (slot, binding) in (first_slot..).zip(bindings) {
                steps.push(this.bind(binding)?);
                this.declare(binding.0, slot, slot, &mut steps)?;
            }
            Ok(then(steps, this.body(body, form.is_tail)?))
        })
    }

    pub(super) fn letrec(&mut self, form: Special) -> Result<Node, Error> {
        let (bindings, body) = bindings_and_body(form)?;
        self.scope(|this, _| {
            let mut steps: Vec<_> =
                bindings.iter().map(|(name, _)| this.declare_empty(name)).collect::<Result<_, _>>()?;
            for binding in bindings {
                let value = this.named_value(binding)?;
                steps.push(this.assign(binding.0, value)?);
            }
            Ok(then(steps, this.body(body, form.is_tail)?))
        })
    }

    /// `(let name ((a x)) body)` is `((letrec ((name (lambda (a) body))) name) x)`.
    fn named_let(&mut self, name: &Form, form: Special) -> Result<Node, Error> {
        let (bindings, body) = bindings_and_body(form)?;
        let (parameters, operands): (_, Vec<_>) = bindings.into_iter().unzip();
        let callee = self.scope(|this, _| {
            let declaration = this.declare_empty(name)?;
            let function = this.function(name.name(), parameters, None, body, form.location)?;
            Ok(then(vec![declaration], this.assign(name, function)?))
        })?;
        self.call(callee, operands, form.is_tail, form.location)
    }
}
