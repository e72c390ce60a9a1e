//! The grammar of declarations, statements and types.

use tidemark_frontend::Error;

use super::Result;
use super::ast::{Expr, Function, Item, Loop, Module, Name, Operator, Statement, Struct, TypeName};
use super::lexer::Token;
use super::parser::Parser;

impl<'s> Parser<'s> {
    pub fn module(&mut self) -> Result<Module<'s>> {
        let mut items = Vec::new();
        while *self.peek(0) != Token::End {
            items.push(match self.eat("struct") {
                true => Item::Struct(self.structure()?),
                false => match self.statement()? {
                    Statement::Function(name, function) => Item::Function(name, function),
                    statement => Item::Statement(statement),
                },
            });
        }
        Ok(Module { items })
    }

    fn structure(&mut self) -> Result<Struct<'s>> {
        let name = self.name("the struct's name")?;
        let (mut fields, mut methods) = (Vec::new(), Vec::new());
        self.expect("{")?;
        while !self.eat("}") {
            if self.eat("fn") {
                methods.push((self.name("the method's name")?, self.function()?));
                continue;
            }
            fields.push(self.typed_name("a field, a method or `}`")?);
            if !self.eat(",") && *self.peek(0) != Token::Symbol("}") {
                self.expect(";")?;
            }
        }
        Ok(Struct { name, fields, methods })
    }

    /// What follows `fn` and the name, if there is one.
    pub fn function(&mut self) -> Result<Function<'s>> {
        self.expect("(")?;
        let parameters = self.list(")", |parser| parser.typed_name("a parameter"))?;
        let result = self.annotation()?;
        self.expect("{")?;
        Ok(Function { parameters, result, body: self.block()?, end: self.previous() })
    }

    fn typed_name(&mut self, role: &str) -> Result<(Name<'s>, TypeName<'s>)> {
        Ok((self.name(role)?, self.annotation()?.ok_or_else(|| self.expected("`:` and a type"))?))
    }

    fn annotation(&mut self) -> Result<Option<TypeName<'s>>> {
        self.eat(":").then(|| self.type_name()).transpose()
    }

    fn type_name(&mut self) -> Result<TypeName<'s>> {
        self.nested(|parser| {
            if parser.eat("[") {
                let element = parser.type_name()?;
                parser.expect("]")?;
                Ok(TypeName::Array(Box::new(element)))
            } else if parser.eat("fn") {
                parser.expect("(")?;
                Ok(TypeName::Function(parser.list(")", Self::type_name)?, parser.annotation()?.map(Box::new)))
            } else {
                parser.name("a type").map(TypeName::Named)
            }
        })
    }

    /// What follows an opening brace.
    fn block(&mut self) -> Result<Vec<Statement<'s>>> {
        let open = self.previous();
        let mut statements = Vec::new();
        while !self.eat("}") {
            if *self.peek(0) == Token::End {
                return Err(Error::new(open, "this `{` has no closing `}`"));
            }
            statements.push(self.statement()?);
        }
        Ok(statements)
    }

    fn statement(&mut self) -> Result<Statement<'s>> {
        self.nested(|parser| {
            if matches!(parser.peek(1), Token::Name(_)) && parser.eat("fn") {
                return Ok(Statement::Function(parser.name("the function's name")?, parser.function()?));
            }
            let span = parser.here();
            let opening =
                parser.eat_any(&["{", ";", "if", "while", "for", "struct", "break", "continue", "return"]);
            let statement = match opening.map(|opening| opening.symbol) {
                Some("{") => return parser.block().map(Statement::Block),
                Some(";") => return Ok(Statement::Block(Vec::new())),
                Some("if") => return parser.branches(),
                Some("while") => return parser.while_loop(),
                Some("for") => return parser.for_loop(),
                Some("struct") => return Err(Error::new(span, "a struct must be declared at the top level")),
                Some("break") => Statement::Break(span),
                Some("continue") => Statement::Continue(span),
                Some("return") => {
                    return Ok(Statement::Return(span, parser.optional(Self::expression, ";")?));
                }
                _ => parser.simple_statement()?,
            };
            parser.expect(";")?;
            Ok(statement)
        })
    }

    /// A `let`, an assignment or an expression, without its semicolon.
    fn simple_statement(&mut self) -> Result<Statement<'s>> {
        if self.eat("let") {
            let (name, annotation) = (self.name("the variable's name")?, self.annotation()?);
            self.expect("=")?;
            return Ok(Statement::Let(name, annotation, self.expression()?));
        }
        let target = self.expression()?;
        let Some(sign) = self.eat_any(&["=", "+=", "-=", "*=", "/=", "%="]) else {
            return Ok(Statement::Expr(target));
        };
        let operator = (sign.symbol != "=").then(|| Operator { symbol: &sign.symbol[..1], ..sign });
        Ok(Statement::Assign(target, operator, self.expression()?))
    }

    fn branches(&mut self) -> Result<Statement<'s>> {
        let mut branches = Vec::new();
        loop {
            branches.push((self.condition()?, self.statement()?));
            if !self.eat("else") {
                return Ok(Statement::If(branches, None));
            }
            if !self.eat("if") {
                return Ok(Statement::If(branches, Some(Box::new(self.statement()?))));
            }
        }
    }

    fn while_loop(&mut self) -> Result<Statement<'s>> {
        let condition = Some(self.condition()?);
        Ok(Statement::Loop(Box::new(Loop { start: None, condition, step: None, body: self.statement()? })))
    }

    fn for_loop(&mut self) -> Result<Statement<'s>> {
        self.expect("(")?;
        Ok(Statement::Loop(Box::new(Loop {
            start: self.optional(Self::simple_statement, ";")?,
            condition: self.optional(Self::expression, ";")?,
            step: self.optional(Self::simple_statement, ")")?,
            body: self.statement()?,
        })))
    }

    fn condition(&mut self) -> Result<Expr<'s>> {
        self.expect("(")?;
        self.expression_before(")")
    }

    /// Something that may be left out, and then `end`.
    fn optional<T>(&mut self, parse: fn(&mut Self) -> Result<T>, end: &str) -> Result<Option<T>> {
        if self.eat(end) {
            return Ok(None);
        }
        let parsed = parse(self)?;
        self.expect(end)?;
        Ok(Some(parsed))
    }
}
