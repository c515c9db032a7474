//! `std:time`: formats, RFC 3339 and zones.

use super::check;
use crate::failure;

/// Each line is a text and a format, perhaps a zone and options, ` => `, and the instant in UTC
/// or the error's message.
#[track_caller]
fn check_reads(function: &str, cases: &str) {
    for case in cases.trim().lines() {
        let (arguments, expected) = case.split_once(" => ").expect("a case has a result");
        let printed = crate::run(&format!(
            r#"import "std:time" as time
            let t = time.{function}({arguments})
            if (type(t) == "error") {{ print(t) }} else {{ print(time.to_iso8601(time.to_utc(t))) }}"#
        ));
        assert_eq!(printed.trim_end_matches("+00:00"), expected, "{arguments}");
    }
}

#[test]
fn parse_takes_percent_tokens() {
    check_reads(
        "parse",
        r#"
        "2026-06-30", "%Y-%m-%d" => 2026-06-30T00:00:00.000
        "2026-6-3 7:5:9.25", "%Y-%m-%d %H:%M:%S.%f" => 2026-06-03T07:05:09.250
        "20260630T101500Z", "%Y%m%dT%H%M%S%z" => 2026-06-30T10:15:00.000
        "30/Jun/2026:10:15:00 +0200", "%d/%b/%Y:%T %z" => 2026-06-30T08:15:00.000
        "2026-06-30T10:15:00.123456+05:30", "%FT%T%.f%:z" => 2026-06-30T04:45:00.123
        "tuesday, JUNE  2 99 12:05 am", "%A, %B %e %y %I:%M %p" => 1999-06-02T00:05:00.000
        "06/30/26 23:59 100%", "%D %R 100%%" => 2026-06-30T23:59:00.000
        "2024-366", "%Y-%j" => 2024-12-31T00:00:00.000
        "2026-366", "%Y-%j" => day of the year must be in 1..365
        "1782777600", "%s", "Asia/Tokyo" => 2026-06-30T00:00:00.000
        "2026-06-30 09", "%F %-H", "Asia/Tokyo" => 2026-06-30T00:00:00.000
        "2026-02-30", "%F" => day is out of range for month
        "2026-06-30x", "%F" => input '2026-06-30x' does not match format '%F'
        "2026 5%", "yyyy 5%" => 2026-01-01T00:00:00.000
    "#,
    );
}

#[test]
fn what_format_writes_parse_reads() {
    for format in [
        "%c %z",
        "%x %X %z",
        "%F %r %Z",
        "%s.%3N",
        "%Y%m%d%H%M%S.%6f %Q",
        "%a %h %e %k:%M:%S %Y",
    ] {
        let source = format!(
            r#"import "std:time" as time
            let t = time.at(2026i, 6i, 3i, 7i, 5i, 9i, 0i, "Europe/Berlin")
            let read = time.parse(time.format(t, {format:?}), {format:?}, t.zone)
            print(read == t || read)"#
        );
        assert_eq!(crate::run(&source), "true", "{format}");
    }
}

#[test]
fn another_librarys_token_is_refused_with_a_hint() {
    for (format, token, remedy) in [
        ("YYYY-MM-DD", "YYYY", "`yyyy`"),
        ("yyyy-MM-DD", "DD", "`dd`"),
        ("yyyyMMDDTHHmm", "DD", "`dd`"),
        ("Y-m-d H:i:s", "Y", "`yyyy`"),
        ("yyyy H:i", "i", "`mm`"),
        ("dddd, d MMMM yyyy", "dddd", "`EEEE`"),
        ("MMMM Do yyyy", "Do", "`dd`"),
        ("yyyy h:mm A", "A", "`a`"),
        ("yyyy h:mm tt", "tt", "`a`"),
        ("yyyy ss.fff", "fff", "`SSS`"),
        ("yyyy ss.SSSSSS", "SSSSSS", "`SSS`"),
        ("yyyy-MM-dd'T'HH:mm:ssXXX", "XXX", "`ZZZZ`"),
        ("yyyy HH:MI", "MI", "`mm`"),
        ("yyyy ww", "ww", "`%V`"),
        ("2006-01-02", "2006", "`yyyy-MM-dd"),
        ("%Y %S.%L", "%L", "`%3f`"),
        ("%Y %i", "%i", "`%M`"),
        ("%Y-MM-DD", "MM", "`%Y-%m-%d"),
        ("%F – HH:mm", "HH", "%H:%M"),
        ("%Y-m-d", "m", "`%Y-%m-%d"),
        ("%FT%T.SSSZ", "SSSZ", "%3f"),
        ("MMM do", "do", "`dd`"),
        ("{year}", "year", "`yyyy`"),
        ("yyyy [hour]", "hour", "`HH`"),
        ("yyyy at HH:mm", "at", "single quotes"),
        ("yyyy HH:mm GMT", "GMT", "single quotes"),
    ] {
        let error = failure(&format!("time_format(time_now(), {format:?})"), &[]);
        assert!(error.message().contains(&format!("`{token}`")), "{error}");
        assert!(
            error.hint().is_some_and(|hint| hint.contains(remedy)),
            "{error}"
        );

        let hint = crate::run(&format!("print(time_parse(\"2026 1.2\", {format:?}).hint)"));
        assert!(hint.contains(remedy), "{format}: {hint}");
    }
}

#[test]
fn every_token_is_written() {
    let source = r#"let t = time_to_zone(time_from_iso8601("2031-03-09T15:04:05.060Z"), "Asia/Kolkata")
        print(time_format(t, "yyyy yy MMMM MMM MM M dd d EEEE EEE HH H hh h mm m ss s SSS a"))
        print(time_format(t, "Z ZZZZ z VV 'a''b' T 'open"))"#;
    assert_eq!(
        crate::run(source),
        "2031 31 March Mar 03 3 09 9 Sunday Sun 20 20 08 8 34 34 05 5 060 PM\n\
         +0530 +05:30 IST Asia/Kolkata a'b T open"
    );
}

#[test]
fn plain_words_in_a_format_are_still_written() {
    check(
        &["time"],
        r#"
        time.format(time.from_epoch_ms(0i), "yyyy-MM-ddTHH:mm UTC, EST, SAST") => "1970-01-01T00:00 UTC, EST, SAST"
        time.format(time.from_epoch_ms(0i), "Week 1 of Q1 in yyyy年, 'YYYY-DD' vyy") => "Week 1 of Q1 in 1970年, YYYY-DD v70"
        time.format(time.from_epoch_ms(0i), "%Hh:%Mm:%Ss, add a mass in m/s, %Y-W%V-H1 %FT%TZ") => "00h:00m:00s, add a mass in m/s, 1970-W01-H1 1970-01-01T00:00:00Z"
        time.format(time.from_epoch_ms(60i), "Day %d: 100%, 5%% %S.%3N %S%.3f") => "Day 01: 100%, 5% 00.060 00.060"
    "#,
    );
}

#[test]
fn iso_text_is_read_as_rfc_3339_says() {
    check_reads(
        "from_iso8601",
        r#"
        "2026-06-30" => 2026-06-30T00:00:00.000
        "2026-02-30" => day is out of range for month
        "0001-01-01T00:00:00Z" => 0001-01-01T00:00:00.000
        "0000-01-01T00:00:00Z" => 0000-01-01T00:00:00.000
        "2100-01-01T00:00:00-00:00" => 2100-01-01T00:00:00.000
        "9999-12-31T23:59:59.999Z" => 9999-12-31T23:59:59.999
        "9999-12-31T23:59:59-01:00" => the date is out of range
        "2026-06-30t10:00:00z" => 2026-06-30T10:00:00.000
        "2016-12-31T23:59:60Z" => 2016-12-31T23:59:59.000
        "1990-12-31T15:59:60.5-08:00" => 1990-12-31T23:59:59.500
        "2016-12-31T22:59:60Z" => second must be in 0..59
        "2016-12-31T23:59:61Z" => second must be in 0..59
        "2026-06-30T00:00:00+23:59" => 2026-06-29T00:01:00.000
        "2026-06-30T00:00:00+24:00" => invalid ISO 8601 string: '2026-06-30T00:00:00+24:00'
        "2026-06-30T00:00:00+25:00" => invalid ISO 8601 string: '2026-06-30T00:00:00+25:00'
        "2026-06-30T00:00:00-0160" => invalid ISO 8601 string: '2026-06-30T00:00:00-0160'
    "#,
    );
    check(
        &["time"],
        r#"
        time.from_iso8601("9999-12-31") > time.now(), time.format(time.from_iso8601("9999-12-31"), "EEE d MMM yyyy z VV") => true, "Fri 31 Dec 9999 UTC UTC"
        time.diff(time.from_iso8601("0001-01-01"), time.from_iso8601("9999-12-31")).total_days => 3652058.0
        str_contains(time.from_iso8601("2026-06-30 10:00:00").hint, "time.parse") => true
    "#,
    );
}

#[test]
fn a_zone_in_the_text_is_used_or_refused() {
    check_reads(
        "parse",
        r#"
        "2026-01-05 10:00 PST", "yyyy-MM-dd HH:mm z" => the zone 'PST' is not that of 'UTC' at this time
        "2026-01-05 10:00 PST", "%F %R %Z", "Europe/Paris" => the zone 'PST' is not that of 'Europe/Paris' at this time
        "2026-01-05 10:00 PST", "yyyy-MM-dd HH:mm z", "America/Los_Angeles" => 2026-01-05T18:00:00.000
        "2026-11-01 01:30 PDT", "%F %R %Z", "America/Los_Angeles" => 2026-11-01T08:30:00.000
        "2026-11-01 01:30 PST", "%F %R %Z", "America/Los_Angeles" => 2026-11-01T09:30:00.000
        "2026-01-05 10:00 GMT", "yyyy-MM-dd HH:mm z", "Asia/Tokyo" => 2026-01-05T10:00:00.000
        "2026-01-05 10:00 -0800 PST", "yyyy-MM-dd HH:mm Z z" => 2026-01-05T18:00:00.000
        "2026-01-05 Z", "yyyy-MM-dd ZZZZ", "Asia/Tokyo" => 2026-01-05T00:00:00.000
        "2026 +2500", "yyyy Z" => input '2026 +2500' does not match format 'yyyy Z'
        "2016-12-31 23:59:60", "yyyy-MM-dd HH:mm:ss" => 2016-12-31T23:59:59.000
    "#,
    );
    check_reads(
        "from_http_date",
        r#"
        "Mon, 05 Jan 2026 10:00:00 PST" => 2026-01-05T18:00:00.000
        "Mon, 05 Jan 2026 10:00:00 +0100 (CET)" => 2026-01-05T09:00:00.000
        "Mon, 05 Jan 2026 10:00:00 CET" => invalid HTTP-date string: 'Mon, 05 Jan 2026 10:00:00 CET'
        "Mon, 05 Jan 2026 10:00:00 +2500" => invalid HTTP-date string: 'Mon, 05 Jan 2026 10:00:00 +2500'
    "#,
    );
}

#[test]
fn parse_is_lenient_when_it_is_not_strict() {
    check_reads(
        "parse",
        r#"
        "2026-6-3 7:5:9", "yyyy-MM-dd HH:mm:ss", "UTC", {"strict": false} => 2026-06-03T07:05:09.000
        "2026-6-3 7 PM", "yyyy-MM-dd hh a", nil, {strict: false} => 2026-06-03T19:00:00.000
        "2026-6", "yyyy-MM", nil, {"strict": true} => input '2026-6' does not match format 'yyyy-MM'
        "2026-6", "yyyy-MM", nil, {"strict": nil} => input '2026-6' does not match format 'yyyy-MM'
        "2026-10-25 02:30", "%F %R", "Europe/Berlin", {on_ambiguous: "latest"} => 2026-10-25T01:30:00.000
    "#,
    );
}
