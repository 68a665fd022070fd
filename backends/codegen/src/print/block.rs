//! Loops, branches and statements, and their layout as text.

use std::fmt::{self, Display, Formatter};

/// A counted loop. Its limits are expressions, so they may be known only at run time.
#[derive(Clone, Debug)]
pub struct Loop {
    pub variable: String,
    /// The variable's C type.
    pub c_type: &'static str,
    /// `None` carries on from wherever the variable, declared earlier, stands.
    pub start: Option<String>,
    pub end: String,
    pub step: i64,
    /// How many places from the variable on must lie before `end` for the body to run.
    pub needs: i64,
}

impl Loop {
    pub fn new(variable: &str, start: impl Into<String>, end: impl Into<String>) -> Self {
        Self {
            variable: variable.to_owned(),
            c_type: "long",
            start: Some(start.into()),
            end: end.into(),
            step: 1,
            needs: 1,
        }
    }

    pub fn resuming(variable: &str, end: impl Into<String>) -> Self {
        Self {
            start: None,
            ..Self::new(variable, "", end)
        }
    }

    pub fn of_type(self, c_type: &'static str) -> Self {
        Self { c_type, ..self }
    }

    /// Takes `step` places at a time, and leaves what is left over.
    pub fn whole_steps(self, step: i64) -> Self {
        Self {
            step,
            needs: step,
            ..self
        }
    }

    /// Takes `step` places at a time, the last time perhaps fewer.
    pub fn by(self, step: i64) -> Self {
        Self { step, ..self }
    }
}

#[derive(Clone, Debug)]
enum Statement {
    Line(String),
    For(Loop, Block),
    /// A heading such as `if (x)` or a function's signature, and what it governs.
    Braced(String, Block),
    Indented(Block),
}

/// Statements in order.
#[derive(Clone, Debug, Default)]
pub struct Block(Vec<Statement>);

impl Block {
    pub fn of(line: impl Into<String>) -> Self {
        Self(vec![Statement::Line(line.into())])
    }

    pub fn line(&mut self, line: impl Into<String>) {
        self.0.push(Statement::Line(line.into()));
    }

    pub fn blank(&mut self) {
        self.line("");
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// `text` is ours, or made of checked identifiers, so it cannot end the comment.
    pub fn comment(&mut self, text: &str) {
        self.line(format!("/* {text} */"));
    }

    pub fn repeat(&mut self, header: Loop, body: Self) {
        self.0.push(Statement::For(header, body));
    }

    pub fn when(&mut self, condition: &str, body: Self) {
        self.braced(format!("if ({condition})"), body);
    }

    pub fn braced(&mut self, heading: impl Into<String>, body: Self) {
        self.0.push(Statement::Braced(heading.into(), body));
    }

    /// One level further in, as the members of a struct or an initialiser are.
    pub fn indented(&mut self, body: Self) {
        self.0.push(Statement::Indented(body));
    }

    pub fn append(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    fn write(&self, f: &mut Formatter<'_>, depth: usize) -> fmt::Result {
        let indent = "    ".repeat(depth);
        for statement in &self.0 {
            let body = match statement {
                Statement::Line(line) if line.is_empty() => {
                    writeln!(f)?;
                    continue;
                }
                Statement::Line(line) => {
                    writeln!(f, "{indent}{line}")?;
                    continue;
                }
                Statement::Indented(body) => {
                    body.write(f, depth + 1)?;
                    continue;
                }
                Statement::For(header, body) => {
                    writeln!(f, "{indent}{header} {{")?;
                    body
                }
                Statement::Braced(heading, body) => {
                    writeln!(f, "{indent}{}", format!("{heading} {{").trim_start())?;
                    body
                }
            };
            body.write(f, depth + 1)?;
            writeln!(f, "{indent}}}")?;
        }
        Ok(())
    }
}

impl Extend<String> for Block {
    fn extend<I: IntoIterator<Item = String>>(&mut self, lines: I) {
        self.0.extend(lines.into_iter().map(Statement::Line));
    }
}

impl Display for Block {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.write(f, 0)
    }
}

impl Display for Loop {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Self {
            variable,
            c_type,
            start,
            end,
            step,
            needs,
        } = self;
        match start {
            Some(start) => write!(f, "for ({c_type} {variable} = {start}; ")?,
            None => write!(f, "for (; ")?,
        }
        match needs {
            1 => write!(f, "{variable} < {end}; ")?,
            _ => write!(f, "{variable} + {needs} <= {end}; ")?,
        }
        match step {
            1 => write!(f, "{variable}++)"),
            _ => write!(f, "{variable} += {step})"),
        }
    }
}

/// A C initialiser.
pub fn list(values: impl IntoIterator<Item: ToString>) -> String {
    let values: Vec<String> = values.into_iter().map(|value| value.to_string()).collect();
    format!("{{{}}}", values.join(", "))
}
