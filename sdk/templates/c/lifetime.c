// Replaces machines that are older than `max_age`, one at a time.

#include "reeve.h"

static reeve_duration max_age = 30 * REEVE_DAY;

const reeve_manifest reeve_policy = {
    .description = "The POLICY_NAME policy",
    .settings = (const reeve_setting[]){{"max_age", .duration = &max_age}, {0}},
};

reeve_answer reeve_lifetime(const reeve_fleet *fleet, reeve_expiry *proposal) {
    const reeve_machine *oldest = NULL;
    reeve_duration next_expiry = 0;
    size_t overdue = 0;
    bool steady = true;
    REEVE_EACH(machine, fleet->machines) {
        steady = steady && machine->ready && !machine->disrupted;
        if (machine->age < max_age) {
            if (!next_expiry || max_age - machine->age < next_expiry) next_expiry = max_age - machine->age;
            continue;
        }
        overdue++;
        REEVE_PUSH(proposal->overdue, machine);
        if (!machine->is_protected && (!oldest || machine->age > oldest->age)) oldest = machine;
    }
    if (overdue == 0) return (reeve_answer){REEVE_KEEP, .wake_after = next_expiry};
    if (oldest && steady) REEVE_PUSH(proposal->rotate, oldest->id);
    return (reeve_answer){REEVE_AMEND, .message = reeve_format("%zu overdue", overdue), .wake_after = next_expiry};
}
