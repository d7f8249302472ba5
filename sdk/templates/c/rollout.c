// Promotes a canary whose signal `errors` is low, and undoes one whose signal is high.

#include "reeve.h"

static double max = 0.01;

const reeve_manifest reeve_policy = {
    .description = "The POLICY_NAME policy",
    .scope = REEVE_NAMED,
    .signals = (const char *const[]){"errors", NULL},
    .settings = (const reeve_setting[]){{"max", .number = &max}, {0}},
};

reeve_answer reeve_judge(const reeve_canaries *canaries) {
    const reeve_signal *errors = reeve_find_signal(&canaries->context, "errors");
    if (!errors->has_value || errors->error) return (reeve_answer){REEVE_HOLD, .message = "the errors are not known"};
    if (errors->value > max) return (reeve_answer){REEVE_ABORT, .message = "too many errors"};
    return (reeve_answer){REEVE_PROMOTE, .message = "few errors"};
}
