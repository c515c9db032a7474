//! Runs its argument on QuickJS with no limit, and prints what it returns. The benchmark compares
//! Toolbound with this.

use rquickjs::{Coerced, Context, Runtime};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let source = std::env::args().nth(1).ok_or("give a script")?;
    let context = Context::full(&Runtime::new()?)?;
    let function = format!("(function () {{{source}\n}})()");
    let Coerced::<String>(value) = context.with(|ctx| ctx.eval(function))?;
    println!("{value}");
    Ok(())
}
