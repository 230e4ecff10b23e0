//! Other ways into a sandbox: a real sshd on loopback with throwaway keys, and other shells.

use std::fs;
use std::net::TcpListener;
use std::path::PathBuf;

use super::runs::Background;
use super::{World, wait_until};

pub struct Sshd {
    _process: Background,
    folder: PathBuf,
    config_flag: String,
}

impl Sshd {
    /// Starts one that lets the current user in, with a key made for this world alone.
    pub fn start(world: &World) -> Self {
        Self::start_with(world, "")
    }

    /// As [`Self::start`], with one more line in the server's configuration.
    pub fn start_with(world: &World, setting: &str) -> Self {
        let folder = world.path("sshd");
        fs::create_dir(&folder).unwrap();
        world.sh(&folder, "for key in host user; do ssh-keygen -q -t ed25519 -N '' -f $key; done; cp user.pub allowed");
        // As root, sshd needs this folder, which its service would make.
        world.sh(&folder, "[ $(id -u) != 0 ] || mkdir -p /run/sshd");
        // Another test may take the port between the look and the start.
        let (process, port) = (0..5).find_map(|_| Self::listen(world, &folder, setting)).expect("sshd did not start");
        let at = folder.display();
        let config = format!(
            "HostName 127.0.0.1\nPort {port}\nIdentityFile \"{at}/user\"\nIdentitiesOnly yes\nIdentityAgent none\n\
             BatchMode yes\nHostKeyAlias box\nUserKnownHostsFile \"{at}/known\"\nStrictHostKeyChecking yes\n\
             KexAlgorithms curve25519-sha256\n"
        );
        fs::write(folder.join("config"), config).unwrap();
        world.sh(&folder, "echo box $(cat host.pub) >known");
        Self { _process: process, config_flag: format!("--ssh-option=-F '{at}/config'"), folder }
    }

    fn listen(world: &World, folder: &std::path::Path, setting: &str) -> Option<(Background, u16)> {
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let (at, log) = (folder.display(), folder.join(format!("log-{port}")));
        let config = format!(
            "ListenAddress 127.0.0.1:{port}\nHostKey \"{at}/host\"\nAuthorizedKeysFile \"{at}/allowed\"\nPidFile none\n\
             StrictModes no\nUsePAM no\nPasswordAuthentication no\nKbdInteractiveAuthentication no\nPermitUserRC no\n\
             SetEnv \"HOME={}\"\n{setting}\n",
            world.path("home").display()
        );
        fs::write(folder.join("server"), config).unwrap();
        let mut command = world.command("/usr/sbin/sshd");
        command.arg("-D").arg("-f").arg(folder.join("server")).arg("-E").arg(&log);
        let process = Background::spawn(command);
        let says = |text| fs::read_to_string(&log).is_ok_and(|log| log.contains(text));
        wait_until("sshd listens", || says("Server listening") || says("Cannot bind"));
        says("Server listening").then_some((process, port))
    }

    /// The staging flags that lead through it.
    pub fn flags(&self) -> [&str; 3] {
        ["--ssh", "box", &self.config_flag]
    }

    pub fn refuse_logins(&self) {
        fs::write(self.folder.join("allowed"), "").unwrap();
    }

    pub fn allow_logins(&self) {
        fs::copy(self.folder.join("user.pub"), self.folder.join("allowed")).unwrap();
    }
}

impl World {
    /// A `--via` prefix behind which `sh` is `program`. BusyBox brings its own utilities.
    pub fn via_shell(&self, program: &str) -> String {
        let applets = if program == "busybox" { "sh setsid sleep sed cut grep readlink" } else { "sh" };
        let link = format!("for name in {applets}; do ln -s \"$program\" ../bin/$name; done");
        self.on_host(&format!("program=$(command -v {program}); mkdir ../bin; {link}"));
        format!("env 'PATH={}:{}'", self.path("bin").display(), std::env::var("PATH").unwrap())
    }
}
