//! Which instruction an operator means for which types.

use tidemark_frontend::Error;

use super::{Compiler, Result};
use crate::bytecode::{Op, Test};
use crate::syntax::ast::{Expr, Operator};
use crate::types::Type;

impl<'s> Compiler<'s> {
    pub fn unary(&mut self, Operator { symbol, span }: Operator, operand: &Expr<'s>) -> Result<Type> {
        let ty = self.value(operand)?;
        if symbol == "!" {
            self.convert(ty, Type::BOOL, operand.span)?;
        }
        let code = self.code().at(span);
        match (symbol, ty) {
            ("!", _) => code.emit(Op::Not, 0),
            ("-", Type::INT) => code.emit(Op::Negate, 0),
            ("-", Type::FLOAT) => code.emit(Op::NegateFloat, 0),
            ("~", Type::INT) => {
                code.emit(Op::Int(-1), 1);
                code.emit(Op::Xor, -1);
            }
            _ => {
                let (name, hint) = (self.types.name(ty), self.hint(ty));
                return Err(Error::new(span, format!("`{symbol}` does not apply to `{name}`{hint}")));
            }
        }
        Ok(ty)
    }

    /// Combines the value on top, of type `left`, with `operand`.
    pub fn binary(&mut self, left: Type, operator: Operator, operand: &Expr<'s>) -> Result<Type> {
        if matches!(operator.symbol, "&&" | "||") {
            self.convert(left, Type::BOOL, operator.span)?;
            let decided = self.code().jump(Op::ShortCircuit(operator.symbol == "||", 0), -1);
            self.value_of(Type::BOOL, operand)?;
            self.code().land([decided]);
            return Ok(Type::BOOL);
        }

        let right = self.value(operand)?;
        let chosen = self.common_type(left, right).and_then(|ty| instruction(operator.symbol, ty));
        let (op, result) = chosen.ok_or_else(|| self.inapplicable(operator, left, right))?;
        self.code().at(operator.span).emit(op, -1);
        Ok(result)
    }

    /// Brings the two values on top to one type. An `int` beside a `float` becomes a `float`.
    fn common_type(&mut self, left: Type, right: Type) -> Option<Type> {
        let values_above_int = match (self.types.resolve(left), right) {
            (Type::INT, Type::FLOAT) => 1,
            (Type::FLOAT, Type::INT) => 0,
            _ => {
                // An element of an array that is still empty may yet turn out to be any type, and
                // addresses are the wrong thing to compare for strings and floats.
                let is_settled = self.types.unify(left, right) && !self.types.may_become_anything(left);
                return is_settled.then(|| self.types.resolve(left));
            }
        };
        self.code().emit(Op::IntToFloat(values_above_int), 0);
        Some(Type::FLOAT)
    }

    fn inapplicable(&self, Operator { symbol, span }: Operator, left: Type, right: Type) -> Error {
        let hint = match symbol == "+" && (self.types.resolve(left) == Type::STRING || right == Type::STRING)
        {
            true => "; `str(x)` makes a string of any value",
            false => self.hint(left),
        };
        let (left, right) = (self.types.name(left), self.types.name(right));
        Error::new(span, format!("`{symbol}` does not apply to `{left}` and `{right}`{hint}"))
    }
}

/// The instruction for two operands of type `ty`, and the type of its result.
fn instruction(symbol: &str, ty: Type) -> Option<(Op, Type)> {
    if let Some(test) = Test::from_symbol(symbol) {
        let op = match (symbol, ty) {
            (_, Type::FLOAT) => Op::CompareFloat(test),
            (_, Type::STRING) => Op::CompareString(test),
            (_, Type::INT) | ("==" | "!=", _) => Op::Compare(test),
            _ => return None,
        };
        return Some((op, Type::BOOL));
    }
    let op = match (symbol, ty) {
        ("+", Type::INT) => Op::Add,
        ("-", Type::INT) => Op::Subtract,
        ("*", Type::INT) => Op::Multiply,
        ("/", Type::INT) => Op::Divide,
        ("%", Type::INT) => Op::Remainder,
        ("&", Type::INT | Type::BOOL) => Op::And,
        ("|", Type::INT | Type::BOOL) => Op::Or,
        ("^", Type::INT | Type::BOOL) => Op::Xor,
        ("<<", Type::INT) => Op::ShiftLeft,
        (">>", Type::INT) => Op::ShiftRight,
        ("+", Type::FLOAT) => Op::AddFloat,
        ("-", Type::FLOAT) => Op::SubtractFloat,
        ("*", Type::FLOAT) => Op::MultiplyFloat,
        ("/", Type::FLOAT) => Op::DivideFloat,
        ("%", Type::FLOAT) => Op::RemainderFloat,
        ("+", Type::STRING) => Op::Concatenate,
        _ => return None,
    };
    Some((op, ty))
}
