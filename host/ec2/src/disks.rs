//! The disks of a launch that sets `disk_size`.

use aws_sdk_ec2::types::{BlockDeviceMapping, EbsBlockDevice, LaunchTemplateBlockDeviceMapping};

/// What an image says of its root disk.
#[derive(Clone)]
pub struct RootDisk {
    pub device: String,
    pub delete_on_termination: Option<bool>,
}

/// A request's mappings replace the template's, and a volume that says nothing else is deleted with
/// its instance. So the template's are all repeated, and only the root's size is changed.
pub fn resized(
    template: Vec<LaunchTemplateBlockDeviceMapping>,
    root: RootDisk,
    gibibytes: i32,
) -> Vec<BlockDeviceMapping> {
    let (roots, mut mappings): (Vec<_>, Vec<_>) = template
        .into_iter()
        .map(repeat)
        .partition(|mapping| mapping.device_name() == Some(root.device.as_str()));
    let given = roots.into_iter().find_map(|mapping| mapping.ebs);
    let mut disk = given.unwrap_or_else(|| EbsBlockDevice::builder().build());
    disk.volume_size = Some(gibibytes);
    disk.delete_on_termination = disk.delete_on_termination.or(root.delete_on_termination);
    mappings.insert(0, BlockDeviceMapping::builder().device_name(root.device).ebs(disk).build());
    mappings
}

fn repeat(mapping: LaunchTemplateBlockDeviceMapping) -> BlockDeviceMapping {
    let disk = mapping.ebs.map(|disk| {
        EbsBlockDevice::builder()
            .set_delete_on_termination(disk.delete_on_termination)
            .set_ebs_card_index(disk.ebs_card_index)
            .set_encrypted(disk.encrypted)
            .set_iops(disk.iops)
            .set_kms_key_id(disk.kms_key_id)
            .set_multi_availability_zone_configuration(disk.multi_availability_zone_configuration)
            .set_snapshot_id(disk.snapshot_id)
            .set_throughput(disk.throughput)
            .set_volume_initialization_rate(disk.volume_initialization_rate)
            .set_volume_size(disk.volume_size)
            .set_volume_type(disk.volume_type)
            .build()
    });
    BlockDeviceMapping::builder()
        .set_device_name(mapping.device_name)
        .set_virtual_name(mapping.virtual_name)
        .set_no_device(mapping.no_device)
        .set_ebs(disk)
        .build()
}
