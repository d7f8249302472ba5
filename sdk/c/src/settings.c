// Reads settings into a policy's variables.

#include <errno.h>
#include <stdlib.h>

#include "internal.h"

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
    if (setting->duration) return reeve_read_duration(reeve_json_as_text(value, json), setting->duration);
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
