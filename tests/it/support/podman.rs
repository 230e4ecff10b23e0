//! A Podman with storage of the test's own, and a running BusyBox container called `box`. Nothing is pulled.

use super::World;

/// The flags let it run without systemd, an overlay mount or a network, as in another container.
const WRAPPER: &str = r#"#!/bin/sh
exec "$REAL_PODMAN" --root "$STORAGE/root" --runroot "$STORAGE/run" --tmpdir "$STORAGE/tmp" --storage-driver vfs \
  --runtime runc --cgroup-manager cgroupfs --events-backend none "$@"
"#;

const START: &str = r#"mkdir -p ../image/bin ../image/tmp
    busybox=$(command -v busybox)
    cp "$busybox" ../image/bin
    for library in $(ldd "$busybox" | grep -o '/[^ ]*'); do cp -L --parents "$library" ../image; done
    for applet in $(busybox --list); do [ $applet = busybox ] || ln -s busybox "../image/bin/$applet"; done
    tar -C ../image -cf ../image.tar .
    podman import -q - localhost/busybox <../image.tar
    podman run -d --name box --pull never --network none --ulimit nofile=1024:1024 --ulimit nproc=1024:1024 \
      localhost/busybox /bin/sleep 600"#;

pub struct Podman<'a> {
    world: &'a World,
    /// Podman takes no long path for its sockets.
    storage: tempfile::TempDir,
}

impl<'a> Podman<'a> {
    pub fn start(world: &'a World) -> Self {
        std::fs::write(world.path("wrapper"), WRAPPER).unwrap();
        world.on_host("mkdir ../bin; cp ../wrapper ../bin/podman; chmod +x ../bin/podman");
        let podman = Self { world, storage: tempfile::tempdir_in("/tmp").unwrap() };
        podman.sh(START);
        podman
    }

    /// Runs a snippet on the host, in which `podman` is this one.
    #[track_caller]
    pub fn sh(&self, snippet: &str) -> String {
        let storage = self.storage.path().display();
        let setup =
            format!(r#"REAL_PODMAN=$(command -v podman); export REAL_PODMAN STORAGE={storage} PATH="$TOP/bin:$PATH""#);
        self.world.on_host(&format!("{setup}\n{snippet}"))
    }
}

impl Drop for Podman<'_> {
    fn drop(&mut self) {
        self.sh("podman rm --force --time 0 box || true");
    }
}
