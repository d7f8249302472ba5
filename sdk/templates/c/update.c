// Labels each machine with the reason for which it is leaving.

#include "reeve.h"

static const char *label = "leaving";

const reeve_manifest reeve_policy = {
    .description = "The POLICY_NAME policy",
    .settings = (const reeve_setting[]){{"label", .text = &label}, {0}},
};

reeve_answer reeve_handle(const reeve_disruption *disruption, reeve_results results) {
    if (results.count == 0) return reeve_run(reeve_set_label(label, disruption->reason), "labelling");
    if (results.items[0].error) return (reeve_answer){REEVE_FAILED, .message = results.items[0].error};
    return (reeve_answer){.verdict = REEVE_DONE};
}
