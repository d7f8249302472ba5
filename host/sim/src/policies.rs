//! The hosts' policy source.

use std::sync::Arc;

use futures::stream::BoxStream;
use parking_lot::Mutex;
use reeve_model::Table;
use reeve_model::ids::Digest;
use reeve_model::policy::{
    Call, Called, Policy, PolicyFailure, PolicyInfo, PolicySet, PolicySource, Question,
};

use crate::world::{Listeners, World};

/// One set of policies that all hosts share.
#[derive(Default)]
pub(crate) struct Policies {
    set: Mutex<Arc<PolicySet>>,
    listeners: Mutex<Listeners<()>>,
}

impl Policies {
    pub fn replace(&self, policies: &[Arc<dyn Policy>], world: &Arc<Mutex<World>>) {
        let observed = policies.iter().map(|policy| -> Arc<dyn Policy> {
            Arc::new(ObservedPolicy { policy: policy.clone(), world: world.clone() })
        });
        *self.set.lock() = Arc::new(PolicySet::new(observed.collect()));
        self.listeners.lock().tell(&());
    }
}

impl PolicySource for Policies {
    fn current(&self) -> Arc<PolicySet> {
        self.set.lock().clone()
    }

    fn changes(&self) -> BoxStream<'static, ()> {
        self.listeners.lock().add()
    }

    fn module(&self, _: &Digest) -> Option<Arc<[u8]>> {
        None
    }
}

/// Shows the referee what handlers are told, which is how the world learns that a disruption
/// is being considered, and why.
struct ObservedPolicy {
    policy: Arc<dyn Policy>,
    world: Arc<Mutex<World>>,
}

impl Policy for ObservedPolicy {
    fn info(&self) -> &PolicyInfo {
        self.policy.info()
    }

    fn validate(&self, settings: &Table) -> Result<(), PolicyFailure> {
        self.policy.validate(settings)
    }

    fn call(&self, call: &Call) -> Called {
        match &call.question {
            Question::Assess { disruption, checkpoint } => {
                self.world.lock().record_handler_call(disruption, Some(*checkpoint))
            }
            Question::Handle { disruption, .. } => self.world.lock().record_handler_call(disruption, None),
            _ => {}
        }
        self.policy.call(call)
    }
}
