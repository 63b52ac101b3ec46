//! Texture and surface objects. Their handles count from 1, as a GPU's do, and are never reused.

use texture::Texture;

use super::{Memory, Origin};
use crate::{TextureFault, TextureProblem};

pub(super) struct Entry {
    created: Origin,
    /// Or the call that destroyed it.
    texture: Result<Box<Texture>, Origin>,
}

impl Memory {
    pub fn create_texture(&mut self, texture: Box<Texture>, created: Origin) -> u64 {
        self.textures.push(Entry { created, texture: Ok(texture) });
        self.textures.len() as u64
    }

    pub fn destroy_texture(&mut self, handle: u64, origin: Origin) {
        if let Some(entry) = self.textures.get_mut(handle.wrapping_sub(1) as usize) {
            entry.texture = Err(origin);
        }
    }

    pub(crate) fn texture(&self, handle: u64, is_surface: bool) -> Result<&Texture, TextureProblem> {
        match &self.textures.get(handle.wrapping_sub(1) as usize).ok_or(TextureProblem::Unknown)?.texture {
            Ok(texture) if texture.sampler.is_none() == is_surface => Ok(texture),
            Ok(_) => Err(TextureProblem::WrongKind),
            Err(destroyed) => Err(TextureProblem::Destroyed(destroyed.clone())),
        }
    }

    pub(crate) fn texture_fault(
        &self,
        handle: u64,
        is_surface: bool,
        problem: TextureProblem,
    ) -> TextureFault {
        let created = self.textures.get(handle.wrapping_sub(1) as usize).map(|entry| entry.created.clone());
        TextureFault { problem, handle, is_surface, created }
    }
}
