"""The built-in stages, in a folder for each family. They are written with `vkkit.kit`."""
