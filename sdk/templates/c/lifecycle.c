// Labels each machine with its address before it serves, and says why it has left.

#include "reeve.h"

static const char *label = "address";

const reeve_manifest reeve_policy = {
    .description = "The POLICY_NAME policy",
    .settings = (const reeve_setting[]){{"label", .text = &label}, {0}},
};

reeve_answer reeve_arrive(const reeve_lifecycle_event *event, reeve_results results) {
    if (results.count == 0) return reeve_run(reeve_set_label(label, event->machine.ip), "labelling");
    if (results.items[0].error) return (reeve_answer){REEVE_FAILED, .message = results.items[0].error};
    return (reeve_answer){.verdict = REEVE_DONE};
}

reeve_answer reeve_depart(const reeve_lifecycle_event *event, reeve_results results) {
    (void)results;
    return (reeve_answer){REEVE_DONE, .message = reeve_format("%s has left: %s", event->machine.id, event->reason)};
}
