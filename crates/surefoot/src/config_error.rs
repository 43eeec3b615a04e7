use std::borrow::Cow;

/// A setting that cannot work. The message names the setting and says what would.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ConfigError(Cow<'static, str>);

impl ConfigError {
    /// For a transport or layer of your own.
    pub fn new(message: impl Into<Cow<'static, str>>) -> Self {
        Self(message.into())
    }
}

/// Returns a [`ConfigError`] with this message unless the condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::ConfigError::new(format!($($message)+)));
        }
    };
}
pub(crate) use require;
