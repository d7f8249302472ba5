// Reading, building and printing JSON.

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "internal.h"

// A body from outside could otherwise overflow the stack, which WebAssembly does not always notice.
#define MAX_NESTING 128
#define REPLACEMENT_CHARACTER 0xFFFDu

typedef struct {
    const char *key;
    const reeve_json *value;
} entry;

struct reeve_json {
    reeve_json_type type;
    // A string's text, or any other scalar as it is spelled, so that large integers survive.
    const char *text;
    REEVE_LIST(entry) entries;
};

typedef REEVE_LIST(char) buffer;

static reeve_json *make(reeve_json_type type, const char *text) {
    reeve_json *value;
    *NEW(value) = (reeve_json){type, .text = text};
    return value;
}

const reeve_json *reeve_json_null(void) { return make(REEVE_JSON_NULL, "null"); }
reeve_json *reeve_json_array(void) { return make(REEVE_JSON_ARRAY, NULL); }
reeve_json *reeve_json_object(void) { return make(REEVE_JSON_OBJECT, NULL); }

const reeve_json *reeve_json_boolean(bool value) { return make(REEVE_JSON_BOOLEAN, value ? "true" : "false"); }

const reeve_json *reeve_json_number(double value) {
    if (!isfinite(value)) reeve_abort("JSON cannot hold the number %g", value);
    const char *brief = reeve_format("%.15g", value);
    return make(REEVE_JSON_NUMBER, strtod(brief, NULL) == value ? brief : reeve_format("%.17g", value));
}

const reeve_json *reeve_json_text(const char *value) {
    return value ? make(REEVE_JSON_TEXT, reeve_format("%s", value)) : reeve_json_null();
}

reeve_json *reeve_json_push(reeve_json *array, const reeve_json *item) {
    if (reeve_json_type_of(array) != REEVE_JSON_ARRAY) reeve_abort("reeve_json_push needs an array");
    REEVE_PUSH(array->entries, (entry){NULL, item});
    return array;
}

// The last of a repeated key counts, as in most readers.
static entry *find(const reeve_json *object, const char *key) {
    if (reeve_json_type_of(object) != REEVE_JSON_OBJECT) return NULL;
    for (size_t at = object->entries.count; at-- > 0;) {
        if (reeve_equal(object->entries.items[at].key, key)) return &object->entries.items[at];
    }
    return NULL;
}

reeve_json *reeve_json_set(reeve_json *object, const char *key, const reeve_json *value) {
    if (reeve_json_type_of(object) != REEVE_JSON_OBJECT || !key) {
        reeve_abort("reeve_json_set needs an object and a key");
    }
    entry *present = find(object, key);
    if (present) present->value = value;
    else REEVE_PUSH(object->entries, (entry){reeve_format("%s", key), value});
    return object;
}

reeve_json_type reeve_json_type_of(const reeve_json *value) { return value ? value->type : REEVE_JSON_NULL; }

bool reeve_json_as_boolean(const reeve_json *value, bool fallback) {
    return reeve_json_type_of(value) == REEVE_JSON_BOOLEAN ? reeve_equal(value->text, "true") : fallback;
}

double reeve_json_as_number(const reeve_json *value, double fallback) {
    return reeve_json_type_of(value) == REEVE_JSON_NUMBER ? strtod(value->text, NULL) : fallback;
}

const char *reeve_json_as_text(const reeve_json *value, const char *fallback) {
    return reeve_json_type_of(value) == REEVE_JSON_TEXT ? value->text : fallback;
}

const reeve_json *reeve_json_get(const reeve_json *object, const char *key) {
    const entry *found = find(object, key);
    return found ? found->value : NULL;
}

size_t reeve_json_count(const reeve_json *value) { return value ? value->entries.count : 0; }

const reeve_json *reeve_json_at(const reeve_json *value, size_t index) {
    return index < reeve_json_count(value) ? value->entries.items[index].value : NULL;
}

const char *reeve_json_key_at(const reeve_json *object, size_t index) {
    return index < reeve_json_count(object) ? object->entries.items[index].key : NULL;
}

// ---- Printing

static void append(buffer *out, const char *text) {
    while (*text) REEVE_PUSH(*out, *text++);
}

static void print_text(buffer *out, const char *text) {
    append(out, "\"");
    for (; *text; text++) {
        if (*text == '"' || *text == '\\') append(out, "\\");
        if ((unsigned char)*text < ' ') append(out, reeve_format("\\u%04x", (unsigned)*text));
        else REEVE_PUSH(*out, *text);
    }
    append(out, "\"");
}

static void print_value(buffer *out, const reeve_json *value, int depth) {
    if (depth > MAX_NESTING) reeve_abort("a JSON value holds itself, or is nested too deeply");
    if (!value) append(out, "null");
    else if (value->type == REEVE_JSON_TEXT) print_text(out, value->text);
    else if (value->text) append(out, value->text);
    else {
        append(out, value->type == REEVE_JSON_ARRAY ? "[" : "{");
        REEVE_EACH(item, value->entries) {
            if (item != value->entries.items) append(out, ",");
            if (item->key) {
                print_text(out, item->key);
                append(out, ":");
            }
            print_value(out, item->value, depth + 1);
        }
        append(out, value->type == REEVE_JSON_ARRAY ? "]" : "}");
    }
}

const char *reeve_json_print(const reeve_json *value) {
    buffer out = {0};
    print_value(&out, value, 0);
    REEVE_PUSH(out, '\0');
    return out.items;
}

// ---- Parsing. Each function moves `*rest` past what it has read.

static bool take(const char **rest, const char *token) {
    *rest += strspn(*rest, " \t\r\n");
    if (strncmp(*rest, token, strlen(token)) != 0) return false;
    *rest += strlen(token);
    return true;
}

static bool take_digits(const char **rest) {
    size_t count = strspn(*rest, "0123456789");
    *rest += count;
    return count > 0;
}

static reeve_json *parse_number(const char **rest) {
    const char *start = *rest;
    if (**rest == '-') ++*rest;
    if (**rest == '0') ++*rest;
    else if (!take_digits(rest)) return NULL;
    if (**rest == '.' && (++*rest, !take_digits(rest))) return NULL;
    if (**rest == 'e' || **rest == 'E') {
        *rest += (*rest)[1] == '+' || (*rest)[1] == '-' ? 2 : 1;
        if (!take_digits(rest)) return NULL;
    }
    return make(REEVE_JSON_NUMBER, reeve_format("%.*s", (int)(*rest - start), start));
}

static bool take_unit(const char **rest, uint32_t *unit) {
    char digits[5] = {0};
    if (strncmp(*rest, "\\u", 2) != 0) return false;
    strncpy(digits, *rest + 2, 4);
    if (strspn(digits, "0123456789abcdefABCDEF") != 4) return false;
    *unit = (uint32_t)strtoul(digits, NULL, 16);
    *rest += 6;
    return true;
}

// Joins a surrogate pair. Half of one is no character, and NUL would end the text.
static uint32_t character_of(const char **rest, uint32_t unit) {
    const char *ahead = *rest;
    uint32_t low;
    if (unit >> 10 == 0xD800 >> 10 && take_unit(&ahead, &low) && low >> 10 == 0xDC00 >> 10) {
        *rest = ahead;
        return 0x10000 + ((unit & 0x3FF) << 10) + (low & 0x3FF);
    }
    return unit == 0 || unit >> 11 == 0xD800 >> 11 ? REPLACEMENT_CHARACTER : unit;
}

static void append_utf8(buffer *out, uint32_t character) {
    static const unsigned char lead[] = {0, 0xC0, 0xE0, 0xF0};
    int following = (character >= 0x80) + (character >= 0x800) + (character >= 0x10000);
    REEVE_PUSH(*out, (char)(lead[following] | character >> 6 * following));
    while (following-- > 0) REEVE_PUSH(*out, (char)(0x80 | (character >> 6 * following & 0x3F)));
}

static const char *parse_text(const char **rest) {
    static const char escapes[] = "\"\\/bfnrt", escaped[] = "\"\\/\b\f\n\r\t";
    if (!take(rest, "\"")) return NULL;
    buffer out = {0};
    for (uint32_t unit; **rest != '"';) {
        if ((unsigned char)**rest < ' ') return NULL;
        if (**rest != '\\') REEVE_PUSH(out, *(*rest)++);
        else if (take_unit(rest, &unit)) append_utf8(&out, character_of(rest, unit));
        else {
            const char *escape = (*rest)[1] ? strchr(escapes, (*rest)[1]) : NULL;
            if (!escape) return NULL;
            REEVE_PUSH(out, escaped[escape - escapes]);
            *rest += 2;
        }
    }
    ++*rest;
    REEVE_PUSH(out, '\0');
    return out.items;
}

static reeve_json *parse_value(const char **rest, int depth);

static reeve_json *parse_entries(const char **rest, reeve_json *value, const char *end, int depth) {
    if (take(rest, end)) return value;
    do {
        entry next = {0};
        if (value->type == REEVE_JSON_OBJECT && !((next.key = parse_text(rest)) && take(rest, ":"))) return NULL;
        if (!(next.value = parse_value(rest, depth + 1))) return NULL;
        REEVE_PUSH(value->entries, next);
    } while (take(rest, ","));
    return take(rest, end) ? value : NULL;
}

static reeve_json *parse_value(const char **rest, int depth) {
    if (depth > MAX_NESTING) return NULL;
    if (take(rest, "[")) return parse_entries(rest, reeve_json_array(), "]", depth);
    if (take(rest, "{")) return parse_entries(rest, reeve_json_object(), "}", depth);
    if (take(rest, "null")) return make(REEVE_JSON_NULL, "null");
    if (take(rest, "true")) return make(REEVE_JSON_BOOLEAN, "true");
    if (take(rest, "false")) return make(REEVE_JSON_BOOLEAN, "false");
    if (**rest != '"') return parse_number(rest);
    const char *text = parse_text(rest);
    return text ? make(REEVE_JSON_TEXT, text) : NULL;
}

reeve_json *reeve_json_parse(const char *text) {
    reeve_json *value = text ? parse_value(&text, 0) : NULL;
    return value && take(&text, "") && !*text ? value : NULL;
}
