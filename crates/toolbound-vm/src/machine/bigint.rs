//! Ints beyond 64 bits.
//!
//! One call into `num-bigint` cannot be interrupted, and its time grows faster than its operands.
//! So long operations are cut into pieces of bounded cost, each paid for in turn.

use std::rc::Rc;

use limits_core::internal::fixed::vm::{BIG_INT_PIECE_PRODUCTS, DECIMAL_PIECE_DIGITS};
use num_bigint::{BigInt, BigUint, Sign};
use num_integer::Integer;
use num_traits::{ToPrimitive, Zero};
use toolbound_syntax::internal::BinaryOp;

use super::Vm;
use crate::cost;
use crate::heap::Big;
use crate::unwind::{Result, Unwind};
use crate::value::Value;

/// How many times the size of its operands an operation may hold at once, in halves and results.
const WORKING_COPIES: usize = 6;

fn digits(number: &BigUint) -> u64 {
    number.bits() / 64 + 1
}

/// The high and low parts of `number`, cut at a bit.
fn split(number: &BigUint, bit: u64) -> (BigUint, BigUint) {
    let high = number >> bit;
    let low = number - (&high << bit);
    (high, low)
}

pub(super) fn to_float(number: &BigInt) -> f64 {
    let infinite = if number.sign() == Sign::Minus {
        f64::NEG_INFINITY
    } else {
        f64::INFINITY
    };
    if number.bits() > f64::MAX_EXP as u64 {
        infinite
    } else {
        number.to_f64().unwrap_or(infinite)
    }
}

impl Vm<'_> {
    /// Any int as a big one, paid for as one pass over it.
    pub(crate) fn as_big(&self, value: Value) -> Result<Option<Big>> {
        Ok(match value {
            Value::Int(int) => Some(Rc::new(int.into())),
            Value::BigInt(big) => {
                self.pay(digits(self.heap.bigs[big].magnitude()) as usize)?;
                Some(self.heap.bigs[big].clone())
            }
            _ => None,
        })
    }

    /// An int of any size. [Reserve](Self::reserve) a large one before computing it.
    pub(crate) fn int_from(&mut self, number: BigInt) -> Result<Value> {
        if let Some(int) = number.to_i64() {
            return Ok(Value::Int(int));
        }
        self.pay(cost::NEW_BIG_INT + digits(number.magnitude()) as usize)?;
        self.store(Rc::new(number)).map(Value::BigInt)
    }

    pub(super) fn big_arithmetic(&mut self, op: BinaryOp, a: Value, b: Value) -> Result<Value> {
        let a = self.as_big(a)?.unwrap_or_default();
        let b = self.as_big(b)?.unwrap_or_default();
        let copies = if matches!(op, BinaryOp::Add | BinaryOp::Subtract) {
            1
        } else {
            WORKING_COPIES
        };
        let working = copies * 8 * (digits(a.magnitude()) + digits(b.magnitude())) as usize;
        self.reserve(working)?;
        let sign = a.sign() * b.sign();
        let result = match op {
            BinaryOp::Add => &*a + &*b,
            BinaryOp::Subtract => &*a - &*b,
            BinaryOp::Multiply => {
                BigInt::from_biguint(sign, self.product(a.magnitude(), b.magnitude())?)
            }
            _ => {
                let (quotient, remainder) = self.quotient(a.magnitude(), b.magnitude())?;
                let rounds_up = sign == Sign::Minus && !remainder.is_zero();
                match op {
                    BinaryOp::Divide => BigInt::from_biguint(sign, quotient + u8::from(rounds_up)),
                    _ if rounds_up => BigInt::from_biguint(a.sign(), remainder) + &*b,
                    _ => BigInt::from_biguint(a.sign(), remainder),
                }
            }
        };
        self.release(working);
        self.int_from(result)
    }

    /// Says whether an operation on numbers of `a` and `b` digits is small enough to do in one
    /// piece. Pays for doing it if so, and otherwise for cutting it in two.
    fn pay_for_piece(&self, a: u64, b: u64) -> Result<bool> {
        let products = a.saturating_mul(b);
        let is_whole = products <= BIG_INT_PIECE_PRODUCTS || a.min(b) <= 2;
        let steps = if is_whole {
            products / cost::DIGIT_PRODUCTS_PER_STEP
        } else {
            a + b
        };
        self.pay(steps as usize)?;
        Ok(is_whole)
    }

    /// Each level of recursion halves an operand, so there are at most 64 for each.
    fn product(&self, a: &BigUint, b: &BigUint) -> Result<BigUint> {
        if self.pay_for_piece(digits(a), digits(b))? {
            return Ok(a * b);
        }
        let (long, short) = if a.bits() < b.bits() { (b, a) } else { (a, b) };
        let half = digits(long) / 2 * 64;
        let (high, low) = split(long, half);
        Ok((self.product(&high, short)? << half) + self.product(&low, short)?)
    }

    /// Long division. Each level of recursion halves the quotient.
    fn quotient(&self, dividend: &BigUint, divisor: &BigUint) -> Result<(BigUint, BigUint)> {
        let length = digits(dividend).saturating_sub(digits(divisor));
        if self.pay_for_piece(length, digits(divisor))? {
            self.pay(digits(dividend) as usize)?;
            return Ok(dividend.div_rem(divisor));
        }
        let half = length / 2 * 64;
        let (high, low) = split(dividend, half);
        let (upper, carried) = self.quotient(&high, divisor)?;
        drop(high);
        let rest = (carried << half) + low;
        let (lower, remainder) = self.quotient(&rest, divisor)?;
        Ok(((upper << half) + lower, remainder))
    }

    /// Ten to the power of [`DECIMAL_PIECE_DIGITS`] and its repeated squares, enough to halve a
    /// number of this many decimal digits.
    fn powers_of_ten(&self, length: usize) -> Result<Vec<BigUint>> {
        let mut powers: Vec<BigUint> = Vec::new();
        while DECIMAL_PIECE_DIGITS << powers.len() < length {
            powers.push(match powers.last() {
                Some(last) => self.product(last, last)?,
                None => BigUint::from(10u8).pow(DECIMAL_PIECE_DIGITS as u32),
            });
        }
        Ok(powers)
    }

    /// The int that a run of ASCII digits spells.
    pub(crate) fn parse_digits(&mut self, text: &str) -> Result<Value> {
        self.reserve(WORKING_COPIES * text.len() / 2)?;
        let number = self.read_decimal(text.as_bytes(), &self.powers_of_ten(text.len())?)?;
        self.release(WORKING_COPIES * text.len() / 2);
        self.int_from(number.into())
    }

    fn read_decimal(&self, text: &[u8], powers: &[BigUint]) -> Result<BigUint> {
        let Some((power, smaller)) = powers.split_last() else {
            self.pay(text.len())?;
            if text.iter().all(u8::is_ascii_digit)
                && let Some(number) = BigUint::parse_bytes(text, 10)
            {
                return Ok(number);
            }
            return Err(Unwind::error("value", "not a run of digits"));
        };
        match text.split_at(
            text.len()
                .saturating_sub(DECIMAL_PIECE_DIGITS << smaller.len()),
        ) {
            ([], low) => self.read_decimal(low, smaller),
            (high, low) => Ok(self.product(&self.read_decimal(high, smaller)?, power)?
                + self.read_decimal(low, smaller)?),
        }
    }

    pub(super) fn write_big(&mut self, out: &mut String, number: &BigInt) -> Result<()> {
        // A bit is a little under 0.302 of a decimal digit.
        let length = number.bits() as usize * 302 / 1000 + 1;
        self.grow(out, length + 1)?;
        self.reserve(WORKING_COPIES * length / 2)?;
        if number.sign() == Sign::Minus {
            out.push('-');
        }
        self.write_decimal(out, number.magnitude(), &self.powers_of_ten(length)?, false)?;
        self.release(WORKING_COPIES * length / 2);
        Ok(())
    }

    fn write_decimal(
        &self,
        out: &mut String,
        number: &BigUint,
        powers: &[BigUint],
        is_padded: bool,
    ) -> Result<()> {
        let Some((power, smaller)) = powers.split_last() else {
            self.pay_for_piece(digits(number), digits(number))?;
            let text = number.to_string();
            if is_padded {
                out.extend(std::iter::repeat_n('0', DECIMAL_PIECE_DIGITS - text.len()));
            }
            out.push_str(&text);
            return self.pay(text.len());
        };
        let (high, low) = self.quotient(number, power)?;
        let has_high = is_padded || !high.is_zero();
        if has_high {
            self.write_decimal(out, &high, smaller, is_padded)?;
        }
        self.write_decimal(out, &low, smaller, has_high)
    }
}
