"""What the gpu suite races, and how it times a device."""
