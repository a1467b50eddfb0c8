"""The command line. Each module holds a group of commands, which import what they need only when they run."""
