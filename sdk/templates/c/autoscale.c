// Keeps the target at or above `floor`.

#include "reeve.h"

static int64_t lowest = 2;

static const char *validate(void) {
    return lowest < 0 || lowest > UINT32_MAX ? "floor: it must be a number of machines" : NULL;
}

const reeve_manifest reeve_policy = {
    .description = "The POLICY_NAME policy",
    .settings = (const reeve_setting[]){{"floor", .integer = &lowest}, {0}},
    .validate = validate,
};

reeve_answer reeve_autoscale(const reeve_fleet *fleet, reeve_scaling *proposal) {
    (void)fleet;
    if (proposal->target >= lowest) return (reeve_answer){.verdict = REEVE_KEEP};
    reeve_cancel_removals(proposal);
    proposal->target = (uint32_t)lowest;
    return (reeve_answer){REEVE_AMEND, .message = reeve_format("the floor is %u", proposal->target)};
}
