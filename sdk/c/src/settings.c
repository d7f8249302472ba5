// Reads settings into a policy's variables.

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "internal.h"

#define MAX_DURATION (100 * 365 * REEVE_DAY)
#define DIGITS "0123456789"

static const struct {
    const char *name;
    reeve_duration size;
} UNITS[] = {
    {"ms", 1}, {"s", REEVE_SECOND}, {"m", REEVE_MINUTE}, {"h", REEVE_HOUR}, {"d", REEVE_DAY}, {"w", 7 * REEVE_DAY},
};

// The length of the decimal number that `text` begins with.
static size_t number_length(const char *text) {
    size_t whole = strspn(text, DIGITS);
    size_t fraction = whole && text[whole] == '.' ? strspn(text + whole + 1, DIGITS) : 0;
    return fraction ? whole + 1 + fraction : whole;
}

// Adds one number and its unit to `total`, and gives what follows them, or NULL.
static const char *add_part(const char *text, double *total) {
    size_t length = number_length(text);
    const char *unit = text + length + strspn(text + length, " ");
    for (size_t at = 0; length && at < sizeof UNITS / sizeof *UNITS; at++) {
        size_t letters = strlen(UNITS[at].name);
        if (strncmp(unit, UNITS[at].name, letters) != 0) continue;
        *total += strtod(text, NULL) * (double)UNITS[at].size;
        return unit + letters + strspn(unit + letters, " ");
    }
    return NULL;
}

static const char *read_duration(const char *text, reeve_duration *duration) {
    double total = 0;
    const char *rest = reeve_equal(text, "0") ? "" : add_part(text + strspn(text, " "), &total);
    while (rest && *rest) rest = add_part(rest, &total);
    if (rest && total <= (double)MAX_DURATION) {
        *duration = (reeve_duration)(total + 0.5);
        return NULL;
    }
    if (*text && !text[number_length(text)]) {
        return reeve_format("the duration %s has no unit: write \"%ss\" or \"%sm\"", text, text, text);
    }
    return reeve_format("\"%s\" is not a duration such as \"500ms\", \"90s\", \"1h30m\" or \"7d\"", text);
}

static bool read_integer(const char *json, int64_t *integer) {
    char *end;
    errno = 0;
    *integer = strtoll(json, &end, 10);
    return errno == 0 && !*end;
}

static bool read_texts(const reeve_json *value, reeve_texts *texts) {
    *texts = (reeve_texts){0};
    for (size_t at = 0; at < reeve_json_count(value); at++) {
        const char *text = reeve_json_as_text(reeve_json_at(value, at), NULL);
        if (!text) return false;
        REEVE_PUSH(*texts, text);
    }
    return reeve_json_type_of(value) == REEVE_JSON_ARRAY;
}

static const char *read_value(const reeve_setting *setting, const reeve_json *value) {
    const char *json = reeve_json_print(value), *expected = NULL;
    reeve_json_type type = reeve_json_type_of(value);
    if (setting->duration) return read_duration(reeve_json_as_text(value, json), setting->duration);
    if (setting->json) *setting->json = value;
    if (setting->text && !(*setting->text = reeve_json_as_text(value, NULL))) expected = "text";
    if (setting->integer && !read_integer(json, setting->integer)) expected = "a whole number";
    if (setting->texts && !read_texts(value, setting->texts)) expected = "a list of text";
    if (setting->number) *setting->number = reeve_json_as_number(value, 0);
    if (setting->number && type != REEVE_JSON_NUMBER) expected = "a number";
    if (setting->boolean) *setting->boolean = reeve_json_as_boolean(value, false);
    if (setting->boolean && type != REEVE_JSON_BOOLEAN) expected = "true or false";
    return expected ? reeve_format("expected %s, found %s", expected, json) : NULL;
}

static const char *refuse_unknown(const reeve_setting *settings, const char *key) {
    const char *known = NULL;
    for (const reeve_setting *setting = settings; setting && setting->key; setting++) {
        if (reeve_equal(setting->key, key)) return NULL;
        known = reeve_format("%s%s %s", known ? known : "use one of", known ? "," : "", setting->key);
    }
    return reeve_format("%s: unknown key; %s", key, known ? known : "remove it");
}

const char *reeve_read_settings(const reeve_setting *settings, const char *json) {
    const reeve_json *given = reeve_json_parse(json);
    if (reeve_json_type_of(given) != REEVE_JSON_OBJECT) return "the settings are not a table";
    for (size_t at = 0; at < reeve_json_count(given); at++) {
        const char *refusal = refuse_unknown(settings, reeve_json_key_at(given, at));
        if (refusal) return refusal;
    }
    for (const reeve_setting *setting = settings; setting && setting->key; setting++) {
        const reeve_json *value = reeve_json_get(given, setting->key);
        const char *refusal = value ? read_value(setting, value) : setting->required ? "this key is required" : NULL;
        if (refusal) return reeve_format("%s: %s", setting->key, refusal);
    }
    return NULL;
}
