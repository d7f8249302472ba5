// The `update` interface.

#include "internal.h"

__attribute__((weak)) reeve_answer reeve_assess(const reeve_disruption *disruption, const char *checkpoint) {
    (void)disruption, (void)checkpoint;
    return (reeve_answer){.verdict = REEVE_TAKE_PART};
}

__attribute__((weak)) reeve_answer reeve_handle(const reeve_disruption *disruption, reeve_results results) {
    (void)disruption, (void)results;
    return (reeve_answer){.verdict = REEVE_DONE};
}

static reeve_change lift_change(exports_wit_update_change_t record) {
    return (reeve_change){
        .field = reeve_lift_text(record.field),
        .before = reeve_json_parse(LIFT_OPTIONAL_TEXT(record.before)),
        .after = reeve_json_parse(LIFT_OPTIONAL_TEXT(record.after)),
    };
}

static reeve_disruption lift_disruption(const wit_types_context_t *context, const exports_wit_update_disruption_t *record) {
    const exports_wit_update_subject_t *machine = &record->machine;
    reeve_disruption disruption = {
        .context = reeve_lift_context(context),
        .id = reeve_lift_text(record->id),
        .reason = reeve_lift_text(record->reason),
        .started_at = record->started_at,
        .machine.id = reeve_lift_text(machine->id),
        .machine.revision = reeve_lift_text(machine->revision),
        .machine.backend_id = LIFT_OPTIONAL_TEXT(machine->backend_id),
        .machine.member = LIFT_OPTIONAL_TEXT(machine->member),
        .machine.machine_type = LIFT_OPTIONAL_TEXT(machine->machine_type),
        .machine.ip = LIFT_OPTIONAL_TEXT(machine->ip),
        .machine.port = machine->port.is_some ? machine->port.val : 0,
        .machine.launched_at = machine->launched_at,
        .machine.ready = machine->ready,
        .machine.labels = LIFT_LABELS(machine->labels),
        .machine.node = machine->node.is_some ? reeve_lift_node(&machine->node.val) : NULL,
        .machine.attributes = LIFT_LABELS(machine->attributes),
        .in_place = record->in_place,
        .successor = LIFT_OPTIONAL_TEXT(record->successor),
        .attributes = LIFT_LABELS(record->attributes),
    };
    LIFT_LIST(disruption.changes, record->changes, lift_change);
    return disruption;
}

reeve_labels reeve_labels_of(const reeve_json *object) {
    reeve_labels labels = {0};
    for (size_t at = 0; at < reeve_json_count(object); at++) {
        REEVE_PUSH(labels, (reeve_pair){reeve_json_key_at(object, at), reeve_json_as_text(reeve_json_at(object, at), "")});
    }
    return labels;
}

reeve_result reeve_result_of(const char *kind, const char *error, const reeve_json *output) {
    if (error) output = NULL;
    return (reeve_result){
        .kind = kind,
        .error = error,
        .exit_code = (int)reeve_json_as_number(reeve_json_get(output, "exit_code"), -1),
        .standard_output = reeve_json_as_text(reeve_json_get(output, "stdout"), ""),
        .standard_error = reeve_json_as_text(reeve_json_get(output, "stderr"), ""),
        .status = (int)reeve_json_as_number(reeve_json_get(output, "status"), 0),
        .body = reeve_json_as_text(reeve_json_get(output, "body"), ""),
        .headers = reeve_labels_of(reeve_json_get(output, "headers")),
        .output = output,
    };
}

static reeve_result lift_result(exports_wit_update_effect_result_t record) {
    const char *kind = reeve_lift_text(record.kind);
    if (record.outcome.is_err) return reeve_result_of(kind, reeve_lift_text(record.outcome.val.err), NULL);
    return reeve_result_of(kind, NULL, reeve_json_parse(reeve_lift_text(record.outcome.val.ok)));
}

static exports_wit_update_effect_t lower_effect(reeve_effect effect) {
    return (exports_wit_update_effect_t){
        .kind = reeve_lower_text(effect.kind),
        .request = reeve_lower_text(reeve_json_print(effect.request)),
        .timeout = {effect.timeout != 0, effect.timeout},
    };
}

static uint8_t stance_tag(reeve_verdict verdict) {
    switch (verdict) {
    case REEVE_ABSTAIN: return EXPORTS_WIT_UPDATE_STANCE_ABSTAIN;
    case REEVE_TAKE_PART: return EXPORTS_WIT_UPDATE_STANCE_TAKE_PART;
    case REEVE_CLAIM: return EXPORTS_WIT_UPDATE_STANCE_CLAIM;
    case REEVE_DEFER: return EXPORTS_WIT_UPDATE_STANCE_DEFER;
    default: reeve_abort("reeve_assess must answer REEVE_ABSTAIN, REEVE_TAKE_PART, REEVE_CLAIM or REEVE_DEFER");
    }
}

static uint8_t progress_tag(reeve_verdict verdict) {
    switch (verdict) {
    case REEVE_DONE: return EXPORTS_WIT_UPDATE_PROGRESS_DONE;
    case REEVE_PENDING: return EXPORTS_WIT_UPDATE_PROGRESS_PENDING;
    case REEVE_FAILED: return EXPORTS_WIT_UPDATE_PROGRESS_FAILED;
    default: reeve_abort("reeve_handle must answer REEVE_DONE, REEVE_PENDING or REEVE_FAILED");
    }
}

void exports_wit_update_assess(wit_types_context_t *context, exports_wit_update_disruption_t *record,
                               bindings_string_t *checkpoint, exports_wit_update_assessment_t *assessment) {
    reeve_begin(context);
    reeve_disruption disruption = lift_disruption(context, record);
    reeve_answer answer = reeve_assess(&disruption, reeve_lift_text(*checkpoint));
    assessment->stance.tag = stance_tag(answer.verdict);
    LOWER_LIST(assessment->stance.val.claim, answer.claims, reeve_lower_text);
    assessment->notes = reeve_lower_notes(&answer);
}

void exports_wit_update_handle(wit_types_context_t *context, exports_wit_update_disruption_t *record,
                               exports_wit_update_list_effect_result_t *records, exports_wit_update_step_t *step) {
    reeve_begin(context);
    reeve_disruption disruption = lift_disruption(context, record);
    reeve_results results = {0};
    LIFT_LIST(results, *records, lift_result);
    reeve_answer answer = reeve_handle(&disruption, results);
    if (answer.effects.count && answer.verdict != REEVE_PENDING) reeve_abort("only REEVE_PENDING runs effects");
    step->progress.tag = progress_tag(answer.verdict);
    LOWER_LIST(step->progress.val.pending, answer.effects, lower_effect);
    step->notes = reeve_lower_notes(&answer);
}
