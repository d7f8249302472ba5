// The kinds that are asked in the JSON of plain policies. `docs/plain-policy.schema.json` describes it.

#include "internal.h"

// A policy defines those that it has. The others are NULL.
#pragma weak reeve_arrive
#pragma weak reeve_depart
#pragma weak reeve_judge

#define EACH(at, list) for (size_t at = 0; at < reeve_json_count(list); at++)

static const char *text(const reeve_json *object, const char *key) {
    return reeve_json_as_text(reeve_json_get(object, key), NULL);
}

static uint64_t whole(const reeve_json *object, const char *key) {
    return (uint64_t)reeve_json_as_number(reeve_json_get(object, key), 0);
}

static bool flag(const reeve_json *object, const char *key) {
    return reeve_json_as_boolean(reeve_json_get(object, key), false);
}

// NULL for a key whose value is null.
static const reeve_json *present(const reeve_json *object, const char *key) {
    const reeve_json *value = reeve_json_get(object, key);
    return reeve_json_type_of(value) == REEVE_JSON_NULL ? NULL : value;
}

static reeve_texts texts(const reeve_json *list) {
    reeve_texts lifted = {0};
    EACH(at, list) REEVE_PUSH(lifted, reeve_json_as_text(reeve_json_at(list, at), ""));
    return lifted;
}

static reeve_context lift_context(const reeve_json *question) {
    const reeve_json *group = present(question, "group"), *signals = present(question, "signals");
    reeve_context context = {
        .now = whole(question, "now"),
        .group.name = text(group, "name"),
        .group.backend = text(group, "backend"),
        .group.revision = text(group, "revision"),
        .group.target = (uint32_t)whole(group, "target"),
        .group.min = (uint32_t)whole(group, "min"),
        .group.has_max = present(group, "max") != NULL,
        .group.max = (uint32_t)whole(group, "max"),
        .group.machines = (uint32_t)whole(group, "machines"),
        .group.ready = (uint32_t)whole(group, "ready"),
        .state = present(question, "state"),
    };
    EACH(at, signals) {
        const reeve_json *signal = reeve_json_at(signals, at), *value = present(signal, "value");
        REEVE_PUSH(context.signals, (reeve_signal){reeve_json_key_at(signals, at), value != NULL,
                                                   reeve_json_as_number(value, 0), whole(signal, "age"),
                                                   text(signal, "error")});
    }
    return context;
}

static reeve_platform lift_platform(const reeve_json *record) {
    return (reeve_platform){text(record, "os"), text(record, "architecture")};
}

static reeve_resources lift_resources(const reeve_json *record) {
    reeve_resources resources = {.nano_cpus = whole(record, "nano_cpus"), .memory = whole(record, "memory")};
    const reeve_json *generic = present(record, "generic");
    EACH(at, generic) {
        const char *kind = reeve_json_key_at(generic, at);
        REEVE_PUSH(resources.generic, (reeve_generic_resource){kind, whole(generic, kind)});
    }
    return resources;
}

static reeve_task lift_task(const reeve_json *record) {
    reeve_task task = {
        .id = text(record, "id"),
        .service = text(record, "service"),
        .global = flag(record, "global"),
        .created_at = whole(record, "created_at"),
        .reservations = lift_resources(present(record, "reservations")),
        .constraints = texts(present(record, "constraints")),
        .max_per_node = (uint32_t)whole(record, "max_per_node"),
        .host_ports = texts(present(record, "host_ports")),
        .labels = reeve_labels_of(present(record, "labels")),
        .message = text(record, "message"),
    };
    const reeve_json *platforms = present(record, "platforms");
    EACH(at, platforms) REEVE_PUSH(task.platforms, lift_platform(reeve_json_at(platforms, at)));
    return task;
}

static const reeve_node *lift_node(const reeve_json *record) {
    if (!record) return NULL;
    reeve_node *node;
    *NEW(node) = (reeve_node){
        .id = text(record, "id"),
        .hostname = text(record, "hostname"),
        .role = text(record, "role"),
        .availability = text(record, "availability"),
        .platform = lift_platform(present(record, "platform")),
        .capacity = lift_resources(present(record, "capacity")),
        .labels = reeve_labels_of(present(record, "labels")),
        .engine_labels = reeve_labels_of(present(record, "engine_labels")),
        .idle = present(record, "idle_since") != NULL,
        .idle_since = whole(record, "idle_since"),
    };
    const reeve_json *tasks = present(record, "tasks");
    EACH(at, tasks) REEVE_PUSH(node->tasks, lift_task(reeve_json_at(tasks, at)));
    return node;
}

static reeve_json *lower_answer(const reeve_answer *answer, const char *word) {
    reeve_json *lowered = reeve_json_set(reeve_json_object(), "answer", reeve_json_text(word));
    reeve_json_set(lowered, "message", reeve_json_text(answer->message ? answer->message : ""));
    reeve_json_set(lowered, "wake_after", reeve_json_number((double)answer->wake_after));
    return answer->state ? reeve_json_set(lowered, "state", answer->state) : lowered;
}

static const reeve_json *run_hook(const reeve_json *question, __typeof__(reeve_arrive) *hook) {
    const reeve_json *machine = present(question, "machine"), *given = present(question, "results");
    reeve_lifecycle_event event = {
        .context = lift_context(question),
        .id = text(question, "id"),
        .reason = text(question, "reason"),
        .started_at = whole(question, "started_at"),
        .machine.id = text(machine, "id"),
        .machine.revision = text(machine, "revision"),
        .machine.backend_id = text(machine, "backend_id"),
        .machine.member = text(machine, "member"),
        .machine.machine_type = text(machine, "machine_type"),
        .machine.ip = text(machine, "ip"),
        .machine.port = (uint16_t)whole(machine, "port"),
        .machine.launched_at = whole(machine, "launched_at"),
        .machine.ready = flag(machine, "ready"),
        .machine.labels = reeve_labels_of(present(machine, "labels")),
        .machine.node = lift_node(present(machine, "node")),
    };
    reeve_results results = {0};
    EACH(at, given) {
        const reeve_json *result = reeve_json_at(given, at);
        REEVE_PUSH(results, reeve_result_of(text(result, "kind"), text(result, "error"), result));
    }
    reeve_answer answer = hook ? hook(&event, results) : (reeve_answer){.verdict = REEVE_DONE};
    reeve_json *effects = reeve_json_array();
    REEVE_EACH(effect, answer.effects) {
        reeve_json *lowered = reeve_json_set(reeve_json_object(), effect->kind, effect->request);
        reeve_json_push(effects, reeve_json_set(lowered, "timeout", reeve_json_number((double)effect->timeout)));
    }
    switch (answer.verdict) {
    case REEVE_DONE: return reeve_json_set(lower_answer(&answer, "done"), "effects", effects);
    case REEVE_PENDING: return reeve_json_set(lower_answer(&answer, "pending"), "effects", effects);
    case REEVE_FAILED: return reeve_json_set(lower_answer(&answer, "failed"), "effects", effects);
    default: reeve_abort("reeve_arrive and reeve_depart must answer REEVE_DONE, REEVE_PENDING or REEVE_FAILED");
    }
}

static const reeve_json *judge(const reeve_json *question) {
    reeve_canaries canaries = {
        .context = lift_context(question),
        .previous_revision = text(question, "previous_revision"),
        .started_at = whole(question, "started_at"),
        .machines = texts(present(question, "canaries")),
    };
    const reeve_json *sampling = present(question, "sampling");
    EACH(at, sampling) {
        const reeve_json *one = reeve_json_at(sampling, at);
        REEVE_PUSH(canaries.sampling,
                   (reeve_sampling){reeve_json_key_at(sampling, at), whole(one, "interval"), whole(one, "window")});
    }
    reeve_answer answer = reeve_judge(&canaries);
    switch (answer.verdict) {
    case REEVE_HOLD: return lower_answer(&answer, "hold");
    case REEVE_PROMOTE: return lower_answer(&answer, "promote");
    case REEVE_ABORT: return lower_answer(&answer, "abort");
    default: reeve_abort("reeve_judge must answer REEVE_HOLD, REEVE_PROMOTE or REEVE_ABORT");
    }
}

static const reeve_json *answer_to(const reeve_json *question) {
    const char *call = text(question, "call");
    if (reeve_equal(call, "describe")) {
        reeve_json *kinds = reeve_json_array();
        if (reeve_arrive || reeve_depart) reeve_json_push(kinds, reeve_json_text("lifecycle"));
        if (reeve_judge) reeve_json_push(kinds, reeve_json_text("rollout"));
        return reeve_json_set(reeve_json_object(), "kinds", kinds);
    }
    if (reeve_equal(call, "validate")) return reeve_json_object();
    reeve_begin(&(wit_types_context_t){.settings = reeve_lower_text(reeve_json_print(present(question, "settings")))});
    if (reeve_equal(call, "judge")) return judge(question);
    return run_hook(question, reeve_equal(call, "arrive") ? reeve_arrive : reeve_depart);
}

// One text in and one out is all that the component model asks of this interface.
const bindings_string_t *reeve_plain_call(uint8_t *question, size_t length);
__attribute__((export_name("reeve:policy/plain@1.1.0#call")))
const bindings_string_t *reeve_plain_call(uint8_t *question, size_t length) {
    static bindings_string_t answer;
    const char *asked = reeve_lift_text((bindings_string_t){question, length});
    answer = reeve_lower_text(reeve_json_print(answer_to(reeve_json_parse(asked))));
    return &answer;
}
