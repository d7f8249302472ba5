//! Running moto, and calling it without the AWS SDK.

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use parking_lot::Mutex;
use url::form_urlencoded::Serializer;

use super::{Element, KEY, Query, REGION, environment};
use crate::{free_port, tool, wait_until};

/// A running moto. It ends with its last clone, or with the test process.
#[derive(Clone)]
pub struct Moto(Arc<Server>);

struct Server {
    port: u16,
    shell: Child,
    /// moto is not safe for concurrent calls.
    call_lock: Mutex<()>,
}

/// An instance as moto shows it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Instance {
    pub id: String,
    /// Such as `running` or `terminated`.
    pub state: String,
    pub image: String,
    pub instance_type: String,
    pub subnet: String,
    pub private_ip: String,
    pub is_spot: bool,
    pub tags: BTreeMap<String, String>,
}

impl Moto {
    pub fn start() -> Self {
        let port = free_port();
        let shell = Command::new("sh")
            // Standard input closes however the test ends.
            .args(["-c", r#""$@" & read -r _; kill -KILL $!; wait"#, "sh"])
            .arg(tool("moto_server").expect("moto is installed"))
            .args(["--host", "127.0.0.1", "--port", &port.to_string()])
            .envs(environment(&format!("http://127.0.0.1:{port}")))
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()
            .expect("moto starts");
        let moto = Self(Arc::new(Server { port, shell, call_lock: Mutex::new(()) }));
        wait_until("moto to listen", || TcpStream::connect(("127.0.0.1", port)).is_ok());
        // The first call loads EC2, which takes longer than clients wait.
        moto.instances();
        moto
    }

    /// Its endpoint. Most tests want a [`super::Proxy`]'s, since moto ignores client tokens.
    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.0.port)
    }

    /// Makes any call of EC2's query API, which must succeed.
    #[track_caller]
    pub fn call(&self, action: &str, parameters: &[(&str, &str)]) -> Element {
        let fixed = [("Action", action), ("Version", "2016-11-15")];
        let query = fixed.iter().chain(parameters).map(|&(name, value)| (name.into(), value.into()));
        let (status, body) = self.send(&query.collect());
        assert_eq!(status, 200, "{action} failed: {body}");
        Element::parse(&body)
    }

    /// The ids of Linux images for x86_64.
    pub fn images(&self) -> Vec<String> {
        let reply = self.call("DescribeImages", &[("Owner.1", "amazon")]);
        let mut images = reply.all("imagesSet/item");
        images.retain(|image| image.text("architecture") == "x86_64" && image.text("platform") != "windows");
        images.iter().map(|image| image.text("imageId")).collect()
    }

    /// The ids of the default subnets, one in each zone.
    pub fn subnets(&self) -> Vec<String> {
        let reply = self.call("DescribeSubnets", &[]);
        let defaults = reply.all("subnetSet/item").into_iter().filter(|it| it.text("defaultForAz") == "true");
        defaults.map(|subnet| subnet.text("subnetId")).collect()
    }

    /// Every instance, terminated ones included.
    pub fn instances(&self) -> Vec<Instance> {
        self.describe(&[])
    }

    /// The instances that have this tag, terminated ones included.
    pub fn tagged(&self, key: &str, value: &str) -> Vec<Instance> {
        self.describe(&[("Filter.1.Name", &format!("tag:{key}")), ("Filter.1.Value.1", value)])
    }

    /// The instances that have this tag and are not terminated.
    pub fn living(&self, key: &str, value: &str) -> Vec<Instance> {
        self.tagged(key, value).into_iter().filter(|instance| instance.state != "terminated").collect()
    }

    #[track_caller]
    pub fn instance(&self, id: &str) -> Instance {
        self.describe(&[("InstanceId.1", id)]).swap_remove(0)
    }

    fn describe(&self, parameters: &[(&str, &str)]) -> Vec<Instance> {
        let reply = self.call("DescribeInstances", parameters);
        reply.all("reservationSet/item/instancesSet/item").into_iter().map(Instance::read).collect()
    }

    /// Makes a VPC with a subnet for each of `blocks`, and gives the subnets' ids.
    pub fn create_subnets(&self, vpc_block: &str, blocks: &[&str]) -> Vec<String> {
        let vpc = self.call("CreateVpc", &[("CidrBlock", vpc_block)]).text("vpc/vpcId");
        let create = |block: &&str| self.call("CreateSubnet", &[("VpcId", &vpc), ("CidrBlock", block)]);
        blocks.iter().map(|block| create(block).text("subnet/subnetId")).collect()
    }

    pub fn create_instance_profile(&self, name: &str) {
        let query =
            [("Action", "CreateInstanceProfile"), ("Version", "2010-05-08"), ("InstanceProfileName", name)];
        let (status, body) =
            self.send_to("iam", &query.map(|(name, value)| (name.into(), value.into())).into());
        assert_eq!(status, 200, "{body}");
    }

    /// Launches an instance, as someone other than Reeve would, and gives its id.
    pub fn create_instance(&self, tags: &[(&str, &str)]) -> String {
        self.create_instance_with(&[], tags)
    }

    /// As [`Self::create_instance`], with further parameters of `RunInstances`.
    pub fn create_instance_with(&self, parameters: &[(&str, &str)], tags: &[(&str, &str)]) -> String {
        let image = self.images().swap_remove(0);
        let launch =
            [("ImageId", &*image), ("InstanceType", "t3.micro"), ("MinCount", "1"), ("MaxCount", "1")];
        let id =
            self.call("RunInstances", &[&launch, parameters].concat()).text("instancesSet/item/instanceId");
        for (key, value) in tags {
            self.call("CreateTags", &[("ResourceId.1", &id), ("Tag.1.Key", key), ("Tag.1.Value", value)]);
        }
        id
    }

    /// An instance's user data.
    pub fn user_data(&self, id: &str) -> String {
        let reply = self.call("DescribeInstanceAttribute", &[("InstanceId", id), ("Attribute", "userData")]);
        String::from_utf8(BASE64_STANDARD.decode(reply.text("userData/value")).expect("base64"))
            .expect("text")
    }

    pub fn terminate(&self, id: &str) {
        self.call("TerminateInstances", &[("InstanceId.1", id)]);
    }

    pub(super) fn send(&self, query: &Query) -> (u16, String) {
        self.send_to("ec2", query)
    }

    /// Gives the status and body of moto's reply. A plain socket works in and out of a runtime.
    fn send_to(&self, service: &str, query: &Query) -> (u16, String) {
        let body = Serializer::new(String::new()).extend_pairs(query).finish();
        // moto takes the service and region from the signature's scope, and checks nothing else.
        let request = format!(
            "POST / HTTP/1.0\r\nHost: 127.0.0.1\r\nContent-Type: application/x-www-form-urlencoded\r\n\
             Authorization: AWS4-HMAC-SHA256 Credential={KEY}/20300101/{REGION}/{service}/aws4_request, \
             SignedHeaders=host, Signature=0\r\nContent-Length: {}\r\n\r\n{body}",
            body.len()
        );
        let _guard = self.0.call_lock.lock();
        let mut stream = TcpStream::connect(("127.0.0.1", self.0.port)).expect("moto is listening");
        let mut reply = String::new();
        stream
            .write_all(request.as_bytes())
            .and_then(|()| stream.read_to_string(&mut reply))
            .expect("a reply");
        let (head, body) = reply.split_once("\r\n\r\n").expect("an HTTP reply");
        (head.split(' ').nth(1).and_then(|status| status.parse().ok()).expect("a status"), body.to_owned())
    }
}

impl Instance {
    fn read(item: &Element) -> Self {
        Self {
            id: item.text("instanceId"),
            state: item.text("instanceState/name"),
            image: item.text("imageId"),
            instance_type: item.text("instanceType"),
            subnet: item.text("subnetId"),
            is_spot: item.text("instanceLifecycle") == "spot",
            private_ip: item.text("privateIpAddress"),
            tags: item.all("tagSet/item").iter().map(|tag| (tag.text("key"), tag.text("value"))).collect(),
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // This closes the shell's input first.
        let _ = self.shell.wait();
    }
}
