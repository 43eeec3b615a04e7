//! Tests of chains of services, and of what all transports have in common. See `tests/it`.
