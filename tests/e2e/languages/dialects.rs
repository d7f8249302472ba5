//! What authors bring along: TypeScript, C++, and the parts of Python that load late.

use std::fs;

use reeve_support::assert_says;

use crate::folder::{C, Folder, JS, PYTHON, fail, fixtures, succeed};

#[test]
fn python_can_use_what_it_imports_at_first_use() {
    if !PYTHON.is_installed() {
        return;
    }
    let folder = Folder::new(&PYTHON, "late", "lifetime");
    fs::copy(fixtures().join("languages/late_imports.py"), folder.path.join("policy.py")).unwrap();
    let case = "[[case]]\nname = 'it'\nexpect.message = '2030-03-07T00:00:00 a xn--bcher-kva.example'";
    fs::write(folder.path.join("tests/cases.toml"), case).unwrap();
    succeed(&mut folder.policy("test"));
}

#[test]
fn a_policy_in_cxx_is_built() {
    if !C.is_installed() {
        return;
    }
    let folder = Folder::new(&C, "plus", "lifetime");
    fs::remove_file(folder.path.join("policy.c")).unwrap();
    fs::copy(fixtures().join("languages/policy.cpp"), folder.path.join("policy.cpp")).unwrap();
    folder.edit("tests/cases.toml", "answer = \"amend\"", "answer = \"amend\", message = \"2 overdue\"");
    succeed(&mut folder.policy("test"));
}

#[test]
fn a_policy_in_typescript_is_built_and_whatever_it_throws_is_its_message() {
    if !JS.is_installed() {
        return;
    }
    let folder = Folder::new(&JS, "typed", "autoscale");
    fs::remove_file(folder.path.join("policy.js")).unwrap();
    let source = r#"
        import { Answer, definePolicy, setting, type Scaling } from "./sdk/js/reeve.js";
        import { Throws } from "./throws";
        export default definePolicy({
          settings: { throws: setting.integer(0) },
          validate({ throws }) {
            if (throws === Throws.Error) throw new Error("throws: it is odd");
            if (throws === Throws.Object) throw { code: 7 };
            if (throws === Throws.Bug) (undefined as any).length;
          },
          autoscale(_fleet, { throws }, proposal: Scaling) {
            if (throws === Throws.Later) throw 42;
            return Answer.amend({ ...proposal, target: 4 }, "typed");
          },
        });"#;
    fs::write(folder.path.join("policy.ts"), source).unwrap();
    assert_says(&fail(&mut folder.policy("build")), &["./throws"]);

    fs::write(folder.path.join("throws.ts"), "export enum Throws { Error = 1, Object, Bug, Later }").unwrap();
    let cases = [
        "target = 4",
        "error = 'invalid settings: throws: it is odd'",
        "error = 'invalid settings: {\"code\":7}'",
        "error = 'invalid settings: TypeError'",
        "error = '42'",
    ];
    let case =
        |(throws, expect)| format!("[[case]]\nname = 'it'\nsettings.throws = {throws}\nexpect.{expect}\n");
    fs::write(
        folder.path.join("tests/cases.toml"),
        cases.into_iter().enumerate().map(case).collect::<String>(),
    )
    .unwrap();
    assert_says(&succeed(&mut folder.policy("test")), &["5 passed"]);
}
