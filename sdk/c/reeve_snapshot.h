// What a policy is shown. `wit/types.wit` and `wit/update.wit` document each field.
//
// Text is UTF-8 and ends with NUL. Optional text and records are NULL when absent.
#ifndef REEVE_SNAPSHOT_H
#define REEVE_SNAPSHOT_H

#include <stdint.h>

#include "reeve_json.h"

// Milliseconds since 1970.
typedef uint64_t reeve_timestamp;
// Milliseconds.
typedef uint64_t reeve_duration;

#define REEVE_SECOND ((reeve_duration)1000)
#define REEVE_MINUTE (60 * REEVE_SECOND)
#define REEVE_HOUR (60 * REEVE_MINUTE)
#define REEVE_DAY (24 * REEVE_HOUR)

// All zeros is an empty list. `REEVE_PUSH` adds to one.
#define REEVE_LIST(type) \
    struct {             \
        type *items;     \
        size_t count;    \
        size_t capacity; \
    }

typedef struct {
    const char *key;
    const char *value;
} reeve_pair;

typedef REEVE_LIST(const char *) reeve_texts;
typedef REEVE_LIST(reeve_pair) reeve_labels;

typedef struct {
    const char *name, *backend, *revision;
    uint32_t target, min;
    bool has_max;
    uint32_t max;
    // Counts.
    uint32_t machines, ready;
    reeve_labels attributes;
} reeve_group;

typedef struct {
    const char *name;
    bool has_value;
    double value;
    // The time since the value was read.
    reeve_duration age;
    const char *error;
} reeve_signal;

// What every call is told.
typedef struct {
    reeve_timestamp now;
    reeve_group group;
    REEVE_LIST(reeve_signal) signals;
    // What the policy last asked to have remembered, or NULL.
    const reeve_json *state;
    reeve_labels attributes;
} reeve_context;

typedef struct {
    const char *kind;
    uint64_t count;
} reeve_generic_resource;

typedef struct {
    uint64_t nano_cpus;
    // In bytes.
    uint64_t memory;
    REEVE_LIST(reeve_generic_resource) generic;
} reeve_resources;

typedef struct {
    const char *os, *architecture;
} reeve_platform;

typedef struct {
    const char *id, *service;
    bool global;
    reeve_timestamp created_at;
    reeve_resources reservations;
    reeve_texts constraints;
    REEVE_LIST(reeve_platform) platforms;
    // 0 means no limit.
    uint32_t max_per_node;
    reeve_texts host_ports;
    reeve_labels labels;
    const char *message;
    reeve_labels attributes;
} reeve_task;

typedef REEVE_LIST(reeve_task) reeve_tasks;

// A machine as a member of a Swarm.
typedef struct {
    const char *id, *hostname, *role, *availability;
    reeve_platform platform;
    reeve_resources capacity;
    reeve_labels labels, engine_labels;
    reeve_tasks tasks;
    // The sure sign that it has no work.
    bool idle;
    reeve_timestamp idle_since;
    reeve_labels attributes;
} reeve_node;

typedef struct {
    // Unless it is, nothing is known of nodes and tasks.
    bool fresh;
    const char *role;
    reeve_labels labels;
    reeve_tasks pending;
    reeve_labels attributes;
} reeve_swarm;

typedef struct {
    const char *id;
    reeve_timestamp launched_at;
    reeve_duration age;
    const char *state, *revision;
    // Optional. `reason` says why it is due or being disrupted.
    const char *member, *machine_type, *reason;
    // A parked machine is ready too.
    bool ready, outdated, is_protected, leader, disrupted, unhealthy;
    const reeve_node *node;
    reeve_labels labels, attributes;
} reeve_machine;

// Pointers into a fleet's `machines`.
typedef REEVE_LIST(const reeve_machine *) reeve_machines;

typedef struct {
    const char *name;
    const reeve_resources *capacity;
    reeve_platform platform;
    bool backing_off;
    reeve_labels attributes;
} reeve_machine_type;

typedef struct {
    const char *id;
    // The machine it runs on, if that is in this group.
    const reeve_machine *machine;
    bool leader, eligible;
    reeve_labels attributes;
} reeve_host;

typedef struct {
    reeve_context context;
    // In the order in which the group acquired them.
    REEVE_LIST(const reeve_machine) machines;
    REEVE_LIST(reeve_machine_type) machine_types;
    REEVE_LIST(reeve_host) hosts;
    const reeve_swarm *swarm;
    reeve_labels attributes;
} reeve_fleet;

// The machine that is disrupted, arrives or departs.
typedef struct {
    const char *id, *revision;
    // Optional.
    const char *backend_id, *member, *machine_type, *ip;
    // 0 if it has none.
    uint16_t port;
    reeve_timestamp launched_at;
    bool ready;
    reeve_labels labels;
    const reeve_node *node;
    reeve_labels attributes;
} reeve_subject;

typedef struct {
    // Such as `env.RELEASE`.
    const char *field;
    const reeve_json *before, *after;
} reeve_change;

typedef struct {
    reeve_context context;
    const char *id, *reason;
    reeve_timestamp started_at;
    reeve_subject machine;
    REEVE_LIST(reeve_change) changes;
    bool in_place;
    // Optional.
    const char *successor;
    reeve_labels attributes;
} reeve_disruption;

// One machine's arrival or departure.
typedef struct {
    reeve_context context;
    const char *id;
    // Why a machine departs. NULL for an arrival.
    const char *reason;
    reeve_timestamp started_at;
    reeve_subject machine;
} reeve_lifecycle_event;

// How a signal is measured. `window` is how far back its query looks.
typedef struct {
    const char *signal;
    reeve_duration interval, window;
} reeve_sampling;

// A rollout whose canaries are all verified.
typedef struct {
    reeve_context context;
    const char *previous_revision;
    reeve_timestamp started_at;
    // Their ids.
    reeve_texts machines;
    REEVE_LIST(reeve_sampling) sampling;
} reeve_canaries;

#endif
