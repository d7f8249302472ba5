// From the generated types that all kinds share to the SDK's.

#include <string.h>

#include "internal.h"

const char *reeve_lift_text(bindings_string_t text) {
    return memcpy(reeve_allocate(text.len + 1, 1), text.ptr, text.len);
}

static reeve_pair lift_pair(wit_types_pair_t record) {
    return (reeve_pair){reeve_lift_text(record.key), reeve_lift_text(record.value)};
}

reeve_labels reeve_lift_labels(const wit_types_pair_t *pairs, size_t count) {
    reeve_labels labels = {0};
    for (size_t at = 0; at < count; at++) REEVE_PUSH(labels, lift_pair(pairs[at]));
    return labels;
}

reeve_texts reeve_lift_texts(bindings_list_string_t records) {
    reeve_texts texts = {0};
    LIFT_LIST(texts, records, reeve_lift_text);
    return texts;
}

static reeve_signal lift_signal(wit_types_signal_t record) {
    return (reeve_signal){
        .name = reeve_lift_text(record.name),
        .has_value = record.value.is_some,
        .value = record.value.is_some ? record.value.val : 0,
        .age = record.age,
        .error = LIFT_OPTIONAL_TEXT(record.error),
    };
}

reeve_context reeve_lift_context(const wit_types_context_t *record) {
    const wit_types_group_t *group = &record->group;
    const reeve_json *state = reeve_json_parse(LIFT_OPTIONAL_TEXT(record->state));
    reeve_context context = {
        .now = record->now,
        .group.name = reeve_lift_text(group->name),
        .group.backend = reeve_lift_text(group->backend),
        .group.revision = reeve_lift_text(group->revision),
        .group.target = group->target,
        .group.min = group->min,
        .group.has_max = group->max.is_some,
        .group.max = group->max.is_some ? group->max.val : 0,
        .group.machines = group->machines,
        .group.ready = group->ready,
        .group.attributes = LIFT_LABELS(group->attributes),
        .state = reeve_json_type_of(state) == REEVE_JSON_NULL ? NULL : state,
        .attributes = LIFT_LABELS(record->attributes),
    };
    LIFT_LIST(context.signals, record->signals, lift_signal);
    return context;
}

static reeve_generic_resource lift_generic(wit_types_generic_resource_t record) {
    return (reeve_generic_resource){reeve_lift_text(record.kind), record.count};
}

static reeve_resources lift_resources(wit_types_resources_t record) {
    reeve_resources resources = {.nano_cpus = record.nano_cpus, .memory = record.memory};
    LIFT_LIST(resources.generic, record.generic, lift_generic);
    return resources;
}

static reeve_platform lift_platform(wit_types_platform_t record) {
    return (reeve_platform){reeve_lift_text(record.os), reeve_lift_text(record.architecture)};
}

static reeve_task lift_task(wit_types_task_t record) {
    reeve_task task = {
        .id = reeve_lift_text(record.id),
        .service = reeve_lift_text(record.service),
        .global = record.global,
        .created_at = record.created_at,
        .reservations = lift_resources(record.reservations),
        .constraints = reeve_lift_texts(record.constraints),
        .max_per_node = record.max_per_node.is_some ? record.max_per_node.val : 0,
        .host_ports = reeve_lift_texts(record.host_ports),
        .labels = LIFT_LABELS(record.labels),
        .message = reeve_lift_text(record.message),
        .attributes = LIFT_LABELS(record.attributes),
    };
    LIFT_LIST(task.platforms, record.platforms, lift_platform);
    return task;
}

const reeve_node *reeve_lift_node(const wit_types_node_t *record) {
    reeve_node *node;
    *NEW(node) = (reeve_node){
        .id = reeve_lift_text(record->id),
        .hostname = reeve_lift_text(record->hostname),
        .role = reeve_lift_text(record->role),
        .availability = reeve_lift_text(record->availability),
        .platform = lift_platform(record->platform),
        .capacity = lift_resources(record->capacity),
        .labels = LIFT_LABELS(record->labels),
        .engine_labels = LIFT_LABELS(record->engine_labels),
        .idle = record->idle_since.is_some,
        .idle_since = record->idle_since.is_some ? record->idle_since.val : 0,
        .attributes = LIFT_LABELS(record->attributes),
    };
    LIFT_LIST(node->tasks, record->tasks, lift_task);
    return node;
}

static reeve_machine_type lift_machine_type(wit_types_machine_type_t record) {
    reeve_resources *capacity = NULL;
    if (record.capacity.is_some) *NEW(capacity) = lift_resources(record.capacity.val);
    return (reeve_machine_type){
        .name = reeve_lift_text(record.name),
        .capacity = capacity,
        .platform = lift_platform(record.platform),
        .backing_off = !record.available,
        .attributes = LIFT_LABELS(record.attributes),
    };
}

static const reeve_swarm *lift_swarm(const wit_types_swarm_t *record) {
    reeve_swarm *swarm;
    *NEW(swarm) = (reeve_swarm){
        .fresh = record->fresh,
        .role = reeve_lift_text(record->role),
        .labels = LIFT_LABELS(record->labels),
        .attributes = LIFT_LABELS(record->attributes),
    };
    LIFT_LIST(swarm->pending, record->pending, lift_task);
    return swarm;
}

// Its capacity is 0, so that pushing to it copies it and leaves its neighbours alone.
static reeve_labels spanned(reeve_labels all, wit_types_span_t span) {
    return span.start == span.end ? (reeve_labels){0} : (reeve_labels){all.items + span.start, span.end - span.start, 0};
}

static const char *optional_word(reeve_texts words, uint32_t index) {
    return *words.items[index] ? words.items[index] : NULL;
}

static void lift_machines(reeve_fleet *fleet, const wit_types_fleet_t *record) {
    reeve_timestamp now = fleet->context.now;
    reeve_texts words = reeve_lift_texts(record->words);
    reeve_labels pairs = LIFT_LABELS(record->pairs), indexed = {0};
    for (size_t at = 0; at < record->pair_indexes.len; at++) {
        REEVE_PUSH(indexed, pairs.items[record->pair_indexes.ptr[at]]);
    }
    reeve_machine *storage = reeve_allocate(record->machines.len, sizeof *storage);
    fleet->machines.items = storage;
    fleet->machines.count = record->machines.len;
    for (size_t at = 0; at < record->machines.len; at++) {
        const wit_types_machine_t *machine = &record->machines.ptr[at];
        const char *state = words.items[machine->state];
        bindings_string_t id = {record->ids.ptr + machine->id.start, machine->id.end - machine->id.start};
        storage[at] = (reeve_machine){
            .id = reeve_lift_text(id),
            .launched_at = machine->launched_at,
            .age = now > machine->launched_at ? now - machine->launched_at : 0,
            .state = state,
            .revision = words.items[machine->revision],
            .member = optional_word(words, machine->member),
            .machine_type = optional_word(words, machine->machine_type),
            .reason = optional_word(words, machine->reason),
            .ready = reeve_equal(state, "ready") || reeve_equal(state, "parked"),
            .outdated = machine->traits & WIT_TYPES_TRAITS_OUTDATED,
            .is_protected = machine->traits & WIT_TYPES_TRAITS_PROTECTED,
            .leader = machine->traits & WIT_TYPES_TRAITS_LEADER,
            .disrupted = machine->traits & WIT_TYPES_TRAITS_DISRUPTED,
            .unhealthy = machine->traits & WIT_TYPES_TRAITS_UNHEALTHY,
            .node = machine->node.is_some ? reeve_lift_node(&record->nodes.ptr[machine->node.val]) : NULL,
            .labels = spanned(indexed, machine->labels),
            .attributes = spanned(indexed, machine->attributes),
        };
    }
}

reeve_fleet reeve_lift_fleet(const wit_types_context_t *context, const wit_types_fleet_t *record) {
    reeve_fleet fleet = {
        .context = reeve_lift_context(context),
        .swarm = record->swarm.is_some ? lift_swarm(&record->swarm.val) : NULL,
        .attributes = LIFT_LABELS(record->attributes),
    };
    lift_machines(&fleet, record);
    LIFT_LIST(fleet.machine_types, record->machine_types, lift_machine_type);
    for (size_t at = 0; at < record->hosts.len; at++) {
        const wit_types_host_t *host = &record->hosts.ptr[at];
        reeve_host lifted = {
            .id = reeve_lift_text(host->id),
            .machine = host->machine.is_some ? &fleet.machines.items[host->machine.val] : NULL,
            .leader = host->leader,
            .eligible = host->eligible,
            .attributes = LIFT_LABELS(host->attributes),
        };
        REEVE_PUSH(fleet.hosts, lifted);
    }
    return fleet;
}
