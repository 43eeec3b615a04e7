//! Reads how long a response asks its caller to wait.

use std::cell::LazyCell;
use std::time::Duration;

use http::header::DATE;
use http::{HeaderMap, HeaderValue};
use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimeParser;

use crate::grpc;

/// The longest of the response's hints, so that none is cut short. Junk is no hint.
pub(crate) fn wait_hint(headers: &HeaderMap) -> Option<Duration> {
    // Measuring against the response's own `Date` cancels any skew between the two clocks.
    let now = LazyCell::new(|| {
        let local = Timestamp::now();
        headers.get(DATE).and_then(|value| parse_date(text(value)?, local)).unwrap_or(local)
    });
    let hints = headers.iter().filter_map(|(name, value)| match name.as_str() {
        "retry-after" => text(value).and_then(|text| amounts(text, 1.0).or_else(|| until(text, *now))),
        "retry-after-ms" | "x-ms-retry-after-ms" => amounts(text(value)?, 0.001),
        _ if *name == grpc::PUSHBACK => amounts(text(value)?, 0.001),
        _ => None,
    });
    hints.max()
}

/// gRPC's way to say "do not retry" is a pushback that is negative or malformed.
pub(crate) fn forbids_retry(headers: &HeaderMap) -> bool {
    let is_wait = |text: &str| text.parse::<i32>().is_ok_and(|millis| millis >= 0);
    headers.get(&grpc::PUSHBACK).is_some_and(|value| !text(value).is_some_and(is_wait))
}

fn text(value: &HeaderValue) -> Option<&str> {
    Some(value.to_str().ok()?.trim().trim_matches('"'))
}

/// One number, or several that a proxy has joined into one line.
fn amounts(text: &str, unit_seconds: f64) -> Option<Duration> {
    text.split(", ").try_fold(Duration::ZERO, |longest, number| Some(longest.max(decimal(number, unit_seconds)?)))
}

/// A plain decimal number of some unit. One too large to hold saturates.
pub(crate) fn decimal(number: &str, unit_seconds: f64) -> Option<Duration> {
    // `parse` alone would also take "inf", "1e3" and "+5".
    let is_decimal = number.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
    let amount: f64 = number.parse().ok().filter(|_| is_decimal)?;
    Some(Duration::try_from_secs_f64(amount * unit_seconds).unwrap_or(Duration::MAX))
}

fn until(date: &str, now: Timestamp) -> Option<Duration> {
    let wait = now.duration_until(parse_date(date, now)?);
    // The parser reads a leap second as the second before it.
    let leap = Duration::from_secs(date.contains(":60").into());
    Some(Duration::try_from(wait).unwrap_or_default() + leap)
}

/// Puts the fields of each HTTP date form in RFC 2822's order, without the weekday, which servers
/// get wrong or spell out. The parser accepts any case, unpadded days, `UTC` and numeric zones.
fn parse_date(date: &str, now: Timestamp) -> Option<Timestamp> {
    // RFC 3339 is no HTTP date, but servers send it.
    if let Ok(timestamp) = date.parse() {
        return Some(timestamp);
    }
    let mut fields: Vec<&str> = date.split([' ', ',']).filter(|field| !field.is_empty()).take(8).collect();
    if fields.first()?.bytes().all(|byte| byte.is_ascii_alphabetic()) {
        fields.remove(0);
    }
    let ordered = match fields[..] {
        [month, day, time, year] if time.contains(':') => format!("{day} {month} {year} {time} GMT"),
        [day, month, year, time] => format!("{day} {month} {year} {time} GMT"),
        [dashed, time, zone] => {
            let (day_month, year) = dashed.rsplit_once('-')?;
            format!("{} {} {time} {zone}", day_month.replace('-', " "), full_year(year, now)?)
        }
        _ => fields.join(" "),
    };
    DateTimeParser::new().parse_timestamp(ordered).ok()
}

/// RFC 9110: a two-digit year is the latest one that is at most 50 years ahead.
fn full_year(year: &str, now: Timestamp) -> Option<i16> {
    let written: i16 = year.parse().ok()?;
    let latest = jiff::tz::Offset::UTC.to_datetime(now).year() + 50;
    Some(if year.len() == 2 { latest - (latest - written).rem_euclid(100) } else { written })
}
