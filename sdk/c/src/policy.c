// The `policy` interface, and what every answer has.

#include <stdio.h>

#include "internal.h"

// The bindings ask for an object file that holds their world. The linker is given the WIT instead.
void __component_type_object_force_link_bindings(void);
void __component_type_object_force_link_bindings(void) {}

bindings_string_t reeve_lower_text(const char *text) {
    bindings_string_t lowered;
    bindings_string_dup(&lowered, text ? text : "");
    return lowered;
}

wit_types_pair_t reeve_lower_pair(reeve_pair pair) {
    return (wit_types_pair_t){reeve_lower_text(pair.key), reeve_lower_text(pair.value)};
}

wit_types_notes_t reeve_lower_notes(const reeve_answer *answer) {
    wit_types_notes_t notes = {
        .message = reeve_lower_text(answer->message),
        .state = {answer->state != NULL, reeve_lower_text(reeve_json_print(answer->state))},
        .wake_after = {answer->wake_after != 0, answer->wake_after},
    };
    LOWER_LIST(notes.attributes, answer->attributes, reeve_lower_pair);
    return notes;
}

static const char *load_settings(bindings_string_t json) {
    // An instance never exits, so nothing would flush a buffer.
    setvbuf(stdout, NULL, _IONBF, 0);
    const char *refusal = reeve_read_settings(reeve_policy.settings, reeve_lift_text(json));
    return refusal || !reeve_policy.validate ? refusal : reeve_policy.validate();
}

void reeve_begin(const wit_types_context_t *context) {
    const char *refusal = load_settings(context->settings);
    if (refusal) reeve_abort("invalid settings: %s", refusal);
}

static reeve_texts until_null(const char *const *items) {
    reeve_texts texts = {0};
    while (items && *items) REEVE_PUSH(texts, *items++);
    return texts;
}

void exports_wit_policy_describe(exports_wit_policy_manifest_t *manifest) {
    *manifest = (exports_wit_policy_manifest_t){
        .version = reeve_lower_text(reeve_policy.version ? reeve_policy.version : "0.1.0"),
        .description = reeve_lower_text(reeve_policy.description),
        .priority = reeve_policy.priority,
        .serial = reeve_policy.serial,
        .timeout = {reeve_policy.timeout != 0, reeve_policy.timeout},
        .on_failure = (exports_wit_policy_on_failure_t)reeve_policy.on_failure,
        .scope = (exports_wit_policy_scope_t)reeve_policy.scope,
    };
    reeve_texts grants = until_null(reeve_policy.grants), signals = until_null(reeve_policy.signals);
    LOWER_LIST(manifest->grants, grants, reeve_lower_text);
    LOWER_LIST(manifest->signals, signals, reeve_lower_text);
    LOWER_LIST(manifest->attributes, reeve_policy.attributes, reeve_lower_pair);
}

void exports_wit_policy_validate(exports_wit_policy_json_t *settings, exports_wit_policy_result_void_string_t *result) {
    const char *refusal = load_settings(*settings);
    result->is_err = refusal != NULL;
    result->val.err = reeve_lower_text(refusal);
}
