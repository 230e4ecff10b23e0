//! A [`Provider`]: a hosted sandbox that offers only run, upload and download.
//!
//! `cargo run --example provider -- WORKSPACE sh -c 'echo hello > hello.txt'`

use std::error::Error;
use std::io;
use std::path::{Path, PathBuf};

use copyback::{Engine, ExecOptions, Provider, ProviderTransport, Reach, RestoreOptions, StageOptions};

/// Stands in for a provider's SDK. Its machine is a folder on this one.
struct Hosted {
    home: PathBuf,
}

impl Provider for Hosted {
    async fn exec(&self, command: &str) -> io::Result<Option<String>> {
        let output = tokio::process::Command::new("sh").args(["-c", command]).current_dir(&self.home).output().await?;
        Ok(Some(String::from_utf8_lossy(&output.stdout).into()))
    }

    async fn upload(&self, local: &Path, remote: &str) -> io::Result<()> {
        tokio::fs::copy(local, self.home.join(remote)).await.map(drop)
    }

    async fn download(&self, remote: &str, local: &Path) -> io::Result<()> {
        tokio::fs::copy(self.home.join(remote), local).await.map(drop)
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
    let transport = ProviderTransport::new(Hosted { home: machine.path().into() });

    let reach = Reach::new().transport(transport).path("project");
    let run = engine.stage(StageOptions::new(workspace).reach(reach)).await?;
    for change in run.settle(command, RestoreOptions::new()).await?.changes {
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
