//! The parts of QuickJS that rquickjs has no safe form of. All of this crate's `unsafe` is here.
#![allow(unsafe_code)]

use std::ffi::c_int;
use std::rc::Rc;

use limits_core::internal::fixed::js::BLOCK_OVERHEAD;
use rquickjs::allocator::{Allocator, RustAllocator};
use rquickjs::{Context, Ctx, TypedArray, Value, qjs};

use super::link;
use super::memory::Meter;
use crate::protocol::End;

/// Counts each block before it is allocated, and never gives QuickJS a null pointer, which it would
/// turn into an error that a script can catch.
pub(super) struct CountingAllocator(pub(super) Rc<Meter>);

impl CountingAllocator {
    fn counted(&self, size: usize, allocate: impl FnOnce() -> *mut u8) -> *mut u8 {
        self.0.add(size);
        let block = allocate();
        if block.is_null() {
            link::end(End::OutOfMemory, &[]);
        }
        // SAFETY: `RustAllocator` has just returned this block.
        let usable_size = unsafe { RustAllocator::usable_size(block) };
        self.0.add(usable_size - size + BLOCK_OVERHEAD);
        block
    }

    /// # Safety
    /// `block` must be a live block of this allocator.
    unsafe fn uncount(&self, block: *mut u8) {
        // SAFETY: by the caller's promise.
        let usable_size = unsafe { RustAllocator::usable_size(block) };
        self.0.remove(usable_size + BLOCK_OVERHEAD);
    }
}

// SAFETY: every block comes from `RustAllocator` and goes back to it unchanged.
unsafe impl Allocator for CountingAllocator {
    fn alloc(&mut self, size: usize) -> *mut u8 {
        self.counted(size, || RustAllocator.alloc(size))
    }

    fn calloc(&mut self, count: usize, size: usize) -> *mut u8 {
        let total = count.saturating_mul(size).max(1);
        self.counted(total, || RustAllocator.calloc(1, total))
    }

    unsafe fn dealloc(&mut self, block: *mut u8) {
        // SAFETY: the caller promises that the block is one of this allocator's.
        unsafe {
            self.uncount(block);
            RustAllocator.dealloc(block);
        }
    }

    unsafe fn realloc(&mut self, block: *mut u8, size: usize) -> *mut u8 {
        if block.is_null() {
            return self.alloc(size);
        }
        // SAFETY: as for `dealloc`.
        unsafe {
            self.uncount(block);
            self.counted(size, || RustAllocator.realloc(block, size))
        }
    }

    unsafe fn usable_size(block: *mut u8) -> usize {
        // SAFETY: as for `dealloc`.
        unsafe { RustAllocator::usable_size(block) }
    }
}

/// Reaches a runtime while a script runs, when rquickjs has it locked.
pub(super) struct RawRuntime(Context);

impl RawRuntime {
    pub(super) fn of(context: &Context) -> Self {
        Self(context.clone())
    }

    /// rquickjs takes a size above 16 MiB to mean no limit.
    pub(super) fn set_stack_size(&self, size: usize) {
        // SAFETY: the context keeps its runtime alive, and the call only stores a number.
        unsafe { qjs::JS_SetMaxStackSize(self.0.get_runtime_ptr(), size as _) }
    }

    /// Has the collector run by the time that the heap has `size` bytes.
    pub(super) fn collect_by(&self, size: usize) {
        let runtime = self.0.get_runtime_ptr();
        // SAFETY: the context keeps its runtime alive, and the calls only read and store a number.
        unsafe { qjs::JS_SetGCThreshold(runtime, qjs::JS_GetGCThreshold(runtime).min(size as _)) }
    }
}

pub(super) fn bytes_of(array: &TypedArray<'_, u8>) -> Vec<u8> {
    // SAFETY: no script runs before the bytes have been copied, so none can free them.
    unsafe { array.as_bytes() }.unwrap_or_default().to_vec()
}

/// The stack of the first throw since the last `catch` or the last call of this. It is the only
/// record of where a value that is not an `Error` was thrown.
pub(super) fn take_throw_stack<'js>(ctx: Ctx<'js>) -> Value<'js> {
    const TAKE_ERROR_BACK_TRACE: c_int = 2;
    let mut stack = qjs::JS_UNDEFINED;
    // SAFETY: this command takes a context and a place for a value, whose ownership it hands over.
    unsafe {
        qjs::js_std_cmd(TAKE_ERROR_BACK_TRACE, ctx.as_raw().as_ptr(), &raw mut stack);
        Value::from_raw(ctx, stack)
    }
}
