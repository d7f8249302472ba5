//! Durations are read as the host and the other SDKs read them.

use reeve_sdk::{Duration, Value};

#[test]
fn durations_are_read_as_the_shared_examples_say() {
    let examples: Value = serde_json::from_str(include_str!("../../durations.json")).unwrap();
    for (text, millis) in examples["accepted"].as_object().unwrap() {
        let span = Duration::from_millis(millis.as_u64().unwrap());
        assert_eq!(text.parse::<Duration>(), Ok(span), "{text}");
        assert_eq!(span.to_string().parse(), Ok(span), "{text}");
    }
    for (message, texts) in examples["refused"].as_object().unwrap() {
        for text in texts.as_array().unwrap().iter().map(|text| text.as_str().unwrap()) {
            assert!(text.parse::<Duration>().is_err_and(|error| error.contains(message)), "{text}");
        }
    }
}

#[test]
fn a_bare_number_is_told_its_unit() {
    assert!("30".parse::<Duration>().unwrap_err().contains("write \"30s\""));
}
