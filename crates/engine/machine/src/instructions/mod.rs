//! The steps that are more than a computation, an access or a jump, a family to each file.

pub mod asynchronous;
pub mod bulk;
pub mod calls;
pub mod cluster_barrier;
pub mod collective;
pub mod hostcall;
pub mod matrix;
pub mod mbarrier;
pub mod printf;
pub mod remote;
pub mod services;
pub mod special;
pub mod textures;
