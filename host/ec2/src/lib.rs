//! EC2 instances as machines. This is the only crate that uses the AWS SDK.

mod account;
mod api;
mod backend;
mod catalog;
mod connection;
mod disks;
mod failure;
mod instances;
mod launch;
mod notices;
mod pace;
mod parameters;
mod spec;

pub use backend::Ec2Backend;
pub use connection::Endpoint;
pub use instances::client_token;
pub use spec::machine_schema;
