"""The one training loop, with its encoders, heads, augmentation and devices."""
