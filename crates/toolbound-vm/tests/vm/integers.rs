//! Int arithmetic against an independent reckoning, across the 64-bit edge and far beyond it.

use num_bigint::{BigInt, Sign};
use num_integer::Integer;

use crate::run_with;

fn random_int(random: &mut fastrand::Rng, most_bytes: usize) -> BigInt {
    let bytes: Vec<u8> = (0..random.usize(1..=most_bytes))
        .map(|_| [0, 0x7F, 0x80, 0xFF, random.u8(..)][random.usize(..5)])
        .collect();
    BigInt::from_bytes_be(
        if random.bool() {
            Sign::Plus
        } else {
            Sign::Minus
        },
        &bytes,
    )
}

fn check(a: &BigInt, b: &BigInt) {
    let source = format!(
        "let a = {a}i; let b = {b}i; print([a + b, a - b, a * b, a / b, a % b, a / {b}i, a % {b}i, -a, a < b, a == b])"
    );
    let (quotient, remainder) = a.div_mod_floor(b);
    let expected = format!(
        "[{}, {}, {}, {quotient}, {remainder}, {quotient}, {remainder}, {}, {}, {}]\n",
        a + b,
        a - b,
        a * b,
        -a,
        a < b,
        a == b
    );
    let outcome = run_with(&source, &[("max_output", "10000000")]);
    assert!(
        outcome.output().text() == expected,
        "{source:.200}: {:?}",
        outcome.error()
    );
}

#[test]
fn near_the_edge_of_64_bits() {
    let mut random = fastrand::Rng::with_seed(1);
    check(&i64::MIN.into(), &BigInt::from(-1));
    for _ in 0..500 {
        let (a, b) = (random_int(&mut random, 10), random_int(&mut random, 10));
        if b != BigInt::ZERO {
            check(&a, &b);
        }
    }
}

#[test]
fn large_enough_to_be_done_in_pieces() {
    let power = |base: i32, exponent| BigInt::from(base).pow(exponent);
    check(&power(-7, 60_001), &power(3, 50_000));
    check(&power(10, 16_384), &(power(10, 8_192) - 1));
}
