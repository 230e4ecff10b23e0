//! A [`Transport`] for a provider that offers only upload, run and download, and no streams.
//!
//! `cargo run --example provider -- WORKSPACE sh -c 'echo hello > hello.txt'`

use std::error::Error;
use std::io;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};

use copyback::{Call, Ending, Engine, ExecOptions, Reach, RestoreOptions, StageOptions, Transport};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

/// Stands in for a provider's SDK. Its machine is a folder on this one.
struct Provider {
    home: PathBuf,
}

impl Provider {
    async fn upload(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        tokio::fs::write(self.home.join(name), bytes).await
    }

    async fn run(&self, command: &str) -> io::Result<Option<i32>> {
        let mut shell = tokio::process::Command::new("sh");
        Ok(shell.args(["-c", command]).current_dir(&self.home).kill_on_drop(true).status().await?.code())
    }

    async fn download(&self, name: &str) -> io::Result<Vec<u8>> {
        tokio::fs::read(self.home.join(name)).await
    }
}

struct Batched {
    provider: Provider,
    /// Calls can overlap, as `stop` does with the command, so each has files of its own.
    calls: AtomicU64,
}

impl Transport for Batched {
    async fn run(&self, mut call: Call) -> io::Result<Ending> {
        let name = format!("call-{}", self.calls.fetch_add(1, Ordering::Relaxed));
        // A call's input never depends on its output, so all of it can go first.
        let mut input = Vec::new();
        call.input.read_to_end(&mut input).await?;
        self.provider.upload(&format!("{name}.sh"), call.script.as_bytes()).await?;
        self.provider.upload(&format!("{name}.in"), &input).await?;

        let status = self.provider.run(&format!("sh {name}.sh <{name}.in >{name}.out 2>{name}.err")).await?;

        for (file, stream) in [("err", &mut call.errors), ("out", &mut call.output)] {
            stream.write_all(&self.provider.download(&format!("{name}.{file}")).await?).await?;
            stream.flush().await?;
        }
        self.provider.run(&format!("rm -f {name}.*")).await?;
        Ok(status.map_or(Ending::Lost, Ending::Exited))
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let mut arguments = std::env::args_os().skip(1);
    let workspace = arguments.next().ok_or("usage: provider WORKSPACE COMMAND [ARGUMENT]...")?;
    work(Engine::open()?, workspace.into(), ExecOptions::new(arguments)).await
}

async fn work(engine: Engine, workspace: PathBuf, command: ExecOptions) -> Result<(), Box<dyn Error>> {
    let machine = tempfile::tempdir()?;
    let transport = Batched { provider: Provider { home: machine.path().into() }, calls: AtomicU64::new(0) };

    let reach = Reach::new().transport(transport).path("project");
    let run = engine.stage(StageOptions::new(workspace).reach(reach)).await?;
    // Nothing arrives until a download has ended, so the idle timeout must cover a whole call.
    let options = RestoreOptions::new().idle_timeout(std::time::Duration::from_secs(600));
    for change in run.settle(command, options).await?.changes {
        println!("{} {}", change.action, change.path);
    }
    Ok(())
}

#[tokio::test]
async fn the_work_comes_back() -> Result<(), Box<dyn Error>> {
    let (workspace, state) = (tempfile::tempdir()?, tempfile::tempdir()?);
    work(Engine::at(&state)?, workspace.path().into(), ExecOptions::new(["touch", "made"])).await?;
    assert!(workspace.path().join("made").exists());
    Ok(())
}
