"""What memsift needs of the process and the machine that it runs in."""
