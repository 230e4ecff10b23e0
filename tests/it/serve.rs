//! `copyback serve`, spoken to as a client in another language would.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdin, ChildStdout, Stdio};

use serde_json::{Value, json};

use crate::support::runs::is_alive;
use crate::support::{RUN, World, locally, wait_until};

struct Client<'a> {
    world: &'a World,
    server: Child,
    input: Option<ChildStdin>,
    output: BufReader<ChildStdout>,
    /// The notifications and calls back so far.
    heard: Vec<Value>,
}

impl<'a> Client<'a> {
    fn start(world: &'a World) -> Self {
        let mut server = world.copyback(&["serve"]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let (input, output) = (server.stdin.take(), BufReader::new(server.stdout.take().unwrap()));
        Self { world, server, input, output, heard: Vec::new() }
    }

    fn send(&mut self, message: impl std::fmt::Display) {
        writeln!(self.input.as_ref().unwrap(), "{message}").unwrap();
    }

    fn next(&mut self) -> Value {
        let mut line = String::new();
        self.output.read_line(&mut line).unwrap();
        serde_json::from_str(&line).unwrap()
    }

    /// Serves the calls back until a call is answered.
    fn answer(&mut self) -> Value {
        loop {
            let message = self.next();
            let Some(method) = message["method"].as_str() else { return message };
            let param = |name: &str| message["params"][name].as_str().unwrap();
            let answer = match method {
                "provider.exec" => {
                    let output = self.world.command("sh").args(["-c", param("command")]).output().unwrap();
                    json!({ "result": String::from_utf8_lossy(&output.stdout) })
                }
                "provider.upload" => copy(param("local"), param("remote")),
                "provider.download" => copy(param("remote"), param("local")),
                "hook" if self.world.path("veto").exists() => json!({ "error": { "code": 1, "message": "not today" } }),
                _ => json!({ "result": null }),
            };
            if let (Some(id), Value::Object(mut answer)) = (message.get("id"), answer) {
                answer.insert("id".into(), id.clone());
                self.send(Value::Object(answer));
            }
            self.heard.push(message);
        }
    }

    fn call(&mut self, method: &str, params: Value) -> Value {
        self.send(json!({ "jsonrpc": "2.0", "id": "call", "method": method, "params": params }));
        self.answer()
    }

    #[track_caller]
    fn result(&mut self, method: &str, params: Value) -> Value {
        let answer = self.call(method, params);
        answer.get("result").unwrap_or_else(|| panic!("{method} failed: {answer}")).clone()
    }
}

impl Drop for Client<'_> {
    fn drop(&mut self) {
        let _ = self.server.kill().and_then(|()| self.server.wait());
    }
}

fn copy(from: &str, to: &str) -> Value {
    match std::fs::copy(from, to) {
        Ok(_) => json!({ "result": null }),
        Err(error) => json!({ "error": { "code": 1, "message": error.to_string() } }),
    }
}

fn reasons(report: &Value) -> Vec<&Value> {
    report["attempts"].as_array().unwrap().iter().map(|attempt| &attempt["code"]).collect()
}

#[test]
fn a_turn_goes_through_the_clients_provider_with_a_hook_events_and_a_dropped_transfer() {
    locally(|w| {
        w.on_host("fill a; repo");
        let mut client = Client::start(w);
        let provider = json!({ "id": 7 });
        client.result("stage", json!({ "options": { "id": RUN, "sandbox": w.sandbox }, "provider": provider }));
        let command = json!({ "command": ["sh", "-c", "echo said; echo new >b"] });
        client.result("exec", json!({ "run": RUN, "provider": provider, "command": command, "stdout": w.path("out") }));
        assert_eq!(w.lines("out"), ["said"]);

        let forgotten = client.call("restore", json!({ "run": RUN }));
        assert_eq!(forgotten["error"]["data"]["reason"], "transport_unavailable");
        assert_eq!(w.status()["state"], "staged");

        w.touch("veto");
        let mut params = json!({ "run": RUN, "provider": provider, "hooks": ["before_apply"], "events": true });
        params["faults"] = json!({ "1": "drop" });
        params["options"] = json!({ "retry_delays": ["0"] });
        let error = &client.call("restore", params.clone())["error"];
        assert!(error["message"].as_str().unwrap().contains("not today"), "{error}");
        assert_eq!(reasons(&error["data"]["report"])[0], "restore_failed");
        assert!(client.heard.iter().any(|heard| heard["params"]["event"]["event"] == "retry_scheduled"));

        std::fs::remove_file(w.path("veto")).unwrap();
        assert_eq!(client.result("repair", params)["state"], "restored");
        assert!(w.has("b", "new"));

        w.in_sandbox("touch late");
        let swept = client.result("gc", json!({ "older_than": "0", "providers": { RUN: provider } }));
        assert_eq!(swept["errors"][0]["reason"], "unrestored_work");
    });
}

#[test]
fn faults_and_a_held_lock_reach_a_local_sandbox() {
    locally(|w| {
        w.stage_repo(&[]);
        w.in_sandbox("edit a 1 BOX");
        let mut client = Client::start(w);
        let lock = client.result("hold_lock", json!({ "workspace": "." }));
        let options = json!({ "retry_delays": ["0"], "lock_timeout": "10ms" });
        let failed = client.call("restore", json!({ "run": RUN, "options": options, "faults": { "1": "corrupt" } }));
        assert_eq!(reasons(&failed["error"]["data"]["report"]), ["restore_failed", "restore_lock_timeout"]);
        assert_eq!(client.call("repair", json!({ "run": RUN, "faults": { "0": "drop" } }))["error"]["code"], -32602);
        client.result("release_lock", lock);
        assert_eq!(client.result("recover", json!({}))["runs"][0]["state"], "restored");
        client.result("discard", json!({ "run": RUN }));
    });
}

#[test]
fn bad_messages_are_named_and_end_nothing() {
    locally(|w| {
        let mut client = Client::start(w);
        for (line, number) in [("{nonsense", -32700), ("[]", -32600), (r#"{"id": 1}"#, -32600)] {
            client.send(line);
            assert_eq!(client.next()["error"]["code"], number, "{line}");
        }
        let calls = [
            ("nothing", json!({}), "no method"),
            ("status", json!({}), "`run` is missing"),
            ("status", json!({ "run": "x", "colour": true }), "no `colour`"),
            ("stage", json!({ "options": { "dept": 1 } }), "unknown option `dept`"),
            ("status", json!({ "run": "x" }), "there is no run"),
        ];
        for (method, params, cause) in calls {
            let error = &client.call(method, params)["error"];
            assert!(error["message"].as_str().unwrap().contains(cause), "{error}");
        }
        assert_eq!(client.result("hello", Value::Null)["protocol"], 1);
    });
}

#[test]
fn a_cancellation_and_the_end_of_the_input_each_stop_a_command_while_other_calls_go_on() {
    locally(|w| {
        w.stage_repo(&[]);
        let mut client = Client::start(w);
        let params =
            json!({ "run": RUN, "command": { "command": ["sh", "-c", format!("cat; echo noise; {}", w.gate())] } });
        let exec = json!({ "id": 1, "method": "exec", "params": params });
        client.send(&exec);
        w.at_gate();
        assert_eq!(client.result("status", json!({ "run": RUN }))["state"], "running");
        client.send(json!({ "method": "cancel", "params": { "id": 1 } }));
        assert_eq!(client.answer()["result"]["command"]["ending"], "stopped");

        client.send(&exec);
        let command = w.at_gate();
        client.input = None;
        assert!(client.server.wait().unwrap().success());
        wait_until("the command is dead", || !is_alive(&command));
        assert_eq!(w.status()["state"], "staged");
    });
}
