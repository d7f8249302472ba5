// Write Reeve policies in C or C++.
//
// A policy defines `reeve_policy`, and one function for each thing that it decides. Every call runs
// in a fresh instance: globals start anew, and nothing needs to be freed.
#ifndef REEVE_H
#define REEVE_H

#include "reeve_snapshot.h"

#ifdef __cplusplus
extern "C" {
#endif

// ---- Text and lists

// Whether two texts are the same. Either may be NULL.
bool reeve_equal(const char *one, const char *other);
__attribute__((format(printf, 1, 2))) const char *reeve_format(const char *format, ...);
// Ends the call as a trap, with this message.
__attribute__((format(printf, 1, 2), noreturn)) void reeve_abort(const char *format, ...);

// These give NULL if there is no such label or signal.
const char *reeve_label(reeve_labels labels, const char *key);
const reeve_signal *reeve_find_signal(const reeve_context *context, const char *name);

// REEVE_EACH(host, fleet->hosts) { ... } visits a pointer to each item.
#define REEVE_EACH(item, list) \
    for (__typeof__(*(list).items) *item = (list).items; (size_t)(item - (list).items) < (list).count; item++)

// REEVE_PUSH(proposal->rotate, machine->id) adds an item. It evaluates the list more than once.
#define REEVE_PUSH(list, ...)                                                                              \
    do {                                                                                                   \
        (list).items = (__typeof__((list).items))reeve_make_room((list).items, (list).count,               \
                                                                 &(list).capacity, sizeof *(list).items);  \
        (list).items[(list).count] = (__VA_ARGS__);                                                        \
        (list).count++;                                                                                    \
    } while (0)
void *reeve_make_room(void *items, size_t count, size_t *capacity, size_t size);

// ---- The manifest and settings

// A key, and the variable that gets its value: set one of the pointers. The variable's own value
// is the default.
typedef struct {
    const char *key;
    bool required;
    const char **text;
    int64_t *integer;
    double *number;
    bool *boolean;
    // Written as "500ms", "90s", "1h30m" or "7d".
    reeve_duration *duration;
    reeve_texts *texts;
    const reeve_json **json;
} reeve_setting;

typedef enum { REEVE_BLOCK, REEVE_IGNORE } reeve_on_failure;
typedef enum { REEVE_ALL, REEVE_NAMED } reeve_scope;

// A sidecar file can override these. `wit/policy.wit` documents each.
typedef struct {
    const char *version, *description;
    int32_t priority;
    bool serial;
    // 0 means the host's default.
    reeve_duration timeout;
    reeve_on_failure on_failure;
    reeve_scope scope;
    // Each ends with NULL.
    const char *const *grants, *const *signals;
    reeve_labels attributes;
    // Ends with {0}. Any other key is refused.
    const reeve_setting *settings;
    // Checks the variables once they are set. Returns NULL, or a message with the key and the fix.
    const char *(*validate)(void);
} reeve_manifest;

extern const reeve_manifest reeve_policy;

// ---- Answers

typedef enum {
    // Self-update, lifetime and autoscale. REEVE_AMEND takes the proposal as the function left it.
    REEVE_KEEP = 1,
    REEVE_AMEND,
    // Those three, and the next.
    REEVE_PENDING,
    // `reeve_handle`, `reeve_arrive` and `reeve_depart`.
    REEVE_DONE,
    REEVE_FAILED,
    // `reeve_assess`.
    REEVE_ABSTAIN,
    REEVE_TAKE_PART,
    REEVE_CLAIM,
    REEVE_DEFER,
    // `reeve_judge`.
    REEVE_HOLD,
    REEVE_PROMOTE,
    REEVE_ABORT,
} reeve_verdict;

// Something for the host to do. It runs at least once, and may arrive late. The host fills in
// {{reeve.NAME}} placeholders. `wit/update.wit` lists the keys that can be added to `request`.
typedef struct {
    const char *kind;
    reeve_json *request;
    // 0 means the host's default.
    reeve_duration timeout;
} reeve_effect;

// `command` ends with NULL. It needs the operator's grant.
reeve_effect reeve_exec(const char *const *command);
// A POST of `json`, or a GET if that is NULL. It needs the operator's grant.
reeve_effect reeve_http(const char *url, const reeve_json *json);
// Removes the label if `value` is NULL.
reeve_effect reeve_set_label(const char *key, const char *value);
reeve_effect reeve_cordon(void);
reeve_effect reeve_drain(void);

// Such as (reeve_answer){REEVE_PENDING, .message = "busy", .wake_after = REEVE_MINUTE}.
typedef struct {
    reeve_verdict verdict;
    // The reason, which `reeve status` and `reeve explain` show.
    const char *message;
    // A state for the host to store. NULL keeps the present one; reeve_json_null() clears it.
    const reeve_json *state;
    // Call again after this long, unless it is 0.
    reeve_duration wake_after;
    // With REEVE_CLAIM: the changed fields that the handler can apply in place.
    reeve_texts claims;
    // With REEVE_PENDING from `reeve_handle`: run in order. An error skips those after it.
    REEVE_LIST(reeve_effect) effects;
    reeve_labels attributes;
} reeve_answer;

// A pending answer that runs one effect.
reeve_answer reeve_run(reeve_effect effect, const char *message);

// ---- Update handlers

// What came of an effect. An exit code of 1 and a status of 500 are both output.
typedef struct {
    const char *kind;
    // Why there is no output, or NULL.
    const char *error;
    // `exec`. The code is -1 for anything else.
    int exit_code;
    const char *standard_output, *standard_error;
    // `http`. Header names are in lower case.
    int status;
    reeve_labels headers;
    const char *body;
    // The whole output.
    const reeve_json *output;
} reeve_result;

typedef REEVE_LIST(reeve_result) reeve_results;

// Says what part the handler has. Without this it takes part in every disruption.
reeve_answer reeve_assess(const reeve_disruption *disruption, const char *checkpoint);
// Takes the handler's turn. It gets one result for each effect of its last answer.
reeve_answer reeve_handle(const reeve_disruption *disruption, reeve_results results);

// ---- Lifecycle and rollout

// Acts when a machine is ready, before it serves. It answers as `reeve_handle` does.
reeve_answer reeve_arrive(const reeve_lifecycle_event *event, reeve_results results);
// Acts for each machine whose arrival began, before it is stopped or after it is lost.
reeve_answer reeve_depart(const reeve_lifecycle_event *event, reeve_results results);
// Decides whether a rollout goes on past its canaries.
reeve_answer reeve_judge(const reeve_canaries *canaries);

// ---- Self-update

typedef enum { REEVE_HAND_OVER, REEVE_WAIT, REEVE_EXEMPT } reeve_own_machine;

typedef struct {
    // First to go first. A machine that is left out waits.
    reeve_machines queue;
    reeve_own_machine own_machine;
    // The id of the host that should lead next, or NULL.
    const char *successor;
    reeve_labels attributes;
} reeve_ordering;

// Decides the order of disruptions, and what becomes of the leader's own machine.
reeve_answer reeve_self_update(const reeve_fleet *fleet, reeve_ordering *proposal);

// ---- Lifetime

typedef struct {
    reeve_machines overdue;
    // Ids of the machines to replace now.
    reeve_texts rotate;
    reeve_labels attributes;
} reeve_expiry;

// Decides which machines have lived long enough.
reeve_answer reeve_lifetime(const reeve_fleet *fleet, reeve_expiry *proposal);

// ---- Autoscale

typedef enum { REEVE_NO_PARKING, REEVE_PARK_BY_LABEL, REEVE_PARK_BY_DRAIN } reeve_parking;

typedef struct {
    const char *task, *reason;
} reeve_unplaceable;

typedef struct {
    // The group's target before any policy was asked.
    uint32_t present;
    uint32_t target;
    // Names of types.
    reeve_texts launch;
    // Ids of machines.
    reeve_texts activate, park, terminate;
    reeve_parking parking;
    struct {
        const char *key, *active, *parked;
    } parking_label;
    // Ids of tasks.
    reeve_texts claimed;
    REEVE_LIST(reeve_unplaceable) unplaceable;
    reeve_labels attributes;
} reeve_scaling;

// Whether it lowers the target or terminates a machine. Parking is not shrinking.
bool reeve_shrinks(const reeve_scaling *proposal);
// Whether it raises the target or launches a machine.
bool reeve_grows(const reeve_scaling *proposal);
// Lets every machine stay. Launches go ahead.
void reeve_cancel_removals(reeve_scaling *proposal);

// Decides how many machines a group has, of which type, and which are parked.
reeve_answer reeve_autoscale(const reeve_fleet *fleet, reeve_scaling *proposal);

#ifdef __cplusplus
}
#endif

#endif
