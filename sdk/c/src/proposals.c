// The `self-update`, `lifetime` and `autoscale` interfaces.

#include "internal.h"

// A policy defines only some of these, and its component exports only those.
#pragma weak reeve_self_update
#pragma weak reeve_lifetime
#pragma weak reeve_autoscale

// The three interfaces number their verdicts alike.
static uint8_t verdict_tag(const char *function, reeve_verdict verdict) {
    switch (verdict) {
    case REEVE_KEEP: return EXPORTS_WIT_LIFETIME_VERDICT_KEEP;
    case REEVE_AMEND: return EXPORTS_WIT_LIFETIME_VERDICT_AMEND;
    case REEVE_PENDING: return EXPORTS_WIT_LIFETIME_VERDICT_PENDING;
    default: reeve_abort("%s must answer REEVE_KEEP, REEVE_AMEND or REEVE_PENDING", function);
    }
}

static reeve_machines lift_positions(const reeve_fleet *fleet, bindings_list_u32_t positions) {
    reeve_machines machines = {0};
    for (size_t at = 0; at < positions.len; at++) REEVE_PUSH(machines, &fleet->machines.items[positions.ptr[at]]);
    return machines;
}

static bindings_list_u32_t lower_positions(const reeve_fleet *fleet, reeve_machines machines) {
    bindings_list_u32_t positions = {reeve_allocate(machines.count, sizeof(uint32_t)), machines.count};
    for (size_t at = 0; at < machines.count; at++) {
        uintptr_t offset = (uintptr_t)machines.items[at] - (uintptr_t)fleet->machines.items;
        positions.ptr[at] = (uint32_t)(offset / sizeof(reeve_machine));
        if (positions.ptr[at] >= fleet->machines.count) reeve_abort("a proposal must point into fleet->machines");
    }
    return positions;
}

void exports_wit_self_update_order(wit_types_context_t *context, wit_types_fleet_t *record,
                                   exports_wit_self_update_ordering_t *given, exports_wit_self_update_answer_t *out) {
    reeve_begin(context);
    reeve_fleet fleet = reeve_lift_fleet(context, record);
    reeve_ordering proposal = {
        .queue = lift_positions(&fleet, given->queue),
        .own_machine = given->own_machine,
        .successor = LIFT_OPTIONAL_TEXT(given->successor),
        .attributes = LIFT_LABELS(given->attributes),
    };
    reeve_answer answer = reeve_self_update(&fleet, &proposal);
    out->verdict.tag = verdict_tag("reeve_self_update", answer.verdict);
    out->notes = reeve_lower_notes(&answer);

    exports_wit_self_update_ordering_t *amended = &out->verdict.val.amend;
    amended->queue = lower_positions(&fleet, proposal.queue);
    amended->own_machine = (exports_wit_self_update_own_machine_t)proposal.own_machine;
    amended->successor = (bindings_option_string_t){proposal.successor != NULL, reeve_lower_text(proposal.successor)};
    LOWER_LIST(amended->attributes, proposal.attributes, reeve_lower_pair);
}

void exports_wit_lifetime_expire(wit_types_context_t *context, wit_types_fleet_t *record,
                                 exports_wit_lifetime_expiry_t *given, exports_wit_lifetime_answer_t *out) {
    reeve_begin(context);
    reeve_fleet fleet = reeve_lift_fleet(context, record);
    reeve_expiry proposal = {
        .overdue = lift_positions(&fleet, given->overdue),
        .rotate = reeve_lift_texts(given->rotate),
        .attributes = LIFT_LABELS(given->attributes),
    };
    reeve_answer answer = reeve_lifetime(&fleet, &proposal);
    out->verdict.tag = verdict_tag("reeve_lifetime", answer.verdict);
    out->notes = reeve_lower_notes(&answer);

    exports_wit_lifetime_expiry_t *amended = &out->verdict.val.amend;
    amended->overdue = lower_positions(&fleet, proposal.overdue);
    LOWER_LIST(amended->rotate, proposal.rotate, reeve_lower_text);
    LOWER_LIST(amended->attributes, proposal.attributes, reeve_lower_pair);
}

static reeve_unplaceable lift_unplaceable(exports_wit_autoscale_unplaceable_t record) {
    return (reeve_unplaceable){reeve_lift_text(record.task), reeve_lift_text(record.reason)};
}

static exports_wit_autoscale_unplaceable_t lower_unplaceable(reeve_unplaceable item) {
    return (exports_wit_autoscale_unplaceable_t){reeve_lower_text(item.task), reeve_lower_text(item.reason)};
}

static reeve_scaling lift_scaling(const exports_wit_autoscale_scaling_t *given, uint32_t present) {
    reeve_scaling proposal = {
        .present = present,
        .target = given->target,
        .launch = reeve_lift_texts(given->launch),
        .activate = reeve_lift_texts(given->activate),
        .park = reeve_lift_texts(given->park),
        .terminate = reeve_lift_texts(given->terminate),
        .parking = given->parking.is_some ? REEVE_PARK_BY_DRAIN : REEVE_NO_PARKING,
        .claimed = reeve_lift_texts(given->claimed),
        .attributes = LIFT_LABELS(given->attributes),
    };
    if (given->parking.is_some && given->parking.val.tag == EXPORTS_WIT_AUTOSCALE_PARKING_LABEL) {
        const exports_wit_autoscale_parking_label_t *label = &given->parking.val.val.label;
        proposal.parking = REEVE_PARK_BY_LABEL;
        proposal.parking_label.key = reeve_lift_text(label->key);
        proposal.parking_label.active = reeve_lift_text(label->active);
        proposal.parking_label.parked = reeve_lift_text(label->parked);
    }
    LIFT_LIST(proposal.unplaceable, given->unplaceable, lift_unplaceable);
    return proposal;
}

static exports_wit_autoscale_scaling_t lower_scaling(const reeve_scaling *proposal) {
    bool by_label = proposal->parking == REEVE_PARK_BY_LABEL;
    exports_wit_autoscale_scaling_t amended = {
        .target = proposal->target,
        .parking.is_some = proposal->parking != REEVE_NO_PARKING,
        .parking.val.tag = by_label ? EXPORTS_WIT_AUTOSCALE_PARKING_LABEL : EXPORTS_WIT_AUTOSCALE_PARKING_DRAIN,
        .parking.val.val.label.key = reeve_lower_text(proposal->parking_label.key),
        .parking.val.val.label.active = reeve_lower_text(proposal->parking_label.active),
        .parking.val.val.label.parked = reeve_lower_text(proposal->parking_label.parked),
    };
    LOWER_LIST(amended.launch, proposal->launch, reeve_lower_text);
    LOWER_LIST(amended.activate, proposal->activate, reeve_lower_text);
    LOWER_LIST(amended.park, proposal->park, reeve_lower_text);
    LOWER_LIST(amended.terminate, proposal->terminate, reeve_lower_text);
    LOWER_LIST(amended.claimed, proposal->claimed, reeve_lower_text);
    LOWER_LIST(amended.unplaceable, proposal->unplaceable, lower_unplaceable);
    LOWER_LIST(amended.attributes, proposal->attributes, reeve_lower_pair);
    return amended;
}

void exports_wit_autoscale_scale(wit_types_context_t *context, wit_types_fleet_t *record,
                                 exports_wit_autoscale_scaling_t *given, exports_wit_autoscale_answer_t *out) {
    reeve_begin(context);
    reeve_fleet fleet = reeve_lift_fleet(context, record);
    reeve_scaling proposal = lift_scaling(given, context->group.target);
    reeve_answer answer = reeve_autoscale(&fleet, &proposal);
    out->verdict.tag = verdict_tag("reeve_autoscale", answer.verdict);
    out->verdict.val.amend = lower_scaling(&proposal);
    out->notes = reeve_lower_notes(&answer);
}
