//! The forms that decide what runs next. All the conditionals become one flat `cond`.

use super::{Analyser, Special, then};
use crate::error::Error;
use crate::reader::Form;
use crate::tree::{Clause, Node};
use crate::value::Value;

const NIL: Node = Node::Constant(Value::NIL);
const T: Node = Node::Constant(Value::T);

impl Analyser {
    pub(super) fn sequence(&mut self, forms: &[Form], is_tail: bool) -> Result<Node, Error> {
        let Some((last, effects)) = forms.split_last() else { return Ok(NIL) };
        let effects = effects.iter().map(|form| self.operand(form)).collect::<Result<_, _>>()?;
        Ok(then(effects, self.expression(last, is_tail)?))
    }

    pub(super) fn if_(&mut self, form: Special) -> Result<Node, Error> {
        let ([test, yes, no @ ..], ..=3) = (form.operands, form.operands.len()) else {
            return Err(form.expected("(if TEST THEN [ELSE])"));
        };
        let clause = Clause { test: self.operand(test)?, body: Some(self.expression(yes, form.is_tail)?) };
        Ok(Node::Cond(vec![clause], Box::new(self.sequence(no, form.is_tail)?)))
    }

    pub(super) fn cond(&mut self, form: Special) -> Result<Node, Error> {
        let mut clauses = Vec::new();
        for (index, clause) in form.operands.iter().enumerate() {
            let Some([test, body @ ..]) = clause.items() else {
                return Err(clause.location.error("expected a clause: `(TEST FORM...)`"));
            };
            // A last test without a body gives the value, as the last operand of `or` does.
            let is_last = index + 1 == form.operands.len();
            let test = match test.name() {
                Some("else") if !self.is_variable("else") => T,
                _ => self.expression(test, form.is_tail && is_last && body.is_empty())?,
            };
            let body = match body {
                [] => None,
                _ if self.bodies == 0 => Some(self.sequence(body, form.is_tail)?),
                _ => Some(self.body(body, form.is_tail)?),
            };
            match (test, body) {
                (Node::Constant(Value::T), Some(otherwise)) | (otherwise, None) if is_last => {
                    return Ok(Node::Cond(clauses, Box::new(otherwise)));
                }
                (test, body) => clauses.push(Clause { test, body }),
            }
        }
        Ok(Node::Cond(clauses, Box::new(NIL)))
    }

    pub(super) fn and(&mut self, form: Special) -> Result<Node, Error> {
        self.short_circuit(form, T, |test| {
            let is_nil = Node::Cond(vec![Clause { test, body: Some(NIL) }], Box::new(T));
            Clause { test: is_nil, body: Some(NIL) }
        })
    }

    pub(super) fn or(&mut self, form: Special) -> Result<Node, Error> {
        self.short_circuit(form, NIL, |test| Clause { test, body: None })
    }

    /// Makes a clause of each operand but the last, which gives the value if none of them applies.
    fn short_circuit(
        &mut self,
        form: Special,
        empty: Node,
        clause: fn(Node) -> Clause,
    ) -> Result<Node, Error> {
        let Some((last, tests)) = form.operands.split_last() else { return Ok(empty) };
        let clauses = tests.iter().map(|test| self.operand(test).map(clause)).collect::<Result<_, _>>()?;
        Ok(Node::Cond(clauses, Box::new(self.expression(last, form.is_tail)?)))
    }
}
