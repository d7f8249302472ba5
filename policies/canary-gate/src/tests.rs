use reeve_sdk::testing::{self, Builder, canaries};
use reeve_sdk::{Judgement, Value, json};

use super::*;

/// Asks the gate every ten seconds, with these readings, and gives the first letter of each answer.
fn answers(more: Value, readings: &[Option<f64>]) -> String {
    let mut settings = json!({"signal": "errors", "max": 0.01, "bake": "30s"});
    more.as_object().unwrap().iter().for_each(|(key, value)| settings[key] = value.clone());
    let (settings, mut scene) = (testing::settings(settings), scene());
    let answer = |reading: &Option<f64>| {
        let ruling = CanaryGate::judge(&scene.clone().signal("errors", *reading, "0s").build(), &settings);
        scene = scene.clone().after(&ruling).later("10s");
        format!("{:?}", ruling.verdict).remove(0)
    };
    readings.iter().map(answer).collect()
}

fn scene() -> Builder<Canaries> {
    canaries().sampling("errors", "10s", "0s")
}

const GOOD: Option<f64> = Some(0.01);
const BAD: Option<f64> = Some(0.5);

#[test]
fn it_promotes_after_the_bake_and_aborts_outside_either_bound() {
    assert_eq!(answers(json!({}), &[GOOD; 4]), "HHHP");
    assert_eq!(answers(json!({}), &[GOOD, GOOD, BAD]), "HHA");
    assert_eq!(answers(json!({"min": 0.005}), &[GOOD, Some(0.0)]), "HA");
}

#[test]
fn time_without_data_holds_and_does_not_count() {
    assert_eq!(answers(json!({}), &[GOOD, GOOD, None, Some(f64::NAN), GOOD, GOOD, GOOD]), "HHHHHHP");
}

#[test]
fn readings_within_the_window_decide_nothing() {
    assert_eq!(answers(json!({"window": "20s", "bake": "0s"}), &[BAD, GOOD, GOOD]), "HHP");
    let settings = testing::settings(json!({"signal": "errors", "max": 0.01}));
    let of_query = canaries().sampling("errors", "10s", "1m").signal("errors", BAD, "0s").build();
    assert_eq!(CanaryGate::judge(&of_query, &settings).verdict, Judgement::Hold);
}

#[test]
fn a_stale_reading_a_gap_and_a_step_of_the_clock_promote_nothing() {
    let settings = testing::settings(json!({"signal": "errors", "max": 0.01, "bake": "30s"}));
    let first = CanaryGate::judge(&scene().signal("errors", GOOD, "0s").build(), &settings);
    for (age, reading, message) in [("1m", BAD, "is stale"), ("0s", GOOD, "for 0s of 30s")] {
        let later = scene().after(&first).later("1h").signal("errors", reading, age).build();
        let ruling = CanaryGate::judge(&later, &settings);
        assert!(ruling.verdict == Judgement::Hold && ruling.message.contains(message), "{ruling:?}");
    }
}

#[test]
fn senseless_settings_are_refused_by_key() {
    for (settings, key) in [
        (json!({"signal": "", "max": 1}), "signal:"),
        (json!({"signal": "errors"}), "max:"),
        (json!({"signal": "errors", "min": 2, "max": 1}), "min:"),
        (json!({"signal": "errors", "max": 1, "bake": "soon"}), "bake:"),
    ] {
        assert!(testing::validate::<CanaryGate>(settings).unwrap_err().starts_with(key), "{key}");
    }
}
