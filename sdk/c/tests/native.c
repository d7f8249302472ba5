// The parts of the SDK that read text from outside. `scripts/lint-sdks` runs this natively, from the repository's root.

#include <assert.h>
#include <stdio.h>
#include <string.h>

#include "../src/internal.h"

static void json_survives_a_round_trip(void) {
    const char *text = "{\"a\":[1,-0.5e+3,9007199254740993,true,null,{}],\"b\\\"\":\"\\u000a\\\\é\"}";
    assert(reeve_equal(reeve_json_print(reeve_json_parse(text)), text));
    const reeve_json *escapes = reeve_json_parse(" \"\\ud83d\\ude00\\u00e9\\t\\ud83d\\u0000\" ");
    assert(reeve_equal(reeve_json_as_text(escapes, NULL), "\U0001F600é\t\uFFFD\uFFFD"));
    assert(reeve_equal(reeve_json_print(reeve_json_number(1894017600000.0)), "1894017600000"));
    assert(reeve_json_as_number(reeve_json_number(0.1 + 0.2), 0) == 0.1 + 0.2);
}

static void malformed_json_is_refused(void) {
    const char *texts[] = {"", "[", "[1,]", "{\"a\"}", "{1:2}", "01", "1.", "1e", "-", "\"a", "\"\\", "\"\\u12", "1 2"};
    for (size_t at = 0; at < sizeof texts / sizeof *texts; at++) assert(!reeve_json_parse(texts[at]));
    static char deep[100000];
    assert(!reeve_json_parse(memset(deep, '[', sizeof deep - 1)));
}

static const char *url;
static int64_t count = 1;
static reeve_duration every;
static reeve_texts tags;
static const reeve_setting SETTINGS[] = {
    {"url", .text = &url, .required = true},
    {"count", .integer = &count},
    {"every", .duration = &every},
    {"tags", .texts = &tags},
    {0},
};

static const char *refusal_of(const char *entry) {
    return reeve_read_settings(SETTINGS, reeve_format("{\"url\":\"u\",%s}", entry));
}

static void settings_reach_their_variables(void) {
    assert(!refusal_of("\"every\":\"1h 0.5m250ms\",\"tags\":[\"a\",\"b\"]"));
    assert(reeve_equal(url, "u") && count == 1 && every == 3630250 && reeve_equal(tags.items[1], "b"));
}

static void a_refusal_names_the_key_and_the_fix(void) {
    const reeve_pair refusals[] = {
        {"\"cuont\":2", "cuont: unknown key; use one of url, count, every, tags"},
        {"\"count\":1.5", "count: expected a whole number, found 1.5"},
        {"\"every\":30", "every: the duration 30 has no unit: write \"30s\" or \"30m\""},
        {"\"tags\":\"a\"", "tags: expected a list of text, found \"a\""},
    };
    for (size_t at = 0; at < sizeof refusals / sizeof *refusals; at++) {
        assert(reeve_equal(refusal_of(refusals[at].key), refusals[at].value));
    }
    assert(reeve_equal(reeve_read_settings(SETTINGS, "{}"), "url: this key is required"));
}

static void durations_are_read_as_the_shared_examples_say(void) {
    static char text[65536];
    FILE *file = fopen("sdk/durations.json", "r");
    assert(file && fread(text, 1, sizeof text - 1, file) && feof(file) && fclose(file) == 0);
    const reeve_json *examples = reeve_json_parse(text);
    const reeve_json *accepted = reeve_json_get(examples, "accepted"), *refused = reeve_json_get(examples, "refused");
    assert(reeve_json_count(accepted) && reeve_json_count(refused));
    for (size_t at = 0; at < reeve_json_count(accepted); at++) {
        const char *written = reeve_json_key_at(accepted, at);
        double expected = reeve_json_as_number(reeve_json_get(accepted, written), -1);
        if (reeve_read_duration(written, &every) || (double)every != expected) reeve_abort("misread: %s", written);
    }
    for (size_t group = 0; group < reeve_json_count(refused); group++) {
        const char *message = reeve_json_key_at(refused, group);
        const reeve_json *texts = reeve_json_get(refused, message);
        for (size_t at = 0; at < reeve_json_count(texts); at++) {
            const char *written = reeve_json_as_text(reeve_json_at(texts, at), NULL);
            const char *refusal = reeve_read_duration(written, &every);
            if (!refusal || !strstr(refusal, message)) reeve_abort("not refused as expected: %s", written);
        }
    }
}

int main(void) {
    json_survives_a_round_trip();
    malformed_json_is_refused();
    settings_reach_their_variables();
    a_refusal_names_the_key_and_the_fix();
    durations_are_read_as_the_shared_examples_say();
}
