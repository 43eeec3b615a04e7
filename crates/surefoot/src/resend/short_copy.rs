//! `copy_from_slice` for many short slices, where the call to `memcpy` costs more than the copy.

/// `copy` must be as long as `field`.
#[inline(always)]
pub(super) fn short_copy(copy: &mut [u8], field: &[u8]) {
    let length = field.len();
    if length <= 16 {
        if length >= 8 {
            copy_ends::<8>(copy, field);
        } else if length >= 4 {
            copy_ends::<4>(copy, field);
        } else if length >= 2 {
            copy_ends::<2>(copy, field);
        } else {
            copy_ends::<1>(copy, field);
        }
    } else if length <= 32 {
        copy_ends::<16>(copy, field);
    } else if length <= 64 {
        copy_ends::<32>(copy, field);
    } else {
        copy.copy_from_slice(field);
    }
}

/// Copies between `N` and twice `N` bytes, in two moves of a fixed size that may overlap.
#[inline(always)]
fn copy_ends<const N: usize>(copy: &mut [u8], field: &[u8]) {
    if let (Some(to), Some(from)) = (copy.first_chunk_mut::<N>(), field.first_chunk()) {
        *to = *from;
    }
    if let (Some(to), Some(from)) = (copy.last_chunk_mut::<N>(), field.last_chunk()) {
        *to = *from;
    }
}
