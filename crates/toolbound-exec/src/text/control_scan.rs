//! One fast pass that shows whether the cleaning stages can skip a piece.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, mask8x64, u8x16, u8x64};

pub(super) const BELL: u8 = 0x07;
pub(super) const BACKSPACE: u8 = 0x08;
pub(super) const ESC: u8 = 0x1B;
/// The first byte of U+0080 to U+00BF.
pub(super) const C1_LEAD: u8 = 0xC2;
/// The second byte of the first of those characters that is not a C1 control.
pub(super) const C1_END: u8 = 0xA0;

/// Each byte that some stage acts on, at the index of its low four bits. No two share those
/// bits, so one shuffle looks for all of them. NUL also fills the gaps.
const CONTROLS: [u8; 16] = [
    0, 0, C1_LEAD, 0, 0, 0, 0, BELL, BACKSPACE, 0, 0, ESC, 0, b'\r', 0, 0,
];

const BLOCK: usize = 64;
/// Bytes looked at between two branches.
const STRIDE: usize = 4 * BLOCK;

/// Whether `bytes` has none of the control characters that the stages act on.
pub(super) fn is_plain(bytes: &[u8]) -> bool {
    dispatch!(Level::new(), simd => is_plain_with(simd, bytes))
}

#[inline(always)]
fn is_plain_with<S: Simd>(simd: S, mut bytes: &[u8]) -> bool {
    while let Some(span) = bytes.first_chunk() {
        if has_control(simd, span) {
            return false;
        }
        bytes = &bytes[STRIDE..];
    }
    let mut padded = [C1_END; STRIDE + 1];
    padded[..bytes.len()].copy_from_slice(bytes);
    !has_control(simd, &padded)
}

/// The last byte of `span` is only there to tell a C1 control from a sign such as `©`.
#[inline(always)]
fn has_control<S: Simd>(simd: S, span: &[u8; STRIDE + 1]) -> bool {
    let table = u8x64::block_splat(u8x16::load_array(simd, CONTROLS));
    let mut found = mask8x64::splat(simd, false);
    for start in (0..STRIDE).step_by(BLOCK) {
        let bytes = u8x64::from_slice(simd, &span[start..][..BLOCK]);
        found |= table.swizzle_dyn_within_blocks(bytes & 0x0F).simd_eq(bytes);
    }
    if !found.any_true() {
        return false;
    }
    found = mask8x64::splat(simd, false);
    for start in (0..STRIDE).step_by(BLOCK) {
        let bytes = u8x64::from_slice(simd, &span[start..][..BLOCK]);
        let next = u8x64::from_slice(simd, &span[start + 1..][..BLOCK]);
        let is_sign = bytes.simd_eq(C1_LEAD) & next.simd_ge(C1_END);
        found |= table.swizzle_dyn_within_blocks(bytes & 0x0F).simd_eq(bytes) & !is_sign;
    }
    found.any_true()
}
