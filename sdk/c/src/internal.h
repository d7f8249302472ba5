// What the SDK's own files share.
#ifndef REEVE_INTERNAL_H
#define REEVE_INTERNAL_H

#include "../generated/bindings.h"
#include "../reeve.h"

// Zeroed memory. Running out of it is a trap.
void *reeve_allocate(size_t count, size_t size);
#define NEW(pointer) ((pointer) = reeve_allocate(1, sizeof *(pointer)))

// Sets `duration` from text such as "1h30m". Returns NULL, or why it is refused.
const char *reeve_read_duration(const char *written, reeve_duration *duration);

// Sets the variables of `settings` from a JSON object. Returns NULL, or why it is refused.
const char *reeve_read_settings(const reeve_setting *settings, const char *json);

// Fills the SDK's list `to` from the generated list `from`.
#define LIFT_LIST(to, from, lift_item) \
    for (size_t at = 0; at < (from).len; at++) REEVE_PUSH(to, lift_item((from).ptr[at]))

// The reverse. The bindings free all that is returned, so no part of it may be shared.
#define LOWER_LIST(to, from, lower_item)                                                    \
    do {                                                                                    \
        (to).len = (from).count;                                                            \
        (to).ptr = reeve_allocate((to).len, sizeof *(to).ptr);                              \
        for (size_t at = 0; at < (to).len; at++) (to).ptr[at] = lower_item((from).items[at]); \
    } while (0)

#define LIFT_OPTIONAL_TEXT(option) ((option).is_some ? reeve_lift_text((option).val) : NULL)
// Each interface has a type of its own for a list of pairs.
#define LIFT_LABELS(list) reeve_lift_labels((list).ptr, (list).len)

const char *reeve_lift_text(bindings_string_t text);
reeve_labels reeve_lift_labels(const wit_types_pair_t *pairs, size_t count);
reeve_texts reeve_lift_texts(bindings_list_string_t texts);
const reeve_node *reeve_lift_node(const wit_types_node_t *record);
reeve_context reeve_lift_context(const wit_types_context_t *record);
reeve_fleet reeve_lift_fleet(const wit_types_context_t *context, const wit_types_fleet_t *record);

reeve_labels reeve_labels_of(const reeve_json *object);
// `output` counts only without an `error`.
reeve_result reeve_result_of(const char *kind, const char *error, const reeve_json *output);

bindings_string_t reeve_lower_text(const char *text);
wit_types_pair_t reeve_lower_pair(reeve_pair pair);
wit_types_notes_t reeve_lower_notes(const reeve_answer *answer);

// Readies the log and the settings for a call.
void reeve_begin(const wit_types_context_t *context);

#endif
