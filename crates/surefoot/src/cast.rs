use std::any::Any;

/// Returns `value` as a `T` if that is its type. The test is resolved at compile time.
#[inline(always)]
pub(crate) fn cast<T: 'static, V: 'static>(value: V) -> Result<T, V> {
    let mut slot = Some(value);
    let same = (&mut slot as &mut dyn Any).downcast_mut::<Option<T>>().and_then(Option::take);
    same.ok_or_else(|| slot.expect("the value is taken only when the types match"))
}
