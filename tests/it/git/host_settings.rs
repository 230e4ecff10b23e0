//! The host's settings, hooks and `.gitmodules`, as commits land.

use crate::support::git::{PROJECT, warnings};
use crate::support::{RUN, locally};

/// Stands in for gpg, and notes each call.
const SIGNER: &str = r#"cat >../signer <<'END'
#!/bin/sh
cat >/dev/null; echo call >>"$0.calls"; test ! -e "$0.locked" || exit 2
printf '\n[GNUPG:] SIG_CREATED \n' >&2
printf -- '-----BEGIN PGP SIGNATURE-----\n\nx\n-----END PGP SIGNATURE-----\n'
END
chmod +x ../signer; git config gpg.program "$PWD/../signer"; git config commit.gpgSign yes"#;

#[test]
fn a_clean_sandbox_is_clean_whatever_git_converts() {
    locally(|w| {
        let setup = format!("echo '*.c ident' >.gitattributes; {PROJECT}; git config core.fileMode false");
        let work = r#"git switch -qc side; git config core.symlinks false
            printf '*.ps1 working-tree-encoding=UTF-16LE\n*.bat eol=crlf\n' >>.gitattributes
            printf 'h\000\n\000' >x.ps1; printf 'x\r\n' >x.bat; echo '$Id: 1 $' >x.c; chmod +x a; ln -s a link
            commit; rm link; git checkout -q link; test ! -L link; clean"#;
        w.diverge(&setup, "git config core.symlinks false; commit", work);
        w.restore(0, &[]);
        w.in_sandbox(r"printf 'i\000\n\000' >x.ps1; sed -i 's/$/\r/' b");
        w.assert_held(&["b other_branch", "x.ps1 other_branch"]);
    });
}

#[test]
fn a_filtered_file_that_is_committed_needs_no_rescue() {
    locally(|w| {
        let filter = "git init -q -b main; git config filter.up.clean 'tr a-z A-Z'; echo 's filter=up' >.gitattributes";
        w.diverge(&format!("{filter}; fill s; touch -d '1 hour ago' s; commit"), "", "rm s");
        assert_eq!(warnings(&w.restore(0, &[])), [""; 0]);
        w.on_host("test ! -e s");
    });
}

#[test]
fn a_merge_is_signed_only_when_it_lands_or_else_warned_of() {
    locally(|w| {
        w.diverge(PROJECT, &format!("edit b 1 host; commit; {SIGNER}"), "edit a 1 box; commit");
        w.restore(0, &["--dry-run"]);
        w.json(0, &["diff", RUN]);
        w.on_host("test ! -e ../signer.calls");
        assert_eq!(warnings(&w.restore(0, &[])), [""; 0]);
        w.on_host("git cat-file commit HEAD | grep ^gpgsig; git rev-parse HEAD^2; clean; touch ../signer.locked");

        w.in_sandbox("edit a 1 again; commit");
        assert_eq!(warnings(&w.restore(0, &[])), ["commit_unsigned"]);
        assert_eq!(w.on_host("clean; head -1 a; wc -l <../signer.calls"), "again\n2");
    });
}

#[test]
fn hooks_that_did_not_run_are_named_once() {
    locally(|w| {
        let setup = format!("{PROJECT}; (mkdir in; cd in; fill x; repo); mkdir -p .git/hooks ../hooks");
        w.diverge(
            &setup,
            "echo 'exit 1' | tee .git/hooks/pre-commit ../hooks/commit-msg; chmod +x ../hooks/*",
            "commit",
        );
        assert_eq!(warnings(&w.restore(0, &[])), [""; 0]);
        w.on_host("for repo in . in; do git -C $repo config core.hooksPath \"$PWD/../hooks\"; done");
        w.in_sandbox("edit a 1 box");
        assert_eq!(warnings(&w.restore(0, &[])), [""; 0]);
        w.in_sandbox("(cd in; commit); commit; commit");
        assert_eq!(warnings(&w.restore(0, &[])), ["hooks_not_run"]);
    });
}

#[test]
fn a_submodule_set_up_in_the_sandbox_gets_its_origin_from_the_host() {
    locally(|w| {
        let setup = format!(
            "(mkdir ../lib; cd ../lib; fill x; repo); {PROJECT}; git remote add origin git@example.com:team/app.git
            git config -f .gitmodules submodule.the.lib.path lib; git config -f .gitmodules submodule.the.lib.url ../lib.git
            mkdir lib; git update-index --add --cacheinfo 160000,$(git -C ../lib rev-parse HEAD),lib; commit"
        );
        let work = "git clone -q ../lib lib; git clone -q ../lib other; (cd lib; commit)
            git config -f .gitmodules submodule.the.lib.url https://example.com/elsewhere
            git config -f .gitmodules submodule.other.path other; git config -f .gitmodules submodule.other.url ../x; commit";
        w.diverge(&setup, "", work);
        w.restore(0, &[]);
        let remotes = "git submodule -q update; clean; git -C lib remote get-url origin; git -C other remote";
        assert_eq!(w.on_host(remotes), "git@example.com:team/lib.git");
    });
}
