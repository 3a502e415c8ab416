"""From a reference to data, to the `Split` that a method is given."""
