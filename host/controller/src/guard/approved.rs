//! The calls that can end a machine or take work off a node.

use reeve_model::ids::NodeId;
use reeve_model::ports::backend::Handle;
use reeve_model::ports::swarm::NodeSpec;

pub enum GuardedCall {
    Terminate(Handle),
    /// Writes the spec, if the node is still at this version.
    WriteNode(NodeId, u64, NodeSpec),
    RemoveNode(NodeId),
}

/// A call that the guard has made up. The executor takes no other.
pub struct Approved(pub(super) GuardedCall);

impl Approved {
    pub fn call(&self) -> &GuardedCall {
        &self.0
    }
}
