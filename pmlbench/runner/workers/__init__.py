"""Worker processes, and the devices that they run on."""
