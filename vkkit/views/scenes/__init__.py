"""Pictures of splats and meshes."""
