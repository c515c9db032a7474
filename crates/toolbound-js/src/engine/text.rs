//! The native halves of `TextEncoder` and `TextDecoder`.

use std::cell::RefCell;

use encoding_rs::Encoding;
use rquickjs::function::Func;
use rquickjs::{CString, Ctx, Object, Result, TypedArray};

use super::raw;

pub(super) fn encode<'js>(ctx: Ctx<'js>, text: CString<'js>) -> Result<TypedArray<'js, u8>> {
    TypedArray::new_copy(ctx, text.as_bytes())
}

pub(super) fn decoder<'js>(
    ctx: Ctx<'js>,
    label: String,
    keeps_mark: bool,
) -> Result<Option<Object<'js>>> {
    let Some(encoding) = Encoding::for_label_no_replacement(label.as_bytes()) else {
        return Ok(None);
    };
    let new_decoder = move || {
        if keeps_mark {
            encoding.new_decoder_without_bom_handling()
        } else {
            encoding.new_decoder_with_bom_removal()
        }
    };
    let state = RefCell::new(new_decoder());
    let decode = move |bytes: TypedArray<'js, u8>, is_last: bool, is_fatal: bool| {
        let (bytes, mut decoder) = (raw::bytes_of(&bytes), state.borrow_mut());
        let mut text = String::with_capacity(decoder.max_utf8_buffer_length(bytes.len())?);
        let (_, _, has_errors) = decoder.decode_to_string(&bytes, &mut text, is_last);
        let has_failed = has_errors && is_fatal;
        if is_last || has_failed {
            *decoder = new_decoder();
        }
        (!has_failed).then_some(text)
    };
    let decoder = Object::new(ctx)?;
    decoder.set("encoding", encoding.name().to_lowercase())?;
    decoder.set("decode", Func::from(decode))?;
    Ok(Some(decoder))
}
