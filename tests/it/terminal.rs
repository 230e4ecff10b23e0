//! Interactive programs under `run`, in a real terminal.

use std::fs;

use crate::support::sshd::Sshd;
use crate::support::{Way, World, wait_until};

/// A tmux server of the test's own, whose one pane runs `copyback run` and then shows how that went.
struct Terminal<'a>(&'a World);

impl<'a> Terminal<'a> {
    /// `rest` is shell text: the command, and any redirection.
    fn run(world: &'a World, flags: &[&str], rest: &str) -> Self {
        let run = format!("copyback run --id r1 --sandbox \"$TOP/box\" {} -- {rest}", shell_words::join(flags));
        let script = format!(
            "trap : INT; modes=$(stty -g); {run}; status=$?
            [ \"$modes\" = \"$(stty -g)\" ] && echo \"ended with $status.\" || echo 'the modes changed'; read line"
        );
        fs::write(world.path("pane"), script).unwrap();
        let terminal = Self(world);
        terminal.tmux(&["new-session", "-d", "-x", "120", "-y", "60", "sh", "../pane"]);
        terminal
    }

    fn tmux(&self, args: &[&str]) -> String {
        let output = self.0.command("tmux").args(["-f", "/dev/null", "-S", "../tmux"]).args(args).output().unwrap();
        assert!(output.status.success() || std::thread::panicking(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).into()
    }

    fn press(&self, key: &str) {
        self.tmux(&["send-keys", key]);
    }

    fn enter(&self, line: &str) {
        self.tmux(&["send-keys", "-l", line, ";", "send-keys", "Enter"]);
    }

    #[track_caller]
    fn expect(&self, text: &str) {
        wait_until(text, || {
            let screen = self.tmux(&["capture-pane", "-p"]);
            let is_over = screen.contains("ended with") || screen.contains("the modes changed");
            assert!(screen.contains(text) || !is_over, "no {text:?} in\n{screen}");
            screen.contains(text)
        });
    }
}

impl Drop for Terminal<'_> {
    fn drop(&mut self) {
        self.tmux(&["kill-server"]);
    }
}

/// Runs a test locally, over ssh, and through `--exec-via` with each shell and with a pid namespace.
fn every_way(test: impl Fn(&World, &[&str])) {
    for way in ["local", "ssh", "bash", "busybox", "bwrap"] {
        eprintln!("--- {way}");
        let world = World::new(Way::Local);
        match way {
            "local" => test(&world, &[]),
            "ssh" => test(&world, &Sshd::start(&world).flags()),
            "bwrap" => test(&world, &["--exec-via", "bwrap --dev-bind / / --unshare-pid --proc /proc"]),
            shell => test(&world, &["--via", "env", "--exec-via", &world.via_shell(shell)]),
        }
    }
}

#[test]
fn a_shell_has_its_own_job_control_and_its_work_comes_back() {
    every_way(|world, flags| {
        let terminal = Terminal::run(world, flags, "env PS1=inside: bash --norc");
        terminal.expect("inside:");
        terminal.enter("sh -c 'echo job $((1 + 1)); read line; echo job $((1 + 2)); exec sleep 600'");
        terminal.expect("job 2");
        terminal.press("C-z");
        terminal.expect("Stopped");
        terminal.enter("fg");
        terminal.expect("inside:fg\nsh -c");
        terminal.enter("on");
        terminal.expect("job 3");
        terminal.press("C-c");
        terminal.expect("^C\ninside:");
        terminal.enter("echo BOX >a; exit 3");
        terminal.expect("ended with 3.");
        assert!(world.has("a", "BOX"));
    });
}

#[test]
fn a_plain_program_goes_on_after_ctrl_z_and_ends_on_ctrl_c() {
    every_way(|world, flags| {
        let program = "sh -c 'echo ready; while read line </dev/tty; do echo $line >>a; echo got $line; done' 2>../log";
        let terminal = Terminal::run(world, flags, program);
        terminal.expect("ready");
        for word in ["one", "two", "three"] {
            terminal.press("C-z");
            terminal.enter(word);
            terminal.expect(&format!("got {word}"));
        }
        terminal.press("C-c");
        terminal.expect("ended with 130.");
        assert!(world.has("a", "one\ntwo\nthree\n"));
    });
}

#[test]
fn a_stopped_program_does_not_leave_the_terminal_raw() {
    every_way(|world, flags| {
        let terminal = Terminal::run(world, flags, "sh -c 'stty raw -echo; echo BOX >a; echo ready; exec sleep 600'");
        terminal.expect("ready");
        world.json(0, &["stop", "r1"]);
        terminal.expect("ended with 143.");
        assert!(world.has("a", "BOX"));
    });
}

#[test]
fn redirected_output_arrives_byte_for_byte_and_ctrl_c_still_brings_the_work_back() {
    every_way(|world, flags| {
        let terminal = Terminal::run(world, flags, "sh -c 'echo BOX | tee a; echo ready >&2; exec sleep 600' >../out");
        terminal.expect("ready");
        wait_until("the output arrives", || !world.lines("out").is_empty());
        terminal.press("C-c");
        terminal.expect("ended with");
        assert_eq!(fs::read_to_string(world.path("out")).unwrap(), "BOX\n");
        assert!(world.has("a", "BOX"));
    });
}

#[test]
fn without_setsid_a_command_reads_the_terminal_while_its_output_is_piped() {
    for (shell, lacking) in [("bash", "setsid"), ("bash", "setsid perl"), ("dash", "setsid perl")] {
        let world = World::new(Way::Local);
        let via = crate::images::via_without(&world, &format!("sh {lacking}"));
        world.on_host(&format!("ln -s \"$(command -v {shell})\" ../tools/sh"));
        let rest = "sh -c 'echo ready; read line; echo $line >a' | cat && copyback run --id r1 -- touch b </dev/null";
        let terminal = Terminal::run(&world, &["--via", &via, "--keep"], rest);
        terminal.expect("ready");
        terminal.enter("typed");
        terminal.expect("ended with 0.");
        assert_eq!(world.on_host("cat a b"), "typed", "{shell} without {lacking}");
    }
}

#[test]
fn a_diff_is_paged_and_a_pager_that_quits_is_no_error() {
    let world = World::new(Way::Local);
    let rest = r#"sh -c 'seq 99999 >long'; PAGER="sed 's/^/paged:/; 2q'" copyback diff r1"#;
    let terminal = Terminal::run(&world, &["--review"], rest);
    terminal.expect("paged:new file mode");
    terminal.expect("ended with 0.");
}
