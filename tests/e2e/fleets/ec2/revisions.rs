//! What makes a revision: tags, images and user data.

use std::collections::BTreeSet;

use reeve_support::assert_says;
use reeve_support::moto::Fault;

use super::{Account, IMAGES, MOTO, RUN, web};

#[test]
fn a_change_of_tags_is_made_in_place_and_a_withdrawn_image_holds_up_no_other_change() {
    let Some(account) = Account::open() else { return };
    let reeve = account.host();
    reeve.converge(&(web("size = 3", 0) + "tags = { team = 'a', old = '1', Name = 'web' }"));
    let before = account.living_ids();
    account.proxy.faults(|faults| {
        faults.always.insert("DescribeImages", Fault::Error(400, "InvalidAMIID.Unavailable"))
    });

    let changed = "tags = { team = 'b', who = '{{reeve.machine}}' }";
    reeve.converge(&(web("size = 3", 0) + changed));
    assert_eq!(account.living_ids(), before);
    for instance in account.living() {
        let (tags, machine) = (&instance.tags, &instance.tags["reeve.machine"]);
        assert_eq!(
            (&*tags["team"], &tags["who"], &tags["Name"], tags.get("old")),
            ("b", machine, machine, None)
        );
    }
    reeve.converge(&(web("size = 2", 0) + changed));
    assert_eq!(account.living().len(), 2);
    assert_says(&reeve.refuses_file(&web("size = 2", 1)), &["machine.image"]);
}

#[test]
fn an_image_from_a_parameter_is_resolved_once_for_each_revision() {
    let Some(account) = Account::open() else { return };
    let point_at = |release: usize| {
        account.proxy.faults(|faults| faults.parameters.insert("/ami".into(), IMAGES[release].clone()))
    };
    let images = || account.living().into_iter().map(|instance| instance.image).collect::<BTreeSet<_>>();
    let data =
        [("LaunchTemplateName", &*account.cluster), ("LaunchTemplateData.ImageId", "resolve:ssm:/ami")];
    MOTO.call("CreateLaunchTemplate", &data);
    let named = web("size = 1\nhealth.exec = ['true']", 0).replace(&IMAGES[0], "resolve:ssm:/ami");
    let mut reeve = account.host();
    assert_says(&reeve.refuses_file(&named), &["machine.image", "ParameterNotFound"]);

    point_at(0);
    reeve.converge(&named);
    point_at(1);
    reeve.restart();
    reeve.run(&["scale", "web", "2"]);
    reeve.until_steady("web");
    assert_eq!(images(), [IMAGES[0].clone()].into());

    reeve.converge(&named.replace(
        "image = 'resolve:ssm:/ami'",
        &format!("launch_template = '{}'\ndisk_size = '50GiB'", account.cluster),
    ));
    assert_eq!(images(), [IMAGES[1].clone()].into());
    assert_eq!(account.proxy.calls(RUN).last().unwrap()["BlockDeviceMapping.1.Ebs.VolumeSize"], "50");
}

#[test]
fn an_instance_gets_the_bytes_that_were_meant_and_what_is_ambiguous_is_refused() {
    let Some(account) = Account::open() else { return };
    let reeve = account.host();
    let file = |keys: &str| web("size = 1\nhealth.exec = ['true']", 0) + keys;
    let from_file =
        |name: &str, content: &[u8]| format!("user_data_file = {:?}", reeve.stage().write(name, content));
    for (keys, sent) in [
        (from_file("boot.sh", b"#!/bin/sh\r\n\\t{{reeve.group}}"), "IyEvYmluL3NoClx0d2Vi"),
        (from_file("boot.gz", b"\x1f\x8b\x08\0\r\n\xff"), "H4sIAA0K/w=="),
        ("user_data_base64 = '''IyEvYmlu\nL3No'''".into(), "IyEvYmluL3No"),
    ] {
        reeve.converge(&file(&keys));
        assert_eq!(account.proxy.calls(RUN).last().unwrap()["UserData"], sent);
    }
    for (keys, words) in [
        ("user_data = 'IyEvYmluL3No'", "user_data_base64"),
        ("user_data = \"\"\"\nprintf 'a\\tb'\"\"\"", "'''"),
        ("user_data_base64 = '#!/bin/sh'", "not base64"),
        ("user_data_file = 'absent.sh'", "absent.sh"),
    ] {
        assert_says(&reeve.refuses_file(&file(keys)), &["machine.user_data", words]);
    }
}
