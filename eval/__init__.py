"""How good and how fast is it? Driven by the `memsift` command; nothing here is public."""
