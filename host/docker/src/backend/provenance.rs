//! Telling the container that a launch made from one that has copied its labels.

use std::collections::HashMap;

use parking_lot::Mutex;
use reeve_model::ports::backend::{Marks, Provenance};

use super::container::Container;
use crate::engine::{Engine, Failure, found};

/// How many images are remembered before all are forgotten.
const MAX_IMAGES: usize = 1024;

/// By image id: the machine that the image's own labels name. An image never changes.
#[derive(Default)]
pub struct ImageMarks(Mutex<HashMap<String, Option<String>>>);

impl ImageMarks {
    /// `docker commit` puts a machine's labels into an image, and so into every container of that.
    /// An image is older than a launch from it, so it cannot name that launch's machine.
    pub async fn provenance(&self, engine: &Engine, container: &Container) -> Result<Provenance, Failure> {
        if container.is_released() {
            return Ok(Provenance::Released);
        }
        let Some(machine) = container.named_machine() else { return Ok(Provenance::Unproven) };
        let id = &container.image_id;
        let remembered = self.0.lock().get(id).cloned();
        let inherited = match remembered {
            Some(inherited) => inherited,
            None => {
                let attempt = format!("inspect the image {id}");
                let inspected = engine.call(&attempt, async |docker| docker.inspect_image(id).await).await;
                // Without the image, nothing shows where the labels came from.
                let Some(image) = found(inspected)? else { return Ok(Provenance::Unproven) };
                let inherited = image.config.and_then(|config| config.labels?.remove(Marks::MACHINE));
                self.remember(id, inherited.clone());
                inherited
            }
        };
        let is_copy = inherited.as_deref() == Some(machine.as_str());
        Ok(if is_copy { Provenance::Unproven } else { Provenance::Name })
    }

    fn remember(&self, image_id: &str, machine: Option<String>) {
        let mut images = self.0.lock();
        if images.len() >= MAX_IMAGES {
            images.clear();
        }
        images.insert(image_id.to_owned(), machine);
    }
}
