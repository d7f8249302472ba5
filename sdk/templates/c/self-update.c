// Has the machines that are labelled as canaries go first.

#include "reeve.h"

static const char *label = "canary";

const reeve_manifest reeve_policy = {
    .description = "The POLICY_NAME policy",
    .settings = (const reeve_setting[]){{"label", .text = &label}, {0}},
};

static bool is_canary(const reeve_machine *machine) {
    return reeve_equal(reeve_label(machine->labels, label), "true") && !machine->leader;
}

reeve_answer reeve_self_update(const reeve_fleet *fleet, reeve_ordering *proposal) {
    (void)fleet;
    reeve_machines queue = {0};
    REEVE_EACH(machine, proposal->queue) {
        if (is_canary(*machine)) REEVE_PUSH(queue, *machine);
    }
    if (queue.count == 0) return (reeve_answer){.verdict = REEVE_KEEP};
    REEVE_EACH(machine, proposal->queue) {
        if (!is_canary(*machine)) REEVE_PUSH(queue, *machine);
    }
    proposal->queue = queue;
    return (reeve_answer){REEVE_AMEND, .message = "canaries go first"};
}
