//! Statements and control flow.

use tidemark_frontend::{Error, Span};

use super::assembler::Jump;
use super::scopes::LoopExits;
use super::{Compiler, Result};
use crate::bytecode::Op;
use crate::syntax::ast::{Expr, ExprKind, Loop, Statement, TypeName};
use crate::types::Type;

/// Whether the code after a statement can be reached.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Flow {
    Ends,
    Continues,
}

impl<'s> Compiler<'s> {
    pub fn statements(&mut self, statements: &[Statement<'s>]) -> Result<Flow> {
        statements
            .iter()
            .try_fold(Flow::Continues, |flow, statement| Ok(flow.min(self.statement(statement)?)))
    }

    pub fn statement(&mut self, statement: &Statement<'s>) -> Result<Flow> {
        match statement {
            Statement::Let(name, annotation, value) => {
                let ty = self.initial_value(annotation.as_ref(), value)?;
                self.declare_local(name.text, ty);
            }
            Statement::Function(name, syntax) => {
                // The variable comes first, so that the function can capture it and call itself.
                let (declaration, ty) = self.declaration(*name, None, syntax)?;
                self.declare_local(name.text, ty);
                self.closure(&declaration)?;
            }
            Statement::Assign(target, operator, value) => self.assign(target, *operator, value)?,
            Statement::Expr(expression) => {
                self.expression(expression)?;
                self.code().discard();
            }
            Statement::Block(statements) => return self.scoped(|compiler| compiler.statements(statements)),
            Statement::If(branches, otherwise) => return self.branches(branches, otherwise.as_deref()),
            Statement::Loop(parts) => return self.scoped(|compiler| compiler.repeat(parts)),
            Statement::Break(span) => return self.leave_body(*span, |exits| &mut exits.breaks),
            Statement::Continue(span) => return self.leave_body(*span, |exits| &mut exits.continues),
            Statement::Return(span, value) => return self.return_value(*span, value.as_ref()),
        }
        Ok(Flow::Continues)
    }

    /// Pushes the value of a new variable, and returns the variable's type.
    pub fn initial_value(&mut self, annotation: Option<&TypeName>, value: &Expr<'s>) -> Result<Type> {
        let Some(annotation) = annotation else { return self.value(value) };
        let ty = self.value_type(annotation)?;
        self.value_of(ty, value)?;
        Ok(ty)
    }

    /// Compiles a branch or a loop's body, which is a scope even without braces.
    fn body(&mut self, body: &Statement<'s>) -> Result<Flow> {
        self.scoped(|compiler| compiler.statement(body))
    }

    fn jump_if(&mut self, wanted: bool, condition: &Expr<'s>) -> Result<Jump> {
        self.value_of(Type::BOOL, condition)?;
        Ok(self.code().jump(Op::JumpIf(wanted, 0), -1))
    }

    fn branches(
        &mut self,
        branches: &[(Expr<'s>, Statement<'s>)],
        otherwise: Option<&Statement<'s>>,
    ) -> Result<Flow> {
        let mut flow = Flow::Ends;
        let mut to_end = Vec::new();
        for (index, (condition, body)) in branches.iter().enumerate() {
            let to_next = self.jump_if(false, condition)?;
            let body_flow = self.body(body)?;
            if body_flow == Flow::Continues && (index + 1 < branches.len() || otherwise.is_some()) {
                to_end.push(self.code().jump(Op::Jump(0), 0));
            }
            self.code().land([to_next]);
            flow = flow.max(body_flow);
        }
        flow = flow.max(otherwise.map_or(Ok(Flow::Continues), |body| self.body(body))?);
        self.code().land(to_end);
        Ok(flow)
    }

    fn repeat(&mut self, Loop { start, condition, step, body }: &Loop<'s>) -> Result<Flow> {
        let before_start = self.frame().locals.len();
        start.as_ref().map(|start| self.statement(start)).transpose()?;

        // The test comes after the body, so that a turn takes one jump rather than two.
        let condition = condition.as_ref().filter(|test| !matches!(test.kind, ExprKind::Bool(true)));
        let to_test = condition.map(|test| self.code().at(test.span).jump(Op::Jump(0), 0));
        let top = self.code().label();
        let exits = LoopExits { outer_locals: self.frame().locals.len(), ..LoopExits::default() };
        self.frame().loops.push(exits);
        self.body(body)?;
        let LoopExits { breaks, continues, .. } = self.frame().loops.pop().expect("pushed above");

        self.code().land(continues);
        // Each turn's closures keep that turn's value of the loop variable.
        self.frame().close_locals(before_start);
        step.as_ref().map(|step| self.body(step)).transpose()?;
        self.code().land(to_test);
        let again = match condition {
            Some(condition) => self.jump_if(true, condition)?,
            None => self.code().jump(Op::Jump(0), 0),
        };
        self.code().aim(again, top);

        let flow = if condition.is_none() && breaks.is_empty() { Flow::Ends } else { Flow::Continues };
        self.code().land(breaks);
        Ok(flow)
    }

    /// Compiles a `break` or a `continue`, whose jump joins the list that `jumps` picks.
    fn leave_body(&mut self, span: Span, jumps: fn(&mut LoopExits) -> &mut Vec<Jump>) -> Result<Flow> {
        let frame = self.frame();
        let mut exits = frame.loops.pop().ok_or_else(|| Error::new(span, "this is not inside a loop"))?;
        frame.code.at(span);
        frame.unwind_locals(exits.outer_locals);
        jumps(&mut exits).push(frame.code.jump(Op::Jump(0), 0));
        frame.loops.push(exits);
        Ok(Flow::Ends)
    }

    pub fn return_value(&mut self, span: Span, value: Option<&Expr<'s>>) -> Result<Flow> {
        if self.frames.len() == 1 {
            return Err(Error::new(span, "`return` is not inside a function"));
        }
        let result = self.frame().result;
        match value {
            Some(value) => self.value_of(result, value)?,
            None => {
                self.code().at(span).emit(Op::Int(0), 1);
                self.convert(Type::VOID, result, span)?;
            }
        }
        self.code().at(span).emit(Op::Return, -1);
        Ok(Flow::Ends)
    }
}
