//! Loops with two variables, such as `all(key, value, …)`, spelt out as loops with one over a list of pairs.

use cel::common::ast::{CallExpr, ComprehensionExpr, Expr, IdedExpr, ListExpr, LiteralValue, operators};
use cel::parser::{Macro, MacroExprHelper};
use cel::{DeclarationError, Env, ParseError};

const RESULT: &str = "@result";
const PAIR: &str = "@pair";

pub fn add(env: &mut Env) -> Result<(), DeclarationError> {
    let tests = ["all", "exists", "exists_one", "existsOne"].map(|name| (name, 3));
    // A fourth argument, before the last, filters.
    let transforms =
        ["transformList", "transformMap", "transformMapEntry"].into_iter().flat_map(|it| [(it, 3), (it, 4)]);
    tests.into_iter().chain(transforms).try_for_each(|(name, count)| {
        env.add_macro(Macro::receiver(name, count, move |helper, range, arguments| {
            range.take().map(|range| expand(name, helper, range, std::mem::take(arguments))).transpose()
        }))
    })
}

fn expand(
    name: &str,
    helper: &mut MacroExprHelper,
    range: IdedExpr,
    mut arguments: Vec<IdedExpr>,
) -> Result<IdedExpr, ParseError> {
    let variables = match (&arguments[0].expr, &arguments[1].expr) {
        (Expr::Ident(key), Expr::Ident(value)) if key != value => [key.clone(), value.clone()],
        _ => return Err(helper.new_error(arguments[0].id, format!("{name} must begin with two different names"))),
    };
    let body = arguments.remove(arguments.len() - 1);
    let filter = arguments.into_iter().nth(2);
    let tree = Tree { id: helper.next_expr(Expr::Unspecified).id, variables };
    Ok(match name {
        "all" => tree.until(false, operators::LOGICAL_AND, range, body),
        "exists" => tree.until(true, operators::LOGICAL_OR, range, body),
        "transformList" => tree.collect(range, filter, body),
        "transformMap" => {
            let entry = tree.call("@entry", [tree.name(&tree.variables[0]), body]);
            tree.call("@merge", [tree.collect(range, filter, entry)])
        }
        "transformMapEntry" => tree.call("@merge", [tree.collect(range, filter, body)]),
        _ => {
            let passing = tree.collect(range, Some(body), tree.flag(true));
            tree.call(operators::EQUALS, [tree.call("size", [passing]), tree.number(1)])
        }
    })
}

/// Builds the nodes of one loop.
struct Tree {
    id: u64,
    variables: [String; 2],
}

impl Tree {
    /// Joins the body's values with `operator`, and stops at the first that is `decisive`.
    fn until(&self, decisive: bool, operator: &str, range: IdedExpr, body: IdedExpr) -> IdedExpr {
        let is_open = self.call(operators::NOT_EQUALS, [self.name(RESULT), self.flag(decisive)]);
        let step = self.call(operator, [self.name(RESULT), self.with_variables(body)]);
        self.each_pair(range, self.flag(!decisive), self.call(operators::NOT_STRICTLY_FALSE, [is_open]), step)
    }

    fn collect(&self, range: IdedExpr, filter: Option<IdedExpr>, item: IdedExpr) -> IdedExpr {
        let mut step = self.call(operators::ADD, [self.name(RESULT), self.list(vec![self.with_variables(item)])]);
        if let Some(filter) = filter {
            step = self.call(operators::CONDITIONAL, [self.with_variables(filter), step, self.name(RESULT)]);
        }
        self.each_pair(range, self.list(Vec::new()), self.flag(true), step)
    }

    fn each_pair(&self, range: IdedExpr, start: IdedExpr, goes_on: IdedExpr, step: IdedExpr) -> IdedExpr {
        self.node(Expr::Comprehension(Box::new(ComprehensionExpr {
            iter_range: self.call("@entries", [range]),
            iter_var: PAIR.into(),
            iter_var2: None,
            accu_var: RESULT.into(),
            accu_init: start,
            loop_cond: goes_on,
            loop_step: step,
            result: self.name(RESULT),
        })))
    }

    /// CEL has no `let`. A loop over nothing does the same, as its result can name its starting value.
    fn with_variables(&self, body: IdedExpr) -> IdedExpr {
        self.variables.iter().zip(0..).fold(body, |body, (variable, place)| {
            self.node(Expr::Comprehension(Box::new(ComprehensionExpr {
                iter_range: self.list(Vec::new()),
                iter_var: "@unused".into(),
                iter_var2: None,
                accu_var: variable.clone(),
                accu_init: self.call(operators::INDEX, [self.name(PAIR), self.number(place)]),
                loop_cond: self.flag(false),
                loop_step: self.name(variable),
                result: body,
            })))
        })
    }

    fn call<const N: usize>(&self, function: &str, arguments: [IdedExpr; N]) -> IdedExpr {
        self.node(Expr::Call(CallExpr { func_name: function.into(), target: None, args: arguments.into() }))
    }

    fn list(&self, items: Vec<IdedExpr>) -> IdedExpr {
        self.node(Expr::List(ListExpr::new(items)))
    }

    fn name(&self, name: &str) -> IdedExpr {
        self.node(Expr::Ident(name.into()))
    }

    fn flag(&self, flag: bool) -> IdedExpr {
        self.node(Expr::Literal(LiteralValue::Boolean(flag.into())))
    }

    fn number(&self, number: i64) -> IdedExpr {
        self.node(Expr::Literal(LiteralValue::Int(number.into())))
    }

    fn node(&self, expr: Expr) -> IdedExpr {
        IdedExpr { id: self.id, expr }
    }
}
