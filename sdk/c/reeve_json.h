// JSON values: settings, state, changed fields and bodies.
//
// Every call runs in a fresh instance, so nothing here is ever freed. Every function accepts NULL
// for a value, which is what looking up a missing one gives.
#ifndef REEVE_JSON_H
#define REEVE_JSON_H

#include <stdbool.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct reeve_json reeve_json;

typedef enum {
    REEVE_JSON_NULL,
    REEVE_JSON_BOOLEAN,
    REEVE_JSON_NUMBER,
    REEVE_JSON_TEXT,
    REEVE_JSON_ARRAY,
    REEVE_JSON_OBJECT,
} reeve_json_type;

// NULL if `text` is not JSON. A NUL character in a string becomes U+FFFD.
reeve_json *reeve_json_parse(const char *text);
const char *reeve_json_print(const reeve_json *value);

reeve_json_type reeve_json_type_of(const reeve_json *value);
// These give `fallback` if the value is missing or of another type.
bool reeve_json_as_boolean(const reeve_json *value, bool fallback);
double reeve_json_as_number(const reeve_json *value, double fallback);
const char *reeve_json_as_text(const reeve_json *value, const char *fallback);

const reeve_json *reeve_json_get(const reeve_json *object, const char *key);
// The items of an array, or the entries of an object.
size_t reeve_json_count(const reeve_json *value);
const reeve_json *reeve_json_at(const reeve_json *value, size_t index);
const char *reeve_json_key_at(const reeve_json *object, size_t index);

const reeve_json *reeve_json_null(void);
const reeve_json *reeve_json_boolean(bool value);
const reeve_json *reeve_json_number(double value);
const reeve_json *reeve_json_text(const char *value);
reeve_json *reeve_json_array(void);
reeve_json *reeve_json_object(void);
// These return their first argument.
reeve_json *reeve_json_push(reeve_json *array, const reeve_json *item);
reeve_json *reeve_json_set(reeve_json *object, const char *key, const reeve_json *value);

#ifdef __cplusplus
}
#endif

#endif
