// Text, lists, effects and proposals: what a policy calls while it decides.

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "internal.h"

void *reeve_allocate(size_t count, size_t size) {
    void *memory = calloc(count ? count : 1, size);
    if (!memory) reeve_abort("out of memory");
    return memory;
}

// It copies where realloc might not, so that a list can start out in static or shared memory.
void *reeve_make_room(void *items, size_t count, size_t *capacity, size_t size) {
    if (count < *capacity) return items;
    *capacity = count * 2 + 1;
    void *larger = reeve_allocate(*capacity, size);
    return count ? memcpy(larger, items, count * size) : larger;
}

bool reeve_equal(const char *one, const char *other) {
    return one && other ? strcmp(one, other) == 0 : one == other;
}

const char *reeve_format(const char *format, ...) {
    va_list measuring, writing;
    va_start(measuring, format);
    va_copy(writing, measuring);
    int length = vsnprintf(NULL, 0, format, measuring);
    if (length < 0) reeve_abort("cannot format \"%s\"", format);
    char *text = reeve_allocate((size_t)length + 1, 1);
    vsnprintf(text, (size_t)length + 1, format, writing);
    va_end(writing);
    va_end(measuring);
    return text;
}

void reeve_abort(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fputc('\n', stderr);
    abort();
}

const char *reeve_label(reeve_labels labels, const char *key) {
    REEVE_EACH(pair, labels) {
        if (reeve_equal(pair->key, key)) return pair->value;
    }
    return NULL;
}

const reeve_signal *reeve_find_signal(const reeve_context *context, const char *name) {
    REEVE_EACH(signal, context->signals) {
        if (reeve_equal(signal->name, name)) return signal;
    }
    return NULL;
}

static reeve_effect effect_with(const char *kind, const char *key, const reeve_json *value) {
    return (reeve_effect){kind, .request = reeve_json_set(reeve_json_object(), key, value)};
}

reeve_effect reeve_exec(const char *const *command) {
    reeve_json *words = reeve_json_array();
    while (*command) reeve_json_push(words, reeve_json_text(*command++));
    return effect_with("exec", "command", words);
}

reeve_effect reeve_http(const char *url, const reeve_json *json) {
    reeve_effect effect = effect_with("http", "url", reeve_json_text(url));
    if (json) reeve_json_set(effect.request, "json", json);
    return effect;
}

reeve_effect reeve_set_label(const char *key, const char *value) {
    if (!value) return effect_with("label", "remove", reeve_json_push(reeve_json_array(), reeve_json_text(key)));
    return effect_with("label", "set", reeve_json_set(reeve_json_object(), key, reeve_json_text(value)));
}

reeve_effect reeve_cordon(void) { return (reeve_effect){"cordon", .request = reeve_json_object()}; }

reeve_effect reeve_drain(void) { return (reeve_effect){"drain", .request = reeve_json_object()}; }

reeve_answer reeve_run(reeve_effect effect, const char *message) {
    reeve_answer answer = {REEVE_PENDING, .message = message};
    REEVE_PUSH(answer.effects, effect);
    return answer;
}

bool reeve_shrinks(const reeve_scaling *proposal) {
    return proposal->target < proposal->present || proposal->terminate.count > 0;
}

bool reeve_grows(const reeve_scaling *proposal) {
    return proposal->target > proposal->present || proposal->launch.count > 0;
}

void reeve_cancel_removals(reeve_scaling *proposal) {
    proposal->target += (uint32_t)proposal->terminate.count;
    if (proposal->target < proposal->present) proposal->target = proposal->present;
    proposal->terminate.count = 0;
}
