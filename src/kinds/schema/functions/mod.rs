//! The functions that CEL rules can call: the `cel` crate's, and Kubernetes' own library.

mod library;
mod loops;
mod operand;

use std::sync::{Arc, LazyLock};

use cel::common::types::{DYN_TYPE, LIST_TYPE, Type};
use cel::common::value::CowVal;
use cel::{Context, DeclarationError, Env, ExecutionError, FunctionContext, Value};

use self::operand::Operand;

pub static ENV: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut env = Env::stdlib().with_optional_support(true);
    let extensions = [cel::extensions::strings, cel::extensions::lists, cel::extensions::math, overloads, loops::add];
    for extension in extensions {
        env.add_extension(extension).expect("no two extensions define the same thing");
    }
    Arc::new(env)
});

pub static FUNCTIONS: LazyLock<Context<'static, 'static>> = LazyLock::new(|| {
    let mut context = Context::with_env(ENV.clone());
    for name in library::names() {
        let own_name = name.clone();
        let function = move |call: &FunctionContext| apply(&own_name, call.this.iter().chain(&call.args));
        context.add_function(&name, function).expect("names that the crate has are in `overloads`");
    }
    context
});

pub fn is_function(name: &str) -> bool {
    // The crate tells whether it has a name only by refusing to let it be taken.
    library::names().any(|known| known == name) || Context::with_env(ENV.clone()).add_function(name, || true).is_err()
}

/// Lets functions that the crate has take more types.
fn overloads(env: &mut Env) -> Result<(), DeclarationError> {
    fn overload<'b, 'v>(name: &str, arguments: &[CowVal<'b, 'v>]) -> Result<CowVal<'b, 'v>, ExecutionError> {
        Ok(CowVal::Owned(apply(name, arguments.iter())?.try_into()?))
    }
    env.add_member_overload("indexOf", "list.indexOf", LIST_TYPE, vec![DYN_TYPE], |it| overload("indexOf", &it))?;
    env.add_member_overload("lastIndexOf", "list.lastIndexOf", LIST_TYPE, vec![DYN_TYPE], |it| {
        overload("lastIndexOf", &it)
    })?;
    for name in [operand::IP, operand::CIDR] {
        env.add_overload("string", name, vec![Type::new_opaque_type(name)], |it| overload("string", &it))?;
    }
    Ok(())
}

/// A method's receiver is its first argument.
fn apply<'a, 'b: 'a, 'v: 'b>(
    name: &str,
    arguments: impl Iterator<Item = &'a CowVal<'b, 'v>>,
) -> Result<Value, ExecutionError> {
    let values: Vec<Value> = arguments.map(|argument| argument.as_ref().try_into()).collect::<Result<_, _>>()?;
    let operands: Vec<Operand> = values.iter().map(Operand::of).collect();
    library::call(name, &operands, &values).map_err(|why| ExecutionError::function_error(name, why))
}
