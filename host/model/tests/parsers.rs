//! Random text against the small parsers: placeholders, durations and sizes.

use std::time::Duration;

use proptest::prelude::*;
use reeve_model::input::parse_size;
use reeve_model::placeholders::{NAMES, PlaceholderError, Values, check_name, names_in, secret_name};
use reeve_model::time::{MAX_DURATION, format_duration, parse_duration};

/// Mostly pieces of placeholders, so that whole ones, broken ones and nested ones all come up.
const PLACEHOLDER_PIECES: &str =
    r"(\{\{ ?reeve\.(port|secret\.a|secret\.\.?/?a?|prot|) ?\}\}|\{\{reeve\.|\{|\}|port|/| |\PC){0,12}";

fn all_set_to(value: &str) -> Values {
    let mut values = Values::default();
    NAMES.iter().chain(&["secret.a"]).for_each(|name| values.set(name, value));
    values
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, failure_persistence: None, ..Default::default() })]

    #[test]
    fn placeholders_are_replaced_once_and_the_text_between_them_is_kept(
        pieces in prop::collection::vec((r"(\{|\}|\{\{\.Node\}\}|é|[ a-q]){0,5}", prop::sample::select(NAMES), " {0,2}"), 0..5),
        value in PLACEHOLDER_PIECES,
    ) {
        let text: String = pieces.iter().map(|(before, name, gap)| format!("{before}{{{{{gap}reeve.{name}{gap}}}}}")).collect();
        let expected: String = pieces.iter().map(|(before, ..)| format!("{before}{value}")).collect();
        prop_assert_eq!(all_set_to(&value).render(&text), Ok(expected));
        prop_assert!(names_in(&text).eq(pieces.iter().map(|(_, name, _)| *name)));
    }

    #[test]
    fn any_text_renders_unless_it_has_a_name_that_is_refused_or_unset(text in PLACEHOLDER_PIECES) {
        let values = all_set_to("x");
        let fault = names_in(&text).find_map(|name| {
            let unset = values.get(name).is_none().then(|| PlaceholderError::Unset(name.into()));
            check_name(name).err().or(unset)
        });
        prop_assert_eq!(values.render(&text).err(), fault);
        for file in names_in(&text).filter_map(secret_name) {
            prop_assert!(!file.contains('/') && !file.starts_with('.'), "{}", file);
        }
    }

    #[test]
    fn a_value_stays_one_parameter_of_a_url_and_one_line_of_a_header(value in r"([/?&#=%+ \r\n]|\PC){0,12}") {
        let values = all_set_to(&value);
        let url: url::Url = values.render_url("http://a/b?c={{reeve.secret.a}}").unwrap().parse().unwrap();
        let parameters: Vec<_> = url.query_pairs().into_owned().collect();
        prop_assert_eq!((url.path(), parameters), ("/b", vec![("c".into(), value.clone())]));
        prop_assert_eq!(values.render_header("{{reeve.secret.a}}").is_err(), value.contains(['\r', '\n']));
    }

    #[test]
    fn a_duration_is_the_sum_of_its_parts(days in 0..9999u64, hours in 0..99u64, seconds in 0..999u64, gap in " ?") {
        let span = Duration::from_hours(24 * days + hours) + Duration::from_secs(seconds);
        prop_assert_eq!(parse_duration(&format!("{days}d{gap}{hours}h{gap}{seconds}s")), Ok(span));
    }

    #[test]
    fn any_duration_that_is_read_is_within_the_limit_and_is_written_so_as_to_be_read_again(
        text in r"([0-9]{1,6}(\.5)? ?(d|h|m|s|ms)|[0-9]{1,20}|[-+.,:PT ]|\PC){0,3}",
    ) {
        if let Ok(span) = parse_duration(&text) {
            prop_assert!(span <= MAX_DURATION);
            let again = parse_duration(&format_duration(span)).unwrap();
            prop_assert!(again.abs_diff(span) < Duration::from_millis(1), "{:?}", again);
        }
    }

    #[test]
    fn a_size_counts_in_its_unit(count in 0..8000u64, power in 0..4usize, gap in " ?") {
        for (suffix, base) in [("iB", 1024u64), ("", 1024), ("B", 1000)] {
            let text = format!("{count}{gap}{}{suffix}", ["k", "M", "G", "T"][power]);
            prop_assert_eq!(parse_size(&text), Ok(count * base.pow(power as u32 + 1)));
        }
    }

    #[test]
    fn any_size_that_is_read_fits_a_backend_and_has_a_unit(text in r"[0-9.]{0,22}([kKmgGpP]i?B?|[-e ]|\PC){0,2}") {
        if let Ok(bytes) = parse_size(&text) {
            prop_assert!(i64::try_from(bytes).is_ok() && (bytes == 0 || text.contains(char::is_alphabetic)));
        }
    }
}
