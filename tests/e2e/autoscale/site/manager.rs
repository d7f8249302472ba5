//! What a Swarm's manager shows, asked over its socket. Starting the Docker client for each look
//! would take more processor time than all that is being watched, and blur every timing.

use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex};

use reeve_support::docker::{Dockerd, IMAGE};
use serde_json::{Value, json};

pub const READY: &str = "node.labels.reeve.ready==true";

pub struct Manager {
    socket: String,
    node_events: Arc<Mutex<Vec<Value>>>,
}

#[derive(Clone, Debug)]
pub struct Node {
    pub id: String,
    /// Its engine label `reeve.machine`.
    pub machine: String,
    pub availability: String,
    pub labels: Value,
}

#[derive(Clone, Debug)]
pub struct Task {
    pub id: String,
    pub node: String,
    pub state: String,
    pub desired: String,
    pub error: String,
}

/// The spec of a service whose tasks run until they are stopped.
#[derive(Clone)]
pub struct Service(Value);

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

impl Manager {
    pub fn new(engine: &Dockerd) -> Self {
        let socket = engine.host().trim_start_matches("unix://").to_owned();
        let manager = Self { socket, node_events: Arc::default() };
        let (stream, events) = (manager.request("GET", "/events", ""), manager.node_events.clone());
        // It ends with the engine.
        std::thread::spawn(move || {
            let all =
                serde_json::Deserializer::from_reader(stream).into_iter::<Value>().map_while(Result::ok);
            all.filter(|event| event["Type"] == "node").for_each(|event| events.lock().unwrap().push(event));
        });
        manager
    }

    /// Gives the body of a successful reply.
    fn request(&self, method: &str, path: &str, body: &str) -> impl Read + use<> {
        let mut stream = UnixStream::connect(&self.socket).expect("the manager listens");
        let headers = format!("Content-Type: application/json\r\nContent-Length: {}", body.len());
        stream.write_all(format!("{method} {path} HTTP/1.0\r\n{headers}\r\n\r\n{body}").as_bytes()).unwrap();
        let mut reply = BufReader::new(stream);
        let head: Vec<_> = (&mut reply).lines().map(Result::unwrap).take_while(|it| !it.is_empty()).collect();
        if !head[0].contains(" 20") {
            panic!("{method} {path}: {}: {}", head[0], std::io::read_to_string(reply).unwrap());
        }
        reply
    }

    fn list(&self, path: &str) -> Vec<Value> {
        serde_json::from_reader(self.request("GET", path, "")).expect("a list")
    }

    pub fn workers(&self) -> Vec<Node> {
        let nodes = self.list("/nodes").into_iter().filter(|node| node["Spec"]["Role"] == "worker");
        let read = |node: Value| Node {
            id: text(&node["ID"]),
            machine: text(&node["Description"]["Engine"]["Labels"]["reeve.machine"]),
            availability: text(&node["Spec"]["Availability"]),
            labels: node["Spec"]["Labels"].clone(),
        };
        nodes.map(read).collect()
    }

    pub fn node(&self, id: &str) -> Option<Node> {
        self.workers().into_iter().find(|node| node.id == id)
    }

    /// A service's tasks, past ones included.
    pub fn tasks(&self, service: &str) -> Vec<Task> {
        let read = |task: Value| Task {
            id: text(&task["ID"]),
            node: text(&task["NodeID"]),
            state: text(&task["Status"]["State"]),
            desired: text(&task["DesiredState"]),
            error: text(&task["Status"]["Err"]),
        };
        self.list(&format!(r#"/tasks?filters={{"service":["{service}"]}}"#)).into_iter().map(read).collect()
    }

    pub fn running(&self, service: &str) -> Vec<Task> {
        self.tasks(service).into_iter().filter(Task::is_running).collect()
    }

    pub fn create(&self, service: &Service) {
        self.request("POST", "/services/create", &service.0.to_string());
    }

    pub fn remove(&self, service: &str) {
        self.request("DELETE", &format!("/services/{service}"), "");
    }

    /// Each availability that a node has had, by Swarm's events, and last `removed` if it is.
    pub fn history(&self, node: &str) -> Vec<String> {
        let mut history = Vec::new();
        for event in self.node_events.lock().unwrap().iter().filter(|event| event["Actor"]["ID"] == node) {
            let attribute = |key: &str| event["Actor"]["Attributes"][key].as_str().map(String::from);
            history.extend(attribute("availability.old").filter(|_| history.is_empty()));
            history.extend(attribute("availability.new"));
            history.extend((event["Action"] == "remove").then(|| "removed".into()));
        }
        history
    }

    /// How many workers have ever joined.
    pub fn joins(&self) -> usize {
        self.node_events.lock().unwrap().iter().filter(|event| event["Action"] == "create").count()
    }
}

impl Node {
    pub fn is_open(&self) -> bool {
        self.availability == "active" && self.labels["reeve.ready"] != "false"
    }

    pub fn is_parked(&self, park: Park) -> bool {
        match park {
            Park::Label => self.availability == "active" && self.labels["reeve.ready"] == "false",
            Park::Drain => self.availability == "drain",
        }
    }
}

impl Task {
    pub fn is_running(&self) -> bool {
        self.state == "running" && self.desired == "running"
    }
}

/// A way to park.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Park {
    Label,
    Drain,
}

impl Park {
    pub fn word(self) -> &'static str {
        match self {
            Self::Label => "label",
            Self::Drain => "drain",
        }
    }

    /// A service as one writes it for a group that parks in this way.
    pub fn service(self, name: &str) -> Service {
        match self {
            Self::Label => Service::new(name).constraint(READY),
            Self::Drain => Service::new(name),
        }
    }
}

impl Service {
    /// One task, which is not restarted: if it is evicted, that shows for good.
    pub fn new(name: &str) -> Self {
        Self(json!({
            "Name": name,
            "TaskTemplate": {
                "ContainerSpec": {"Image": IMAGE, "Command": ["sleep", "3600"], "StopSignal": "SIGKILL"},
                "RestartPolicy": {"Condition": "none"},
                "Placement": {"Constraints": []},
                "Networks": [],
            },
            // Without IPVS in the kernel, virtual addresses do not work.
            "EndpointSpec": {"Mode": "dnsrr"},
        }))
    }

    /// A task on every node that is not drained.
    pub fn global(name: &str) -> Self {
        Self::new(name).with("Mode", json!({"Global": {}})).restarted()
    }

    pub fn name(&self) -> &str {
        self.0["Name"].as_str().unwrap()
    }

    pub fn with(mut self, key: &str, value: Value) -> Self {
        self.0[key] = value;
        self
    }

    pub fn restarted(mut self) -> Self {
        self.0["TaskTemplate"]["RestartPolicy"] = json!({"Condition": "any", "Delay": 0});
        self
    }

    pub fn replicas(self, count: usize) -> Self {
        self.with("Mode", json!({"Replicated": {"Replicas": count}}))
    }

    pub fn constraint(mut self, constraint: &str) -> Self {
        self.0["TaskTemplate"]["Placement"]["Constraints"].as_array_mut().unwrap().push(constraint.into());
        self
    }

    pub fn template(mut self, key: &str, value: Value) -> Self {
        self.0["TaskTemplate"][key] = value;
        self
    }

    pub fn reserving(self, reservations: Value) -> Self {
        self.template("Resources", json!({"Reservations": reservations}))
    }

    /// An engine's processors and memory are those of whatever computer runs the test, so tests
    /// fill nodes with this instead.
    pub fn gpus(self, count: u32) -> Self {
        self.reserving(
            json!({"GenericResources": [{"DiscreteResourceSpec": {"Kind": "gpu", "Value": count}}]}),
        )
    }
}
